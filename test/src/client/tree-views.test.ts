import { Permission, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { seededRandom } from 'quorate/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createTestCluster } from '../../support/cluster.ts';
import { getText, recordEmissions } from '../../support/observe.ts';

const SEEDS = Array.from({ length: 8 }, (_, seed) => seed);
const OPEN = [{ scheme: 'world', id: 'anyone', perms: Permission.ALL }];
const UNREADABLE = [{ ...OPEN[0], perms: Permission.ALL & ~Permission.READ }];

const getParentPath = (path) => path.slice(0, path.lastIndexOf('/'));
const formatState = (entries) => JSON.stringify([...entries].sort());
const formatView = (view) => formatState([...view].map(([path, znode]) => [path, getText(znode)]));

test.each(SEEDS)('under random multis and reconnections, views are past states, in order (seed %i)', async (seed) => {
  const { cluster, clients } = await createTestCluster(2, { seed, maxLatencyMs: 6 });
  const [reader, writer] = clients;
  const { fraction } = seededRandom(seed);
  const paths = ['/t', '/t/a', '/t/b', '/t/c', '/t/a/x', '/t/a/y', '/t/b/x', '/t/a/x/deep'];
  const model = new Map();
  const states = [formatState(model)];
  const createOperation = (data) => {
    const path = paths[Math.floor(fraction() * paths.length)];
    const hasChildren = model.keys().some((other) => getParentPath(other) === path);
    if (model.has(path) && !hasChildren && fraction() < 0.6) return (model.delete(path), [{ op: 'delete', path }]);
    if (path !== '/t' && !model.has(getParentPath(path))) return [];
    const op = model.has(path) ? 'set' : 'create';
    model.set(path, data);
    return [{ op, path, data }];
  };
  let views;
  let viewCountAtReconnect = 0;
  for (let step = 0; step < 600; step++) {
    void writer.multi([1, 2, 3].flatMap(() => createOperation(String(step))));
    states.push(formatState(model));
    if (step === 20) views = recordEmissions(reader.watchTree('/t'));
    if (views?.values.length > viewCountAtReconnect + 3) {
      viewCountAtReconnect = views.values.length;
      cluster.disconnect(reader);
      cluster.heal(reader);
    }
    await cluster.advance(fraction() * (1 + seed));
  }
  await cluster.advance(1000);
  let stateIndex = 0;
  for (const [index, view] of views.values.entries()) {
    stateIndex = states.indexOf(formatView(view), stateIndex);
    expect(stateIndex, `view ${index}: ${formatView(view)}`).not.toBe(-1);
    for (const [path, { stat }] of view) expect(view.children(path)).toHaveLength(stat.numChildren);
    const previous = views.values[index - 1];
    const changedPaths = paths.filter((path) => previous?.get(path) !== view.get(path));
    expect([...view.changed].sort()).toEqual(changedPaths.sort());
  }
  expect(formatView(views.last())).toBe(states.at(-1));
  expect(viewCountAtReconnect).toBeGreaterThan(0);
});

test.each([
  ['the same znodes', () => [0, 1].map((index) => ({ op: 'set', path: `/t/${index}`, data: 'x' }))],
  ['new znodes', () => [{ op: 'create', path: '/t/n-', sequential: true }]],
  [
    'random znodes',
    (fraction) => [0, 1].map(() => ({ op: 'set', path: `/t/${Math.floor(fraction() * 300)}`, data: 'x' })),
  ],
])('views keep arriving while every round trip spans many writes to %s', async (_, createOperations) => {
  const { cluster, clients, run } = await createTestCluster(2, { maxLatencyMs: 10 });
  const [reader, writer] = clients;
  const { fraction } = seededRandom(1);
  await run(writer.create('/t'));
  await run(writer.multi(Array.from({ length: 300 }, (_, index) => ({ op: 'create', path: `/t/${index}` }))));
  const views = recordEmissions(reader.watchTree('/t'));
  for (let period = 0; period < 3; period++) {
    const viewCount = views.values.length;
    for (let step = 0; step < 500; step++) {
      void writer.multi(createOperations(fraction));
      await cluster.advance(1);
    }
    expect(views.values.length).toBeGreaterThan(viewCount);
  }
});

test('the descendants of an unreadable znode are omitted, and appear at its first change after it becomes readable', async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  const [reader, writer] = clients;
  await run(writer.create('/t'));
  const views = recordEmissions(reader.watchTree('/t'), (view) => [...view].map(([path]) => path).sort());
  await run(writer.create('/t/private', '', { acl: UNREADABLE }));
  await run(writer.create('/t/private/a/b', '', { parents: true }));
  await cluster.advance();
  expect(views.last()).toEqual(['/t']);
  await run(writer.setAcl('/t/private', OPEN));
  await run(writer.set('/t/private', 'x'));
  await cluster.advance();
  expect(views.last()).toEqual(['/t', '/t/private', '/t/private/a', '/t/private/a/b']);
});

/** Creates /t. Each call of `writeStep` then creates a parent with a child, deletes the previous ones, and sets a flag. */
async function createChurnWorkload({ run }, writer, seed) {
  const { fraction } = seededRandom(seed);
  const bucketPaths = Array.from({ length: 20 }, (_, index) => `/t/${index}`);
  const model = new Map(['/t', '/t/flag', ...bucketPaths].map((path) => [path, '']));
  await run(writer.multi([...model.keys()].map((path) => ({ op: 'create', path }))));
  const states = [formatState(model)];
  let livePaths = [];
  const writeStep = () => {
    const data = String(states.length);
    const parentPath = `${bucketPaths[Math.floor(fraction() * bucketPaths.length)]}/${data}`;
    const deletions = livePaths.toReversed().map((path) => ({ op: 'delete', path }));
    for (const path of livePaths) model.delete(path);
    livePaths = [parentPath, `${parentPath}/lock`];
    for (const path of [...livePaths, '/t/flag']) model.set(path, data);
    const creations = livePaths.map((path) => ({ op: 'create', path, data }));
    void writer.multi([...deletions, ...creations, { op: 'set', path: '/t/flag', data }]);
    states.push(formatState(model));
  };
  return { states, writeStep };
}

function expectPastStates(views, states) {
  let stateIndex = 0;
  for (const view of views) {
    stateIndex = states.indexOf(formatView(view), stateIndex);
    expect(stateIndex, formatView(view)).not.toBe(-1);
    for (const [path, { stat }] of view) expect(view.children(path)).toHaveLength(stat.numChildren);
  }
  expect(stateIndex).toBe(states.length - 1);
}

/** Makes every replica omit the extension from its grants until the test ends, as Apache ZooKeeper does. */
async function disableProtocolExtension() {
  await using replica = await startReplica(memory());
  const prototype = Object.getPrototypeOf(replica);
  const { openConnection } = prototype;
  const spy = vi.spyOn(prototype, 'openConnection').mockImplementation(function (handshake, ...rest) {
    return openConnection.call(this, { ...handshake, requestsExtension: false }, ...rest);
  });
  onTestFinished(() => spy.mockRestore());
}

test.each([1, 2, 3])('under create-then-delete load and reconnections, views keep arriving (seed %i)', async (seed) => {
  const context = await createTestCluster(2, { seed, maxLatencyMs: 10 });
  const {
    cluster,
    clients: [reader, writer],
  } = context;
  const { states, writeStep } = await createChurnWorkload(context, writer, seed);
  let views;
  for (let period = 0; period < 4; period++) {
    const viewCount = views?.values.length ?? 0;
    for (let step = 0; step < 600; step++) {
      writeStep();
      if (step === 30) views ??= recordEmissions(reader.watchTree('/t'));
      await cluster.advance(1);
    }
    expect(views.values.length).toBeGreaterThan(viewCount + 1);
    expect(reader.state).toBe('connected');
    cluster.disconnect(reader);
    cluster.heal(reader);
  }
  await cluster.advance(1000);
  expectPastStates(views.values, states);
});

test('a tree watch that keeps up with the writes sends no readChanges', async () => {
  const context = await createTestCluster(2, { maxLatencyMs: 10 });
  const {
    cluster,
    clients: [reader, writer],
  } = context;
  const { states, writeStep } = await createChurnWorkload(context, writer, 1);
  const requests = cluster.recordRequests(reader);
  const views = recordEmissions(reader.watchTree('/t'));
  for (let step = 0; step < 10; step++) {
    await cluster.advance(200);
    writeStep();
  }
  await cluster.advance(200);
  expectPastStates(views.values, states);
  expect(requests.map(({ op }) => op)).not.toContain('readChanges');
});

test('without the protocol extension, paused views cause one warning, and do not keep the client suspended', async () => {
  await disableProtocolExtension();
  const context = await createTestCluster(1, { maxLatencyMs: 100 });
  const {
    cluster,
    clients: [writer],
  } = context;
  const logger = { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() };
  const reader = await cluster.connect({ logger });
  const { states, writeStep } = await createChurnWorkload(context, writer, 1);
  const requests = cluster.recordRequests(reader);
  const views = recordEmissions(reader.watchTree('/t'));
  const clientStates = recordEmissions(reader.state$);
  for (let step = 0; step < 2500; step++) {
    writeStep();
    if (step === 100) {
      cluster.disconnect(reader);
      cluster.heal(reader);
    }
    await cluster.advance(5);
  }
  expect(clientStates.values).toEqual(['connected', 'suspended', 'connected']);
  const warnings = logger.warn.mock.calls.filter(([, message]) => message.includes('views are paused'));
  expect(warnings.map(([{ path }]) => path)).toEqual(['/t']);
  await cluster.advance(3000);
  expectPastStates(views.values, states);
  expect(requests.map(({ op }) => op)).not.toContain('readChanges');
});

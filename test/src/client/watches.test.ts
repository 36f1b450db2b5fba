import { startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { seededRandom, VirtualClock } from 'quorate/testing';
import { expect, test } from 'vitest';
import { createTestCluster, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { connectThroughProxy } from '../../support/connect-through-proxy.ts';
import { waitForState, recordEmissions, getText } from '../../support/observe.ts';

const PATHS = ['/a', '/a/b', '/a/b/c', '/a/d'];

test.each(Array.from({ length: 12 }, (_, seed) => seed))(
  'watches added and removed among random writes and faults converge, and none leaks on the server (seed %i)',
  async (seed) => {
    const { cluster, clients, run } = await createTestCluster(2, { seed });
    const [client, writer] = clients;
    const { clock } = cluster;
    const reconnect = () => {
      cluster.disconnect(client);
      cluster.heal(client);
    };
    const faults = [() => cluster.disconnect(client), () => cluster.partition(client, { oneWay: true })];
    const { fraction } = seededRandom(seed);
    const pickRandom = (items) => items[Math.floor(fraction() * items.length)];
    const readText = (path) => writer.get(path).then(getText, () => undefined);
    const readSubtree = async (rootPath) => {
      const entries = await Promise.all(
        PATHS.filter((path) => path.startsWith(rootPath)).map(async (path) => [path, await readText(path)]),
      );
      return Object.fromEntries(entries.filter(([, text]) => text !== undefined));
    };
    const watchFactories = [
      (path) => [recordEmissions(client.watchData(path), getText), () => readText(path)],
      (path) => [recordEmissions(client.watchChildren(path)), () => writer.children(path).catch(() => undefined)],
      (path) => [
        recordEmissions(client.watchTree(path), (tree) =>
          Object.fromEntries([...tree].map(([znodePath, znode]) => [znodePath, getText(znode)])),
        ),
        () => readSubtree(path),
      ],
      (path) => [
        recordEmissions(client.events(path, { recursive: fraction() < 0.5 }), () => undefined),
        async () => undefined,
      ],
    ];
    const watches = [];
    const writeRandomly = () =>
      pickRandom([
        () => writer.create(pickRandom(PATHS), 'new'),
        () => writer.set(pickRandom(PATHS), String(fraction())),
        () => writer.delete(pickRandom(PATHS)),
      ])();
    const actions = [
      ...Array(5).fill(() => void writeRandomly().catch(() => {})),
      () => void watches.push(pickRandom(watchFactories)(pickRandom(PATHS))),
      () => watches.splice(Math.floor(fraction() * 8), 1)[0]?.[0].stop(),
      () => clock.step(clock.monotonicMs() + 50),
      () => clock.advance(20),
      () => pickRandom([reconnect, reconnect, reconnect, ...faults])(),
      () => fraction() < 0.05 && clock.advance(2 * SESSION_TIMEOUT_MS),
    ];
    for (let round = 0; round < 10; round++) {
      for (let step = 0; step < 40; step++) await pickRandom(actions)();
      reconnect();
      await clock.advance(SESSION_TIMEOUT_MS / 4);
      for (let step = 0; step < 20; step++) await pickRandom(actions.slice(0, 9))();
      await clock.advance(SESSION_TIMEOUT_MS / 4);
      for (const [emissions, readExpectedValue] of watches)
        expect(emissions.last()).toEqual(await run(readExpectedValue()));
    }
    for (const path of PATHS) for (const startWatch of watchFactories) startWatch(path)[0].stop();
    for (const [emissions] of watches) emissions.stop();
    await clock.advance(SESSION_TIMEOUT_MS);
    expect(cluster.leftovers().watches).toEqual([]);
  },
);

test('unsubscribing from a missing znode while its read is in flight leaks no watch', async () => {
  const { cluster, clients } = await createTestCluster(1);
  recordEmissions(clients[0].watchData('/a')).stop();
  await cluster.advance();
  expect(cluster.leftovers().watches).toEqual([]);
});

test('a connection lost while watches are being restored causes no missed change', async () => {
  const clock = new VirtualClock();
  const run = (promise) => clock.until(promise);
  const replica = await startReplica(memory(), { runtime: { clock } });
  const connectClient = () =>
    run(connectThroughProxy(replica, { sessionTimeoutMs: SESSION_TIMEOUT_MS, runtime: { clock } }));
  const { client: writer } = await connectClient();
  const paths = Array.from({ length: 60 }, (_, index) => `/${index}-${'x'.repeat(3000)}`);
  await run(Promise.all(paths.map((path) => writer.create(path, 'old'))));
  const { client, proxy } = await connectClient();
  const emissions = paths.map((path) => recordEmissions(client.watchData(path), getText));
  await clock.advance();
  proxy.disconnect();
  await run(writer.set(paths.at(-1), 'new'));
  // The next connection stalls after its first reply, so only the first chunk of setWatches completes.
  const open = replica.openConnection.bind(replica);
  replica.openConnection = (handshake, listener) => {
    replica.openConnection = open;
    let replyCount = 0;
    const onReply = (...args) => replyCount++ === 0 && listener.onReply(...args);
    return open(handshake, {
      ...listener,
      onReply,
      onEvent: (...args) => replyCount === 0 && listener.onEvent(...args),
    });
  };
  proxy.heal();
  await clock.advance(SESSION_TIMEOUT_MS / 4);
  expect(emissions.at(-1).last()).toBe('old');
  proxy.heal();
  await run(waitForState(client, 'connected'));
  expect(emissions.at(-1).last()).toBe('new');
});

test('a change in a large tree costs one read, and a new znode two', async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  const [client] = clients;
  await run(
    client.multi(
      ['', ...Array(5000).keys()].map((name) => ({ op: 'create', path: name === '' ? '/a' : `/a/${name}` })),
    ),
  );
  const emissions = recordEmissions(client.watchTree('/a'));
  await cluster.advance();
  expect(emissions.values.map(({ size }) => size)).toEqual([5001]);
  const requests = cluster.recordRequests(client);
  await run(client.set('/a/7', 'x'));
  await run(client.create('/a/new'));
  await cluster.advance();
  expect(requests.map(({ op }) => op).sort()).toEqual(['create', 'get', 'get', 'get', 'set']);
  expect([emissions.last().size, getText(emissions.last().get('/a/7'))]).toEqual([5002, 'x']);
});

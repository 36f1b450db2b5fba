import { counter, election, lock, queue } from 'quorate/recipes';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createTestCluster, expectNoLeaks } from '../support/cluster.ts';
import { getEmptyQueuePaths, range } from '../support/queues.ts';
import { expectStrictlyIncreasing } from './contention.ts';

const znodeOverrides = vi.hoisted(() => ({ version: 0 }));
const wrapRule = vi.hoisted(() => ({ skipsAnyVersion: true }));

// Every new znode starts with its sequence counter near overflow, and with the version in `znodeOverrides`.
vi.mock('../../src/tree/znode.ts', async (importOriginal) => {
  const actual = await importOriginal();
  const createZnode = (...args) => ({
    ...actual.createZnode(...args),
    childrenCreated: 2 ** 31 - 2,
    ...znodeOverrides,
  });
  const isNearVersionWrap = (node) => wrapRule.skipsAnyVersion && actual.isNearVersionWrap(node);
  return { ...actual, createZnode, isNearVersionWrap };
});

test.each([2 ** 31 - 3, -3])(
  'a queue keeps its order and length when versions start at %i and wrap',
  async (version) => {
    znodeOverrides.version = version;
    const { cluster, clients, run } = await createTestCluster(1);
    const jobs = queue(clients[0], '/q');
    for (const job of range(10)) await run(jobs.put(job));
    expect(await run(clients[0].create('/q/n', '', { sequential: true }))).toBe('/q/n2147483647');
    expect(await run(jobs.length())).toBe(10);
    const processedJobs = [];
    for (const round of range(3)) {
      const consumer = await run(jobs.consume((job) => processedJobs.push(job)));
      await run(jobs.put(10 + round, { delayMs: 10 }));
      await cluster.advance(100);
      await run(consumer.close());
    }
    expect(processedJobs).toEqual(range(13));
    await expectNoLeaks(cluster, { znodes: [...getEmptyQueuePaths('/q'), '/q/n2147483647'].sort() });
  },
);

/** Creates a queue of 20 jobs whose length counters have versions near -40. Later znodes start at version 0. */
async function createQueueNearWrap() {
  znodeOverrides.version = -40;
  const { clients, run } = await createTestCluster(2);
  const jobs = queue(clients[0], '/q');
  for (const job of range(20)) await run(jobs.put(job));
  znodeOverrides.version = 0;
  return { clients, run, jobs };
}

test.each([true, false])("a queue's length stays exact if skipsAnyVersion is %s", async (skipsAnyVersion) => {
  wrapRule.skipsAnyVersion = skipsAnyVersion;
  onTestFinished(() => void (wrapRule.skipsAnyVersion = true));
  const { clients, run } = await createQueueNearWrap();
  const jobs = queue(clients[1], '/q');
  for (const job of range(30)) await run(jobs.put(job));
  expect(await run(jobs.length())).toBe(50);
});

test("a put between the read and the restart of a queue's length counters is counted", async () => {
  const { clients, run, jobs } = await createQueueNearWrap();
  const multi = clients[1].multi.bind(clients[1]);
  vi.spyOn(clients[1], 'multi').mockImplementationOnce((...args) => jobs.put(20).then(() => multi(...args)));
  expect(await run(queue(clients[1], '/q').length())).toBe(20);
  expect(await run(jobs.length())).toBe(21);
});

test("a restart between the reads of a queue's length counters does not change the result", async () => {
  const { clients, run } = await createQueueNearWrap();
  const exists = clients[1].exists.bind(clients[1]);
  let restart;
  vi.spyOn(clients[1], 'exists').mockImplementation(async (path, options) => {
    if (path.includes('/added-')) await (restart ??= queue(clients[0], '/q').length());
    return exists(path, options);
  });
  expect(await run(queue(clients[1], '/q').length())).toBe(20);
  expect((await run(exists('/q/v1/added-16'))).version).toBe(1);
});

test.each([2 ** 31 - 3, -3])('a counter loses no add when its version starts at %i and wraps', async (version) => {
  znodeOverrides.version = version;
  const { clients, run } = await createTestCluster(3);
  const counters = clients.map((client) => counter(client, '/n'));
  for (const round of range(2)) await run(counters[round].add());
  await run(Promise.all(counters.map((handle) => handle.add())));
  expect(await run(counters[0].get())).toBe(5n);
});

test.each([
  ['a lock', (client, task) => lock(client, '/lock').run(task)],
  [
    'an election',
    (client, task) => {
      const candidate = election(client, '/lock');
      return candidate.run((term) => task(term).then(() => void candidate.close()));
    },
  ],
])("%s stays FIFO and exclusive when the parent's sequence counter reaches its maximum", async (_, contend) => {
  znodeOverrides.version = 0;
  const { cluster, clients, run } = await createTestCluster(3);
  const [log, holds, contenderRuns] = [[], [], []];
  for (const [index, name] of [...'abcdef'].entries()) {
    const task = async (held) => {
      log.push(name);
      holds.push(held);
      await cluster.sleep(100);
      log.push(name);
    };
    contenderRuns.push(contend(clients[index % 3], task));
    await cluster.advance(10);
  }
  await run(Promise.all(contenderRuns));
  expect(holds.map(({ path }) => path.slice(-10))).toEqual(['2147483646', ...Array(5).fill('2147483647')]);
  expect(log.join('')).toBe('aabbccddeeff');
  expectStrictlyIncreasing(holds.map(({ token }) => token));
  await expectNoLeaks(cluster);
});

import { queue } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { createTestCluster, expectNoLeaks, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { captureError } from '../../support/observe.ts';
import { getEmptyQueuePaths, range, getReadyJobPath, createBlockingHandler } from '../../support/queues.ts';

const HOUR_MS = 3_600_000;

async function createQueues(count, options) {
  const harness = await createTestCluster(count);
  const getNowMs = () => harness.cluster.clock.monotonicMs();
  return { ...harness, getNowMs, queues: harness.clients.map((client) => queue(client, '/q', options)) };
}

test("a delay follows the server's clock, regardless of client clock skew", async () => {
  const { cluster, clients, run, getNowMs, queues } = await createQueues(2);
  cluster.stepWallClock(clients[0], -HOUR_MS);
  cluster.stepWallClock(clients[1], HOUR_MS);
  const latenessMs = [];
  await run(queues[1].consume((dueMs) => latenessMs.push(getNowMs() - dueMs)));
  for (const delayMs of [100_000, 40_000, 500]) await run(queues[0].put(getNowMs() + delayMs, { delayMs }));
  await cluster.advance(101_000);
  expect(latenessMs.map((lateMs) => lateMs >= 0 && lateMs < 50)).toEqual([true, true, true]);
});

test('the retry backoff doubles, up to maxBackoffMs', async () => {
  const { cluster, run, getNowMs, queues } = await createQueues(1);
  const times = [];
  const failingHandler = () => Promise.reject(times.push(getNowMs()));
  await run(queues[0].consume(failingHandler, { maxFailures: 5, backoffMs: 1000, maxBackoffMs: 4000 }));
  await run(queues[0].put('job'));
  await cluster.advance(30_000);
  const gaps = times.slice(1).map((timeMs, index) => timeMs - times[index]);
  expect(gaps.map((gapMs) => Math.floor(gapMs / 1000))).toEqual([1, 2, 4, 4]);
});

test('an id is reserved until dedupeMs after completion, with or without a consumer to expire its record', async () => {
  const { cluster, run, queues } = await createQueues(1);
  const [jobs] = queues;
  const isDuplicate = async () => (await run(jobs.put('job', { id: 'a', dedupeMs: 10_000 }))).isDuplicate;
  const completeJobs = async () => {
    const consumer = await run(jobs.consume(() => {}));
    await cluster.advance(100);
    await run(consumer.close());
  };
  const duplicateFlags = [await isDuplicate()];
  await cluster.advance(20_000);
  duplicateFlags.push(await isDuplicate());
  await completeJobs();
  await cluster.advance(9800);
  duplicateFlags.push(await isDuplicate());
  await cluster.advance(200);
  duplicateFlags.push(await isDuplicate());
  await completeJobs();
  duplicateFlags.push(await isDuplicate());
  expect(duplicateFlags).toEqual([false, true, true, false, true]);
  await cluster.advance(10_100);
  await completeJobs();
  await expectNoLeaks(cluster, { znodes: getEmptyQueuePaths('/q') });
});

test("a partitioned handler's signal aborts before the job is redelivered", async () => {
  const { cluster, clients, run, queues } = await createQueues(2);
  const blocking = createBlockingHandler();
  await run(queues[0].put('job').then(() => queues[0].consume(blocking.handler)));
  await cluster.advance(SESSION_TIMEOUT_MS);
  const { signal } = blocking.deliveries[0];
  const abortedFlags = [];
  await run(queues[1].consume(() => abortedFlags.push(signal.aborted)));
  cluster.partition(clients[0]);
  await cluster.advance(2 * SESSION_TIMEOUT_MS);
  expect(abortedFlags).toEqual([true]);
});

test('close lets running jobs finish, and requeues the rest without counting an attempt', async () => {
  const { cluster, run, queues } = await createQueues(2);
  await run(Promise.all(range(40).map((job) => queues[0].put(job))));
  const completed = [];
  const handler = async (job, { attempt }) => {
    if (job === 20) await cluster.sleep(1000);
    completed.push([job, attempt]);
  };
  const consumer = await run(queues[0].consume(handler));
  await cluster.advance(100);
  expect(await run(queues[0].length())).toBeLessThan(19);
  await run(Promise.all([consumer.close(), consumer[Symbol.asyncDispose]()]));
  expect([completed.length, await run(queues[0].length())]).toEqual([21, 19]);
  await run(queues[1].consume(handler));
  await cluster.advance(100);
  expect(completed).toEqual(range(40).map((job) => [job, 1]));
  await run(queues[1].close());
  await expectNoLeaks(cluster, { znodes: getEmptyQueuePaths('/q') });
});

test('close times out on a blocked handler, whose job is redelivered', async () => {
  const { cluster, run, queues } = await createQueues(2);
  const blocking = createBlockingHandler();
  await run(queues[0].put('job').then(() => queues[0].consume(blocking.handler)));
  await cluster.advance(100);
  await run(queues[0].close({ timeoutMs: 500 }), 501);
  await run(queues[0].close(), 1);
  expect(blocking.deliveries[0].signal.aborted).toBe(true);
  expect((await captureError(queues[0].put('late'))).code).toBe('CLOSED');
  const attempts = [];
  await run(queues[1].consume((_job, { attempt }) => attempts.push(attempt)));
  await cluster.advance(100);
  expect(attempts).toEqual([2]);
  await run(queues[1].close());
  await expectNoLeaks(cluster, { znodes: getEmptyQueuePaths('/q') });
});

test('a consumer that is closed or times out while starting leaks nothing', async () => {
  const { cluster, clients, run, queues } = await createQueues(1);
  await run(queues[0].consume(() => {}).then((consumer) => consumer.close()));
  cluster.partition(clients[0]);
  const starts = [{ timeoutMs: 100 }, {}].map((options) => captureError(queues[0].consume(() => {}, options)));
  await cluster.advance(200);
  await run(queues[0].close(), 1);
  expect((await run(Promise.all(starts), 1)).map(({ code }) => code)).toEqual(['TIMEOUT', 'CLOSED']);
  cluster.heal(clients[0]);
  await expectNoLeaks(cluster, { znodes: getEmptyQueuePaths('/q') });
});

test('jobs prefetched behind a slow one are requeued without counting an attempt', async () => {
  const { cluster, run, queues } = await createQueues(2);
  await run(Promise.all(range(40).map((job) => queues[0].put(job))));
  await run(queues[0].consume((job) => job === 20 && new Promise(() => {})));
  await cluster.advance(100);
  const completed = [];
  await run(queues[1].consume((job, { attempt }) => completed.push([job, attempt])));
  await cluster.advance(500);
  expect(completed.sort()).toEqual(range(19).map((index) => [21 + index, 1]));
});

test('without prefetch, a higher-priority job runs next', async () => {
  const { cluster, run, queues } = await createQueues(1);
  await run(Promise.all(range(20).map((job) => queues[0].put(job))));
  const completed = [];
  const handler = (job) => completed.push(job) === 10 && queues[0].put('urgent', { priority: 1 });
  await run(queues[0].consume(handler, { prefetch: 0 }));
  await cluster.advance(100);
  expect(completed.indexOf('urgent')).toBe(10);
});

test('a delayed job is not blocked by a paused consumer', async () => {
  for (const pausedIndex of [0, 1]) {
    const { cluster, clients, run, queues } = await createQueues(3);
    const completed = [];
    for (const index of [0, 1]) await run(queues[index].consume((job) => completed.push(job)));
    await cluster.advance(100);
    cluster.pause(clients[pausedIndex]);
    await run(queues[2].put('job', { delayMs: 500 }));
    await cluster.advance(1000);
    expect(completed).toEqual(['job']);
  }
});

test('a consumer recovers from the recursive deletion of its queue', async () => {
  const { cluster, clients, run, queues } = await createQueues(2);
  const completed = [];
  await run(queues[0].consume((job) => completed.push(job)));
  await run(clients[1].delete('/q', { recursive: true }));
  await run(queues[1].put('job'));
  await cluster.advance(SESSION_TIMEOUT_MS);
  expect(completed).toEqual(['job']);
});

test('manually deleted jobs stop counting once the queue is empty', async () => {
  const { clients, run, queues } = await createQueues(1, { maxLength: 2 });
  const [jobs] = queues;
  for (const job of range(2)) await run(jobs.put(job).then(({ key }) => clients[0].delete(getReadyJobPath('/q', key))));
  await run(jobs.purge());
  await run(jobs.put('job'));
  expect(await run(jobs.length())).toBe(1);
});

test('invalid input is rejected, and nothing is written', async () => {
  const { cluster, clients, run, queues } = await createQueues(1);
  const [jobs] = queues;
  const circular = {};
  circular.self = circular;
  const values = [undefined, NaN, 1n, () => {}, { a: new Map() }, [undefined], { a: new Uint8Array(1) }, circular];
  const options = [{ priority: 101 }, { priority: '1' }, { delayMs: -1 }, { id: '' }, { id: 7 }, { dedupeMs: NaN }];
  const calls = [
    ...values.map((value) => jobs.put(value)),
    ...options.map((putOptions) => jobs.put('job', putOptions)),
    ...[{ concurrency: 0 }, { maxLosses: 2 }, { maxBackoffMs: 1 }].map((consumeOptions) =>
      jobs.consume(() => {}, consumeOptions),
    ),
    jobs.consume('handler'),
    jobs.deadLetters.purge(undefined),
    jobs.deadLetters.list({ limit: 0 }),
    queue(clients[0], 'q').put('job'),
    queue(clients[0], '').consume(() => {}),
    queue(clients[0], '').put('job'),
  ];
  const failures = await run(Promise.all(calls.map(captureError)));
  expect(failures.map(({ code }) => code)).toEqual(calls.map(() => 'BAD_ARGUMENTS'));
  expect(() => queue(clients[0], '/q', { maxLength: 0 })).toThrow(/maxLength/);
  await expectNoLeaks(cluster);
});

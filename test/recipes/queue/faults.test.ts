import { queue } from 'quorate/recipes';
import { seededRandom } from 'quorate/testing';
import { expect, test } from 'vitest';
import { createTestCluster, expectNoLeaks, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { captureError } from '../../support/observe.ts';
import { getEmptyQueuePaths, range } from '../../support/queues.ts';
import { runWithFaults } from '../../support/random-faults.ts';

const SEEDS = range(Number(process.env.SEEDS ?? 2));
const isPut = ({ operations }) => operations?.[0]?.path.includes('/tickets/');

test.each(SEEDS)(
  'under random faults no job is lost, duplicated, delivered early or claimed twice at once (seed %i)',
  async (seed) => {
    const { cluster, clients, run } = await createTestCluster(3, { seed, maxLatencyMs: 30 });
    const { fraction } = seededRandom(seed);
    const pickRandom = (...values) => values[Math.floor(fraction() * values.length)];
    const queues = clients.map((client) => queue(client, '/q'));
    const jobs = [];
    const violations = [];
    const startConsumer = (index) => {
      let runningCount = 0;
      const handler = async (number, delivery) => {
        const job = jobs[number];
        const previousDelivery = job.deliveries.at(-1);
        if (++runningCount > 3) violations.push('too many handlers');
        if (cluster.clock.monotonicMs() < job.dueMs) violations.push(`${number} was early`);
        if (previousDelivery?.isHeld) violations.push(`${number} had two holders`);
        if (previousDelivery && previousDelivery.key !== delivery.key) violations.push(`${number} was put twice`);
        if (previousDelivery && previousDelivery.attempt >= delivery.attempt)
          violations.push(`${number} repeated an attempt`);
        job.deliveries.push(delivery);
        await cluster.sleep(pickRandom(0, 0, 0, 0, 0, 50, 2000), clients[index]);
        runningCount--;
        if (fraction() < 0.2) throw new Error('failed');
        job.isDone = true;
      };
      return run(queues[index].consume(handler, { concurrency: 3, maxFailures: 2, maxLosses: 3, backoffMs: 200 }));
    };
    for (const index of range(3)) await startConsumer(index);

    const putRandomJob = async (index) => {
      const delayMs = pickRandom(0, 0, 3000);
      const job = { dueMs: cluster.clock.monotonicMs() + delayMs, deliveries: [] };
      const number = jobs.push(job) - 1;
      const options = {
        delayMs,
        priority: pickRandom(0, 1),
        id: pickRandom(undefined, `${number}`),
        dedupeMs: pickRandom(0, 5000),
      };
      const { code, value } = await captureError(
        queues[index].put(number, { ...options, timeoutMs: pickRandom(undefined, 400) }),
      );
      if (value?.isDuplicate) violations.push(`${number} was wrongly reported as a duplicate`);
      job.code = code;
    };
    const work = async (client, index) => {
      if (fraction() < 0.2) void cluster.dropNextReply(client, isPut);
      await Promise.all(range(pickRandom(1, 1, 4)).map(() => putRandomJob(index)));
      await cluster.sleep(2000, client);
    };
    await runWithFaults(cluster, { seed, work, durationMs: 20 * SESSION_TIMEOUT_MS });
    await cluster.advance(10 * SESSION_TIMEOUT_MS);

    const deadLetterJobs = new Set((await run(queues[0].deadLetters.list({ limit: 1000 }))).map(({ job }) => job));
    jobs.forEach(({ code, isDone, deliveries }, number) => {
      if (code === 'DID_NOT_FAIL' && !isDone && !deadLetterJobs.has(number)) violations.push(`${number} was lost`);
      if (code === 'TIMEOUT' && deliveries.length > 0) violations.push(`${number} was rejected, but delivered`);
      if (!['DID_NOT_FAIL', 'TIMEOUT', 'OUTCOME_UNKNOWN'].includes(code))
        violations.push(`${number} failed with ${code}`);
    });
    expect(violations).toEqual([]);
    expect(jobs.filter(({ isDone }) => isDone).length).toBeGreaterThan(20);
    // Reads the counter znodes directly, because `length()` resets them on an empty queue.
    const versions = ['added-1', 'added-16', 'removed-1', 'removed-16'].map((name) =>
      clients[0].exists(`/q/v1/${name}`),
    );
    const [added, added16, removed, removed16] = (await run(Promise.all(versions))).map(({ version }) => version);
    expect(added + 16 * added16).toBe(removed + 16 * removed16);
    await run(queues[0].deadLetters.purgeAll());
    await run(Promise.all(queues.map((handle) => handle.close())));
    await expectNoLeaks(cluster, { znodes: getEmptyQueuePaths('/q') });
  },
);

test('a poison job becomes a dead letter, and the jobs claimed with it do not', async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  const jobs = queue(clients[0], '/q');
  await run(Promise.all(range(6).map((job) => jobs.put(job))));
  const completed = new Set();
  let crashCount = 0;
  for (let restart = 0; restart < 5; restart++) {
    const client = await cluster.connect();
    const handler = async (job) => {
      await cluster.sleep(job === 2 ? 100 : 200, client);
      if (job !== 2) return completed.add(job);
      crashCount++;
      cluster.pause(client);
      return new Promise(() => {});
    };
    await run(queue(client, '/q').consume(handler, { concurrency: 6, maxLosses: 3 }));
    await cluster.advance(3 * SESSION_TIMEOUT_MS);
  }
  expect(crashCount).toBe(3);
  expect([...completed].sort()).toEqual([0, 1, 3, 4, 5]);
  expect(await run(jobs.deadLetters.list())).toMatchObject([{ job: 2, reason: 'lost', attempts: 3 }]);
});

test('whichever reply is lost, each attempt runs exactly once', async () => {
  const runWithLostReply = async (replyIndex) => {
    const { cluster, clients, run } = await createTestCluster(1);
    let writeCount = 0;
    void cluster.dropNextReply(clients[0], ({ isWrite }) => isWrite && writeCount++ === replyIndex);
    const jobs = queue(clients[0], '/q');
    const attempts = [];
    const handler = (job, { attempt }) => {
      attempts.push(`${job} ${attempt}`);
      if (job === 'a' && attempt === 1) throw new Error('failed');
    };
    await run(jobs.consume(handler, { backoffMs: 50 }));
    await run(Promise.all([jobs.put('a', { id: 'a', dedupeMs: 50 }), jobs.put('b')]));
    await cluster.advance(3000);
    const isLost = writeCount > replyIndex;
    await run(jobs.close());
    expect(attempts.sort(), `losing reply ${replyIndex}`).toEqual(['a 1', 'a 2', 'b 1']);
    if (isLost) await expectNoLeaks(cluster, { znodes: getEmptyQueuePaths('/q') });
    return isLost;
  };
  let replyIndex = 0;
  while (await runWithLostReply(replyIndex)) replyIndex++;
  expect(replyIndex).toBeGreaterThan(20);
});

test.each(['consumer', 'queue'])('closing a %s with a negative timeout still stops the consumer', async (kind) => {
  const { cluster, clients, run } = await createTestCluster(2);
  const [consumerQueue, producerQueue] = clients.map((client) => queue(client, '/q'));
  const deliveredJobs = [];
  const consumer = await run(consumerQueue.consume((job) => void deliveredJobs.push(job)));
  await run((kind === 'consumer' ? consumer : consumerQueue).close({ timeoutMs: -1 }));
  await run(producerQueue.put('late'));
  await cluster.clock.advance(SESSION_TIMEOUT_MS);
  expect(deliveredJobs).toEqual([]);
});

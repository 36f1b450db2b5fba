import { connect, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { queue } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { createTestCluster, expectNoLeaks } from '../../support/cluster.ts';
import { getEmptyQueuePaths, range } from '../../support/queues.ts';
import { selectTestSize } from '../../support/test-size.ts';

const BACKLOG = selectTestSize({ small: 10_000, full: 200_000 });

/** Records the length of every child list that `client` receives. */
function recordListings(client) {
  const lengths = [];
  const children = client.children.bind(client);
  client.children = (...values) => children(...values).then((names) => (lengths.push(names.length), names));
  return lengths;
}

async function fillQueue(run, jobs, count, options) {
  for (let remaining = count; remaining > 0; remaining -= 10_000) {
    await run(Promise.all(range(Math.min(remaining, 10_000)).map((job) => jobs.put(job, options))));
  }
}

test(`a job takes as many requests with a backlog of ${BACKLOG} as with ten, and no child list exceeds 256`, async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  const [requests, listings] = [cluster.recordRequests(clients[1]), recordListings(clients[1])];
  const countRequestsForTenJobs = async (path, backlog) => {
    await fillQueue(run, queue(clients[0], path), backlog * 0.1, { delayMs: 3_600_000 });
    await fillQueue(run, queue(clients[0], path), backlog * 0.9);
    const jobs = queue(clients[1], path);
    expect(await run(jobs.length())).toBe(backlog);
    requests.length = 0;
    await run(jobs.put('urgent', { priority: 1 }));
    let consumedCount = 0;
    await run(
      new Promise((resolve) => jobs.consume(() => ++consumedCount === 10 && resolve(jobs.close()), { prefetch: 0 })),
    );
    return requests.length;
  };
  const [smallBacklogRequests, largeBacklogRequests] = [
    await countRequestsForTenJobs('/few', 10),
    await countRequestsForTenJobs('/many', BACKLOG),
  ];
  expect(largeBacklogRequests).toBeLessThanOrEqual(smallBacklogRequests + 5);
  expect(Math.max(...listings)).toBeLessThanOrEqual(256);
});

test('a backlog of many buckets is drained in order with few writes, or purged', async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  const jobs = queue(clients[0], '/q');
  const requests = cluster.recordRequests(clients[0]);
  await fillQueue(run, jobs, 2000);
  for (const job of range(200)) await run(jobs.put(2000 + job));
  const completed = [];
  requests.length = 0;
  await run(new Promise((resolve) => jobs.consume((job) => completed.push(job) === 2200 && resolve(jobs.close()))));
  expect(completed).toEqual(range(2200));
  expect(requests.filter(({ op }) => op === 'multi').length).toBeLessThan(2200 / 20);
  const reopened = queue(clients[0], '/q');
  await Promise.all([fillQueue(run, reopened, 600), fillQueue(run, reopened, 600, { delayMs: 60_000 })]);
  await run(reopened.purge());
  await expectNoLeaks(cluster, { znodes: getEmptyQueuePaths('/q') });
});

test('a new job does not cause a thundering herd of twenty idle consumers', async () => {
  const { cluster, clients, run } = await createTestCluster(21, { maxLatencyMs: 1 });
  const [producer, ...consumers] = clients.map((client) => queue(client, '/q'));
  let completedCount = 0;
  for (const consumer of consumers) await run(consumer.consume(() => completedCount++));
  const putSlowly = async (count) => {
    for (const job of range(count)) await run(producer.put(job).then(() => cluster.sleep(5)));
  };
  await putSlowly(50);
  const requestLogs = clients.slice(1).map((client) => cluster.recordRequests(client));
  await putSlowly(100);
  const readyScans = requestLogs.flat().filter(({ op, path }) => op === 'children' && path === '/q/v1/ready');
  await cluster.advance(1000);
  expect(completedCount).toBe(150);
  // Without the claim backoff, each consumer would scan at least once for each job.
  expect(readyScans.length / 100).toBeLessThan(5);
});

test('a queue that has filled the tree can still be consumed and purged', async () => {
  const replica = await startReplica(memory(), { maxTreeBytes: 2 ** 20 });
  const client = await connect(replica);
  const jobs = queue(client, '/q');
  const fillQueue = async () => {
    for (const bytes of [100_000, 5000, 0]) {
      const putUntilRejected = async () => {
        for (;;) await jobs.put(Buffer.alloc(bytes));
      };
      await expect(putUntilRejected()).rejects.toMatchObject({ code: 'QUOTA_EXCEEDED' });
    }
  };
  await fillQueue();
  const waitingCount = await jobs.length();
  const consumer = await jobs.consume(() => undefined);
  await expect.poll(() => jobs.length()).toBe(0);
  await consumer.close();
  expect(waitingCount).toBeGreaterThan(10);

  await fillQueue();
  await jobs.purge();
  await jobs.put(Buffer.alloc(500_000));
  expect(await jobs.length()).toBe(1);
  await client.close().then(() => replica.close());
});

test.each([1, 2])(
  'in a full tree, dead letters leave space to consume the remaining jobs (%i failures each)',
  async (maxFailures) => {
    const replica = await startReplica(memory(), { maxTreeBytes: 2 ** 20 });
    const client = await connect(replica);
    const jobs = queue(client, '/q');
    await Promise.all(range(400).map((job) => jobs.put(job)));
    const createPadding = (bytes) =>
      client.create('/pad-', Buffer.alloc(bytes), { sequential: true }).then(Boolean, () => false);
    for (const bytes of [100_000, 5000]) while (await createPadding(bytes));
    const listDeadLetters = () => jobs.deadLetters.list({ limit: 1000 });
    const failingConsumer = await jobs.consume(() => Promise.reject(new Error('x'.repeat(1000))), {
      maxFailures,
      backoffMs: 20,
    });
    await expect.poll(async () => (await listDeadLetters()).length, { interval: 50 }).toBe(400);
    await failingConsumer.close();
    const listed = await listDeadLetters();
    expect(listed.map(({ job, reason, attempts }) => [job, reason, attempts])).toEqual(
      range(400).map((job) => [job, 'failed', maxFailures]),
    );
    expect(listed.at(-1).message).toContain('the tree was full');

    await jobs.deadLetters.purge(listed.at(-1).key);
    await jobs.deadLetters.retryAll();
    const completed = new Set();
    await jobs.consume((job) => completed.add(job));
    await expect.poll(() => completed.size).toBe(399);
    expect([completed.has(399), await listDeadLetters()]).toEqual([false, []]);
    await jobs.close();
    await client.close().then(() => replica.close());
  },
);

import { Permission } from 'quorate';
import { queue } from 'quorate/recipes';
import { expect } from 'vitest';
import { captureError } from '../support/observe.ts';
import { getEmptyQueuePaths, range, getReadyJobPath, createBlockingHandler } from '../support/queues.ts';

async function listSubtree(client, path) {
  const names = await client.children(path).catch(() => []);
  return [path, ...(await Promise.all(names.map((name) => listSubtree(client, `${path}/${name}`)))).flat()];
}

const waitUntilEmpty = (client, root) =>
  expect
    .poll(async () => (await client.sync(), await listSubtree(client, root)).filter((path) => !path.includes('/_c_')))
    .toEqual(getEmptyQueuePaths(root));

/** Consumes until `count` jobs have been processed, and returns them. */
async function consumeJobs(jobs, count, options) {
  const consumed = [];
  const consumer = await jobs.consume((job) => consumed.push(job), options);
  await expect.poll(() => consumed.length).toBeGreaterThanOrEqual(count);
  await consumer.close();
  return consumed;
}

export function defineQueueTests(test) {
  test('jobs are claimed by priority and then in arrival order, across producers', async ({
    client,
    root,
    connectClient,
  }) => {
    const [jobs, otherQueue] = [queue(client, root), queue((await connectClient()).client, root)];
    await jobs.put('low', { priority: -100 });
    await otherQueue.put({ nested: [1, 'é😀', null] });
    await Promise.all([jobs.put(Buffer.from([0, 10, 255])), jobs.put('urgent', { priority: 100 }), jobs.put(null)]);
    await otherQueue.put('soon', { priority: 9 });
    expect(await jobs.length()).toBe(6);
    const expectedOrder = ['urgent', 'soon', { nested: [1, 'é😀', null] }, Buffer.from([0, 10, 255]), null, 'low'];
    expect(await consumeJobs(jobs, 6)).toEqual(expectedOrder);
    expect(await jobs.length()).toBe(0);
  });

  test('eight consumers drain 1,000 jobs, although one session expires during a job', async ({
    client,
    root,
    connectClient,
  }) => {
    const jobs = queue(client, root);
    await Promise.all(range(1000).map((job) => jobs.put(job)));
    const [expiringPeer, blocking] = [await connectClient(), createBlockingHandler()];
    await queue(expiringPeer.client, root).consume(blocking.handler);
    await expect.poll(() => blocking.deliveries.length).toBe(1);
    const attempts = new Map();
    const startConsumer = async () =>
      queue((await connectClient()).client, root).consume((job, { attempt }) => attempts.set(job, attempt));
    const consumers = await Promise.all(range(7).map(startConsumer));
    await expiringPeer.proxy.expireSession();
    await expect.poll(() => attempts.size).toBe(1000);
    expect([...attempts].filter(([, attempt]) => attempt !== 1)).toEqual([[0, 2]]);
    await waitUntilEmpty(client, root);
    await Promise.all(consumers.map((consumer) => consumer.close()));
    await client.sync();
    expect(await client.children(`${root}/v1/workers`)).toEqual([]);
    expect(await client.children(`${root}/v1/active`)).toEqual([]);
  });

  test('a session expiry aborts the handler and rejects its guarded writes, and the consumer restarts', async ({
    root,
    connectClient,
  }) => {
    const { client, expireSession } = await connectClient();
    const jobs = queue(client, root);
    const deliveries = [];
    await jobs.consume((_job, delivery) => {
      if (deliveries.push(delivery) > 1) return client.set(root, 'second', { guard: delivery });
      return new Promise((resolve) => delivery.signal.addEventListener('abort', resolve));
    });
    await jobs.put('job');
    await expect.poll(() => deliveries.length).toBe(1);
    await expireSession();
    expect(deliveries[0].signal.reason.code).toBe('HOLD_LOST');
    expect((await captureError(client.set(root, 'first', { guard: deliveries[0] }))).code).toBe('HOLD_LOST');
    await expect.poll(async () => (await client.get(root)).data.toString()).toBe('second');
    expect(deliveries.map(({ attempt }) => attempt)).toEqual([1, 2]);
  });

  test('a put whose reply is lost adds exactly one job, even if that job is consumed meanwhile', async ({
    client,
    root,
    connectClient,
  }) => {
    const { client: producer, proxy, expireSession } = await connectClient();
    const multi = producer.multi.bind(producer);
    producer.multi = (...values) => ((producer.multi = multi), proxy.blockReplies(), multi(...values));
    const pendingPut = queue(producer, root).put('once');
    expect(await consumeJobs(queue(client, root), 1)).toEqual(['once']);
    await expireSession();
    expect(await pendingPut).toMatchObject({ isDuplicate: false });
    expect(await queue(client, root).length()).toBe(0);
  });

  test('a delayed job is due by the server clock, and its deduplication record is later deleted', async ({
    client,
    root,
  }) => {
    const jobs = queue(client, root);
    const { mtime } = await client.set(root, '');
    const times = [];
    await jobs.consume(async (_job, { path }) => times.push((await client.exists(path)).ctime));
    await jobs.put('later', { delayMs: 100, id: 'a/b 😀', dedupeMs: 20 });
    await expect.poll(() => times.length).toBe(1);
    expect(times[0] - mtime).toBeGreaterThanOrEqual(100);
    await waitUntilEmpty(client, root);
  });

  test('an id deduplicates concurrent puts, and puts after completion', async ({ client, root, connectClient }) => {
    const [jobs, otherQueue] = [queue(client, root), queue((await connectClient()).client, root)];
    const results = await Promise.all(
      [jobs, otherQueue, jobs, otherQueue].map((handle) => handle.put('job', { id: 'a' })),
    );
    expect(results.filter(({ isDuplicate }) => !isDuplicate)).toHaveLength(1);
    expect(await consumeJobs(jobs, 1)).toEqual(['job']);
    expect(await otherQueue.put('again', { id: 'a' })).toEqual({ key: results[0].key, isDuplicate: true });
    expect(await jobs.length()).toBe(0);
  });

  test('failing jobs become dead letters, which can be listed, retried and purged', async ({ client, root }) => {
    const jobs = queue(client, root);
    const { deadLetters } = jobs;
    const keys = (await Promise.all(['a', 'b', 'c', 'd'].map((id) => jobs.put(id, { id })))).map(({ key }) => key);
    const failingHandler = (job, { attempt }) => Promise.reject(new Error(`${job} failed at attempt ${attempt}`));
    const failingConsumer = await jobs.consume(failingHandler, { maxFailures: 2, backoffMs: 1 });
    await expect.poll(() => deadLetters.list()).toHaveLength(4);
    await failingConsumer.close();
    const expectedFields = {
      job: 'b',
      id: 'b',
      priority: 0,
      reason: 'failed',
      message: 'b failed at attempt 2',
      attempts: 2,
    };
    expect(await deadLetters.list({ after: keys[0], limit: 1 })).toEqual([{ key: keys[1], ...expectedFields }]);
    await deadLetters.retry(keys[2]);
    await deadLetters.purge(keys[0]);
    await deadLetters.purge(keys[0]);
    expect((await deadLetters.list()).map(({ job }) => job)).toEqual(['b', 'd']);
    expect((await jobs.put('a again', { id: 'a' })).isDuplicate).toBe(false);
    expect((await jobs.put('b again', { id: 'b' })).isDuplicate).toBe(true);
    await deadLetters.retryAll();
    expect(await consumeJobs(jobs, 4)).toEqual(['b', 'c', 'd', 'a again']);
    expect(await deadLetters.list()).toEqual([]);
  });

  test('put rejects an oversized job and a full queue, and purge frees capacity', async ({ client, root }) => {
    const jobs = queue(client, root, { maxLength: 20 });
    const { session } = client;
    expect((await captureError(jobs.put(Buffer.alloc(512 * 1024 + 1)))).code).toBe('REQUEST_TOO_LARGE');
    const tryPut = (job) => captureError(jobs.put(job, { id: `${job}`, delayMs: job % 2 ? 0 : 3_600_000 }));
    const codes = (await Promise.all(range(22).map(tryPut))).map(({ code }) => code);
    expect(codes).toEqual(range(22).map((job) => (job < 20 ? 'DID_NOT_FAIL' : 'QUEUE_FULL')));
    await jobs.purge();
    await waitUntilEmpty(client, root);
    expect((await tryPut(1)).value.isDuplicate).toBe(false);
    expect(client.session).toBe(session);
  });

  test('jobs of the maximum size are delivered', async ({ client, root }) => {
    const jobs = queue(client, root);
    const bodies = range(3).map((index) => Buffer.alloc(512 * 1024, index));
    await Promise.all(bodies.map((body) => jobs.put(body)));
    const consumed = await consumeJobs(jobs, 3, { concurrency: 3 });
    expect(consumed.map((body, index) => body.equals(bodies[index]))).toEqual([true, true, true]);
  });

  test('foreign, corrupt and deleted znodes do not block the queue', async ({ client, root }) => {
    const jobs = queue(client, root);
    const puts = await Promise.all(range(5).map((job) => jobs.put(job)));
    const paths = puts.map(({ key }) => getReadyJobPath(root, key));
    await client.set(paths[0], Buffer.alloc(1_000_000, 'x'));
    await client.create(`${paths[1]}/child/grandchild`, '', { parents: true });
    await client.setAcl(paths[2], [{ perms: Permission.WRITE, scheme: 'world', id: 'anyone' }]);
    await client.set(paths[3], '{"format":2}\n3');
    await client.create(`${paths[3].replace('/ready/', '/dead/')}/foreign`, '', { parents: true });
    for (const name of ['ready/00', 'ready/!', 'ready/01/x', 'delayed/0000/z', 'workers/0', 'active/0', 'dead/x']) {
      await client.create(`${root}/v1/${name}`, 'foreign', { parents: true });
    }
    await Promise.all(['ready-bell', 'clock', 'removed-1'].map((name) => client.delete(`${root}/v1/${name}`)));
    await jobs.put(5, { delayMs: 1 });
    expect(await consumeJobs(jobs, 3)).toEqual([1, 4, 5]);
    expect(await jobs.deadLetters.list()).toMatchObject(
      [0, 3].map((index) => ({ key: puts[index].key, job: undefined, reason: 'unreadable' })),
    );
  });
}

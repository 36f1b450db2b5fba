import { connect, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { queue } from 'quorate/recipes';
import { serve } from 'quorate/server';
import { expect, onTestFinished, test } from 'vitest';
import { allocatePort } from '../../docs/examples/tour/ports.ts';
import { range } from '../support/queues.ts';

const BACKLOG = 200_000;

// Over TCP, where a single child list of this many jobs would not fit in a frame.
test('a backlog of 200,000 rejects further and oversized jobs, and is drained in order or purged, in one session', async () => {
  const port = await allocatePort();
  const replica = await startReplica(memory());
  const server = await serve(replica, { port });
  const client = await connect(`127.0.0.1:${port}`, { sessionTimeoutMs: 40_000 });
  onTestFinished(async () => {
    for (const resource of [client, server, replica]) await resource.close();
  });
  const { session } = client;
  const jobs = queue(client, '/q', { maxLength: BACKLOG });
  const fillQueue = async () => {
    for (let start = 0; start < BACKLOG; start += 10_000)
      await Promise.all(range(10_000).map((job) => jobs.put(start + job)));
    expect(await jobs.length()).toBe(BACKLOG);
  };

  await fillQueue();
  await expect(jobs.put('one more')).rejects.toMatchObject({ code: 'QUEUE_FULL' });
  await expect(jobs.put(Buffer.alloc(2 ** 21))).rejects.toMatchObject({ code: 'REQUEST_TOO_LARGE' });
  const completed = [];
  const consumer = await jobs.consume((job) => completed.push(job));
  await expect.poll(() => completed.length, { timeout: 240_000 }).toBe(BACKLOG);
  await consumer.close();
  expect(completed.findIndex((job, index) => job !== index)).toBe(-1);

  await fillQueue();
  await jobs.purge();
  expect([await jobs.length(), await client.children('/q/v1/ready')]).toEqual([0, []]);
  expect([client.session, session.signal.aborted]).toEqual([session, false]);
}, 600_000);

import { connect } from 'quorate';
import { redis } from 'quorate/adapters/redis';
import { lock } from 'quorate/recipes';
import { expect, onTestFinished, test } from 'vitest';
import { startRedisReplica, getLogKey } from '../../adapters/redis/fixture.ts';
import { createTestClient, startTestRedis } from './clients.ts';

const MIB = 1024 * 1024;

async function getMemoryUsage(admin) {
  const sizes = await Promise.all((await admin.keys('*')).map((key) => admin.memory('USAGE', key, 'SAMPLES', 0)));
  return sizes.reduce((sum, size) => sum + size, 0);
}

test('200 MB of writes from two processes use less than 32 MiB of Redis memory', async () => {
  const admin = createTestClient(await startTestRedis());
  const writers = [await startRedisReplica(admin), await startRedisReplica(admin)];
  await writers[0].client.create('/n');
  const data = Buffer.alloc(10_000, 'x');
  for (let round = 0; round < 100; round++) {
    await Promise.all(Array.from({ length: 200 }, (_, n) => writers[n % 2].client.set('/n', data)));
    expect(await getMemoryUsage(admin)).toBeLessThan(32 * MIB);
  }
});

test("an idle session's heartbeats are compacted", async () => {
  const admin = createTestClient(await startTestRedis());
  const client = await connect(redis(admin, { fresh: true, snapshotAfterBytes: 1 }), { sessionTimeoutMs: 1000 });
  onTestFinished(() => client.close());
  await expect.poll(async () => Number(await admin.hget(getLogKey('meta'), 'base'))).toBeGreaterThan(30);
  expect(await admin.llen(getLogKey('log'))).toBeLessThan(2 * 20);
});

test('short-lived processes still compact the log, and their own keys expire', async () => {
  const admin = createTestClient(await startTestRedis());
  for (let run = 0; run < 60; run++) {
    const client = await connect(redis(admin, { fresh: true, snapshotAfterBytes: 10_000 }));
    await client.set('/', String(run));
    await client.close();
  }
  expect(await admin.llen(getLogKey('log'))).toBeLessThan(2 * 60);
  const persistentKeys = [];
  for (const key of await admin.keys('*')) if ((await admin.pttl(key)) === -1) persistentKeys.push(key);
  expect(persistentKeys.sort()).toEqual(['log', 'meta', 'snapshot'].map((key) => getLogKey(key)));
});

/** Creates znodes of 100 kB until the tree's limit rejects one. Returns their paths. */
async function fillTree(client) {
  const paths = [];
  for (;;) {
    const result = await client.create('/n-', Buffer.alloc(100_000), { sequential: true }).catch((error) => error);
    if (typeof result !== 'string') {
      expect(result.code).toBe('QUOTA_EXCEEDED');
      return paths;
    }
    paths.push(result);
  }
}

test('a full tree that is rewritten stays below maxmemory', async () => {
  const admin = createTestClient(await startTestRedis({ maxmemory: 32 * MIB }));
  const { client } = await startRedisReplica(admin);
  const paths = await fillTree(client);
  expect(paths.length).toBeGreaterThan(40);
  for (let round = 0; round < 10; round++) {
    await Promise.all(paths.map((path) => client.set(path, Buffer.alloc(100_000, round))));
  }
  expect(Number(/used_memory_peak:(\d+)/.exec(await admin.info('memory'))[1])).toBeLessThan(32 * MIB);
});

test('at maxmemory the tree stops growing, a new process can lock and delete, and that frees the memory', async () => {
  const admin = createTestClient(await startTestRedis({ maxmemory: 64 * MIB }));
  const first = await startRedisReplica(admin);
  const paths = await fillTree(first.client);
  await first.client.close();
  await first.replica.close();
  await admin.config('SET', 'maxmemory', 8 * MIB);
  await expect(admin.set('other', 'data')).rejects.toThrow('OOM');

  const { client } = await startRedisReplica(admin);
  await expect(client.create('/more', Buffer.alloc(100_000))).rejects.toMatchObject({ code: 'QUOTA_EXCEEDED' });
  expect(await lock(client, '/lock').run(() => 'held')).toBe('held');
  for (const path of paths) await client.delete(path);
  await expect.poll(() => admin.set('other', 'data')).toBe('OK');
  await expect.poll(() => client.create('/more', Buffer.alloc(1_000_000))).toBe('/more');
});

test('a Redis that other data has filled still grants locks, and the limit returns with the memory', async () => {
  const admin = createTestClient(await startTestRedis());
  await admin.setrange('other', 20 * MIB, 'x');
  await admin.config('SET', 'maxmemory', 16 * MIB);
  const { client, replica } = await startRedisReplica(admin);
  expect(await lock(client, '/lock').run(() => 'held')).toBe('held');
  expect(replica.tree.maxBytes).toBe(MIB);
  await admin.del('other');
  await expect.poll(() => replica.tree.maxBytes).toBe(Math.floor((16 * MIB) / 6));
});

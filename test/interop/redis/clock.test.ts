import { connect } from 'quorate';
import { redis } from 'quorate/adapters/redis';
import { expect, test } from 'vitest';
import { startRedisReplica } from '../../adapters/redis/fixture.ts';
import { createTestClient, startTestRedis } from './clients.ts';

const HOUR_MS = 3_600_000;

const createSkewedRuntime = ({ runtime }, skewMs) => ({
  clock: { ...runtime.clock, wallMs: () => Date.now() + skewMs },
});

async function readRedisTimeMs(admin) {
  const [seconds, microseconds] = await admin.time();
  return seconds * 1000 + Math.floor(microseconds / 1000);
}

test.each([HOUR_MS, -HOUR_MS])("a write from a clock that is off by %i ms has Redis's time", async (skewMs) => {
  const admin = createTestClient(await startTestRedis());
  const { client: reader } = await startRedisReplica(admin);
  await using writer = await connect(redis(admin), { runtime: createSkewedRuntime(reader, skewMs) });
  const beforeMs = await readRedisTimeMs(admin);
  await writer.create('/n', 'data');
  const afterMs = await readRedisTimeMs(admin);
  const znode = await writer.get('/n');
  expect(znode.stat.ctime).toBeGreaterThanOrEqual(beforeMs);
  expect(znode.stat.ctime).toBeLessThanOrEqual(afterMs);
  await reader.sync();
  expect(await reader.get('/n')).toEqual(znode);
});

test("a short-lived process with a slow clock still deletes a crashed process's ephemeral znode", async () => {
  const admin = createTestClient(await startTestRedis());
  const options = { fresh: true, maxSessionTimeoutMs: 1000 };
  const crashed = await startRedisReplica(admin, options);
  await crashed.client.create('/lock', '', { ephemeral: true });
  await crashed.replica.close();
  const runShortLivedClient = async () => {
    await using client = await connect(redis(admin, options), {
      runtime: createSkewedRuntime(crashed.client, -HOUR_MS),
    });
    return await client.exists('/lock');
  };
  await expect.poll(runShortLivedClient, { interval: 200 }).toBeUndefined();
});

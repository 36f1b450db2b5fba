import { execFileSync } from 'node:child_process';
import * as ioredis5 from 'ioredis5';
import * as ioredis6 from 'ioredis';
import { onTestFinished } from 'vitest';
import { startRedis } from '../../support/redis-servers.ts';

/** `IOREDIS_VERSION=6` selects one version, to shorten a run on each of several Redis servers. */
export const IOREDIS_VERSIONS = [
  ['ioredis 5', ioredis5],
  ['ioredis 6', ioredis6],
].filter(([name]) => process.env.IOREDIS_VERSION === undefined || name === `ioredis ${process.env.IOREDIS_VERSION}`);

/** Whether the `redis-server` on PATH has WAITAOF, which Redis 7.2 introduced. */
export const HAS_WAITAOF = !/ v=(6\.|7\.0\.)/.test(execFileSync('redis-server', ['--version'], { encoding: 'utf8' }));

/** Starts a server that is stopped when the test finishes. */
export async function startTestRedis(settings) {
  const server = await startRedis(settings);
  onTestFinished(() => server.stop());
  return server;
}

export async function startPrimaryAndReplica(replicaSettings) {
  const primary = await startTestRedis();
  const standby = await startTestRedis({ replicaof: `${primary.host} ${primary.port}`, ...replicaSettings });
  await primary.waitForReplicas(1);
  return { primary, standby };
}

/** Creates a client that is disconnected when the test finishes. */
export function createTestClient({ host, port }, options, { Redis } = ioredis6) {
  const client = new Redis({ host, port, lazyConnect: true, ...options });
  onTestFinished(() => client.disconnect());
  return client;
}

/**
 * Replication through a Redis that you already run.
 *
 * @module quorate/adapters/redis
 */
import type { ReplicationAdapter } from '../../src/replication/adapter.ts';
import { resolveSettings, type RedisOptions } from './options.ts';
import { validateRedisClient, type RedisClient } from './redis-client.ts';
import { RedisLog } from './redis-log.ts';

export type { RedisClient, RedisOptions };

/**
 * Creates an adapter that stores the log in Redis. Every process that opens it has a replica of the whole tree, so
 * reads are local. `client` is an ioredis 5 or 6 client: standalone, Sentinel or Cluster. Each replica opens two
 * connections with its options, and never closes or modifies `client` itself.
 *
 * @remarks Opening fails with a `BadArgumentsError` if Redis could evict keys or lose acknowledged writes. A new log,
 * or one whose Redis has restarted or failed over, opens no session for `maxSessionTimeoutMs`. This recovery delay lets
 * any lock that Redis has lost expire first.
 * @example
 * const client = await connect(redis(new Redis('redis://127.0.0.1:6379')));
 */
export function redis(client: RedisClient, options: RedisOptions = {}): ReplicationAdapter {
  validateRedisClient(client);
  const settings = resolveSettings(options);
  return { open: (sink, runtime) => RedisLog.open(client, settings, sink, runtime) };
}

import type { RedisSettings } from './options.ts';

/**
 * Maps the Lua variable of each key to the stored key name, which follows `quorate:{name}:`.
 * docs/internals/redis-log.md describes the keys and the fields of `meta`.
 */
export const KEY_SUFFIXES = {
  /**
   * A hash: `header`; `base`, the index of the first retained record; the snapshot's `label` (its metadata as JSON),
   * `index` and `chunks`; and `drafter`, the id of the upload that is writing the staged snapshot.
   */
  metaKey: 'meta',
  /** A list that is never empty. Each record is two elements: its id, then its payload. */
  logKey: 'log',
  /** A list of chunks. */
  snapshotKey: 'snapshot',
  /** A list of chunks: the next snapshot, while it is being written. */
  stagedSnapshotKey: 'draft',
  /** A string with a TTL: the id of the replica that holds the leader lease. */
  leaseKey: 'lease',
  /** A string with a TTL, which exists while some process is using the log. */
  inUseKey: 'used',
  /** A string with a TTL, for each replica: its current write token. The key ends with `:<replica id>`. */
  writerKey: 'writer',
} as const;

/** Returns the name of one of the log's keys or channels. The braces are a Redis Cluster hash tag. */
export function getRedisKey({ name }: RedisSettings, suffix: string): string {
  return `quorate:{${name}}:${suffix}`;
}

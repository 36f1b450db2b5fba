import { getInfoNumber, type InfoFields } from './server-info.ts';

/** The limits that keep a log within Redis's `maxmemory`. */
export interface MemoryLimits {
  /** Whether Redis has reached `maxmemory`, and rejects ordinary writes. */
  readonly isFull: boolean;
  readonly treeCapacityBytes: number;
  readonly maxSnapshotAfterBytes: number;
}

export const NO_MEMORY_LIMITS: MemoryLimits = {
  isFull: false,
  treeCapacityBytes: Infinity,
  maxSnapshotAfterBytes: Infinity,
};

/** A full Redis still stores a tree that is large enough for locks, and its log is kept short. */
const FULL_MEMORY_LIMITS: MemoryLimits = { isFull: true, treeCapacityBytes: 1024 * 1024, maxSnapshotAfterBytes: 8192 };

// Redis stores up to three times the tree: two snapshots, and a log of two compaction intervals. The other half of
// `maxmemory` is for allocator overhead, buffers and the writes during a compaction.
const MAXMEMORY_PER_TREE_BYTE = 6;

export function getMemoryLimits(info: InfoFields): MemoryLimits {
  const maxMemoryBytes = getInfoNumber(info, 'maxmemory');
  if (maxMemoryBytes === 0) return NO_MEMORY_LIMITS;
  const usedBytes = getInfoNumber(info, 'used_memory') - getInfoNumber(info, 'mem_not_counted_for_evict');
  if (usedBytes >= maxMemoryBytes && info.get('maxmemory_policy') === 'noeviction') return FULL_MEMORY_LIMITS;
  const treeCapacityBytes = Math.max(
    FULL_MEMORY_LIMITS.treeCapacityBytes,
    Math.floor(maxMemoryBytes / MAXMEMORY_PER_TREE_BYTE),
  );
  return { isFull: false, treeCapacityBytes, maxSnapshotAfterBytes: Math.floor(treeCapacityBytes / 2) };
}

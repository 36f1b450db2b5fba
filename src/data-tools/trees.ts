import { CONFIG_PATH } from '../model/path.ts';
import { StorageError } from '../model/storage-error.ts';
import { formatHex, INITIAL_STAMP, joinZxid } from '../model/zxid.ts';
import { createSnapshot } from '../replica/snapshot.ts';
import type { Snapshot } from '../replication/adapter.ts';
import { getHeapShareBytes } from '../runtime/node/heap.ts';
import { TreeTransaction } from '../tree/tree-transaction.ts';
import type { Tree } from '../tree/tree.ts';
import { NODE_OVERHEAD_BYTES, type Znode } from '../tree/znode.ts';
import type { ProgressTracker } from './progress-tracker.ts';

/** The fields that describe a tree in a report. */
export interface TreeSummary {
  /** The zxid of the last write, in hexadecimal. */
  readonly zxid: string;
  /** The time of that write, if the data records it. */
  readonly writtenAt: string | undefined;
  readonly znodes: number;
  readonly sessions: number;
  readonly ephemerals: number;
  /** The size that counts against `maxTreeBytes`. */
  readonly treeBytes: number;
}

/** A session password hash that no password matches. */
export const UNMATCHABLE_PASSWORD_HASH = '';
// The approximate snapshot size of a znode, excluding its data and path.
const SNAPSHOT_BYTES_PER_NODE = 10;
// Half of the heap. The rest is needed to build the tree.
const MAX_TREE_BYTES = getHeapShareBytes(2);

/** Throws if a tree of `treeBytes` is too large for this process, before the heap is exhausted. */
export function validateTreeSize(treeBytes: number): void {
  if (treeBytes <= MAX_TREE_BYTES) return;
  throw new StorageError(
    `The tree exceeds ${Math.floor(MAX_TREE_BYTES / 2 ** 20)} MiB, half of this process's heap. Increase the heap ` +
      'of this command and of the servers with NODE_OPTIONS=--max-old-space-size=<MiB>.',
  );
}

/**
 * Returns the initial tree of a new ensemble. Its sessions cannot be resumed, but remain until they expire, because a
 * client of the old ensemble may consider its locks valid for that long.
 */
export function prepareForNewEnsemble(tree: Tree): Tree {
  const transaction = new TreeTransaction(tree);
  for (const [id, session] of tree.sessions) {
    transaction.sessions.set(id, { ...session, passwordHash: UNMATCHABLE_PASSWORD_HASH });
  }
  const config = tree.nodes.get(CONFIG_PATH) as Znode;
  transaction.replaceNode(CONFIG_PATH, config, { ...config, data: '', version: 0, modified: INITIAL_STAMP });
  // This makes the first leader commit its own limit immediately, which advances the zxid past any that a client has
  // seen.
  transaction.maxBytes = Number.MAX_SAFE_INTEGER;
  return transaction.commit();
}

/** Returns the longest timeout of any session in the tree, or 0. */
export function getMaxSessionTimeoutMs({ sessions }: Tree): number {
  return sessions.reduce((maxMs, { timeoutMs }) => Math.max(maxMs, timeoutMs), 0);
}

/** Creates a snapshot that reports progress to `tracker` as its chunks are consumed. */
export function createSnapshotWithProgress(tree: Tree, stage: string, tracker: ProgressTracker): Snapshot {
  const { zxid, chunks } = createSnapshot(tree);
  function* generateChunks(): Generator<Uint8Array> {
    tracker.beginStage(stage, tree.bytes - tree.nodes.size * (NODE_OVERHEAD_BYTES - SNAPSHOT_BYTES_PER_NODE));
    for (const chunk of chunks) {
      tracker.advance(chunk.length);
      yield chunk;
    }
  }
  return { zxid, chunks: generateChunks() };
}

export function summarizeTree({ stamp, nodes, sessions, ephemerals, bytes }: Tree): TreeSummary {
  return {
    zxid: formatHex(joinZxid(stamp.epoch, stamp.counter)),
    writtenAt: stamp.timeMs > 0 ? new Date(stamp.timeMs).toISOString() : undefined,
    znodes: nodes.size,
    sessions: sessions.size,
    ephemerals: ephemerals.reduce((sum, paths) => sum + paths.size, 0),
    treeBytes: bytes,
  };
}

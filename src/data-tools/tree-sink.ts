import type { Membership } from '../model/membership.ts';
import { applyBatch, applyMembership } from '../replica/apply-batch.ts';
import { createSnapshot, SnapshotReader } from '../replica/snapshot.ts';
import type { Batch, LogSink, LogStatus, Snapshot, SnapshotLoader } from '../replication/adapter.ts';
import { createInitialTree } from '../tree/initial-tree.ts';
import type { Tree } from '../tree/tree.ts';

/** Builds the tree that a replica would have after the same snapshots and batches. Malformed input throws. */
export class TreeSink implements LogSink {
  tree: Tree = createInitialTree();

  onBatch(batch: Batch): void {
    this.tree = applyBatch(this.tree, batch);
  }

  onSnapshot(zxid: bigint): SnapshotLoader {
    const reader = new SnapshotReader();
    return {
      write: (chunk) => reader.write(chunk),
      finish: () => {
        this.tree = reader.finish(zxid);
      },
    };
  }

  onMembership(membership: Membership, timeMs: number): void {
    this.tree = applyMembership(this.tree, membership, timeMs);
  }

  onStatus(status: LogStatus): void {
    if (status === 'reset') this.tree = createInitialTree();
  }

  onFailure(error: Error): void {
    throw error;
  }

  takeSnapshot(): Snapshot {
    return createSnapshot(this.tree);
  }
}

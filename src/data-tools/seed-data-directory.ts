import { seedWithData } from '../../adapters/zab/offline.ts';
import { getNextEpoch, isClockBehindEpoch } from '../model/clock-epoch.ts';
import { splitZxid } from '../model/zxid.ts';
import { getMaxTreeBytes } from '../replica/tree-limit-policy.ts';
import type { Tree } from '../tree/tree.ts';
import type { SeedTarget } from './data-location.ts';
import type { ProgressTracker } from './progress-tracker.ts';
import { createSnapshotWithProgress, prepareForNewEnsemble, summarizeTree, type TreeSummary } from './trees.ts';

/** A tree from another ensemble. */
export interface SeedSource {
  readonly tree: Tree;
  /** Identifies the data. Only servers seeded with the same id bootstrap an ensemble together. */
  readonly id: string;
  /** The highest epoch known to the source server. */
  readonly epoch: number;
}

/** The result of an import or a restore. */
export interface SeedReport extends TreeSummary {
  readonly id: string;
  /** The new ensemble's epochs are greater than this. */
  readonly epoch: number;
  readonly warnings: readonly string[];
}

/** Seeds an unused data directory for a new ensemble. `readSource` runs after the directory is locked and validated. */
export async function seedDataDirectory(
  target: SeedTarget,
  tracker: ProgressTracker,
  readSource: () => Promise<SeedSource>,
): Promise<SeedReport> {
  const maxTreeBytes = getMaxTreeBytes(target.maxTreeBytes);
  const { origin, summary } = await seedWithData(target, async () => {
    const source = await readSource();
    const tree = prepareForNewEnsemble(source.tree);
    const snapshot = createSnapshotWithProgress(tree, 'Writing directory', tracker);
    const nowMs = Date.now();
    const lastEpoch = Math.max(source.epoch, splitZxid(snapshot.zxid).epoch);
    const epoch = getNextEpoch(lastEpoch, nowMs);
    if (isClockBehindEpoch(lastEpoch, nowMs)) {
      tracker.warnings.push(
        `The system clock is at ${new Date(nowMs).toISOString()}, which is behind the data's epoch. If the same data ` +
          'was restored before, fencing tokens may repeat: set the clock, empty the directory and run this again.',
      );
    }
    return { origin: { id: source.id, epoch }, snapshot, summary: summarizeTree(tree) };
  });
  if (summary.treeBytes > maxTreeBytes) {
    tracker.warnings.push(
      `The tree size (${summary.treeBytes} bytes) exceeds the server's limit (${maxTreeBytes} bytes). Raise ` +
        'quorate.maxTreeBytes and the heap size, or writes that grow the tree will be rejected.',
    );
  }
  return { ...summary, ...origin, warnings: [...tracker.problems, ...tracker.warnings] };
}

import { resolveReplicaSettings } from '../replica/options.ts';
import { readBackup } from './backup-file.ts';
import type { SeedTarget } from './data-location.ts';
import { withErrorContext } from './error-context.ts';
import { ProgressTracker, type ProgressOptions } from './progress-tracker.ts';
import { seedDataDirectory, type SeedReport } from './seed-data-directory.ts';
import { getMaxSessionTimeoutMs } from './trees.ts';

/** Options of {@link restoreBackup}. */
export interface RestoreOptions extends ProgressOptions {
  /** If false, skips the wait for the old ensemble's locks to expire. */
  readonly wait?: boolean | undefined;
  /** Called when that wait starts. */
  readonly onWait?: ((waitMs: number) => void) | undefined;
}

/**
 * Seeds an unused data directory from a backup. A majority of voters seeded from the same backup bootstrap a new
 * ensemble.
 *
 * @remarks It takes at least one session timeout, during which no server can start on the directory. For that long, a
 * client of the old ensemble may rely on a lock that it acquired after the backup, which the new ensemble would grant
 * again.
 */
export function restoreBackup(
  backupPath: string,
  target: SeedTarget,
  options: RestoreOptions = {},
): Promise<SeedReport> {
  const tracker = new ProgressTracker(options);
  return seedDataDirectory(target, tracker, async () => {
    const startMs = performance.now();
    const { header, tree } = await withErrorContext(`Cannot restore ${backupPath}`, () =>
      readBackup(backupPath, tracker),
    );
    if (options.wait !== false) {
      // A backup created without a zoo.cfg may be from an embedded replica, so assume that default.
      const oldLimitMs = header.maxSessionTimeoutMs ?? resolveReplicaSettings({}).maxSessionTimeoutMs;
      const waitMs = Math.max(oldLimitMs, target.maxSessionTimeoutMs ?? 0, getMaxSessionTimeoutMs(tree));
      options.onWait?.(waitMs);
      await tracker.waitUntil('Awaiting lock expiry', startMs + waitMs);
    }
    return { tree, id: header.id, epoch: header.epoch };
  });
}

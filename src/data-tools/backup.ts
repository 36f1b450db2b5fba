import {
  readServerStatus,
  withOfflineDirectory,
  type BackupContent,
  type OfflineDirectory,
  type ServerStatus,
} from '../../adapters/zab/offline.ts';
import { StorageError } from '../model/storage-error.ts';
import { writeBackup } from './backup-file.ts';
import type { DataLocation } from './data-location.ts';
import { withErrorContext } from './error-context.ts';
import { ProgressTracker, type ProgressOptions } from './progress-tracker.ts';
import { readDataDirectory } from './read-data-directory.ts';
import { createSnapshotWithProgress, summarizeTree, type TreeSummary } from './trees.ts';

/** Options of {@link createBackup}. */
export interface BackupOptions extends ProgressOptions {
  /** Includes the log entries that are not known to have committed. For the last surviving server of an ensemble. */
  readonly includeUnconfirmed?: boolean | undefined;
  /** Accepts a running member that has no leader or does not respond. `includeUnconfirmed` implies it. */
  readonly allowStale?: boolean | undefined;
}

/** The result of {@link createBackup}. */
export interface BackupReport extends TreeSummary {
  readonly id: string;
  readonly warnings: readonly string[];
}

const STALE_REASONS: Record<Exclude<ServerStatus, 'serving'>, string> = {
  unavailable: 'has no leader, or has not caught up with it',
  unresponsive: 'is running but does not respond',
  unknown: 'is stopped, or does not report whether it has a leader',
};

/**
 * Writes the committed state of one server, which may be running, to a new file. The data directory is only read.
 * Rejects if the server is running but cut off from its ensemble.
 */
export async function createBackup(
  location: DataLocation,
  backupPath: string,
  options: BackupOptions = {},
): Promise<BackupReport> {
  const tracker = new ProgressTracker(options);
  const readContent = (): ReturnType<typeof readBackupContent> =>
    withErrorContext(`Cannot back up ${location.dataDir}`, async () => {
      // Requested first: a server that catches up after its files were read would make old data look current.
      const status = await readServerStatus(location, tracker);
      return withOfflineDirectory(location, tracker, (directory) =>
        readBackupContent(directory, status, location, options, tracker),
      );
    });
  const { header, summary } = await withErrorContext(`Cannot write ${backupPath}`, () =>
    writeBackup(backupPath, readContent),
  );
  return { ...summary, id: header.id, warnings: tracker.warnings };
}

function validateBackupSource({ server, dataPath }: OfflineDirectory): void {
  if (server.stage === 'repairing') {
    throw new StorageError(`${dataPath} is still being repaired from its peers. Back up another server.`);
  }
  if (server.stage !== 'member' && !server.origin) {
    throw new StorageError(`${dataPath} contains no data: its ensemble never formed.`);
  }
}

/** Throws or warns unless the server is serving. A stopped server's data is expected to be as old as its stop. */
function reportStaleData(
  status: ServerStatus,
  { server, dataPath }: OfflineDirectory,
  { allowStale, includeUnconfirmed }: BackupOptions,
  tracker: ProgressTracker,
): void {
  if (status === 'serving') return;
  const problem = `Server ${server.serverId} ${STALE_REASONS[status]}, so ${dataPath} may lack the ensemble's latest writes.`;
  if (status !== 'unknown' && !allowStale && !includeUnconfirmed) {
    throw new StorageError(`${problem} Back up another server, or accept this with --allow-stale.`);
  }
  tracker.warnings.push(problem);
}

async function readBackupContent(
  directory: OfflineDirectory,
  status: ServerStatus,
  { maxSessionTimeoutMs }: DataLocation,
  options: BackupOptions,
  tracker: ProgressTracker,
): Promise<BackupContent & { summary: TreeSummary }> {
  validateBackupSource(directory);
  const { isTailCommitted, server } = directory;
  const policy = options.includeUnconfirmed ? 'include' : isTailCommitted ? 'exclude' : 'includeIfSoleVoter';
  const { id, tree, members, snapshotHeader, unconfirmedCount } = await readDataDirectory(directory, policy);
  const hasOtherVoters = members.some((member) => member.role === 'voter' && member.id !== server.serverId);
  // A sole voter's stored membership may be outdated, if it runs on a copy or cannot elect itself.
  if (hasOtherVoters || server.isCopy || status === 'unavailable') reportStaleData(status, directory, options, tracker);
  if (!isTailCommitted && unconfirmedCount > 0) {
    tracker.warnings.push(
      `The last ${unconfirmedCount} log entries are not known to have committed, and were excluded. The server ` +
        'has crashed or has no leader. If its ensemble is lost, keep them with --include-unconfirmed.',
    );
  }
  const summary = summarizeTree(tree);
  // Until the ensemble forms, `origin.epoch` is unused. Recording it would put a restore's epoch far ahead of the
  // clock.
  const originEpoch = server.stage === 'member' && server.origin ? server.origin.epoch : 0;
  const epoch = Math.max(server.acceptedEpoch, originEpoch);
  const header = { id, takenAtMs: Date.now(), epoch, treeBytes: summary.treeBytes, maxSessionTimeoutMs };
  const { chunks } = createSnapshotWithProgress(tree, 'Writing backup', tracker);
  return { header, snapshotHeader, chunks, summary };
}

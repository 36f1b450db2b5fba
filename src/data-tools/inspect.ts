import { hasQuorateData, isBackupFile, withOfflineDirectory, type ServerInfo } from '../../adapters/zab/offline.ts';
import { MalformedDataError } from '../model/error-base.ts';
import type { Member } from '../model/membership.ts';
import { readBackup } from './backup-file.ts';
import { isFile, resolveDataLocation, type DataLocation, type DirectoryOptions } from './data-location.ts';
import { withErrorContext } from './error-context.ts';
import { ProgressTracker, type ProgressOptions } from './progress-tracker.ts';
import { readDataDirectory } from './read-data-directory.ts';
import { summarizeTree, type TreeSummary } from './trees.ts';
import { readZooKeeperTree } from './zookeeper-import/import-zookeeper.ts';
import { listZooKeeperDirectory } from './zookeeper-import/zookeeper-directory.ts';

/** A field is absent if it does not apply to the kind of data, or if corruption prevented reading it. */
export interface InspectionDetails extends Partial<TreeSummary> {
  /** The id that a backup or an import of this data has. */
  readonly id?: string;
  readonly takenAt?: string;
  readonly serverId?: number;
  readonly stage?: ServerInfo['stage'];
  readonly ensembleId?: string | undefined;
  /** The id of the backup or import from which the ensemble was seeded. */
  readonly originId?: string | undefined;
  readonly epoch?: number;
  readonly members?: readonly Member[] | undefined;
  /** The number of entries at the end of the log that no commit marker covers. */
  readonly unconfirmed?: number;
  readonly snapshots?: number;
  readonly logFiles?: number;
}

/** The result of {@link inspectData}. Its field names and values are the output of `quorate inspect --json`. */
export interface InspectionReport extends InspectionDetails {
  readonly kind: 'folder' | 'backup' | 'zookeeper';
  /** `damaged` means that a file is corrupt, but the whole tree can be rebuilt from the others. */
  readonly verdict: 'intact' | 'damaged' | 'unusable';
  readonly problems: readonly string[];
  /** The warnings that an import would give. */
  readonly warnings: readonly string[];
}

/**
 * Verifies a backup or a data directory without modifying it. `path` is the backup, the directory or its zoo.cfg. The
 * server may be running. A directory that has only ZooKeeper's files is read as an import would read it.
 */
export function inspectData(path: string, options: DirectoryOptions & ProgressOptions = {}): Promise<InspectionReport> {
  const tracker = new ProgressTracker(options);
  return withErrorContext(`Cannot inspect ${path}`, async () => {
    const isBackup = (await isFile(path)) && (await isBackupFile(path));
    if (isBackup) return createReport('backup', tracker, () => inspectBackup(path, tracker));
    return inspectLocation(await resolveDataLocation(path, options), tracker);
  });
}

async function createReport(
  kind: InspectionReport['kind'],
  { problems, warnings }: ProgressTracker,
  readDetails: () => Promise<InspectionDetails>,
): Promise<InspectionReport> {
  try {
    const details = await readDetails();
    return { kind, verdict: problems.length > 0 ? 'damaged' : 'intact', ...details, problems, warnings };
  } catch (error) {
    if (!(error instanceof MalformedDataError)) throw error;
    return { kind, verdict: 'unusable', problems: [...new Set([...problems, error.message])], warnings };
  }
}

async function inspectBackup(path: string, tracker: ProgressTracker): Promise<InspectionDetails> {
  const { header, tree } = await readBackup(path, tracker);
  return { id: header.id, takenAt: new Date(header.takenAtMs).toISOString(), ...summarizeTree(tree) };
}

async function inspectLocation(location: DataLocation, tracker: ProgressTracker): Promise<InspectionReport> {
  const { snapshots, logs } = await listZooKeeperDirectory(location);
  if (snapshots.length + logs.length === 0 || (await hasQuorateData(location))) {
    return createReport('folder', tracker, () => inspectDataDirectory(location, tracker));
  }
  return createReport('zookeeper', tracker, async () => {
    const { tree, id } = await readZooKeeperTree(location, {}, tracker);
    return { id, ...summarizeTree(tree), snapshots: snapshots.length, logFiles: logs.length };
  });
}

function inspectDataDirectory(location: DataLocation, tracker: ProgressTracker): Promise<InspectionDetails> {
  return withOfflineDirectory(location, tracker, async (directory) => {
    const { snapshotCount, segmentCount, problems } = await directory.verify();
    // This task may be retried. Report only the problems of the last attempt.
    tracker.problems.splice(0, Infinity, ...problems);
    const { id, tree, members, unconfirmedCount } = await readDataDirectory(directory, 'exclude');
    const { serverId, stage, ensembleId, origin, currentEpoch } = directory.server;
    return {
      id,
      serverId,
      stage,
      ensembleId,
      originId: origin?.id,
      epoch: currentEpoch,
      members: ensembleId === undefined ? undefined : members,
      ...summarizeTree(tree),
      unconfirmed: unconfirmedCount,
      snapshots: snapshotCount,
      logFiles: segmentCount,
    };
  });
}

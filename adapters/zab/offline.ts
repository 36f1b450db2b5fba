// Access to a ZAB server's files without running the server: read, verify and seed. The data tools use only this
// module.
import { MalformedDataError } from '../../src/model/error-base.ts';
import type { Member } from '../../src/model/membership.ts';
import { StorageError } from '../../src/model/storage-error.ts';
import type { LogSink } from '../../src/replication/adapter.ts';
import { resolveRuntime } from '../../src/runtime/runtime.ts';
import type { Origin } from './format/bootstrap-record.ts';
import type { LogPosition } from './format/log-record.ts';
import type { SnapshotHeader } from './format/snapshot-parts.ts';
import { resolveSettings } from './options.ts';
import type { History } from './protocol/history.ts';
import { isQuorum } from './protocol/membership.ts';
import { withDirectorySnapshot, type DataPaths, type DirectorySnapshot } from './offline/directory-snapshot.ts';
import { Recovery } from './storage/recovery.ts';
import type { SeedData } from './storage/seed.ts';
import { ServerStorage } from './storage/server-storage.ts';
import type { ReadProgress } from './offline/snapshot-disk.ts';
import { verifyFiles, type VerifyResult } from './offline/verify-files.ts';
import { WriteAheadLog } from './storage/write-ahead-log.ts';

export {
  encodeBackup,
  isBackupFile,
  readBackupFile,
  type BackupContent,
  type BackupHeader,
} from './offline/backup-format.ts';
export { hasQuorateData } from './offline/directory-snapshot.ts';
export { readServerStatus, type ServerStatus } from './offline/server-status.ts';

/** What the state file records about a server. */
export interface ServerInfo {
  readonly serverId: number;
  readonly stage: 'empty' | 'seeded' | 'repairing' | 'member';
  /** Undefined until the server has bootstrapped or joined an ensemble. */
  readonly ensembleId: string | undefined;
  /** The backup or import from which the directory or its ensemble was seeded. */
  readonly origin: Origin | undefined;
  /** Whether the server has detected that its directory is a copy, and has not caught up since. */
  readonly isCopy: boolean;
  readonly acceptedEpoch: number;
  readonly currentEpoch: number;
}

/**
 * How to treat entries after the zxid in the last commit marker. `includeIfSoleVoter` matches what a restart would do:
 * a sole voter commits everything in its log.
 */
export type UnconfirmedPolicy = 'include' | 'includeIfSoleVoter' | 'exclude';

/** Describes the state that {@link OfflineDirectory.read} delivered to its sink. */
export interface ReadResult {
  readonly applied: LogPosition;
  readonly members: readonly Member[];
  /** The header for a snapshot of that state. */
  readonly snapshotHeader: SnapshotHeader;
  /** The number of entries at the end of the log that were excluded because they are not known to have committed. */
  readonly unconfirmedCount: number;
}

/** A read-only, point-in-time view of one server's files. */
export interface OfflineDirectory {
  readonly dataPath: string;
  readonly server: ServerInfo;
  /** Whether commit markers cover every record that was in the log when the view was requested. */
  readonly isTailCommitted: boolean;
  /** Runs the server's own recovery into `sink`. Throws a `MalformedDataError` if corruption prevents that. */
  read(sink: LogSink, policy: UnconfirmedPolicy): Promise<ReadResult>;
  /** Verifies the checksums of every snapshot and segment, and the continuity of the log. */
  verify(): Promise<VerifyResult>;
}

/**
 * Runs `task` on a view of the directories at `paths`. It takes no lock, and the server may be running. `task` is
 * retried if it throws a `MalformedDataError` that a concurrent write may have caused.
 */
export function withOfflineDirectory<T>(
  paths: DataPaths,
  progress: ReadProgress,
  task: (directory: OfflineDirectory) => Promise<T>,
): Promise<T> {
  return withDirectorySnapshot(paths, progress, (snapshot, isTailCommitted) =>
    task({
      dataPath: snapshot.directory.dataPath,
      server: getServerInfo(snapshot),
      isTailCommitted,
      read: (sink, policy) => readDirectory(snapshot, sink, policy),
      verify: () => verifyFiles(snapshot),
    }),
  );
}

/**
 * Seeds the unused directories of server `id` with the result of `prepare`, which runs after they have been locked and
 * validated. If it fails, the files written so far are removed.
 */
export async function seedWithData<T extends SeedData>(
  { id, dataDir, logDir }: DataPaths & { readonly id: number },
  prepare: () => Promise<T>,
): Promise<T> {
  const storage = new ServerStorage(resolveSettings({ id, dataDir, logDir }), resolveRuntime());
  return await storage.seedWithData(prepare).finally(() => storage.close());
}

function getServerInfo({ directory }: DirectorySnapshot): ServerInfo {
  const { serverId, bootstrapRecord, origin, repairing, isSeeded, isCopy, acceptedEpoch, currentEpoch } =
    directory.state;
  const stage = repairing ? 'repairing' : bootstrapRecord ? 'member' : isSeeded ? 'seeded' : 'empty';
  return { serverId, stage, ensembleId: bootstrapRecord?.ensembleId, origin, isCopy, acceptedEpoch, currentEpoch };
}

async function readDirectory(
  snapshot: DirectorySnapshot,
  sink: LogSink,
  policy: UnconfirmedPolicy,
): Promise<ReadResult> {
  const { directory, disk, settings } = snapshot;
  const files = [...(await directory.listFiles('snapshot')).slice(-1), ...(await directory.listFiles('log'))];
  disk.beginReadStage('Reading directory', files);
  const history = await recoverHistory(snapshot, sink);
  const isSoleVoter = history.memberships.every((membership) => isQuorum(membership, (id) => id === settings.id));
  if (policy === 'include' || (policy === 'includeIfSoleVoter' && isSoleVoter)) history.commit(history.last);
  while (history.applyNext(sink));
  const { applied, appliedMembership, snapshotHeader } = history;
  return {
    applied,
    members: appliedMembership.members,
    snapshotHeader,
    unconfirmedCount: countUnappliedEntries(history),
  };
}

async function recoverHistory({ settings, directory }: DirectorySnapshot, sink: LogSink): Promise<History> {
  const runtime = resolveRuntime();
  const log = new WriteAheadLog(directory, runtime.random);
  try {
    return (await new Recovery(settings, directory, log, sink, runtime).run()).history;
  } catch (error) {
    // Unwrap the corruption error: the advice in the outer message applies only to a starting server.
    throw error instanceof StorageError && error.cause instanceof MalformedDataError ? error.cause : error;
  }
}

function countUnappliedEntries(history: History): number {
  let count = 0;
  for (let record = history.findRecordAfter(history.applied); record; record = history.findRecordAfter(record.last)) {
    count += record.count;
  }
  return count;
}

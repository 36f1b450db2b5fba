import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { MalformedDataError } from '../../../src/model/error-base.ts';
import { StorageError } from '../../../src/model/storage-error.ts';
import { compareZxids, type Zxid } from '../../../src/model/zxid.ts';
import { resolveRuntime } from '../../../src/runtime/runtime.ts';
import { decodeEnvelope } from '../format/envelope.ts';
import { resolveSettings, type ZabOptions, type ZabSettings } from '../options.ts';
import { DataDirectory, type DataFile } from '../storage/data-directory.ts';
import { rejectUnfinishedSeed } from '../storage/seed.ts';
import { parseSegment } from '../storage/segment.ts';
import { SnapshotDisk, type ReadProgress } from './snapshot-disk.ts';
import { createInitialState, storedStateCodec } from '../storage/stored-state.ts';

/** The directories of one server. */
export type DataPaths = Pick<ZabOptions, 'dataDir' | 'logDir'>;

/** A crash-consistent view of a server's files. */
export interface DirectorySnapshot {
  readonly settings: ZabSettings;
  /** Reads from `disk`. */
  readonly directory: DataDirectory;
  readonly disk: SnapshotDisk;
  /** The newest segment's last zxid, and the zxid in its last commit marker. */
  readonly tail: { readonly last: Zxid; readonly applied: Zxid } | undefined;
}

// A running server writes a commit marker within 100 ms of its last write.
const COMMIT_MARKER_TIMEOUT_MS = 2000;
const POLL_INTERVAL_MS = 25;
const MAX_ATTEMPTS = 20;

export function createLiveDirectory({ dataDir, logDir }: DataPaths): DataDirectory {
  return new DataDirectory(resolveSettings({ dataDir, logDir }), createInitialState(1, resolveRuntime().random));
}

/** Whether the directories contain any file written by quorate, other than lock files. */
export async function hasQuorateData(paths: DataPaths): Promise<boolean> {
  const { disk, dataPath, logPath } = createLiveDirectory(paths);
  const names = [...(await disk.list(dataPath)), ...(await disk.list(logPath))];
  return names.some((name) => !name.startsWith('lock'));
}

/**
 * Adds the snapshots, then the state file, then the log to `disk`, so that each is at least as recent as the previous.
 * Appends to `fingerprint` everything that a running server changes: the file names, and the content of mutable files.
 */
async function captureDirectory(
  paths: DataPaths,
  disk: SnapshotDisk,
  fingerprint: Buffer[],
): Promise<DirectorySnapshot> {
  const live = createLiveDirectory(paths);
  await rejectUnfinishedSeed(live);
  // Newest first. A purge deletes oldest first, so a concurrent one leaves no gap among the pinned files.
  const pinFiles = async (files: readonly DataFile[]): Promise<void> => {
    for (const { path } of files.toReversed()) if (await disk.pinFile(path)) fingerprint.push(Buffer.from(path));
  };
  await pinFiles(await live.listFiles('snapshot'));
  const stateBytes = await disk.copyFile(live.statePath);
  if (!stateBytes) throw new MalformedDataError(`${live.statePath} is missing`);
  fingerprint.push(stateBytes);
  const state = (live.state = decodeEnvelope(storedStateCodec, stateBytes, live.statePath).value);
  const newestPath = live.getSegmentPath(state.lastSegment);
  const newestBytes = await disk.copyFile(newestPath);
  if (newestBytes) fingerprint.push(newestBytes);
  const segments = await live.listFiles('log');
  if (state.lastSegment > 0 && segments.length === 0) {
    throw new MalformedDataError(
      `${live.logPath} contains no log. If it is stored elsewhere, specify the log directory`,
    );
  }
  await pinFiles(segments.filter(({ path }) => path < newestPath));
  // Segments after `lastSegment` are excluded if the state file has changed, because a running server has just created
  // them. Otherwise they are kept, so that recovery can report them.
  const newerSegments = segments.filter(({ path }) => path > newestPath);
  for (const { path } of newerSegments) fingerprint.push((await disk.copyFile(path)) ?? Buffer.alloc(0));
  if (!stateBytes.equals(await live.readFile(live.statePath))) {
    for (const { path } of newerSegments) await disk.excludeFile(path);
  }
  const settings = resolveSettings({ id: state.serverId, dataDir: paths.dataDir, logDir: paths.logDir, disk });
  const tail = newestBytes && parseSegment(newestBytes, newestPath);
  return { settings, directory: new DataDirectory(settings, state), disk, tail };
}

/**
 * Runs `task` on a snapshot of a data directory whose server may be running. It first waits up to 2 s for a commit
 * marker that covers the records already in the log. `isTailCommitted` is false if none appeared.
 *
 * @remarks A concurrent write can look like corruption. So after a `MalformedDataError` it retries with a new snapshot,
 * and rethrows only if the files are unchanged or `MAX_ATTEMPTS` is reached.
 */
export async function withDirectorySnapshot<T>(
  paths: DataPaths,
  progress: ReadProgress,
  task: (snapshot: DirectorySnapshot, isTailCommitted: boolean) => Promise<T>,
): Promise<T> {
  if (!(await hasQuorateData(paths))) {
    const dataPath = join(paths.dataDir, 'quorate');
    throw new StorageError(`${dataPath} contains no data. Specify a server's dataDir or its zoo.cfg.`);
  }
  let deadlineMs: number | undefined;
  let requiredZxid: Zxid | undefined;
  let lastFailure: { readonly error: MalformedDataError; readonly fingerprint: Buffer } | undefined;
  for (let failureCount = 0; ;) {
    // Throws if the operation has been aborted.
    progress.advance(0);
    await using disk = new SnapshotDisk(progress);
    const fingerprintParts: Buffer[] = [];
    // Evaluated before the capture, so that the last attempt sees the files as of the deadline or later.
    const isPastDeadline = deadlineMs !== undefined && performance.now() > deadlineMs;
    try {
      const snapshot = await captureDirectory(paths, disk, fingerprintParts);
      deadlineMs ??= performance.now() + COMMIT_MARKER_TIMEOUT_MS;
      if (lastFailure?.fingerprint.equals(Buffer.concat(fingerprintParts))) throw lastFailure.error;
      const { tail } = snapshot;
      requiredZxid ??= tail?.last;
      const isTailCommitted = !requiredZxid || !tail || compareZxids(tail.applied, requiredZxid) >= 0;
      if (isTailCommitted || isPastDeadline) return await task(snapshot, isTailCommitted);
    } catch (error) {
      if (!(error instanceof MalformedDataError)) throw error;
      const fingerprint = Buffer.concat(fingerprintParts);
      if (lastFailure?.fingerprint.equals(fingerprint) || ++failureCount === MAX_ATTEMPTS) throw error;
      lastFailure = { error, fingerprint };
    }
    await setTimeout(POLL_INTERVAL_MS);
  }
}

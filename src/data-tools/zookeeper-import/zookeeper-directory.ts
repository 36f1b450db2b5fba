import { readFile, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { MalformedDataError } from '../../model/error-base.ts';
import { StorageError } from '../../model/storage-error.ts';
import { formatZxid, compareZxids, MAX_COUNTER, splitZxid, type Zxid } from '../../model/zxid.ts';
import { nodeDisk } from '../../runtime/node/disk.ts';
import type { DataLocation } from '../data-location.ts';
import type { ProgressTracker } from '../progress-tracker.ts';
import { openByteWindow } from './byte-window.ts';
import { readTransactionHeader, replayTransaction } from './transactions.ts';
import { readZooKeeperLog } from './zookeeper-log.ts';
import { readZooKeeperSnapshot } from './zookeeper-snapshot.ts';
import { ZooKeeperState } from './zookeeper-state.ts';

interface ZooKeeperFile {
  readonly path: string;
  /** For a log, its first transaction. For a snapshot, the last transaction before it started. */
  readonly zxid: Zxid;
  readonly size: number;
  readonly mtimeMs: number;
}

/** The files of one ZooKeeper server, oldest first. */
export interface ZooKeeperDirectory {
  readonly snapshotPath: string;
  readonly logPath: string;
  readonly snapshots: readonly ZooKeeperFile[];
  readonly logs: readonly ZooKeeperFile[];
}

async function resolveVersionDirectory(directory: string): Promise<string> {
  const names = await nodeDisk.list(directory);
  const isVersionDirectory =
    basename(directory) === 'version-2' || names.some((name) => /^(log|snapshot)\.[\da-f]+/.test(name));
  return isVersionDirectory && !names.includes('version-2') ? directory : join(directory, 'version-2');
}

async function listFiles(directory: string, pattern: RegExp): Promise<ZooKeeperFile[]> {
  const files: ZooKeeperFile[] = [];
  for (const name of await nodeDisk.list(directory)) {
    const digits = pattern.exec(name)?.[1];
    if (digits === undefined) continue;
    const { size, mtimeMs } = await stat(join(directory, name));
    files.push({ path: join(directory, name), zxid: splitZxid(BigInt(`0x${digits}`)), size, mtimeMs });
  }
  return files.sort((a, b) => compareZxids(a.zxid, b.zxid) || a.mtimeMs - b.mtimeMs);
}

/** Lists ZooKeeper's files. Each path is a `dataDir` or `dataLogDir`, or its `version-2` subdirectory. */
export async function listZooKeeperDirectory({ dataDir, logDir = dataDir }: DataLocation): Promise<ZooKeeperDirectory> {
  const [snapshotPath, logPath] = [await resolveVersionDirectory(dataDir), await resolveVersionDirectory(logDir)];
  const snapshots = await listFiles(snapshotPath, /^snapshot\.([\da-f]{1,16})(\.gz|\.snappy)?$/);
  return { snapshotPath, logPath, snapshots, logs: await listFiles(logPath, /^log\.([\da-f]{1,16})$/) };
}

/** Reads the `acceptedEpoch` file of an ensemble member. Returns 0 if it is missing or invalid. */
export async function readAcceptedEpoch({ snapshotPath }: ZooKeeperDirectory): Promise<number> {
  const text = await readFile(join(snapshotPath, 'acceptedEpoch'), 'latin1').catch(() => '');
  return /^\d{1,9}$/.test(text.trim()) ? Number(text) : 0;
}

function isNextZxid(next: Zxid, last: Zxid): boolean {
  if (next.epoch === last.epoch) return next.counter === last.counter + 1;
  return next.counter === 1 || (next.counter === 0 && last.counter === MAX_COUNTER);
}

async function loadNewestSnapshot(
  { snapshots, logs, snapshotPath }: ZooKeeperDirectory,
  tracker: ProgressTracker,
): Promise<ZooKeeperState> {
  for (const { path, zxid, size } of snapshots.toReversed()) {
    tracker.beginStage('Reading snapshot', size);
    await using window = openByteWindow(path, tracker);
    try {
      return await readZooKeeperSnapshot(window, zxid);
    } catch (error) {
      if (!(error instanceof MalformedDataError)) throw error;
      tracker.problems.push(`${path} is incomplete or corrupt, and was skipped: ${error.message}.`);
    }
  }
  // ZooKeeper 3.4 writes no snapshot until the log has grown, so a log that starts at the first write is sufficient.
  const firstZxid = logs[0]?.zxid;
  if (firstZxid?.counter !== 1 || firstZxid.epoch > 1) {
    const reasons = tracker.problems.splice(0).map((problem) => ` ${problem}`);
    throw new MalformedDataError(
      `${snapshotPath} has no valid snapshot, and the log does not start at the first write.${reasons.join('')}`,
    );
  }
  const state = new ZooKeeperState();
  state.addReservedNodes();
  return state;
}

async function replayLog(state: ZooKeeperState, path: string, tracker: ProgressTracker): Promise<void> {
  await using window = openByteWindow(path, tracker);
  try {
    const isTorn = await readZooKeeperLog(window, (transaction) => {
      const header = readTransactionHeader(transaction);
      if (compareZxids(header.stamp, state.stamp) <= 0) return;
      if (isNextZxid(header.stamp, state.stamp)) return replayTransaction(state, header, transaction);
      const [last, next] = [formatZxid(state.stamp), formatZxid(header.stamp)];
      throw new MalformedDataError(`the transactions between zxid ${last} and zxid ${next} are missing`);
    });
    if (isTorn) tracker.warnings.push(`${path} ends in a torn write, which was skipped.`);
  } catch (cause) {
    if (!(cause instanceof MalformedDataError)) throw cause;
    throw new MalformedDataError(`${path} cannot be replayed: ${cause.message}`, { cause });
  }
}

/** Loads the newest valid snapshot and replays the log. Throws a `MalformedDataError` if data is missing or corrupt. */
export async function readZooKeeperDirectory(
  directory: ZooKeeperDirectory,
  tracker: ProgressTracker,
): Promise<ZooKeeperState> {
  const { snapshots, logs, logPath } = directory;
  if (snapshots.length + logs.length === 0) {
    throw new StorageError(`${directory.snapshotPath} contains no ZooKeeper snapshots or logs.`);
  }
  const state = await loadNewestSnapshot(directory, tracker);
  const nextZxid = { epoch: state.stamp.epoch, counter: state.stamp.counter + 1 };
  const firstIndex = logs.findLastIndex(({ zxid }) => compareZxids(zxid, nextZxid) <= 0);
  const requiredLogs = logs.slice(Math.max(0, firstIndex));
  tracker.beginStage(
    'Replaying log',
    requiredLogs.reduce((sum, { size }) => sum + size, 0),
  );
  for (const { path } of requiredLogs) await replayLog(state, path, tracker);
  const highestSeenZxid = [state.fuzzyEndZxid, snapshots.at(-1)?.zxid ?? state.stamp].sort(compareZxids)[1] as Zxid;
  if (compareZxids(highestSeenZxid, state.stamp) > 0) {
    throw new MalformedDataError(
      `the log in ${logPath} ends at ${formatZxid(state.stamp)}, ` +
        `but a snapshot contains writes up to ${formatZxid(highestSeenZxid)}`,
    );
  }
  return state;
}

import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { StorageError } from '../../../src/model/storage-error.ts';
import { splitZxid } from '../../../src/model/zxid.ts';
import type { Snapshot } from '../../../src/replication/adapter.ts';
import type { Origin } from '../format/bootstrap-record.ts';
import { LOG_START } from '../format/log-record.ts';
import { encodeSnapshotParts } from '../format/snapshot-parts.ts';
import type { DataDirectory } from './data-directory.ts';
import { SnapshotFileWriter } from './snapshot-files.ts';
import type { StoredState } from './stored-state.ts';

/** The initial data of a new ensemble. `origin.epoch` must be greater than the epoch of `snapshot.zxid`. */
export interface SeedData {
  readonly origin: Origin;
  readonly snapshot: Snapshot;
}

// Generation 0 is valid without a snapshot, so recovery would not detect a missing seed snapshot there.
const SEED_GENERATION = 1;

/** Throws if the directory contains Apache ZooKeeper's files. Call it only if the directory has no quorate data. */
export async function rejectZooKeeperData({ disk, settings }: DataDirectory): Promise<void> {
  for (const path of [join(settings.dataDir, 'version-2'), join(settings.logDir, 'version-2')]) {
    if (!(await disk.list(path)).some((name) => /^(log|snapshot)\./.test(name))) continue;
    throw new StorageError(
      `${path} contains Apache ZooKeeper's data, so this server would start empty. Migrate the data with ` +
        'quorate import, or use another directory to start empty.',
    );
  }
}

/**
 * Throws if the seed marker file exists. Otherwise a killed restore could lead to the bootstrap of an empty ensemble.
 */
export async function rejectUnfinishedSeed(directory: DataDirectory): Promise<void> {
  if (!(await directory.hasFile(directory.getTemporaryPath('seed')))) return;
  throw new StorageError(`An import or a restore into ${directory.dataPath} has not finished. Run it again.`);
}

/** Returns the directory's state. Throws if the directory contains data or has ever belonged to an ensemble. */
async function readUnusedState(directory: DataDirectory): Promise<StoredState> {
  const [file] = await directory.listAllFiles();
  const state = (await directory.readState()) ?? directory.state;
  if (file ?? state.bootstrapRecord ?? state.origin) {
    throw new StorageError(`${file?.path ?? directory.statePath} already belongs to an ensemble. Nothing was changed.`);
  }
  return state;
}

/** Marks an unused directory as seeded. A majority of seeded voters may bootstrap an ensemble. */
export async function writeSeed(directory: DataDirectory): Promise<void> {
  await rejectUnfinishedSeed(directory);
  const state = await readUnusedState(directory);
  await rejectZooKeeperData(directory);
  await directory.saveState({ ...state, isSeeded: true });
}

/**
 * Seeds an unused directory with the data from `prepare`, which runs after the directory has been validated. A marker
 * file exists from then until everything is durable. No server starts while it exists, so a retry may remove the other
 * files.
 */
export async function writeDataSeed<T extends SeedData>(
  directory: DataDirectory,
  prepare: () => Promise<T>,
): Promise<T> {
  const { disk, dataPath } = directory;
  const markerPath = directory.getTemporaryPath('seed');
  const wasUnfinished = await directory.hasFile(markerPath);
  if (wasUnfinished) await removeSeed(directory);
  await readUnusedState(directory);
  await directory.withFile(markerPath, 'create', () => disk.syncFolder(dataPath));
  const removeMarker = (): Promise<void> => disk.remove(markerPath).then(() => disk.syncFolder(dataPath));
  let seed: T | undefined;
  try {
    seed = await prepare();
    await writeSeedSnapshot(directory, seed);
    await directory.saveState({ origin: seed.origin, isSeeded: true, generation: SEED_GENERATION });
  } catch (error) {
    if (seed) await removeSeed(directory);
    if (!wasUnfinished) await removeMarker();
    throw error;
  }
  await removeMarker();
  return seed;
}

async function writeSeedSnapshot(directory: DataDirectory, { origin, snapshot }: SeedData): Promise<void> {
  // The position is the same in every directory with this origin, and is after LOG_START even for a zxid in epoch 0.
  const position = { epoch: splitZxid(snapshot.zxid).epoch + 1, counter: 0, hash: crc32(origin.id) };
  const header = { position, stateZxid: snapshot.zxid, membership: { version: LOG_START, members: [] } };
  const writer = new SnapshotFileWriter(directory, 'receiving');
  try {
    for (const part of encodeSnapshotParts(header, snapshot.chunks)) await writer.append(part);
    await writer.commit(position, SEED_GENERATION);
  } finally {
    await writer.discard();
  }
}

async function removeSeed(directory: DataDirectory): Promise<void> {
  const snapshotPaths = (await directory.listFiles('snapshot')).map(({ path }) => path);
  const temporaryPaths = [directory.getTemporaryPath('state'), directory.getTemporaryPath('receiving')];
  for (const path of [directory.statePath, ...snapshotPaths, ...temporaryPaths]) await directory.disk.remove(path);
  await directory.disk.syncFolder(directory.dataPath);
}

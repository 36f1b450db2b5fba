import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { encodeBackup, readBackupFile, type BackupContent, type BackupHeader } from '../../adapters/zab/offline.ts';
import { StorageError } from '../model/storage-error.ts';
import { nodeDisk } from '../runtime/node/disk.ts';
import type { Tree } from '../tree/tree.ts';
import type { ProgressTracker } from './progress-tracker.ts';
import { TreeSink } from './tree-sink.ts';
import { validateTreeSize } from './trees.ts';

// A hidden name, so that shell globs for backup files do not match it.
const TEMPORARY_NAME_PATTERN = /^\.quorate-backup-[\da-f]{16}\.draft$/;
const STALE_AFTER_MS = 60 * 60 * 1000;

/** Loads a backup, verifying every byte. Throws a `MalformedDataError` if it is corrupt. */
export async function readBackup(
  path: string,
  tracker: ProgressTracker,
): Promise<{ header: BackupHeader; tree: Tree }> {
  const sink = new TreeSink();
  const header = await readBackupFile(path, sink, tracker, ({ treeBytes }) => validateTreeSize(treeBytes));
  return { header, tree: sink.tree };
}

/** Atomically creates `path` with the result of `prepare`, which runs only if `path` is unused and can be written. */
export async function writeBackup<T extends BackupContent>(path: string, prepare: () => Promise<T>): Promise<T> {
  if (await fs.lstat(path).catch(() => undefined)) throw createFileExistsError(path);
  const directory = dirname(path);
  await fs.access(directory, fs.constants.W_OK);
  // Best effort: the files may belong to another user, or another backup may be removing them.
  await removeStaleTemporaryFiles(directory).catch(() => undefined);
  const content = await prepare();
  const temporaryPath = join(directory, `.quorate-backup-${randomBytes(8).toString('hex')}.draft`);
  try {
    await writeTemporaryFile(temporaryPath, content);
    await commitTemporaryFile(temporaryPath, path);
  } finally {
    await fs.rm(temporaryPath, { force: true });
  }
  await nodeDisk.syncFolder(directory);
  return content;
}

function createFileExistsError(path: string): StorageError {
  return new StorageError(`${path} already exists. Nothing was changed.`);
}

/** Removes the temporary files of killed backups. That of a running backup has a recent mtime. */
async function removeStaleTemporaryFiles(directory: string): Promise<void> {
  for (const name of await fs.readdir(directory)) {
    if (!TEMPORARY_NAME_PATTERN.test(name)) continue;
    const path = join(directory, name);
    if (Date.now() - (await fs.lstat(path)).mtimeMs > STALE_AFTER_MS) await fs.rm(path);
  }
}

/** Closes the file before it is committed, because network storage may report a failed write only on close. */
async function writeTemporaryFile(temporaryPath: string, content: BackupContent): Promise<void> {
  const file = await fs.open(temporaryPath, 'wx', 0o600);
  // Not `await using`: if both the write and the close failed, a `SuppressedError` would hide the reason from the user.
  try {
    await fs.writeFile(file, encodeBackup(content));
    await file.sync();
  } finally {
    await file.close();
  }
}

/** Uses a hard link, which unlike a rename never replaces a file that was created at `path` in the meantime. */
async function commitTemporaryFile(temporaryPath: string, path: string): Promise<void> {
  try {
    await fs.link(temporaryPath, path);
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code === 'ENOENT') throw cause;
    // Many network file systems have no hard links. Reserve `path` with an exclusive create, then rename over it.
    await fs.writeFile(path, '', { flag: 'wx', mode: 0o600 }).catch((error: unknown) => {
      throw (error as NodeJS.ErrnoException).code === 'EEXIST' ? createFileExistsError(path) : error;
    });
    await fs.rename(temporaryPath, path).catch(async (error: unknown) => {
      await fs.rm(path);
      throw error;
    });
  }
}

import { constants } from 'node:fs';
import * as fs from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Disk, DiskFile } from '../disk.ts';
import { lockDirectory } from './directory-lock.ts';

// On Linux, O_DSYNC makes a write as durable as fdatasync does, with one thread pool task instead of two.
// On other platforms it may leave the data in the drive's cache.
const USES_DSYNC = process.platform === 'linux';
const UPDATE_FLAGS = constants.O_RDWR | (USES_DSYNC ? constants.O_DSYNC : 0);
const OPEN_FLAGS = {
  read: constants.O_RDONLY,
  update: UPDATE_FLAGS,
  create: UPDATE_FLAGS | constants.O_CREAT | constants.O_TRUNC,
};

class NodeFile implements DiskFile {
  readonly #handle: fs.FileHandle;

  constructor(handle: fs.FileHandle) {
    this.#handle = handle;
  }

  async read(offset: number, length?: number): Promise<Buffer> {
    const bytes = Buffer.allocUnsafe(length ?? (await this.#handle.stat()).size - offset);
    let totalRead = 0;
    while (totalRead < bytes.length) {
      const { bytesRead } = await this.#handle.read(bytes, totalRead, bytes.length - totalRead, offset + totalRead);
      if (bytesRead === 0) break;
      totalRead += bytesRead;
    }
    return bytes.subarray(0, totalRead);
  }

  async write(offset: number, buffers: readonly Uint8Array[]): Promise<void> {
    const { bytesWritten } = await this.#handle.writev(buffers, offset);
    const length = buffers.reduce((sum, buffer) => sum + buffer.length, 0);
    if (bytesWritten < length) {
      throw new Error(`short write: ${bytesWritten} of ${length} bytes were written; the disk may be full`);
    }
    if (!USES_DSYNC) await this.#handle.datasync();
  }

  async truncate(length: number): Promise<void> {
    await this.#handle.truncate(length);
    await this.#handle.sync();
  }

  close(): Promise<void> {
    return this.#handle.close();
  }
}

async function syncDirectory(path: string): Promise<void> {
  await using handle = await fs.open(path, 'r');
  await handle.sync();
}

/** Creates `path` and its missing ancestors, and syncs the parent of each so that the new entries are durable. */
async function createDirectory(path: string): Promise<void> {
  const firstCreated = (await fs.mkdir(path, { recursive: true, mode: 0o700 })) ?? path;
  for (let created = path; created.length >= firstCreated.length; created = dirname(created))
    await syncDirectory(dirname(created));
}

async function listDirectory(directory: string): Promise<string[]> {
  try {
    return await fs.readdir(directory);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return [];
    throw error;
  }
}

/** Where Linux's statx is unavailable, Node reports the ctime as the birth time, even in /proc, which has none. */
async function isBirthTimeEmulated(): Promise<boolean> {
  return process.platform === 'linux' && (await fs.stat('/proc/self', { bigint: true })).birthtimeNs !== 0n;
}

/** Returns the ctime of an empty file in `directory`, which is created once and never modified. No copy preserves it. */
async function getMarkerTimeNs(directory: string): Promise<bigint> {
  const path = join(directory, 'marker');
  try {
    return (await fs.stat(path, { bigint: true })).ctimeNs;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
  }
  await using handle = await fs.open(path, 'a', 0o600);
  await handle.sync();
  await syncDirectory(directory);
  return (await handle.stat({ bigint: true })).ctimeNs;
}

/** Includes the birth time because inode numbers are reused. Omits the device number, which a remount can change. */
async function getFileId(path: string): Promise<string | undefined> {
  const isEmulated = await isBirthTimeEmulated();
  try {
    const { ino, birthtimeNs } = await fs.stat(path, { bigint: true });
    // The marker is only a fallback, because a change of owner or mode also changes its ctime.
    const hasBirthTime = !isEmulated && birthtimeNs > 0n;
    return `${ino}:${hasBirthTime ? birthtimeNs : await getMarkerTimeNs(dirname(path))}`;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  }
}

export const nodeDisk: Disk = {
  makeFolder: createDirectory,
  list: listDirectory,
  open: async (path, mode) => new NodeFile(await fs.open(path, OPEN_FLAGS[mode], 0o600)),
  rename: fs.rename,
  remove: (path) => fs.rm(path, { force: true }),
  syncFolder: syncDirectory,
  lock: lockDirectory,
  getFileId,
};

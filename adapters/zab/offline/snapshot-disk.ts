import { stat } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import type { Disk, DiskFile } from '../../../src/runtime/disk.ts';
import { nodeDisk } from '../../../src/runtime/node/disk.ts';

/** Receives the progress of an offline read. Either method may throw to abort the read. */
export interface ReadProgress {
  beginStage(stage: string, totalBytes: number): void;
  advance(byteCount: number): void;
}

type ReadOnlyFile = Pick<DiskFile, 'read' | 'close'>;

const noop = (): Promise<undefined> => Promise.resolve(undefined);

/**
 * A point-in-time view of a set of files, as a `Disk` that ignores all writes. `Recovery` can run on it while the
 * server that owns the files continues to write and purge them.
 */
export class SnapshotDisk implements Disk, AsyncDisposable {
  readonly makeFolder = noop;
  readonly rename = noop;
  readonly remove = noop;
  readonly syncFolder = noop;
  readonly lock = noop;
  readonly #filesByPath = new Map<string, ReadOnlyFile>();
  readonly #sizesByPath = new Map<string, number>();
  readonly #progress: ReadProgress;

  constructor(progress: ReadProgress) {
    this.#progress = progress;
  }

  /** Begins a progress stage whose total is the size of `files`. */
  beginReadStage(stage: string, files: readonly { readonly path: string }[]): void {
    const totalBytes = files.reduce((sum, { path }) => sum + (this.#sizesByPath.get(path) ?? 0), 0);
    this.#progress.beginStage(stage, totalBytes);
  }

  /**
   * Adds an immutable file by keeping it open, so that it stays readable if deleted. Returns false if it doesn't exist.
   */
  async pinFile(path: string): Promise<boolean> {
    try {
      const { size } = await stat(path);
      this.#filesByPath.set(path, await nodeDisk.open(path, 'read'));
      this.#sizesByPath.set(path, size);
      return true;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ENOENT') return false;
      throw error;
    }
  }

  /**
   * Adds a file that may still change by copying it into memory. Returns its bytes, or undefined if it doesn't exist.
   */
  async copyFile(path: string): Promise<Buffer | undefined> {
    if (!(await this.pinFile(path))) return undefined;
    const file = this.#filesByPath.get(path) as ReadOnlyFile;
    const bytes = await file.read(0);
    const read: ReadOnlyFile['read'] = (offset, length = Infinity) =>
      Promise.resolve(bytes.subarray(offset, offset + length));
    this.#filesByPath.set(path, { read, close: () => file.close() });
    return bytes;
  }

  /** Removes a file from the view. */
  async excludeFile(path: string): Promise<void> {
    await this.#filesByPath.get(path)?.close();
    this.#filesByPath.delete(path);
  }

  list(directoryPath: string): Promise<string[]> {
    const paths = this.#filesByPath.keys().filter((path) => dirname(path) === directoryPath);
    return Promise.resolve(Array.from(paths, (path) => basename(path)));
  }

  open(path: string): Promise<DiskFile> {
    const read: ReadOnlyFile['read'] = async (offset, length) => {
      const bytes = (await this.#filesByPath.get(path)?.read(offset, length)) ?? Buffer.alloc(0);
      this.#progress.advance(bytes.length);
      return bytes;
    };
    return Promise.resolve({ read, write: noop, truncate: noop, close: noop });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#filesByPath.values().map((file) => file.close()));
  }
}

import type { Zxid } from '../../../src/model/zxid.ts';
import type { DiskFile } from '../../../src/runtime/disk.ts';
import {
  PART_PREFIX_BYTES,
  readPartLength,
  type SnapshotHeader,
  type SnapshotPartReader,
} from '../format/snapshot-parts.ts';
import type { DataDirectory } from './data-directory.ts';

const WRITE_BATCH_BYTES = 512 * 1024;

/**
 * Feeds the snapshot at `startOffset` to `reader`, one part at a time. Throws a `MalformedDataError` if it is corrupt.
 */
export async function readSnapshotParts(
  file: Pick<DiskFile, 'read'>,
  startOffset: number,
  reader: SnapshotPartReader,
): Promise<{ header: SnapshotHeader; endOffset: number }> {
  let prefix = await file.read(startOffset, PART_PREFIX_BYTES);
  for (let offset = startOffset; ;) {
    const length = readPartLength(prefix);
    const bytes = await file.read(offset, length + PART_PREFIX_BYTES);
    const header = reader.readPart(bytes.subarray(0, length));
    offset += length;
    if (header) return { header, endOffset: offset };
    prefix = bytes.subarray(length);
  }
}

/** Feeds a snapshot file to `reader`. Throws a `MalformedDataError` if it is corrupt. */
export function readSnapshotFile(
  directory: DataDirectory,
  path: string,
  reader: SnapshotPartReader,
): Promise<SnapshotHeader> {
  return directory.withFile(path, 'read', async (file) => (await readSnapshotParts(file, 0, reader)).header);
}

/**
 * Groups parts into writes of at least `WRITE_BATCH_BYTES`. A busy server completes one write per event loop iteration,
 * so with small writes a large snapshot would be far behind the log by the time it is saved.
 */
export function* batchSnapshotParts(parts: Iterable<Buffer>): Generator<Buffer[]> {
  let batch: Buffer[] = [];
  let batchBytes = 0;
  for (const part of parts) {
    batch.push(part);
    if ((batchBytes += part.length) < WRITE_BATCH_BYTES) continue;
    yield batch;
    [batch, batchBytes] = [[], 0];
  }
  if (batch.length > 0) yield batch;
}

/** Writes a snapshot through a temporary file. Each write is synced, so that no single large sync delays the log's. */
export class SnapshotFileWriter {
  readonly #directory: DataDirectory;
  readonly #temporaryPath: string;
  #file: DiskFile | undefined;
  #length = 0;
  /** Whether a file may exist at `#temporaryPath`. */
  #mayExist = false;

  constructor(directory: DataDirectory, purpose: 'saving' | 'receiving') {
    this.#directory = directory;
    this.#temporaryPath = directory.getTemporaryPath(purpose);
  }

  async append(...parts: Buffer[]): Promise<void> {
    this.#mayExist = true;
    this.#file ??= await this.#directory.disk.open(this.#temporaryPath, 'create');
    await this.#file.write(this.#length, parts);
    for (const part of parts) this.#length += part.length;
  }

  /** Durably renames the temporary file to the snapshot path for `zxid` and `generation`. */
  async commit(zxid: Zxid, generation: number): Promise<void> {
    await this.#closeFile();
    await this.#directory.commitTemporaryFile(this.#temporaryPath, this.#directory.getSnapshotPath(zxid, generation));
    this.#mayExist = false;
  }

  /** Removes the temporary file, if any. */
  async discard(): Promise<void> {
    if (!this.#mayExist) return;
    this.#mayExist = false;
    await this.#closeFile();
    await this.#directory.disk.remove(this.#temporaryPath);
  }

  async #closeFile(): Promise<void> {
    const file = this.#file;
    this.#file = undefined;
    this.#length = 0;
    await file?.close();
  }
}

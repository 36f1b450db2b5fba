// A backup file is MAGIC_LINE, a header in an envelope (which has the format version), and a snapshot in the same
// format as a server's snapshot files.
import { stat } from 'node:fs/promises';
import { struct, text, trailing, uint32, uint53 } from '../../../src/codec/struct.ts';
import { MalformedDataError } from '../../../src/model/error-base.ts';
import { StorageError } from '../../../src/model/storage-error.ts';
import type { LogSink } from '../../../src/replication/adapter.ts';
import { nodeDisk } from '../../../src/runtime/node/disk.ts';
import { decodeEnvelope, encodeEnvelope } from '../format/envelope.ts';
import {
  encodeSnapshotParts,
  PART_PREFIX_BYTES,
  SnapshotPartReader,
  type SnapshotHeader,
} from '../format/snapshot-parts.ts';
import type { ReadProgress } from './snapshot-disk.ts';
import { readSnapshotParts } from '../storage/snapshot-files.ts';

/** The metadata of a backup. */
export interface BackupHeader {
  readonly id: string;
  readonly takenAtMs: number;
  /** The highest epoch known to the source server. */
  readonly epoch: number;
  readonly treeBytes: number;
  /** The source server's maximum session timeout, if known. */
  readonly maxSessionTimeoutMs: number | undefined;
}

export interface BackupContent {
  readonly header: BackupHeader;
  readonly snapshotHeader: SnapshotHeader;
  readonly chunks: Iterable<Uint8Array>;
}

const MAGIC_LINE = Buffer.from('quorate backup\n');
const MAX_HEADER_BYTES = 1024;

const backupHeaderCodec = struct<BackupHeader>({
  id: text,
  takenAtMs: uint53,
  epoch: uint32,
  treeBytes: uint53,
  maxSessionTimeoutMs: trailing(uint32),
});

/** Lazily yields the bytes of a backup file. */
export function* encodeBackup({ header, snapshotHeader, chunks }: BackupContent): Generator<Buffer> {
  yield MAGIC_LINE;
  yield encodeEnvelope(backupHeaderCodec, header);
  yield* encodeSnapshotParts(snapshotHeader, chunks);
}

/** Whether the file at `path` starts with the magic line of a backup. */
export async function isBackupFile(path: string): Promise<boolean> {
  const file = await nodeDisk.open(path, 'read');
  return MAGIC_LINE.equals(await file.read(0, MAGIC_LINE.length).finally(() => file.close()));
}

/**
 * Loads a backup into `sink`, verifying every byte. Throws a `MalformedDataError` if it is corrupt.
 *
 * @param validateHeader Called before the snapshot is read. It may throw to reject the backup.
 */
export async function readBackupFile(
  path: string,
  sink: LogSink,
  progress: ReadProgress,
  validateHeader: (header: BackupHeader) => void,
): Promise<BackupHeader> {
  if (!(await isBackupFile(path))) throw new StorageError(`${path} is not a quorate backup file.`);
  const { size } = await stat(path);
  await using cleanup = new AsyncDisposableStack();
  const file = await nodeDisk.open(path, 'read');
  cleanup.defer(() => file.close());
  const headerBytes = await file.read(MAGIC_LINE.length, MAX_HEADER_BYTES);
  const { value: header, length: headerLength } = decodeEnvelope(backupHeaderCodec, headerBytes, path);
  validateHeader(header);
  progress.beginStage('Reading backup', size);
  const read = async (offset: number, length = 0): Promise<Buffer> => {
    progress.advance(length);
    if (offset + length <= size + PART_PREFIX_BYTES) return file.read(offset, length);
    throw new MalformedDataError(`the backup is truncated at ${size} bytes`);
  };
  const reader = new SnapshotPartReader(sink);
  const { endOffset } = await readSnapshotParts({ read }, MAGIC_LINE.length + headerLength, reader);
  if (endOffset !== size) throw new MalformedDataError(`the backup has ${size - endOffset} trailing bytes`);
  reader.finish();
  return header;
}

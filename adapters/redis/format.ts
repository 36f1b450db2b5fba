import { ByteReader } from '../../src/codec/byte-reader.ts';
import type { ByteWriter } from '../../src/codec/byte-writer.ts';
import { MalformedDataError } from '../../src/model/error-base.ts';

/**
 * The format version of all of a log's keys. It is in the header and not in the key names, where two versions would
 * each keep their own tree, and their locks would not exclude each other.
 */
export const FORMAT_VERSION = 1;

/**
 * Identifies a log, and says whether it accepts writes. It is stored as JSON with these keys. Scripts compare it as
 * text, so any change stops every replica.
 */
export interface LogHeader {
  readonly format: number;
  /** Random, and constant for the lifetime of the log. */
  readonly id: string;
  /** The generation id: random, and replaced whenever entries may have been lost. */
  readonly era: string;
  /** The `run_id` of the Redis server on which this generation started. */
  readonly runId: string;
  readonly maxSessionTimeoutMs: number;
  /** The latest epoch that was started. */
  readonly epoch: number;
  /** The remaining recovery delay: how long a lock from an earlier generation can still be held. Null once it is over. */
  readonly waitMs: number | null;
}

/** A position in the log, immediately after a record. */
export interface LogPosition {
  /** The record's index. A log starts with an empty record at index 0. */
  readonly index: number;
  /** Unique and sent only once, so two logs that have this id at `index` are identical up to there. */
  readonly recordId: string;
  readonly epoch: number;
  readonly counter: number;
}

/** Describes the stored snapshot. */
export interface SnapshotMetadata {
  readonly position: LogPosition;
  readonly zxid: bigint;
  readonly chunkCount: number;
}

/** The stored JSON form of {@link SnapshotMetadata}. `mark` is the record id, and `zxid` is in decimal. */
interface StoredSnapshotMetadata {
  readonly position: Omit<LogPosition, 'recordId'> & { readonly mark: string };
  readonly zxid: string;
  readonly chunks: number;
}

/** A record's payload: a batch, or the start of an epoch. Zxids aren't stored, since readers derive them by counting. */
export type LogRecord =
  { readonly timeMs: number; readonly entries: readonly Uint8Array[] } | { readonly epoch: number };

const RecordTag = { batch: 1, epoch: 2 } as const;

export function parseHeader(text: string): LogHeader {
  const format = /^\{"format":(\d+),/.exec(text)?.[1];
  if (format === String(FORMAT_VERSION)) return JSON.parse(text) as LogHeader;
  throw new MalformedDataError(
    format === undefined
      ? 'The Redis keys for this log name contain data that is not a quorate log. Pass a different name.'
      : `The log in Redis has format ${format}, but this version reads format ${FORMAT_VERSION}. Upgrade quorate.`,
  );
}

export function encodeSnapshotMetadata({ position, zxid, chunkCount }: SnapshotMetadata): string {
  const { index, recordId, epoch, counter } = position;
  return JSON.stringify({
    position: { index, mark: recordId, epoch, counter },
    zxid: String(zxid),
    chunks: chunkCount,
  } satisfies StoredSnapshotMetadata);
}

export function decodeSnapshotMetadata(json: string): SnapshotMetadata {
  const { position, zxid, chunks } = JSON.parse(json) as StoredSnapshotMetadata;
  const { index, mark: recordId, epoch, counter } = position;
  return { position: { index, recordId, epoch, counter }, zxid: BigInt(zxid), chunkCount: chunks };
}

/** The id starts with the payload's length, from which the read script limits the size of its reply. */
export function createRecordId(payload: Uint8Array, writeToken: string): string {
  return `${payload.length}:${writeToken}`;
}

export function encodeRecord(writer: ByteWriter, record: LogRecord): Buffer {
  if ('epoch' in record) {
    writer.writeUint8(RecordTag.epoch);
    writer.writeInt32(record.epoch);
  } else {
    writer.writeUint8(RecordTag.batch);
    writer.writeSafeInt64(record.timeMs);
    writer.writeList(record.entries, (_, entry) => writer.writeBytes(entry));
  }
  return writer.take();
}

export function decodeRecord(payload: Uint8Array): LogRecord {
  const reader = new ByteReader(payload);
  const tag = reader.readUint8();
  if (tag === RecordTag.epoch) return { epoch: reader.readInt32() };
  if (tag === RecordTag.batch) {
    return { timeMs: reader.readSafeInt64(), entries: reader.readList(() => reader.readBytes()) };
  }
  throw new MalformedDataError(`A log record in Redis has the unknown type ${tag}. Upgrade quorate.`);
}

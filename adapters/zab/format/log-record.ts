import { crc32 } from 'node:zlib';
import { ByteReader } from '../../../src/codec/byte-reader.ts';
import { ByteWriter } from '../../../src/codec/byte-writer.ts';
import { struct, uint32 } from '../../../src/codec/struct.ts';
import { MalformedDataError } from '../../../src/model/error-base.ts';
import type { Member } from '../../../src/model/membership.ts';
import { formatZxid, MAX_COUNTER, type Zxid } from '../../../src/model/zxid.ts';
import { MAX_ENTRY_BYTES } from '../../../src/replication/adapter.ts';
import { membersCodec } from './quorum-membership.ts';

/** The last zxid of a record, with a running hash of the log through that record. */
export interface LogPosition extends Zxid {
  readonly hash: number;
}

/** The position before the first record. */
export const LOG_START: LogPosition = { epoch: 0, counter: 0, hash: 0 };

export const positionCodec = struct<LogPosition>({ epoch: uint32, counter: uint32, hash: uint32 });

/** Concatenated entries, each with a 32-bit length prefix. */
export interface EntryBatch {
  readonly count: number;
  readonly body: Buffer;
}

/**
 * A kind is encoded as its 1-based index in this list. Every kind except `entries` uses one zxid. `barrier` is a no-op
 * used for repair; `joint` starts a reconfiguration, and `final` completes it.
 */
const RECORD_KINDS = ['entries', 'barrier', 'joint', 'final'] as const;
export type RecordKind = (typeof RECORD_KINDS)[number];

/** One proposal. The leader encodes it once, and the same `bytes` are written to every socket and disk. */
export interface LogRecord extends EntryBatch {
  readonly bytes: Buffer;
  readonly kind: RecordKind;
  /** The new members, in a `joint` or `final` record. */
  readonly members: readonly Member[] | undefined;
  readonly previous: LogPosition;
  readonly last: LogPosition;
  readonly timeMs: number;
}

/** The first byte of a record. Distinguishes it from a commit marker in a segment, and from other peer messages. */
export const RECORD_TAG = 0xf1;
/** The target size of batches and records. A single entry may exceed it. */
export const FULL_BATCH_BYTES = 1024 * 1024;

// Field sizes in bytes: tag 1, checksum 4, length 4, kind 1, epoch 4, last counter 4, count 4, previous 12, time 8.
const HEADER_BYTES = 42;
/** The checksum covers the record from its length field onward. */
const LENGTH_OFFSET = 5;

export function isSamePosition(a: LogPosition, b: LogPosition): boolean {
  return a.epoch === b.epoch && a.counter === b.counter && a.hash === b.hash;
}

/** Copies `entries`, in order, into the fewest batches of about `FULL_BATCH_BYTES`. */
export function encodeEntryBatches(entries: readonly Uint8Array[]): EntryBatch[] {
  const batches: EntryBatch[] = [];
  for (let start = 0, end = 0; start < entries.length; start = end) {
    let size = 0;
    do size += 4 + (entries[end++] as Uint8Array).length;
    while (end < entries.length && size + (entries[end] as Uint8Array).length < FULL_BATCH_BYTES);
    const body = Buffer.allocUnsafe(size);
    for (let index = start, offset = 0; index < end; index++) {
      const entry = entries[index] as Uint8Array;
      body.set(entry, body.writeInt32BE(entry.length, offset));
      offset += 4 + entry.length;
    }
    batches.push({ count: end - start, body });
  }
  return batches;
}

/** Whether `body`, received from a peer, contains exactly `count` entries and fits in a record. */
export function isValidEntryBatch({ count, body }: EntryBatch): boolean {
  let offset = 0;
  let actualCount = 0;
  for (; offset + 4 <= body.length; actualCount++) offset += 4 + body.readUInt32BE(offset);
  return count > 0 && actualCount === count && offset === body.length && offset <= 4 + MAX_ENTRY_BYTES;
}

/** Returns the entries as views of `body`, without copying. */
export function decodeEntries({ count, body }: EntryBatch): Buffer[] {
  const reader = new ByteReader(body);
  const entries = new Array<Buffer>(count);
  for (let index = 0; index < count; index++) entries[index] = reader.readBytes();
  return entries;
}

/** Returns the last counter used by `epoch` in a log that ends at `last`, or 0 if it has used none. */
export function getLastCounter(epoch: number, last: Zxid): number {
  return last.epoch === epoch ? last.counter : 0;
}

/** Encodes the body of a `barrier`, `joint` or `final` record. */
export function encodeMemberBatch(members: readonly Member[]): EntryBatch {
  const writer = new ByteWriter();
  membersCodec.write(writer, members);
  return { count: 1, body: writer.take() };
}

function decodeMembers(kind: RecordKind, body: Buffer): readonly Member[] | undefined {
  return kind === 'joint' || kind === 'final' ? membersCodec.read(new ByteReader(body)) : undefined;
}

/** Encodes the record that follows `previous`. Its checksum covers `previous.hash`, which makes it the running hash. */
export function encodeRecord(
  previous: LogPosition,
  epoch: number,
  timeMs: number,
  batches: readonly EntryBatch[],
  kind: RecordKind = 'entries',
): LogRecord {
  const bytes = Buffer.allocUnsafe(batches.reduce((sum, batch) => sum + batch.body.length, HEADER_BYTES));
  const count = batches.reduce((sum, batch) => sum + batch.count, 0);
  const counter = getLastCounter(epoch, previous) + count;
  bytes[0] = RECORD_TAG;
  let offset = bytes.writeUInt8(RECORD_KINDS.indexOf(kind) + 1, bytes.writeUInt32BE(bytes.length, LENGTH_OFFSET));
  for (const field of [epoch, counter, count, previous.epoch, previous.counter, previous.hash]) {
    offset = bytes.writeUInt32BE(field, offset);
  }
  offset = bytes.writeBigInt64BE(BigInt(timeMs), offset);
  for (const { body } of batches) offset += body.copy(bytes, offset);
  const hash = crc32(bytes.subarray(LENGTH_OFFSET));
  bytes.writeUInt32BE(hash, 1);
  const body = bytes.subarray(HEADER_BYTES);
  const last = { epoch, counter, hash };
  return { bytes, kind, members: decodeMembers(kind, body), previous, last, timeMs, count, body };
}

/** Returns the record at `offset`, or undefined if it is truncated or fails its checksum. */
export function decodeRecord(source: Buffer, offset: number): LogRecord | undefined {
  if (source[offset] !== RECORD_TAG || source.length - offset < HEADER_BYTES) return undefined;
  const reader = new ByteReader(source, offset + 1);
  const hash = reader.readUint32();
  const length = reader.readUint32();
  if (length < HEADER_BYTES || length > source.length - offset) return undefined;
  const bytes = source.subarray(offset, offset + length);
  if (crc32(bytes.subarray(LENGTH_OFFSET)) !== hash) return undefined;
  const kindCode = reader.readUint8();
  const kind = RECORD_KINDS[kindCode - 1];
  const last = { epoch: reader.readUint32(), counter: reader.readUint32(), hash };
  const count = reader.readUint32();
  const previous = { epoch: reader.readUint32(), counter: reader.readUint32(), hash: reader.readUint32() };
  const isConsecutive = last.epoch >= previous.epoch && last.counter === getLastCounter(last.epoch, previous) + count;
  if (kind === undefined || !isConsecutive || last.counter === MAX_COUNTER) {
    throw new MalformedDataError(
      `Record ${formatZxid(last)} has an unknown kind or an invalid zxid range ` +
        `(kind ${kindCode}, ${count} entries after ${formatZxid(previous)})`,
    );
  }
  const body = bytes.subarray(HEADER_BYTES);
  return {
    bytes,
    kind,
    members: decodeMembers(kind, body),
    previous,
    last,
    timeMs: reader.readSafeInt64(),
    count,
    body,
  };
}

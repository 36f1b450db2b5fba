import { crc32 } from 'node:zlib';
import { bytes, struct, text, uint32 } from '../../../src/codec/struct.ts';
import { MalformedDataError } from '../../../src/model/error-base.ts';
import { formatZxid, type Zxid } from '../../../src/model/zxid.ts';
import { decodeEnvelope } from '../format/envelope.ts';
import {
  decodeRecord,
  isSamePosition,
  LOG_START,
  positionCodec,
  type LogPosition,
  type LogRecord,
} from '../format/log-record.ts';

export interface SegmentHeader {
  readonly serverId: number;
  readonly incarnation: string;
  /** Random bytes in each commit marker. They never leave the server, so no entry's data can forge a marker. */
  readonly salt: Buffer;
  /** The position of the last record before this segment. */
  readonly base: LogPosition;
}

/** The content of a segment, up to its end or to a torn write. */
export interface SegmentContent {
  readonly header: SegmentHeader;
  readonly records: readonly LogRecord[];
  readonly last: LogPosition;
  /** The last applied zxid, according to the last commit marker. */
  readonly applied: Zxid;
  /** Where the last write starts. Everything before it was durable when that write began. */
  readonly lastWriteOffset: number;
  readonly endOffset: number;
}

export const SALT_BYTES = 8;
export const MAX_SEGMENT_HEADER_BYTES = 256;
export const segmentHeaderCodec = struct<SegmentHeader>({
  serverId: uint32,
  incarnation: text,
  salt: bytes,
  base: positionCodec,
});

const COMMIT_MARKER_TAG = 0xf2;
// Field sizes: tag 1, salt 8, applied zxid 8, checksum 4.
const COMMIT_MARKER_BYTES = 21;

/**
 * Encodes the marker at the start of each write. A write begins only after the previous one is durable, so a valid
 * marker proves that all bytes before it were synced.
 */
export function encodeCommitMarker(salt: Buffer, applied: Zxid): Buffer {
  const marker = Buffer.allocUnsafe(COMMIT_MARKER_BYTES);
  marker[0] = COMMIT_MARKER_TAG;
  marker.set(salt, 1);
  marker.writeUInt32BE(applied.epoch, 9);
  marker.writeUInt32BE(applied.counter, 13);
  marker.writeUInt32BE(crc32(marker.subarray(0, 17)), 17);
  return marker;
}

function decodeCommitMarker(file: Buffer, offset: number): Zxid | undefined {
  if (file[offset] !== COMMIT_MARKER_TAG || offset + COMMIT_MARKER_BYTES > file.length) return undefined;
  if (file.readUInt32BE(offset + 17) !== crc32(file.subarray(offset, offset + 17))) return undefined;
  return { epoch: file.readUInt32BE(offset + 9), counter: file.readUInt32BE(offset + 13) };
}

/**
 * Parses a segment, ignoring a torn write at its end. Invalid bytes that are followed by a valid commit marker are
 * corruption, and throw a `MalformedDataError`.
 */
export function parseSegment(file: Buffer, path: string): SegmentContent {
  const { value: header, length } = decodeEnvelope(segmentHeaderCodec, file, path);
  const records: LogRecord[] = [];
  let [last, applied]: [LogPosition, Zxid] = [header.base, LOG_START];
  let [offset, lastWriteOffset] = [length, length];
  for (;;) {
    const markerZxid = decodeCommitMarker(file, offset);
    if (markerZxid) {
      [applied, lastWriteOffset] = [markerZxid, offset];
      offset += COMMIT_MARKER_BYTES;
      continue;
    }
    const record = decodeRecord(file, offset);
    if (!record || !isSamePosition(record.previous, last)) break;
    records.push(record);
    last = record.last;
    offset += record.bytes.length;
  }
  if (hasCommitMarkerAfter(file, header.salt, offset)) {
    throw new MalformedDataError(`${path} is corrupt at byte ${offset}, after zxid ${formatZxid(last)}`);
  }
  return { header, records, last, applied, lastWriteOffset, endOffset: offset };
}

/** Whether a valid commit marker starts after `offset`. A marker's salt follows its one-byte tag. */
function hasCommitMarkerAfter(file: Buffer, salt: Buffer, offset: number): boolean {
  for (let index = file.indexOf(salt, offset + 2); index >= 0; index = file.indexOf(salt, index + 1)) {
    if (decodeCommitMarker(file, index - 1)) return true;
  }
  return false;
}

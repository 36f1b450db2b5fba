import { formatZxid } from '../../../src/model/zxid.ts';
import { crc32 } from 'node:zlib';
import { ByteReader } from '../../../src/codec/byte-reader.ts';
import { ByteWriter } from '../../../src/codec/byte-writer.ts';
import { int64, struct } from '../../../src/codec/struct.ts';
import { MalformedDataError, toError } from '../../../src/model/error-base.ts';
import { StorageError } from '../../../src/model/storage-error.ts';
import type { LogSink, SnapshotLoader } from '../../../src/replication/adapter.ts';
import { MAX_PEER_FRAME_BYTES } from '../../../src/replication/transport.ts';
import { positionCodec, type LogPosition } from './log-record.ts';
import { membershipCodec, type QuorumMembership } from './quorum-membership.ts';

/** The log's own metadata about the records that a snapshot replaces. */
export interface SnapshotHeader {
  readonly position: LogPosition;
  /** The last zxid delivered to the sink. Behind `position` if the last record was a `barrier` or `joint`. */
  readonly stateZxid: bigint;
  readonly membership: QuorumMembership;
}

/** Each part starts with its length (4 bytes), a checksum chained from the previous part (4) and its kind (1). */
export const PART_PREFIX_BYTES = 9;
const [HEADER_PART, CHUNK_PART, END_PART] = [1, 2, 3];
const headerCodec = struct<SnapshotHeader>({ position: positionCodec, stateZxid: int64, membership: membershipCodec });

/** Lazily encodes a snapshot as parts. A snapshot file concatenates them, and a link carries one per message. */
export function* encodeSnapshotParts(
  header: SnapshotHeader,
  chunks: Iterable<Uint8Array>,
): Generator<Buffer, undefined> {
  let checksum = 0;
  const encodePart = (kind: number, content: Uint8Array): Buffer => {
    const part = Buffer.allocUnsafe(PART_PREFIX_BYTES + content.length);
    part.writeUInt32BE(part.length);
    part.set(content, part.writeUInt8(kind, 8));
    checksum = crc32(part.subarray(8), checksum);
    part.writeUInt32BE(checksum, 4);
    return part;
  };
  const writer = new ByteWriter();
  headerCodec.write(writer, header);
  yield encodePart(HEADER_PART, writer.take());
  for (const chunk of chunks) yield encodePart(CHUNK_PART, chunk);
  yield encodePart(END_PART, Buffer.alloc(0));
}

/** Returns the length of the part that starts with `prefix`. */
export function readPartLength(prefix: Buffer): number {
  const length = new ByteReader(prefix).readUint32();
  if (length >= PART_PREFIX_BYTES && length <= MAX_PEER_FRAME_BYTES) return length;
  throw new MalformedDataError(
    `Invalid snapshot part length ${length} (expected ${PART_PREFIX_BYTES} to ${MAX_PEER_FRAME_BYTES} bytes)`,
  );
}

/** Verifies the parts of a snapshot and loads them into a sink. Throws a `MalformedDataError` on corruption. */
export class SnapshotPartReader {
  readonly #sink: LogSink;
  #checksum = 0;
  #snapshot: { readonly header: SnapshotHeader; readonly loader: SnapshotLoader } | undefined;

  constructor(sink: LogSink) {
    this.#sink = sink;
  }

  /** Consumes the next part. Returns the snapshot's header if `part` is the last. */
  readPart(part: Buffer): SnapshotHeader | undefined {
    this.#checksum = crc32(part.subarray(8), this.#checksum);
    if (readPartLength(part) !== part.length || part.readUInt32BE(4) !== this.#checksum) {
      throw new MalformedDataError(`A snapshot part of ${part.length} bytes fails its checksum`);
    }
    const content = part.subarray(PART_PREFIX_BYTES);
    if (!this.#snapshot) {
      const header = headerCodec.read(new ByteReader(content));
      this.#snapshot = { header, loader: this.#sink.onSnapshot(header.stateZxid) };
    } else if (part[8] === END_PART) return this.#snapshot.header;
    else this.#callLoader((loader) => loader.write(content));
    return undefined;
  }

  /** Replaces the sink's state with the snapshot. */
  finish(): void {
    this.#callLoader((loader) => loader.finish());
  }

  /** A loader error on bytes with a valid checksum is not corruption, so it is fatal: a repair would not help. */
  #callLoader(step: (loader: SnapshotLoader) => void): void {
    if (!this.#snapshot) return;
    try {
      step(this.#snapshot.loader);
    } catch (cause) {
      const zxid = formatZxid(this.#snapshot.header.position);
      throw new StorageError(`Cannot load snapshot ${zxid}, whose checksums are valid: ${toError(cause).message}`, {
        cause,
      });
    }
  }
}

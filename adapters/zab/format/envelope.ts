import { crc32 } from 'node:zlib';
import { ByteReader } from '../../../src/codec/byte-reader.ts';
import { ByteWriter } from '../../../src/codec/byte-writer.ts';
import type { Codec } from '../../../src/codec/struct.ts';
import { MalformedDataError } from '../../../src/model/error-base.ts';
import { StorageError } from '../../../src/model/storage-error.ts';

const MAGIC = 0x51524d5a;
// Field sizes in bytes: magic 4, version 4, length 4.
const PREFIX_BYTES = 12;
const CHECKSUM_BYTES = 4;

/** The codec of an envelope's content. Its format version is one more than the number of earlier versions. */
export interface VersionedCodec<T> extends Codec<T> {
  /** The decoders of the earlier versions, starting with version 1. */
  readonly earlierVersions?: readonly Pick<Codec<T>, 'read'>[];
}

/** Encodes `value` in the envelope that all format versions share: magic, version, length, content and checksum. */
export function encodeEnvelope<T>(codec: VersionedCodec<T>, value: T): Buffer {
  const writer = new ByteWriter();
  writer.writeInt32(MAGIC);
  writer.writeInt32((codec.earlierVersions?.length ?? 0) + 1);
  const frameOffset = writer.beginFrame();
  codec.write(writer, value);
  writer.endFrame(frameOffset);
  const checksummedBytes = writer.take();
  writer.writeInt32(crc32(checksummedBytes));
  return Buffer.concat([checksummedBytes, writer.take()]);
}

/**
 * Decodes the envelope at the start of `bytes`, which were read from `path`. Throws a `MalformedDataError` if it is
 * truncated or corrupt, and a `StorageError` if it has an unsupported format version.
 */
export function decodeEnvelope<T>(codec: VersionedCodec<T>, bytes: Buffer, path: string): { value: T; length: number } {
  const end = bytes.length < PREFIX_BYTES ? Infinity : PREFIX_BYTES + bytes.readUInt32BE(PREFIX_BYTES - 4);
  const length = end + CHECKSUM_BYTES;
  const reader = new ByteReader(bytes);
  if (
    length > bytes.length ||
    reader.readUint32() !== MAGIC ||
    bytes.readUInt32BE(end) !== crc32(bytes.subarray(0, end))
  ) {
    throw new MalformedDataError(`${path} fails its checksum`);
  }
  const version = reader.readUint32();
  const decoders = [...(codec.earlierVersions ?? []), codec];
  const decoder = decoders[version - 1];
  if (!decoder) {
    throw new StorageError(
      `${path} has format version ${version}, but this release of quorate supports up to version ${decoders.length}.`,
    );
  }
  return { value: decoder.read(new ByteReader(reader.readBytes())), length };
}

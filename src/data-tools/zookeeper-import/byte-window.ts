import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import snappy from 'snappyjs';
import { MalformedDataError, toError } from '../../model/error-base.ts';
import type { ProgressTracker } from '../progress-tracker.ts';

const READ_BYTES = 1024 * 1024;
const SNAPPY_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
const SNAPPY_HEADER_BYTES = 16;
const MAX_SNAPPY_BLOCK_BYTES = 16 * 1024 * 1024;

/** A sliding window that presents the next bytes of a stream as one contiguous buffer. */
export class ByteWindow implements AsyncDisposable {
  bytes: Buffer = Buffer.alloc(0);
  /** The index in `bytes` of the first unread byte. */
  offset = 0;
  /** Whether `bytes` reaches the end of the stream. */
  isAtEnd = false;
  #discardedBytes = 0;
  readonly #chunks: AsyncIterator<Buffer, unknown>;

  constructor(chunks: AsyncIterable<Buffer>) {
    this.#chunks = chunks[Symbol.asyncIterator]();
  }

  get available(): number {
    return this.bytes.length - this.offset;
  }

  /** The offset in the stream of the first unread byte. */
  get position(): number {
    return this.#discardedBytes + this.offset;
  }

  /** Makes at least `length` unread bytes available, discarding read ones. Returns false if the stream ends first. */
  async fill(length: number): Promise<boolean> {
    let { available } = this;
    if (available >= length || this.isAtEnd) return available >= length;
    const buffers = [this.bytes.subarray(this.offset)];
    while (available < length && !this.isAtEnd) {
      const next = await this.#chunks.next();
      if (next.done) this.isAtEnd = true;
      else available += buffers[buffers.push(next.value) - 1]?.length ?? 0;
    }
    this.#discardedBytes += this.offset;
    this.bytes = Buffer.concat(buffers);
    this.offset = 0;
    return available >= length;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#chunks.return?.();
  }
}

async function* readChunks(path: string, tracker: ProgressTracker): AsyncGenerator<Buffer> {
  for await (const chunk of createReadStream(path, { highWaterMark: READ_BYTES }) as AsyncIterable<Buffer>) {
    tracker.advance(chunk.length);
    yield chunk;
  }
}

async function* decompressGzip(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  try {
    // An error in the source or in gunzip rejects the iteration.
    yield* pipeline(chunks, createGunzip({ chunkSize: READ_BYTES }), () => undefined) as AsyncIterable<Buffer>;
  } catch (cause) {
    const isCorruption = (cause as NodeJS.ErrnoException).code?.startsWith('Z_');
    throw isCorruption ? new MalformedDataError(`gzip: ${toError(cause).message}`, { cause }) : cause;
  }
}

/** Decodes snappy-java's stream format: a header, then length-prefixed blocks. */
async function* decompressSnappy(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  await using window = new ByteWindow(chunks);
  if (!(await window.fill(SNAPPY_HEADER_BYTES)) || !SNAPPY_MAGIC.equals(window.bytes.subarray(0, 8))) {
    throw new MalformedDataError('invalid snappy stream header');
  }
  for (window.offset = SNAPPY_HEADER_BYTES; await window.fill(4);) {
    const length = window.bytes.readUInt32BE(window.offset);
    if (length > MAX_SNAPPY_BLOCK_BYTES || !(await window.fill(4 + length))) {
      throw new MalformedDataError(`snappy block of ${length} bytes is truncated or too large`);
    }
    const block = window.bytes.subarray(window.offset + 4, (window.offset += 4 + length));
    let uncompressed: Buffer;
    try {
      uncompressed = snappy.uncompress(block, MAX_SNAPPY_BLOCK_BYTES);
    } catch (cause) {
      throw new MalformedDataError(`snappy: ${toError(cause).message}`, { cause });
    }
    yield uncompressed;
  }
}

/** Opens a ZooKeeper snapshot or log, decompressing it according to its file extension. */
export function openByteWindow(path: string, tracker: ProgressTracker): ByteWindow {
  const chunks = readChunks(path, tracker);
  return new ByteWindow(
    path.endsWith('.gz') ? decompressGzip(chunks) : path.endsWith('.snappy') ? decompressSnappy(chunks) : chunks,
  );
}

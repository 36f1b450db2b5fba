import { MalformedDataError } from '../model/error-base.ts';
import { ByteReader } from './byte-reader.ts';

const EMPTY: Buffer = Buffer.alloc(0);

/** Splits a byte stream into frames, each with a 32-bit length prefix. */
export class FrameSplitter {
  readonly #maxFrameBytes: number;
  #buffer = EMPTY;
  #offset = 0;
  // Concatenated only when they complete a frame, so a large frame is copied once for any number of chunks.
  #pendingChunks: Buffer[] = [];
  #pendingBytes = 0;

  constructor(maxFrameBytes: number) {
    this.#maxFrameBytes = maxFrameBytes;
  }

  /** The number of bytes pushed and not yet returned in a frame. */
  get bufferedBytes(): number {
    return this.#buffer.length - this.#offset + this.#pendingBytes;
  }

  /** Appends the next chunk of the stream, and takes ownership of it. */
  push(chunk: Buffer): void {
    if (this.bufferedBytes === 0) {
      this.#buffer = chunk;
      this.#offset = 0;
    } else {
      this.#pendingChunks.push(chunk);
      this.#pendingBytes += chunk.length;
    }
  }

  /** Returns the next length prefix without consuming it, or undefined if fewer than four bytes are buffered. */
  peekLength(): number | undefined {
    return this.#makeContiguous(4) ? this.#buffer.readInt32BE(this.#offset) : undefined;
  }

  /** Returns the next frame if it is complete. Throws a `MalformedDataError` if its length is out of range. */
  readFrame(): ByteReader | undefined {
    const length = this.peekLength();
    if (length === undefined) return undefined;
    if (length < 0 || length > this.#maxFrameBytes) {
      throw new MalformedDataError(`Invalid frame length ${length}: the limit is ${this.#maxFrameBytes} bytes`);
    }
    if (!this.#makeContiguous(4 + length)) return undefined;
    const start = this.#offset + 4;
    const frame = new ByteReader(this.#buffer, start, start + length);
    this.#offset = start + length;
    if (this.#offset === this.#buffer.length) {
      this.#buffer = EMPTY;
      this.#offset = 0;
    }
    return frame;
  }

  /** Makes the next `length` bytes contiguous. Returns false if fewer are buffered. */
  #makeContiguous(length: number): boolean {
    if (this.#buffer.length - this.#offset >= length) return true;
    if (this.bufferedBytes < length) return false;
    this.#buffer = Buffer.concat([this.#buffer.subarray(this.#offset), ...this.#pendingChunks]);
    this.#offset = 0;
    this.#pendingChunks = [];
    this.#pendingBytes = 0;
    return true;
  }
}

import { MalformedDataError } from '../model/error-base.ts';

/** Reads big-endian values from a range of bytes. Reading past its end throws a `MalformedDataError`. */
export class ByteReader {
  readonly #buffer: Buffer;
  readonly #end: number;
  #offset: number;

  constructor(bytes: Uint8Array, start = 0, end = bytes.length) {
    this.#buffer = Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    this.#offset = start;
    this.#end = end;
  }

  get remaining(): number {
    return this.#end - this.#offset;
  }

  /** Moves back by `length` bytes, which must have been read. */
  rewind(length: number): void {
    this.#offset -= length;
  }

  readUint8(): number {
    return this.#buffer[this.#advance(1)] as number;
  }

  readBool(): boolean {
    return this.readUint8() !== 0;
  }

  readInt32(): number {
    const offset = this.#advance(4);
    const bytes = this.#buffer;
    return (
      ((bytes[offset] as number) << 24) |
      ((bytes[offset + 1] as number) << 16) |
      ((bytes[offset + 2] as number) << 8) |
      (bytes[offset + 3] as number)
    );
  }

  readUint32(): number {
    return this.readInt32() >>> 0;
  }

  readInt64(): bigint {
    return this.#buffer.readBigInt64BE(this.#advance(8));
  }

  /** Reads a 64-bit integer as a `number`, which is exact up to 2^53: for times, sizes and counters. */
  readSafeInt64(): number {
    return this.readInt32() * 2 ** 32 + this.readUint32();
  }

  /** Returns a view of the next `length` bytes. Copy it before retaining it, or it retains the whole buffer. */
  readRaw(length: number): Buffer {
    const offset = this.#advance(length);
    return this.#buffer.subarray(offset, offset + length);
  }

  /** Returns a view of length-prefixed bytes. Null is read as empty. */
  readBytes(): Buffer {
    return this.readRaw(Math.max(0, this.#readLength()));
  }

  skipBytes(): void {
    this.#advance(Math.max(0, this.#readLength()));
  }

  /** Reads length-prefixed UTF-8. Null is read as empty, because some clients send null for every empty string. */
  readString(): string {
    return this.#decodeString('utf8', Math.max(0, this.#readLength()));
  }

  /** Reads length-prefixed bytes as a latin1 string. */
  readByteString(): string | null {
    const length = this.#readLength();
    return length < 0 ? null : this.#decodeString('latin1', length);
  }

  /** Reads a count, then that many items of at least one byte each. Null is read as an empty list. */
  readList<T>(readItem: (reader: ByteReader) => T): T[] {
    const items: T[] = [];
    for (let count = this.#readLength(); count > 0; count--) items.push(readItem(this));
    return items;
  }

  #decodeString(encoding: BufferEncoding, length: number): string {
    const offset = this.#advance(length);
    return this.#buffer.toString(encoding, offset, offset + length);
  }

  #readLength(): number {
    const length = this.readInt32();
    if (length < -1 || length > this.remaining) {
      throw new MalformedDataError(`Invalid length prefix ${length}: ${this.remaining} bytes remain`);
    }
    return length;
  }

  #advance(length: number): number {
    const offset = this.#offset;
    if (length < 0 || length > this.#end - offset) {
      throw new MalformedDataError(`Truncated input: a field needs ${length} bytes, but ${this.remaining} remain`);
    }
    this.#offset = offset + length;
    return offset;
  }
}

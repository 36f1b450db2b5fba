const EMPTY: Buffer = Buffer.alloc(0);
const EMPTY_VIEW: DataView = new DataView(new ArrayBuffer(0));
const MAX_SLAB_BYTES = 64 * 1024;

/**
 * Writes big-endian values. `take` returns the written bytes without copying, and the writer continues in the rest of
 * its slab, so a long-lived writer produces many messages with few allocations.
 */
export class ByteWriter {
  #buffer = EMPTY;
  #view = EMPTY_VIEW;
  #start = 0;
  #offset = 0;
  // Grows with each allocation, so that the writer of an idle connection stays small.
  #slabBytes = 256;

  /** The number of bytes written since the last `take`. */
  get length(): number {
    return this.#offset - this.#start;
  }

  writeUint8(value: number): void {
    const offset = this.#reserve(1);
    this.#buffer[offset] = value;
  }

  writeBool(value: boolean): void {
    this.writeUint8(value ? 1 : 0);
  }

  /** Accepts both signed and unsigned values. */
  writeInt32(value: number): void {
    this.#setInt32(this.#reserve(4), value);
  }

  writeInt64(value: bigint): void {
    const offset = this.#reserve(8);
    this.#buffer.writeBigInt64BE(value, offset);
  }

  /** Writes an integer `number` as 64 bits. */
  writeSafeInt64(value: number): void {
    const offset = this.#reserve(8);
    this.#setInt32(offset, Math.floor(value / 2 ** 32));
    this.#setInt32(offset + 4, value);
  }

  /** Writes `bytes` without a length prefix. */
  writeRaw(bytes: Uint8Array): void {
    const offset = this.#reserve(bytes.length);
    this.#buffer.set(bytes, offset);
  }

  /** Writes length-prefixed bytes. */
  writeBytes(bytes: Uint8Array): void {
    this.writeInt32(bytes.length);
    this.writeRaw(bytes);
  }

  /** Writes length-prefixed UTF-8. */
  writeString(text: string): void {
    const offset = this.#reserve(4 + text.length * 3);
    const length = this.#buffer.write(text, offset + 4);
    this.#setInt32(offset, length);
    this.#offset = offset + 4 + length;
  }

  /** Writes a latin1 string as length-prefixed bytes. */
  writeByteString(bytes: string | null): void {
    this.writeInt32(bytes === null ? -1 : bytes.length);
    if (bytes !== null) this.writeRawByteString(bytes);
  }

  /** Writes a latin1 string as bytes, without a length prefix. */
  writeRawByteString(bytes: string): void {
    const offset = this.#reserve(bytes.length);
    this.#buffer.write(bytes, offset, bytes.length, 'latin1');
  }

  /** Writes the item count, then the items. */
  writeList<T>(items: readonly T[], writeItem: (writer: ByteWriter, item: T) => void): void {
    this.writeInt32(items.length);
    for (const item of items) writeItem(this, item);
  }

  /** Reserves a frame's length prefix. Pass the returned offset to `endFrame`, without calling `take` in between. */
  beginFrame(): number {
    return this.#reserve(4) - this.#start;
  }

  /** Writes the length prefix of the frame at `frameOffset`, and returns the length. */
  endFrame(frameOffset: number): number {
    const length = this.length - frameOffset - 4;
    this.#setInt32(this.#start + frameOffset, length);
    return length;
  }

  /** Discards all but the first `length` bytes written since the last `take`. */
  truncate(length: number): void {
    this.#offset = this.#start + length;
  }

  /** Returns the bytes written since the last `take`. The writer never modifies them again. */
  take(): Buffer {
    const written = this.#buffer.subarray(this.#start, this.#offset);
    if (this.#buffer.length > MAX_SLAB_BYTES) {
      this.#buffer = EMPTY;
      this.#view = EMPTY_VIEW;
      this.#offset = 0;
    }
    this.#start = this.#offset;
    return written;
  }

  #setInt32(offset: number, value: number): void {
    this.#view.setInt32(offset, value);
  }

  /**
   * Reserves `length` bytes and returns their offset. It may replace `#buffer`, so call it before reading that field.
   */
  #reserve(length: number): number {
    if (this.#offset + length > this.#buffer.length) this.#grow(length);
    const offset = this.#offset;
    this.#offset = offset + length;
    return offset;
  }

  #grow(extraBytes: number): void {
    const pendingBytes = this.length;
    const newBuffer = Buffer.allocUnsafe(Math.max(this.#slabBytes, pendingBytes * 2 + extraBytes + 128));
    this.#buffer.copy(newBuffer, 0, this.#start, this.#offset);
    this.#slabBytes = Math.min(MAX_SLAB_BYTES, Math.ceil(this.#slabBytes * 1.25));
    this.#buffer = newBuffer;
    this.#view = new DataView(newBuffer.buffer, newBuffer.byteOffset, newBuffer.length);
    this.#start = 0;
    this.#offset = pendingBytes;
  }
}

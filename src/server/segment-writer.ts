import { ByteWriter } from '../codec/byte-writer.ts';

/** Encoded bytes, or a latin1 string that is shared with the tree. */
export type Segment = Buffer | string;

/** Shorter data is cheaper to copy than to send separately. */
const MIN_SHARED_BYTES = 8 * 1024;

/** Encodes one frame as segments, without copying large znode data. */
export class SegmentWriter extends ByteWriter {
  readonly #segments: Segment[] = [];

  constructor() {
    super();
    this.beginFrame();
  }

  override writeRawByteString(bytes: string): void {
    if (bytes.length < MIN_SHARED_BYTES) super.writeRawByteString(bytes);
    else this.#segments.push(this.take(), bytes);
  }

  /** Returns the segments. The first starts with the frame's length prefix. */
  finish(): Segment[] {
    const segments = [...this.#segments, this.take()];
    (segments[0] as Buffer).writeInt32BE(segments.reduce((sum, { length }) => sum + length, -4));
    return segments;
  }
}

import type { ByteReader } from '../codec/byte-reader.ts';
import { FrameSplitter } from '../codec/frame-splitter.ts';
import type { BytePool, PoolConnection } from './byte-pool.ts';
import { SMALL_REQUEST_BYTES } from './memory-budget.ts';

/** Less than this does not count as progress, so that a client cannot keep a reservation by sending single bytes. */
const MIN_PROGRESS_BYTES = 32 * 1024;

/** Splits one connection's input into frames. A large frame is received only once `pool` has reserved its length. */
export class FrameReceiver {
  /** Whether the next frame waits for admission, so that the socket must not be read. */
  isWaitingForAdmission = false;
  readonly #splitter: FrameSplitter;
  readonly #pool: BytePool;
  readonly #connection: PoolConnection;
  #deferredFrame: ByteReader | undefined;
  #reservedBytes = 0;
  #bytesSinceProgress = 0;

  constructor(maxFrameBytes: number, pool: BytePool, connection: PoolConnection) {
    this.#splitter = new FrameSplitter(maxFrameBytes);
    this.#pool = pool;
    this.#connection = connection;
  }

  get hasInput(): boolean {
    return this.#splitter.bufferedBytes > 0 || this.hasDeferredFrame;
  }

  get hasDeferredFrame(): boolean {
    return this.#deferredFrame !== undefined;
  }

  push(chunk: Buffer): void {
    this.#splitter.push(chunk);
    if (this.#reservedBytes === 0 || (this.#bytesSinceProgress += chunk.length) < MIN_PROGRESS_BYTES) return;
    this.#bytesSinceProgress = 0;
    this.#pool.recordProgress(this.#connection);
  }

  peekLength(): number | undefined {
    return this.#splitter.peekLength();
  }

  /** Returns the next complete frame. Call `releaseFrame` or `deferFrame` next. Throws if its length is invalid. */
  readFrame(): ByteReader | undefined {
    const frame = this.#deferredFrame ?? this.#splitter.readFrame();
    this.#deferredFrame = undefined;
    this.isWaitingForAdmission = frame === undefined && !this.#tryReserve();
    return frame;
  }

  /** Makes the next `readFrame` return `frame`, which keeps its reservation. */
  deferFrame(frame: ByteReader): void {
    this.#deferredFrame = frame;
    this.isWaitingForAdmission = true;
  }

  releaseFrame(): void {
    if (this.#reservedBytes === 0) return;
    this.#pool.addUsage(-this.#reservedBytes);
    this.#pool.setHolder(this.#connection, false);
    this.#reservedBytes = 0;
  }

  close(): void {
    this.releaseFrame();
    this.#pool.remove(this.#connection);
  }

  /** Returns whether the rest of the incomplete frame may be received. */
  #tryReserve(): boolean {
    const frameBytes = this.#splitter.peekLength() ?? 0;
    if (frameBytes <= SMALL_REQUEST_BYTES || this.#reservedBytes > 0) return true;
    if (!this.#pool.tryAdmit(this.#connection)) return false;
    this.#reservedBytes = frameBytes;
    this.#pool.addUsage(frameBytes);
    this.#pool.setHolder(this.#connection, true);
    return true;
  }
}

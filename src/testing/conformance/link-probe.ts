import { toError } from '../../model/error-base.ts';
import type { Link } from '../../replication/transport.ts';
import type { Harness } from './harness.ts';

/** The part of the harness that a probe uses. */
export interface LinkProbeContext extends Pick<Harness, 'reportViolation' | 'waitUntil'> {
  /** How many `Link` methods are currently running, on any link. */
  activeLinkCallCount: number;
  /** Returns a copy of `frame`. The check fails with `violationMessage` if `frame` is modified later. */
  trackFrame(frame: Uint8Array, violationMessage: string): Buffer;
}

/** Wraps one end of a link, and records and checks every call of its handler. */
export class LinkProbe {
  /** Copies of the frames, taken on arrival. */
  readonly receivedFrames: Buffer[] = [];
  isClosed = false;
  /** This hook runs inside the handler. */
  onFrames: ((frames: readonly Uint8Array[]) => void) | undefined;
  readonly #link: Link;
  readonly #context: LinkProbeContext;

  constructor(link: Link, context: LinkProbeContext) {
    this.#link = link;
    this.#context = context;
    this.#callLink('attach', () =>
      link.attach({
        onFrames: (frames) => {
          this.#checkHandlerCall('onFrames');
          for (const frame of frames)
            this.receivedFrames.push(context.trackFrame(frame, 'the memory of a frame was reused'));
          this.onFrames?.(frames);
        },
        onClose: () => {
          this.#checkHandlerCall('onClose');
          this.isClosed = true;
        },
      }),
    );
  }

  get queuedBytes(): number {
    return this.#link.queuedBytes;
  }

  send(frames: readonly Uint8Array[]): void {
    for (const frame of frames) this.#context.trackFrame(frame, 'a frame passed to send was modified');
    this.#callLink('send', () => this.#link.send(frames));
  }

  close(): void {
    this.#callLink('close', () => this.#link.close());
  }

  /** Waits until the frames received since the link opened equal `expected`. */
  async waitForFrames(expected: readonly Uint8Array[]): Promise<void> {
    await this.#context.waitUntil(`all ${expected.length} frames to arrive`, () => {
      this.assertReceivedPrefix(expected);
      if (this.isClosed && this.receivedFrames.length < expected.length)
        throw new Error('the link closed unexpectedly');
      return this.receivedFrames.length === expected.length;
    });
  }

  /** Throws unless the received frames are a prefix of `sentFrames`. */
  assertReceivedPrefix(sentFrames: readonly Uint8Array[]): void {
    const mismatch = this.receivedFrames.findIndex((frame, index) => !frame.equals(sentFrames[index] ?? Buffer.of()));
    if (mismatch >= 0) throw new Error(`received frame ${mismatch} differs from sent frame ${mismatch}`);
  }

  waitForClose(): Promise<void> {
    return this.#context.waitUntil('onClose', () => this.isClosed);
  }

  #checkHandlerCall(method: string): void {
    const context = this.#context;
    if (context.activeLinkCallCount > 0) context.reportViolation(`${method} was called from inside a method of a link`);
    if (this.isClosed) context.reportViolation(`${method} was called after onClose`);
  }

  #callLink(method: string, call: () => void): void {
    this.#context.activeLinkCallCount++;
    try {
      call();
    } catch (error) {
      this.#context.reportViolation(`${method} threw: ${toError(error).message}`);
    } finally {
      this.#context.activeLinkCallCount--;
    }
  }
}

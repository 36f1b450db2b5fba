import { HoldLostError, type Guard, type Hold } from 'quorate';
import { LazyAbortSource } from '../../src/util/lazy-abort-source.ts';
import { parsePriority } from './job-names.ts';
import type { StoredJob } from './queue-store.ts';

/** One claim on one job. A write that has it as its `guard` is rejected once the claim has ended. */
export interface Delivery extends Guard {
  /** Aborts with a `HoldLostError` when the claim may have been lost, before another consumer can claim the job. */
  readonly signal: AbortSignal;
  /** Whether the claim is certainly still valid. It reads the clock, so it is correct immediately after a pause. */
  readonly isHeld: boolean;
  /** The path of the claim's znode. */
  readonly path: string;
  /** The job's unique key, which is the same on every attempt. Use it as an idempotency key. */
  readonly key: string;
  /** The `id` option that was passed to `put`. */
  readonly id: string | undefined;
  /** The `priority` option that was passed to `put`. */
  readonly priority: number;
  /** Starts at 1, and increases with each failure and each lost claim. */
  readonly attempt: number;
}

/** The {@link Delivery} that is passed to a handler. */
export class JobDelivery extends LazyAbortSource implements Delivery {
  readonly path: string;
  readonly key: string;
  readonly id: string | undefined;
  readonly priority: number;
  readonly attempt: number;
  readonly #hold: Hold;
  #isFinished = false;

  constructor(hold: Hold, { path, metadata }: StoredJob, id: string | undefined) {
    super();
    this.#hold = hold;
    this.path = path;
    this.key = metadata.key;
    this.id = id;
    this.priority = parsePriority(metadata.key);
    this.attempt = 1 + metadata.failures + metadata.losses;
  }

  get isHeld(): boolean {
    return !this.#isFinished && this.#hold.isHeld;
  }

  onHoldLost(): void {
    this.abortSignal();
  }

  onFinished(): void {
    this.#isFinished = true;
  }

  protected shouldAbort(): boolean {
    return !this.#hold.isHeld;
  }

  protected createAbortReason(): HoldLostError {
    const message = `The claim on job ${this.key} was lost, so the job may be redelivered to another consumer.`;
    return new HoldLostError(message, { path: this.path, cause: this.#hold.signal.reason });
  }
}

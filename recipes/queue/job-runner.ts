import type { Cancel, Clock, Hold } from 'quorate';
import type { ConsumerSettings } from './consume-options.ts';
import { decodeJob, type JobHeader } from './job-codec.ts';
import { JobDelivery, type Delivery } from './job-delivery.ts';
import type { StoredJob } from './queue-store.ts';

/** A consumer prefetches about as many jobs as it starts in this time. */
const PREFETCH_WINDOW_MS = 10;
/** Prefetched jobs are requeued if the oldest has not started after this time. */
const PREFETCH_TIMEOUT_MS = 250;
const MAX_ERROR_MESSAGE_LENGTH = 1000;

/** Processes a job. The job completes when the handler returns, and is retried if it throws. */
export type JobHandler<T> = (job: T, delivery: Delivery) => unknown;

/** The outcome of a claimed job. */
export type JobOutcome =
  | { readonly kind: 'completed'; readonly header: JobHeader }
  | { readonly kind: 'failed'; readonly message: string }
  | { readonly kind: 'unreadable' | 'unstarted' };

/** A claimed job, the hold on which its claim depends, and the callback for its outcome. */
export interface ClaimedJob {
  readonly job: StoredJob;
  readonly hold: Hold;
  readonly reportOutcome: (job: StoredJob, outcome: JobOutcome) => void;
}

/** Never throws, whatever value a handler has thrown. */
function getErrorMessage(thrown: unknown): string {
  try {
    return String(thrown instanceof Error ? thrown.message : thrown).slice(0, MAX_ERROR_MESSAGE_LENGTH);
  } catch {
    return 'The handler threw a value that cannot be converted to a string.';
  }
}

/** Runs up to `concurrency` handlers at once. It is shared by all sessions, since a handler may outlive its session. */
export class JobRunner<T> {
  readonly #clock: Clock;
  readonly #handler: JobHandler<T>;
  readonly #settings: ConsumerSettings;
  readonly #onJobFinished: () => void;
  readonly #running = new Set<JobDelivery>();
  /** The jobs that haven't started, oldest first, each with the monotonic time at which it was added. */
  readonly #unstarted = new Map<ClaimedJob, number>();
  #meanDurationMs = 0;
  #prefetchCount = 0;
  #cancelRequeueTimer: Cancel | undefined;

  constructor(clock: Clock, handler: JobHandler<T>, settings: ConsumerSettings, onJobFinished: () => void) {
    this.#clock = clock;
    this.#handler = handler;
    this.#settings = settings;
    this.#onJobFinished = onJobFinished;
  }

  /** The maximum number of jobs that the consumer should currently have claimed. */
  get claimLimit(): number {
    return this.#settings.concurrency + this.#prefetchCount;
  }

  /** The number of running and unstarted jobs. */
  get jobCount(): number {
    return this.#running.size + this.#unstarted.size;
  }

  addJobs(claimedJobs: readonly ClaimedJob[]): void {
    const nowMs = this.#clock.monotonicMs();
    for (const claimed of claimedJobs) this.#unstarted.set(claimed, nowMs);
    this.#startJobs();
  }

  /** Reports every unstarted job as such, which requeues it, and resets the prefetch count. */
  requeueUnstartedJobs(): void {
    this.#prefetchCount = 0;
    const claimedJobs = [...this.#unstarted.keys()];
    this.#unstarted.clear();
    this.#updateRequeueTimer();
    for (const { job, reportOutcome } of claimedJobs) reportOutcome(job, { kind: 'unstarted' });
  }

  /** Called when the hold under which the jobs were claimed has ended. */
  onHoldLost(): void {
    this.requeueUnstartedJobs();
    for (const delivery of this.#running) delivery.onHoldLost();
  }

  #startJobs(): void {
    for (const claimed of this.#unstarted.keys()) {
      if (this.#running.size >= this.#settings.concurrency) break;
      this.#unstarted.delete(claimed);
      if (claimed.hold.isHeld) void this.#runJob(claimed);
    }
    this.#updateRequeueTimer();
  }

  async #runJob({ job, hold, reportOutcome }: ClaimedJob): Promise<void> {
    const decoded = decodeJob(job.data);
    if (decoded === undefined) {
      reportOutcome(job, { kind: 'unreadable' });
      return;
    }
    const delivery = new JobDelivery(hold, job, decoded.header.id);
    const startMs = this.#clock.monotonicMs();
    this.#running.add(delivery);
    // A synchronous throw becomes a rejection, so that `#startJobs` is never re-entered.
    const outcome = await Promise.try(() => this.#handler(decoded.value as T, delivery)).then(
      (): JobOutcome => ({ kind: 'completed', header: decoded.header }),
      (error: unknown): JobOutcome => ({ kind: 'failed', message: getErrorMessage(error) }),
    );
    delivery.onFinished();
    this.#running.delete(delivery);
    this.#updatePrefetchCount(this.#clock.monotonicMs() - startMs);
    reportOutcome(job, outcome);
    this.#startJobs();
    this.#onJobFinished();
  }

  /** Increases the prefetch count by one after each fast job, and reduces it immediately after a slow one. */
  #updatePrefetchCount(durationMs: number): void {
    const { concurrency, prefetch } = this.#settings;
    const meanMs = this.#meanDurationMs;
    this.#meanDurationMs = durationMs > meanMs ? (durationMs + meanMs) / 2 : (durationMs + 7 * meanMs) / 8;
    const jobsPerWindow = Math.floor((concurrency * PREFETCH_WINDOW_MS) / this.#meanDurationMs);
    this.#prefetchCount = Math.min(prefetch, this.#prefetchCount + 1, jobsPerWindow);
  }

  #updateRequeueTimer(): void {
    const oldestAddedAtMs = this.#unstarted.values().next().value;
    if (oldestAddedAtMs === undefined) {
      this.#cancelRequeueTimer?.();
      this.#cancelRequeueTimer = undefined;
      return;
    }
    const remainingMs = oldestAddedAtMs + PREFETCH_TIMEOUT_MS - this.#clock.monotonicMs();
    this.#cancelRequeueTimer ??= this.#clock.after(remainingMs, () => {
      this.#cancelRequeueTimer = undefined;
      if (this.#unstarted.values().next().value === oldestAddedAtMs) this.requeueUnstartedJobs();
      else this.#updateRequeueTimer();
    });
  }
}

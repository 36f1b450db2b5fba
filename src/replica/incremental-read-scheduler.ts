import type { Clock } from '../runtime/clock.ts';
import type { DeferredResponseQueue } from './deferred-response-queue.ts';
import { TimeSlicedJob } from './time-sliced-job.ts';

/** The budget per event loop iteration, in the cost units of `IncrementalTask`: a few milliseconds of CPU. */
const COST_PER_ITERATION = 20_000;

/** Runs the incremental reads of all of a replica's connections, round-robin, within one budget per iteration. */
export class IncrementalReadScheduler {
  readonly clock: Clock;
  /** In scheduling order: the least recently served queue is first. */
  readonly #queues = new Set<DeferredResponseQueue>();
  readonly #job: TimeSlicedJob;

  constructor(clock: Clock) {
    this.clock = clock;
    this.#job = new TimeSlicedJob(
      clock,
      () => this.#queues.size > 0,
      () => this.#processQueues(),
    );
  }

  /** Processes `queue` in each iteration until it is empty. */
  addQueue(queue: DeferredResponseQueue): void {
    this.#queues.add(queue);
    this.#job.schedule();
  }

  #processQueues(): void {
    const nowMs = this.clock.monotonicMs();
    for (const queue of this.#queues) queue.checkOverflow(nowMs);
    let remainingBudget = COST_PER_ITERATION;
    for (const queue of this.#queues) {
      this.#queues.delete(queue);
      remainingBudget = queue.processResponses(remainingBudget);
      if (queue.hasPendingResponses) this.#queues.add(queue);
      if (remainingBudget <= 0) break;
    }
  }
}

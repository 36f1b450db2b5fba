import type { Replica } from '../../replica/replica.ts';
import type { Clock } from '../../runtime/clock.ts';

const RESOLVED_PROMISE = Promise.resolve();
const DELIVERIES_PER_ITERATION = 2000;

/**
 * Limits the replies and events that a replica's in-process connections deliver in one event loop iteration. Reads
 * complete in a microtask, so a loop of reads would otherwise starve timers, sockets and the log.
 */
export class DeliveryBudget {
  readonly #clock: Clock;
  #remainingDeliveries = DELIVERIES_PER_ITERATION;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Runs `task` in a microtask, or in the next event loop iteration if the budget is exhausted. */
  schedule(task: () => void): void {
    if (this.#remainingDeliveries > 0) void RESOLVED_PROMISE.then(task);
    else this.#clock.soon(task);
  }

  consume(deliveryCount: number): void {
    if (this.#remainingDeliveries <= 0) return;
    this.#remainingDeliveries -= deliveryCount;
    if (this.#remainingDeliveries <= 0) this.#clock.soon(() => (this.#remainingDeliveries = DELIVERIES_PER_ITERATION));
  }
}

const budgets = new WeakMap<Replica, DeliveryBudget>();

/** Returns the budget that all connections to `replica` share. */
export function getDeliveryBudget(replica: Replica): DeliveryBudget {
  return budgets.getOrInsertComputed(replica, () => new DeliveryBudget(replica.runtime.clock));
}

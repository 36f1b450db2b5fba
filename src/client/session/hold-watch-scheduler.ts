import type { Cancel, Clock } from '../../runtime/clock.ts';

// A hold that ends sooner sends no watch request. For a longer one, this bounds the delay in detecting a deletion.
const WATCH_DELAY_MS = 100;

interface WatchableZnode {
  startWatch(): void;
}

/** Starts the watch on each held znode after `WATCH_DELAY_MS`. All holds share one timer, so a short one sets none. */
export class HoldWatchScheduler {
  readonly #clock: Clock;
  /** In insertion order, which is also the order of the times. */
  readonly #dueTimesMs = new Map<WatchableZnode, number>();
  #cancelTimer: Cancel | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  add(znode: WatchableZnode): void {
    this.#dueTimesMs.set(znode, this.#clock.monotonicMs() + WATCH_DELAY_MS);
    this.#startTimer(WATCH_DELAY_MS);
  }

  remove(znode: WatchableZnode): void {
    this.#dueTimesMs.delete(znode);
  }

  cancelTimer(): void {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
  }

  #startTimer(delayMs: number): void {
    this.#cancelTimer ??= this.#clock.after(delayMs, () => {
      this.#cancelTimer = undefined;
      this.#startDueWatches();
    });
  }

  #startDueWatches(): void {
    const nowMs = this.#clock.monotonicMs();
    for (const [znode, dueTimeMs] of this.#dueTimesMs) {
      if (dueTimeMs > nowMs) return this.#startTimer(Math.ceil(dueTimeMs - nowMs));
      this.#dueTimesMs.delete(znode);
      znode.startWatch();
    }
  }
}

import type { Cancel, Clock } from '../runtime/clock.ts';

/** One process's view of a shared clock: its timers can be paused, and its wall clock can be offset. */
export class ProcessClock implements Clock {
  wallOffsetMs = 0;
  /** Subtracted from the monotonic time, to simulate a clock that stopped during a host suspend. */
  monotonicLagMs = 0;
  readonly #sharedClock: Clock;
  readonly #timers = new Set<() => void>();
  /** The timers that became due during the current pause. Undefined unless paused. */
  #overdueTimers: (() => void)[] | undefined;

  constructor(sharedClock: Clock) {
    this.#sharedClock = sharedClock;
  }

  readonly monotonicMs = (): number => this.#sharedClock.monotonicMs() - this.monotonicLagMs;
  readonly wallMs = (): number => this.#sharedClock.wallMs() + this.wallOffsetMs;
  readonly soon = (task: () => void): void => void this.after(0, task);

  readonly after = (delayMs: number, task: () => void): Cancel => {
    const fire = (): void => {
      if (this.#overdueTimers) this.#overdueTimers.push(fire);
      else if (this.#timers.delete(fire)) task();
    };
    this.#timers.add(fire);
    const cancel = this.#sharedClock.after(delayMs, fire);
    return () => {
      this.#timers.delete(fire);
      cancel();
    };
  };

  get pendingTimers(): number {
    return this.#timers.size;
  }

  pause(): void {
    this.#overdueTimers ??= [];
  }

  resume(): void {
    for (const fire of this.#overdueTimers ?? []) this.#sharedClock.soon(fire);
    this.#overdueTimers = undefined;
  }
}

import type { Clock } from '../runtime/clock.ts';

/** Calls `runSlice` once per event loop iteration while `hasWork` returns true, so that I/O runs between slices. */
export class TimeSlicedJob {
  readonly #clock: Clock;
  readonly #hasWork: () => boolean;
  readonly #runSlice: () => void;
  #isScheduled = false;

  constructor(clock: Clock, hasWork: () => boolean, runSlice: () => void) {
    this.#clock = clock;
    this.#hasWork = hasWork;
    this.#runSlice = runSlice;
  }

  /** Call this after adding work. It has no effect if a slice is already scheduled. */
  schedule(): void {
    if (this.#isScheduled || !this.#hasWork()) return;
    this.#isScheduled = true;
    this.#clock.soon(() => {
      this.#isScheduled = false;
      this.#runSlice();
      this.schedule();
    });
  }
}

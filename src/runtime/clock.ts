/** Cancels a timer. Does nothing if the timer has already run or been cancelled. */
export type Cancel = () => void;

/** Time and scheduling. All of quorate's timers use a `Clock`, so that tests can run in virtual time. */
export interface Clock {
  /** Never decreases, but may not advance while the host is suspended. */
  monotonicMs(): number;
  /** Integer milliseconds since the Unix epoch. May jump forwards or backwards. */
  wallMs(): number;
  /** Runs `task` once, after `delayMs`, which has no upper limit. A pending timer keeps the process alive. */
  after(delayMs: number, task: () => void): Cancel;
  /** Runs `task` after the pending I/O events, like `setImmediate`. Used to flush batches. */
  soon(task: () => void): void;
}

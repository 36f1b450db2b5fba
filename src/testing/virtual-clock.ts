import { BadArgumentsError } from '../model/error-base.ts';
import { importReplica } from '../replica/start-replica.ts';
import type { Cancel, Clock } from '../runtime/clock.ts';
import { nodeClock } from '../runtime/node/clock.ts';

interface Timer {
  readonly dueMs: number;
  readonly task: () => void;
}

const DEFAULT_TIMEOUT_MS = 600_000;

/** A clock that advances only on request. Timers with the same due time run in the order in which they were set. */
export class VirtualClock implements Clock {
  #nowMs = 0;
  #wallOffsetMs = Date.UTC(2027, 0, 1);
  /** Sorted by descending due time, so that the next timer is last. */
  readonly #timers: Timer[] = [];

  /** The virtual time since the clock was created. */
  readonly monotonicMs = (): number => this.#nowMs;

  /** Starts at midnight UTC on 1 January 2027. */
  readonly wallMs = (): number => Math.floor(this.#nowMs + this.#wallOffsetMs);

  /** Runs `task` after the timers that are already due. */
  readonly soon = (task: () => void): void => void this.after(0, task);

  /** Runs `task` once `delayMs` has passed. */
  readonly after = (delayMs: number, task: () => void): Cancel => {
    const timer = { dueMs: this.#nowMs + Math.max(0, delayMs), task };
    this.#timers.splice(this.#timers.findLastIndex(({ dueMs }) => dueMs > timer.dueMs) + 1, 0, timer);
    return () => {
      const index = this.#timers.lastIndexOf(timer);
      if (index >= 0) this.#timers.splice(index, 1);
    };
  };

  /** How many timers have neither run nor been cancelled. */
  get pendingTimers(): number {
    return this.#timers.length;
  }

  /** Runs the next timer if it is due by `deadlineMs`, without waiting for promises to settle. Returns whether one ran. */
  step(deadlineMs = Infinity): boolean {
    const next = this.#timers.at(-1);
    if (next === undefined || next.dueMs > deadlineMs) return false;
    this.#timers.pop();
    this.#nowMs = Math.max(this.#nowMs, next.dueMs);
    next.task();
    return true;
  }

  /** Advances time by `durationMs`, and lets promises settle after each timer. */
  async advance(durationMs = 0): Promise<void> {
    const deadlineMs = this.#getDeadlineMs(durationMs);
    await this.#stepWhile(() => this.step(deadlineMs));
    this.#nowMs = Math.max(this.#nowMs, deadlineMs);
  }

  /** Advances time until `promise` settles, and settles the same way. Rejects after `timeoutMs`, by default ten minutes. */
  async until<T>(promise: PromiseLike<T>, timeoutMs: number = DEFAULT_TIMEOUT_MS): Promise<T> {
    const deadlineMs = this.#getDeadlineMs(timeoutMs);
    const state = { isSettled: false };
    const markSettled = (): void => void (state.isSettled = true);
    promise.then(markSettled, markSettled);
    await this.#stepWhile(() => !state.isSettled && this.step(deadlineMs));
    if (!state.isSettled) throw new Error(`The promise did not settle within ${timeoutMs} ms of virtual time`);
    return promise;
  }

  /** Advances time without running any timer, as a process observes after a pause. */
  stall(durationMs: number): void {
    this.#nowMs = this.#getDeadlineMs(durationMs);
  }

  /** Moves only the wall clock, as an NTP step or a host suspend does. */
  stepWallClock(offsetMs: number): void {
    this.#wallOffsetMs += offsetMs;
  }

  #getDeadlineMs(durationMs: number): number {
    if (Number.isFinite(durationMs) && durationMs >= 0) return this.#nowMs + durationMs;
    throw new BadArgumentsError(`A duration must be a finite, non-negative number of ms, got ${durationMs}.`);
  }

  /** Waits for a real event loop iteration before each step, so that the microtask queue is drained. */
  async #stepWhile(step: () => boolean): Promise<void> {
    // `startReplica` waits for this import, which takes real time. Virtual time must not advance meanwhile.
    await importReplica();
    do await new Promise<void>((resolve) => nodeClock.soon(resolve));
    while (step());
  }
}

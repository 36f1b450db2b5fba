import { setImmediate, setTimeout } from 'node:timers/promises';
import { StorageError } from '../model/storage-error.ts';

/** Receives the progress of a long-running operation. */
export interface ProgressListener {
  /** Starts a stage of `total` units, which ends the previous stage. */
  beginStage(stage: string, total: number): void;
  /** `completed` may exceed the stage's total if that was an estimate. */
  update(completed: number): void;
}

/** The options common to import, backup, restore and inspect. */
export interface ProgressOptions {
  /** Aborts the operation, which then removes the files that it created and rejects. */
  readonly signal?: AbortSignal | undefined;
  readonly progress?: ProgressListener | undefined;
}

const ITEMS_PER_YIELD = 8192;
const WAIT_STEP_MS = 100;

/** Reports the progress of one operation, checks its abort signal, and collects its warnings. */
export class ProgressTracker {
  /** Corruption that was found but did not stop the operation. */
  readonly problems: string[] = [];
  readonly warnings: string[] = [];
  readonly #options: ProgressOptions;
  #completed = 0;

  constructor(options: ProgressOptions) {
    this.#options = options;
  }

  beginStage(stage: string, total: number): void {
    this.#completed = 0;
    this.#options.progress?.beginStage(stage, total);
    this.advance(0);
  }

  /** Adds `amount` to the stage's progress. Throws if the signal has aborted. */
  advance(amount: number): void {
    this.#options.progress?.update((this.#completed += amount));
    if (this.#options.signal?.aborted) throw new StorageError('Interrupted. Nothing was changed.');
  }

  /** Runs a stage that waits until `performance.now()` reaches `deadlineMs`. */
  async waitUntil(stage: string, deadlineMs: number): Promise<void> {
    this.beginStage(stage, deadlineMs - performance.now());
    while (performance.now() < deadlineMs) {
      await setTimeout(WAIT_STEP_MS);
      this.advance(WAIT_STEP_MS);
    }
  }

  /** Runs a stage that calls `visit` for each item. It yields to the event loop, so that signals are handled. */
  async forEach<T>(stage: string, total: number, items: Iterable<T>, visit: (item: T) => void): Promise<void> {
    this.beginStage(stage, total);
    let count = 0;
    for (const item of items) {
      visit(item);
      if (++count % ITEMS_PER_YIELD > 0) continue;
      await setImmediate();
      this.advance(ITEMS_PER_YIELD);
    }
  }
}

import { SingleBar } from 'cli-progress';
import type { ProgressListener, ProgressOptions } from '../data-tools/progress-tracker.ts';
import type { Invocation } from './invocation.ts';

// A task that finishes sooner shows no bar.
const DISPLAY_DELAY_MS = 200;

/** Shows the progress of the current stage. Prints nothing unless the stream is a terminal. */
class ProgressBar implements ProgressListener {
  readonly #bar: SingleBar;
  readonly #startMs = performance.now();
  #stage = '';
  #total = 1;
  #isShown = false;

  constructor(stream: NodeJS.WritableStream) {
    this.#bar = new SingleBar({ stream, format: '{stage} {bar} {percentage}%', clearOnComplete: true, linewrap: true });
  }

  beginStage(stage: string, total: number): void {
    [this.#stage, this.#total] = [stage.padEnd(20), Math.max(1, total)];
  }

  update(done: number): void {
    if (this.#stage === '' || performance.now() - this.#startMs < DISPLAY_DELAY_MS) return;
    const [percent, payload] = [Math.min(100, (100 * done) / this.#total), { stage: this.#stage }];
    if (this.#isShown) this.#bar.update(percent, payload);
    else this.#bar.start(100, percent, payload);
    this.#isShown = true;
  }

  stop(): void {
    this.#bar.stop();
  }
}

/** Runs `task` with a progress bar. If a signal interrupts it, prints its error and throws the abort reason. */
export async function withProgress<T>(
  invocation: Invocation,
  task: (options: ProgressOptions) => Promise<T>,
): Promise<T> {
  const { signal, io } = invocation;
  const progress = new ProgressBar(io.stderr);
  try {
    return await task({ progress, signal }).finally(() => progress.stop());
  } catch (error) {
    if (!signal.aborted) throw error;
    invocation.reportError(error);
    throw signal.reason;
  }
}

import { BadArgumentsError, ClosedError, HoldLostError, type Client, type Hold, type WaitOptions } from 'quorate';
import { firstValueFrom } from 'rxjs';
import { addAbortCallback, withCombinedSignal } from '../../src/util/abort.ts';
import { bindToCurrentContext } from '../../src/util/async-context.ts';
import { fromAbortSignal } from '../../src/util/observables.ts';
import { isTransientError } from '../../src/util/retry.ts';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { sleep, waitUntilSettled } from '../../src/util/timers.ts';
import { validateWaitOptions } from '../../src/util/wait-options.ts';
import { validateTask } from '../internal/arguments.ts';
import { createHandleClosedError, ignoreErrors } from '../internal/errors.ts';
import { RUN_MODE } from '../locks/acquirable.ts';
import { acquireLock } from '../locks/acquire-lock.ts';
import { ScopedHold } from '../locks/derived-hold.ts';
import type { LockNodeSpec } from '../locks/lock-nodes.ts';

// Prevents a busy loop of terms if the task fails immediately.
const REQUEUE_DELAY_MS = 100;

type LeaderTask = (term: Hold) => unknown;

/** One candidate, like Curator's `LeaderSelector` with `autoRequeue`: it acquires the lock, runs a term, and requeues. */
export class LeaderSelector {
  readonly #client: Client;
  readonly #spec: LockNodeSpec;
  readonly #closeController = new AbortController();
  #loopPromise: Promise<void> | undefined;
  #currentTerm: Hold | undefined;
  #closePromise: Promise<void> | undefined;

  constructor(client: Client, spec: LockNodeSpec) {
    this.#client = client;
    this.#spec = spec;
  }

  /** Aborts when `close` is called. */
  get closeSignal(): AbortSignal {
    return this.#closeController.signal;
  }

  async run(task: LeaderTask, options: WaitOptions = {}): Promise<void> {
    const { path } = this.#spec;
    validateTask(task, path);
    validateWaitOptions(options);
    const { signal, timeoutMs } = options;
    this.closeSignal.throwIfAborted();
    if (this.#loopPromise !== undefined) {
      const message = `run is already in progress for ${path}. Create another handle for a second candidate.`;
      throw new BadArgumentsError(message, { path });
    }
    try {
      await withCombinedSignal([this.closeSignal, signal], (stopSignal) => {
        addAbortCallback(stopSignal, () => this.resign());
        return (this.#loopPromise = this.#runElectionLoop(bindToCurrentContext(task), stopSignal, timeoutMs));
      });
    } finally {
      this.#loopPromise = undefined;
    }
  }

  resign(): void {
    void this.#currentTerm?.release();
  }

  close(): Promise<void> {
    const client = this.#client;
    this.#closeController.abort(createHandleClosedError(this.#spec.path));
    return (this.#closePromise ??= waitUntilSettled(client.runtime.clock, this.#loopPromise, client.session.timeoutMs));
  }

  async #runElectionLoop(task: LeaderTask, stopSignal: AbortSignal, timeoutMs: number | undefined): Promise<void> {
    const client = this.#client;
    const spec = this.#spec;
    for (;;) {
      let hold: Hold | undefined;
      try {
        hold = await retryAcrossSessions(client, spec.path, { signal: stopSignal, timeoutMs }, (signal) =>
          acquireLock(client, spec, RUN_MODE, { signal }).catch(ignoreErrors(HoldLostError)),
        );
      } catch (error) {
        if (error instanceof ClosedError) return;
        throw error;
      }
      // The lock node was deleted during the wait, so requeue with a new one.
      if (hold === undefined) continue;
      try {
        if (!stopSignal.aborted && hold.isHeld) await this.#runTerm(hold, task, stopSignal);
      } finally {
        this.resign();
        this.#currentTerm = undefined;
        await hold.release();
      }
    }
  }

  /** Resolves when the term has ended and `task` has settled. The lock node remains until then, so the successor waits. */
  async #runTerm(hold: Hold, task: LeaderTask, stopSignal: AbortSignal): Promise<void> {
    const { clock, logger } = this.#client.runtime;
    const term = (this.#currentTerm = new ScopedHold(hold, hold.token));
    try {
      await task(term);
    } catch (error) {
      const wasLeader = term.isHeld;
      // After the term has ended, any error is expected: libraries report an abort in different ways.
      if (wasLeader && !isTransientError(error)) throw error;
      logger.info(
        { path: this.#spec.path, err: error },
        'leader task failed with a transient error or after its term ended',
      );
      this.resign();
      if (wasLeader) await sleep(clock, REQUEUE_DELAY_MS, stopSignal).catch(() => undefined);
    }
    await firstValueFrom(fromAbortSignal(term.signal));
  }
}

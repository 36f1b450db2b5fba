import { BadArgumentsError, ClosedError, HoldLostError, type WaitOptions } from 'quorate';
import { filter, startWith, Subject } from 'rxjs';
import { withCombinedSignal } from '../../src/util/abort.ts';
import { bindToCurrentContext } from '../../src/util/async-context.ts';
import { waitForFirstValue } from '../../src/util/observables.ts';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { sleep } from '../../src/util/timers.ts';
import { validateCloseOptions } from '../../src/util/wait-options.ts';
import { resolveConsumerSettings, type ConsumeOptions } from './consume-options.ts';
import { ConsumerSession, type ConsumerContext } from './consumer-session.ts';
import { JobRunner, type JobHandler } from './job-runner.ts';
import type { QueueStore } from './queue-store.ts';

const RETRY_DELAY_MS = 1000;
const DEFAULT_DRAIN_TIMEOUT_MS = 30_000;

/** Processes jobs until it or its client is closed. It restarts automatically after a session expiry. */
export interface Consumer extends AsyncDisposable {
  /**
   * Stops claiming, requeues the jobs that haven't started, and waits until the running ones have finished and their
   * outcomes are written. When `signal` aborts or `timeoutMs` (30 s by default) elapses, it aborts their signals,
   * leaves them to other consumers, and resolves. Idempotent.
   */
  close(options?: WaitOptions): Promise<void>;
}

/** Runs one {@link ConsumerSession} at a time, and opens a new one whenever the previous one's hold is lost. */
export class QueueConsumer<T> implements Consumer {
  readonly #context: ConsumerContext<T>;
  readonly #onClosed: () => void;
  /** Aborted by `close`. Cancels the opening of a session. */
  readonly #stopController = new AbortController();
  #session: ConsumerSession<T> | undefined;
  #isClosed = false;

  constructor(store: QueueStore, handler: JobHandler<T>, options: ConsumeOptions, onClosed: () => void) {
    if (typeof handler !== 'function') {
      throw new BadArgumentsError(`consume: handler must be a function, got ${typeof handler}.`, { path: store.path });
    }
    const settings = resolveConsumerSettings(options);
    const progress = new Subject<void>();
    const runner = new JobRunner(store.client.runtime.clock, bindToCurrentContext(handler), settings, () =>
      progress.next(),
    );
    this.#context = { store, settings, runner, progress };
    this.#onClosed = onClosed;
  }

  /** Rejects if the first session fails to open. Later failures are logged and retried. */
  async start(options: WaitOptions): Promise<void> {
    const session = await this.#openSession(options);
    void this.#runSessions(session).finally(this.#onClosed);
  }

  async close(options: WaitOptions = {}): Promise<void> {
    validateCloseOptions(options);
    const { signal, timeoutMs = DEFAULT_DRAIN_TIMEOUT_MS } = options;
    const { store, runner, progress } = this.#context;
    const { client, path } = store;
    const session = this.#session;
    this.#stopController.abort(new ClosedError(`The consumer of ${path} is closed.`, { path }));
    session?.startDraining();
    const isDrained = (): boolean =>
      this.#isClosed ||
      (runner.jobCount === 0 && (session === undefined || !session.hasPendingWrites || !session.hold.isHeld));
    const drained$ = progress.pipe(startWith(undefined), filter(isDrained));
    const waitUntilDrained = (waitSignal: AbortSignal): Promise<unknown> => waitForFirstValue(drained$, waitSignal);
    try {
      if (!isDrained()) await retryAcrossSessions(client, path, { signal, timeoutMs }, waitUntilDrained);
    } catch (error) {
      if (error instanceof BadArgumentsError) throw error;
    } finally {
      this.#isClosed = true;
      progress.next();
      await session?.close();
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #openSession(options: WaitOptions): Promise<ConsumerSession<T>> {
    const { client, path } = this.#context.store;
    const stopSignal = this.#stopController.signal;
    const session = await withCombinedSignal([options.signal, stopSignal], (signal) =>
      retryAcrossSessions(client, path, { signal, timeoutMs: options.timeoutMs }, (attemptSignal, clientSession) =>
        ConsumerSession.open(this.#context, clientSession, attemptSignal),
      ),
    );
    if (stopSignal.aborted) await session.close();
    stopSignal.throwIfAborted();
    return (this.#session = session);
  }

  async #runSessions(firstSession: ConsumerSession<T>): Promise<void> {
    await this.#runSession(firstSession);
    const { signal } = this.#stopController;
    await this.#repeatUntilAborted(signal, async () => this.#runSession(await this.#openSession({})));
  }

  /** Runs the session's four loops concurrently, and resolves once its hold has ended. */
  async #runSession(session: ConsumerSession<T>): Promise<void> {
    const { store, runner, progress } = this.#context;
    const { hold, scheduler } = session;
    const onHoldLost = (): void => {
      runner.onHoldLost();
      progress.next();
    };
    hold.signal.addEventListener('abort', onHoldLost, { once: true });
    const steps: ((signal: AbortSignal) => Promise<void>)[] = [
      (signal) => session.claimJobs(signal),
      (signal) => session.acknowledgeJobs(signal),
      (signal) => scheduler.recoverStalledJobs(signal),
      (signal) => scheduler.processDueEntries(signal),
    ];
    const loops = steps.map((runStep) =>
      this.#repeatUntilAborted(hold.signal, () =>
        retryAcrossSessions(store.client, store.path, { signal: hold.signal }, async (signal) => {
          for (;;) await runStep(signal);
        }).catch(async (error: unknown) => {
          if (!(error instanceof HoldLostError)) throw error;
          await session.close();
        }),
      ),
    );
    await Promise.all(loops);
  }

  /** Repeats `task` until `signal` aborts or the client closes. Logs any other error, and retries after a delay. */
  async #repeatUntilAborted(signal: AbortSignal, task: () => Promise<void>): Promise<void> {
    const { client, path } = this.#context.store;
    const { clock, logger } = client.runtime;
    const isStopped = (error?: unknown): boolean => signal.aborted || error instanceof ClosedError;
    while (!isStopped()) {
      try {
        await task();
      } catch (error) {
        if (isStopped(error)) return;
        logger.warn({ path, err: error }, `queue consumer request failed; retrying in ${RETRY_DELAY_MS} ms`);
        await client
          .within(path, { signal }, (waitSignal) => sleep(clock, RETRY_DELAY_MS, waitSignal))
          .catch(() => undefined);
      }
    }
  }
}

import {
  BadVersionError,
  NoNodeError,
  OutcomeUnknownError,
  ThrottledError,
  type Client,
  type Operation,
  type RefusalError,
  type Stat,
  type WaitOptions,
} from 'quorate';
import { raceWithSignal } from '../../src/util/abort.ts';
import { applyFullJitter, doubleBackoff } from '../../src/util/backoff.ts';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { CLOSE_TIMEOUT_MS, sleep } from '../../src/util/timers.ts';
import { isInterruptible } from '../../src/util/wait-options.ts';
import { createHandleClosedError, ignoreErrors, isConflictError } from './errors.ts';
import { IdempotencyTokens, TOKEN_VALIDITY_MS } from './idempotency-tokens.ts';

const MAX_QUEUED_WRITES = 250_000;
const LOW_CONTENTION_MAX_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 5000;
// Roughly the latency of one write. With a lower value, most retries under high contention would conflict again.
const BACKOFF_PER_CONTENDER_MS = 1;

/** The multi that writes one batch. */
export interface BatchPlan<Result> {
  readonly operations: readonly Operation[];
  /** The result of each item if the multi is applied. An `Error` rejects only that item. */
  readonly results: readonly (Result | Error)[];
  /** The number of other writers that may conflict with this multi. It scales the backoff. */
  readonly contenderCount?: number;
}

/** The recipe-specific part of an {@link ExactlyOnceWriter}. */
export interface BatchPlanner<Item, Result> {
  /** The recipe's path, for error messages. */
  readonly path: string;
  /** The parent znode of the idempotency tokens. */
  readonly tokenParentPath: string;
  createTokenParent(signal: AbortSignal): Promise<unknown>;
  /** Returns the fraction of one multi's capacity that `item` uses, at most 1. */
  getBatchFraction(item: Item): number;
  /** Reads the current state and builds the multi for `items`. Called again after each conflict. */
  planBatch(items: readonly Item[], tokenStat: Stat, signal: AbortSignal): Promise<BatchPlan<Result>>;
  /** Removes the cause of a conflict that replanning alone would not resolve. */
  resolveConflict?(conflict: RefusalError, signal: AbortSignal): Promise<void>;
}

/** The idempotency token of one batch. */
interface BatchToken {
  readonly path: string;
  /** Only a multi that specifies this version can consume the token. */
  version: number;
  readonly validUntilMs: number;
}

interface PendingWrite<Item, Result> {
  readonly item: Item;
  readonly resolve: (result: Result) => void;
  readonly reject: (reason: unknown) => void;
  mayBeApplied: boolean;
}

/** Doubles the backoff. Under high contention it grows up to eightfold, to a limit proportional to `contenderCount`. */
function getNextBackoffMs(previousMs: number, contenderCount: number): number {
  const contentionBackoffMs = Math.min(8 * previousMs, contenderCount * BACKOFF_PER_CONTENDER_MS, MAX_BACKOFF_MS);
  return Math.max(contentionBackoffMs, doubleBackoff(previousMs, 0, LOW_CONTENTION_MAX_BACKOFF_MS));
}

/** Applies writes exactly once and in order, despite lost replies and session expiry. Concurrent writes share a multi. */
export class ExactlyOnceWriter<Item, Result> {
  readonly #client: Client;
  readonly #planner: BatchPlanner<Item, Result>;
  readonly #tokens: IdempotencyTokens;
  readonly #queuedWrites = new Set<PendingWrite<Item, Result>>();
  readonly #batch = new Set<PendingWrite<Item, Result>>();
  /** Aborted when every write of the current batch has been abandoned. */
  #batchController: AbortController | undefined;
  #flushPromise: Promise<void> | undefined;
  #closePromise: Promise<void> | undefined;

  constructor(client: Client, planner: BatchPlanner<Item, Result>) {
    this.#client = client;
    this.#planner = planner;
    this.#tokens = new IdempotencyTokens(client, planner.tokenParentPath, (signal) =>
      planner.createTokenParent(signal),
    );
  }

  /**
   * Rejects with an `OutcomeUnknownError` if the wait ends while the sent multi has no reply. Any other error means that
   * `item` was not written.
   */
  async write(item: Item, options: WaitOptions): Promise<Result> {
    const { path } = this.#planner;
    this.throwIfClosed();
    if (this.#queuedWrites.size >= MAX_QUEUED_WRITES) {
      const message = `The limit of ${MAX_QUEUED_WRITES} queued writes to ${path} is reached. Await earlier writes first.`;
      throw new ThrottledError(message, { path });
    }
    const { promise, resolve, reject } = Promise.withResolvers<Result>();
    const write = { item, resolve, reject, mayBeApplied: false };
    this.#queuedWrites.add(write);
    if (isInterruptible(options)) {
      const settled = promise.catch(() => undefined);
      retryAcrossSessions(this.#client, path, options, (signal) => raceWithSignal(settled, signal)).catch(
        (reason: unknown) => this.#abandonWrite(write, reason),
      );
    }
    this.#flushPromise ??= this.#flushQueue();
    return promise;
  }

  throwIfClosed(): void {
    if (this.#closePromise !== undefined) throw createHandleClosedError(this.#planner.path);
  }

  /** Waits up to `CLOSE_TIMEOUT_MS` for pending writes, then rejects those that remain. */
  close(): Promise<void> {
    return (this.#closePromise ??= new Promise((resolve) => {
      const cancelTimer = this.#client.runtime.clock.after(CLOSE_TIMEOUT_MS, () => {
        for (const write of [...this.#queuedWrites, ...this.#batch]) {
          this.#abandonWrite(write, createHandleClosedError(this.#planner.path));
        }
        resolve();
      });
      void Promise.resolve(this.#flushPromise).then(cancelTimer).then(resolve);
    }));
  }

  #abandonWrite(write: PendingWrite<Item, Result>, cause: unknown): void {
    const { path } = this.#planner;
    const message = `The outcome of a write to ${path} is unknown: it was sent, but no reply confirmed it.`;
    write.reject(write.mayBeApplied ? new OutcomeUnknownError(message, { path, cause }) : cause);
    this.#queuedWrites.delete(write);
    if (this.#batch.delete(write) && this.#batch.size === 0) this.#batchController?.abort();
  }

  async #flushQueue(): Promise<void> {
    // Defers by one microtask, so that writes that are issued synchronously share a multi.
    await Promise.resolve();
    while (this.#queuedWrites.size > 0) {
      let usedFraction = 0;
      for (const write of this.#queuedWrites) {
        usedFraction += this.#planner.getBatchFraction(write.item);
        if (usedFraction > 1 && this.#batch.size > 0) break;
        this.#queuedWrites.delete(write);
        this.#batch.add(write);
      }
      this.#batchController = new AbortController();
      await this.#writeBatch(this.#batchController.signal);
    }
    this.#flushPromise = undefined;
  }

  /** Creates a token, then plans and sends the batch until it is applied, with a backoff after each conflict. */
  async #writeBatch(batchSignal: AbortSignal): Promise<void> {
    const { clock, random } = this.#client.runtime;
    const runWithRetry = <T>(task: (signal: AbortSignal) => Promise<T>): Promise<T> =>
      retryAcrossSessions(this.#client, this.#planner.path, { signal: batchSignal }, task);
    // The token's age counts from its creation, however much later the multi is sent.
    const token = { path: this.#tokens.generatePath(), version: 0, validUntilMs: clock.wallMs() + TOKEN_VALIDITY_MS };
    try {
      let tokenZnode = await runWithRetry((signal) => this.#tokens.create(token.path, signal));
      for (let backoffMs = 1; ;) {
        const writes = [...this.#batch];
        const items = writes.map(({ item }) => item);
        const plan = await runWithRetry((signal) => this.#planner.planBatch(items, tokenZnode.stat, signal));
        const outcome = await this.#sendUntilOutcomeKnown(token, plan.operations, writes.length, batchSignal);
        if (outcome === 'applied') {
          this.#settleWrites(writes, plan.results);
          return;
        }
        if (outcome === 'stale-plan') continue;
        await runWithRetry(async (signal) => {
          if (outcome.path === token.path) {
            tokenZnode = await this.#tokens.create(token.path, signal);
            token.version = tokenZnode.stat.version;
          } else await this.#planner.resolveConflict?.(outcome, signal);
          await sleep(clock, applyFullJitter(backoffMs, random), signal);
        });
        backoffMs = getNextBackoffMs(backoffMs, plan.contenderCount ?? 0);
      }
    } catch (error) {
      for (const write of this.#batch) this.#abandonWrite(write, error);
      void this.#tokens.discard(token.path);
    }
  }

  /** Resends the multi until it is known to be applied or to conflict. Keeps each write's `mayBeApplied` current. */
  #sendUntilOutcomeKnown(
    token: BatchToken,
    operations: readonly Operation[],
    plannedWriteCount: number,
    batchSignal: AbortSignal,
  ): Promise<'applied' | 'stale-plan' | RefusalError> {
    const client = this.#client;
    const { clock } = client.runtime;
    let isOutcomeUnknown = false;
    return retryAcrossSessions(client, this.#planner.path, { signal: batchSignal }, async (signal) => {
      // The plan includes an abandoned write, which has already been reported as not applied.
      if (!isOutcomeUnknown && this.#batch.size < plannedWriteCount) return 'stale-plan';
      for (const write of this.#batch) write.mayBeApplied = true;
      try {
        await this.#sendMulti(token, operations, isOutcomeUnknown, signal);
        return 'applied';
      } catch (error) {
        isOutcomeUnknown ||= error instanceof OutcomeUnknownError;
        const mayBeConsumed = isOutcomeUnknown && error instanceof NoNodeError && error.path === token.path;
        if (mayBeConsumed && clock.wallMs() < token.validUntilMs) return 'applied';
        const isRejected = isConflictError(error) && !mayBeConsumed;
        for (const write of this.#batch) write.mayBeApplied = isOutcomeUnknown && !isRejected;
        if (isRejected) return error;
        throw error;
      }
    });
  }

  async #sendMulti(
    token: BatchToken,
    operations: readonly Operation[],
    hasUnconfirmedAttempt: boolean,
    signal: AbortSignal,
  ): Promise<void> {
    const { path, version } = token;
    try {
      await this.#client.multi([{ op: 'delete', path, version }, ...operations], { signal });
    } catch (error) {
      if (!hasUnconfirmedAttempt || !isConflictError(error)) throw error;
      // The unconfirmed attempt may still be in flight in an old session. Incrementing the token's version fences it.
      await this.#client.set(path, '', { version, signal }).catch(ignoreErrors(BadVersionError));
      token.version = version + 1;
      throw error;
    }
  }

  #settleWrites(writes: readonly PendingWrite<Item, Result>[], results: BatchPlan<Result>['results']): void {
    this.#batch.clear();
    writes.forEach((write, index) => {
      const result = results[index] as Result | Error;
      if (result instanceof Error) write.reject(result);
      else write.resolve(result);
    });
  }
}

import { ClosedError, type Client, type Hold, type WaitOptions } from 'quorate';
import {
  catchError,
  distinctUntilChanged,
  EMPTY,
  filter,
  map,
  of,
  switchMap,
  takeUntil,
  throwError,
  type Observable,
} from 'rxjs';
import { joinPath } from '../../src/model/path.ts';
import { emitInSubscriberContext } from '../../src/util/async-context.ts';
import { fromAbortSignal } from '../../src/util/observables.ts';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { validateClientAndPath } from '../internal/arguments.ts';
import { listContenders, type WaitingLine } from '../locks/contenders.ts';
import { createLockNodeSpec, getSortedLockNodes } from '../locks/lock-nodes.ts';
import { validateLockOptions, type LockOptions } from '../locks/lock-options.ts';
import { LeaderSelector } from './leader-selector.ts';

/** The first candidate in the election's queue. */
export interface Leader {
  /** The path of its lock node. */
  readonly path: string;
  /** Its `data` option. */
  readonly data: Buffer;
  /** The fencing token of its term. */
  readonly token: bigint;
}

/** A candidate in an election or, if `run` is never called, an observer. */
export interface Election extends WaitingLine, AsyncDisposable {
  /**
   * Emits the leader, or undefined if there is none, on subscription and after each change. It may be stale: only a
   * term's `isHeld` proves leadership. It completes on close.
   */
  readonly leader$: Observable<Leader | undefined>;
  /**
   * Joins the election, and calls `task` at the start of each term. A term lasts until `term.signal` aborts, even if the
   * task returns earlier. When the term has ended and the task has settled, the candidate rejoins the queue.
   *
   * Resolves when the election or its client is closed. Gives up leadership and rejects if `signal` aborts, if a wait
   * for a term exceeds `timeoutMs`, or if the task fails with a non-transient error during its term.
   */
  run(task: (term: Hold) => unknown, options?: WaitOptions): Promise<void>;
  /** Ends the current term, if any, like `term.release()`. The successor starts when the task has settled. */
  resign(): void;
  /** Ends the term and leaves the election. Waits for the task for at most one session timeout. Idempotent. */
  close(): Promise<void>;
}

function watchLeader(client: Client, path: string, closeSignal: AbortSignal): Observable<Leader | undefined> {
  const findLeaderName = (names: readonly string[] = []): Promise<string | undefined> =>
    retryAcrossSessions(
      client,
      path,
      { signal: closeSignal },
      async (signal) => (await getSortedLockNodes(client, path, names, signal))[0]?.name,
    );
  // Emits nothing if the node has just been deleted, because a new list of children follows.
  const watchLeaderNode = (nodePath: string): Observable<Leader> =>
    client.watchData(nodePath).pipe(
      filter((znode) => znode !== undefined),
      map(({ data, stat }) => ({ path: nodePath, data, token: stat.czxid })),
    );
  return client.watchChildren(path).pipe(
    switchMap((names) => findLeaderName(names)),
    catchError((error: unknown) => (error instanceof ClosedError ? EMPTY : throwError(() => error))),
    distinctUntilChanged(),
    switchMap((name) => (name === undefined ? of(undefined) : watchLeaderNode(joinPath(path, name)))),
    distinctUntilChanged((a, b) => a?.path === b?.path),
    takeUntil(fromAbortSignal(closeSignal)),
    emitInSubscriberContext,
  );
}

/**
 * Creates a candidate for the leader election at `path`. At most one term has `isHeld` true at any moment, each term has
 * a higher `token` than the previous one, and candidates become leader in FIFO order.
 *
 * @remarks A term is lost in the same cases as a hold of {@link lock}, before another candidate can be elected. One
 * candidate never runs two tasks concurrently.
 * @example
 * await election(client, '/leaders/indexer').run(async (term) => {
 *   while (term.isHeld) await indexNextBatch({ fence: term.token, signal: term.signal });
 * });
 */
export function election(client: Client, path: string, options: LockOptions = {}): Election {
  validateClientAndPath('election', client, path);
  validateLockOptions(options);
  const selector = new LeaderSelector(client, createLockNodeSpec(path, 'mutex', options));
  return {
    contenders: (waitOptions) => listContenders(client, path, waitOptions),
    leader$: watchLeader(client, path, selector.closeSignal),
    run: (task, waitOptions) => selector.run(task, waitOptions),
    resign: () => selector.resign(),
    close: () => selector.close(),
    [Symbol.asyncDispose]: () => selector.close(),
  };
}

import { BadArgumentsError, type Client, type Hold, type WaitOptions } from 'quorate';
import { addAbortCallback, raceWithSignal } from '../../src/util/abort.ts';
import { validateClientAndPath } from '../internal/arguments.ts';
import { createAcquirable, type Acquirable } from './acquirable.ts';
import { acquireLock, type AcquireMode } from './acquire-lock.ts';
import { listContenders, type Contender } from './contenders.ts';
import { DerivedHold, releaseHolds, type SharedHold } from './derived-hold.ts';
import { createLockNodeSpec, type LockNodeSpec } from './lock-nodes.ts';
import { validateLockOptions, type LockOptions } from './lock-options.ts';

// Bounds the size of a guarded write, which checks every lock node in one multi.
const MAX_PATHS = 128;

/** A hold on several locks. It is lost when any of them is, and as a guard it checks all of them. */
export interface MultiHold extends SharedHold {
  /** The lock nodes that a guarded write checks. */
  readonly paths: readonly string[];
  /** The fencing token of each lock, keyed by lock path. */
  readonly tokens: ReadonlyMap<string, bigint>;
}

/** Several locks that are acquired and released together. */
export interface MultiLock extends Acquirable<MultiHold> {
  /** Lists the holder and the waiters of each lock, keyed by lock path. */
  contenders(options?: WaitOptions): Promise<Map<string, Contender[]>>;
}

async function acquireAllLocks(
  client: Client,
  specs: readonly LockNodeSpec[],
  mode: AcquireMode,
  signal: AbortSignal,
): Promise<MultiHold | undefined> {
  const holds: Hold[] = [];
  // The wait for the next lock ends when `signal` aborts or an earlier lock is lost.
  const waitController = new AbortController();
  using abortCallbacks = new DisposableStack();
  const forwardAbort = (source: AbortSignal): void =>
    abortCallbacks.defer(addAbortCallback(source, () => waitController.abort(source.reason)));
  forwardAbort(signal);
  try {
    for (const spec of specs) {
      signal.throwIfAborted();
      const hold = await acquireLock(client, spec, mode, { signal: waitController.signal });
      if (hold === undefined) {
        await raceWithSignal(releaseHolds(holds), signal);
        return undefined;
      }
      holds.push(hold);
      forwardAbort(hold.signal);
    }
    const combinedHold = new DerivedHold(holds);
    combinedHold.signal.throwIfAborted();
    if (!mode.keepUntilReleased) combinedHold.signal.addEventListener('abort', () => releaseInBackground(holds));
    const tokens = new Map(holds.map(({ token }, index) => [(specs[index] as LockNodeSpec).path, token]));
    return Object.assign(combinedHold, { paths: holds.map(({ path }) => path), tokens });
  } catch (error) {
    releaseInBackground(holds);
    throw error;
  }
}

/** Does not wait, because a timeout must apply even if the server is unresponsive. The client logs any failure. */
function releaseInBackground(holds: readonly Hold[]): void {
  releaseHolds(holds).catch(() => undefined);
}

/**
 * Creates a handle that acquires the {@link lock} at each of `paths`. The locks are always acquired in sorted path
 * order, so multi-locks can't deadlock with each other. A failed acquisition releases the locks that it had acquired.
 *
 * @example
 * await multiLock(client, ['/locks/bob', '/locks/alice']).run((held) => client.multi(transfer, { guard: held }));
 */
export function multiLock(client: Client, paths: readonly string[], options: LockOptions = {}): MultiLock {
  // `Array.isArray(paths)` would narrow the type of `paths` to `any[]`.
  const untypedPaths: unknown = paths;
  const sortedPaths = Array.isArray(untypedPaths) ? [...new Set(paths)].sort() : [];
  const [firstPath] = sortedPaths;
  if (firstPath === undefined || sortedPaths.length > MAX_PATHS) {
    throw new BadArgumentsError(`multiLock: paths must be an array of 1 to ${MAX_PATHS} paths.`);
  }
  for (const path of sortedPaths) validateClientAndPath('multiLock', client, path);
  validateLockOptions(options);
  const specs = sortedPaths.map((path) => createLockNodeSpec(path, 'mutex', options));
  return {
    ...createAcquirable(firstPath, (mode, waitOptions) =>
      client.within(firstPath, waitOptions, (signal) => acquireAllLocks(client, specs, mode, signal)),
    ),
    async contenders(waitOptions) {
      const entries = sortedPaths.map(async (path) => [path, await listContenders(client, path, waitOptions)] as const);
      return new Map(await Promise.all(entries));
    },
  };
}

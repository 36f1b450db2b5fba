import { posix } from 'node:path';
import {
  ConnectionLossError,
  NodeExistsError,
  NoNodeError,
  OutcomeUnknownError,
  ThrottledError,
  type Client,
  type Stat,
  type WaitOptions,
  type WriteOptions,
} from 'quorate';
import { distinctUntilChanged, filter, map, type Observable } from 'rxjs';
import { waitForFirstValue } from '../../src/util/observables.ts';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { createOptionsValidator } from '../../src/util/validate-options.ts';
import { validateWaitOptions, WRITE_OPTION_RULES } from '../../src/util/wait-options.ts';
import { pickGuardOption, validateClientAndPath } from '../internal/arguments.ts';
import { ignoreErrors } from '../internal/errors.ts';
import { getSyncedStat } from '../internal/znodes.ts';

const validateBlockOptions = createOptionsValidator<WriteOptions>('block', WRITE_OPTION_RULES);
const validateOpenOptions = createOptionsValidator<WriteOptions>('open', WRITE_OPTION_RULES);

/** A reusable barrier that any client can block and open. It is initially open. */
export interface Barrier {
  /** Emits whether the barrier is open, on subscription and after each change. It may skip a short-lived state. */
  readonly isOpen$: Observable<boolean>;
  /**
   * Blocks the barrier, which stays blocked after this process exits. It may still take effect after a timeout or an
   * abort. If the reply is lost and another client may have reopened the barrier, it rejects with an
   * `OutcomeUnknownError` and leaves the barrier open.
   */
  block(options?: WriteOptions): Promise<void>;
  /** Opens the barrier, which releases every waiter. It may still take effect after a timeout or an abort. */
  open(options?: WriteOptions): Promise<void>;
  /** Resolves when the barrier is open, or has been open since this call reached the server. Survives session expiry. */
  wait(options?: WaitOptions): Promise<void>;
}

interface Ancestor {
  readonly path: string;
  readonly stat: Stat;
}

/** Returns the nearest ancestor of `path` that exists, or undefined if the chroot is missing. */
async function findNearestAncestor(client: Client, path: string, signal: AbortSignal): Promise<Ancestor | undefined> {
  const parentPath = posix.dirname(path);
  const stat = await client.exists(parentPath, { signal });
  if (stat !== undefined) return { path: parentPath, stat };
  return parentPath === '/' ? undefined : findNearestAncestor(client, parentPath, signal);
}

/** `cversion` counts creations and deletions of children, and `numChildren` is their difference. */
function countChildDeletions({ cversion, numChildren }: Stat): number {
  return (cversion - numChildren) >>> 1;
}

/**
 * Whether the missing znode at `path` may have existed since `ancestor` was read. If it did, `ancestor` or a znode
 * between the two has had a child deleted. The reads go upwards, so a container that is deleted meanwhile is counted.
 */
async function mayHaveExisted(client: Client, path: string, ancestor: Ancestor, signal: AbortSignal): Promise<boolean> {
  const parentPath = posix.dirname(path);
  const stat = await client.exists(parentPath, { signal });
  if (parentPath === ancestor.path) {
    return stat?.czxid !== ancestor.stat.czxid || countChildDeletions(stat) !== countChildDeletions(ancestor.stat);
  }
  return (stat !== undefined && countChildDeletions(stat) > 0) || mayHaveExisted(client, parentPath, ancestor, signal);
}

/** Resends the create only if it can't have been applied, because a second create would undo another client's `open`. */
async function createBarrierZnode(client: Client, path: string, options: WriteOptions): Promise<void> {
  // Set after a create whose outcome is unknown, to the nearest ancestor from before it.
  let unconfirmedCreate: { readonly ancestor: Ancestor | undefined } | undefined;
  const isBlocked = await retryAcrossSessions(client, path, options, async (signal) => {
    const createIfAbsent = (targetPath: string): Promise<unknown> =>
      client
        .create(targetPath, '', { parents: 'container', ...pickGuardOption(options), signal })
        .catch(ignoreErrors(NodeExistsError));
    const findAncestor = (): Promise<Ancestor | undefined> => findNearestAncestor(client, path, signal);
    const [barrierStat, currentAncestor] = await Promise.all([getSyncedStat(client, path, signal), findAncestor()]);
    if (unconfirmedCreate) {
      if (barrierStat) return true;
      const { ancestor } = unconfirmedCreate;
      if (ancestor === undefined || (await mayHaveExisted(client, path, ancestor, signal))) return false;
    }
    const ancestor = currentAncestor ?? (await createIfAbsent('/').then(findAncestor));
    await createIfAbsent(path).catch((error: unknown) => {
      if (!(error instanceof ConnectionLossError || error instanceof ThrottledError)) unconfirmedCreate = { ancestor };
      throw error;
    });
    return true;
  });
  if (isBlocked) return;
  const message = `The reply to block() on ${path} was lost. The barrier is open now, but may have been blocked and reopened.`;
  throw new OutcomeUnknownError(message, { path });
}

/**
 * Creates a handle for the barrier at `path`, in Curator's and kazoo's layout. No waiter passes before the barrier
 * opens, or misses a brief opening.
 *
 * @example
 * await barrier(client, '/migrating').wait({ timeoutMs: 60_000 });
 */
export function barrier(client: Client, path: string): Barrier {
  validateClientAndPath('barrier', client, path);
  /** The czxid identifies one blocked period. It is undefined while the barrier is open. */
  const getBarrierCzxid = async (signal: AbortSignal): Promise<bigint | undefined> =>
    (await getSyncedStat(client, path, signal))?.czxid;
  return {
    isOpen$: client.watchData(path).pipe(
      map((znode) => znode === undefined),
      distinctUntilChanged(),
    ),
    async block(options = {}) {
      validateBlockOptions(options);
      await createBarrierZnode(client, path, options);
    },
    async open(options = {}) {
      validateOpenOptions(options);
      let initialCzxid: bigint | undefined;
      await retryAcrossSessions(client, path, options, async (signal) => {
        const currentCzxid = await getBarrierCzxid(signal);
        // A retry after a lost reply must not delete the znode of a later `block`.
        if (currentCzxid === undefined || currentCzxid !== (initialCzxid ??= currentCzxid)) return;
        await client.delete(path, { ...pickGuardOption(options), signal }).catch(ignoreErrors(NoNodeError));
      });
    },
    async wait(options = {}) {
      validateWaitOptions(options);
      let initialCzxid: bigint | undefined;
      await retryAcrossSessions(client, path, options, async (signal) => {
        initialCzxid ??= await getBarrierCzxid(signal);
        if (initialCzxid === undefined) return;
        const opened$ = client.watchData(path).pipe(filter((znode) => znode?.stat.czxid !== initialCzxid));
        await waitForFirstValue(opened$, signal);
      });
    },
  };
}

// The algorithm behind the lock, read-write lock, semaphore, multi-lock and leader election. It is ZooKeeper's lock
// recipe, as in Curator's `LockInternals`. lock-nodes.ts defines the names and the order of lock nodes, and
// contender-cache.ts lets the waiters of one session share their `children` requests.
import { NoNodeError, type Client, type Hold, type WaitOptions, type Znode, type ZnodeEvent } from 'quorate';
import { defer, filter, merge, tap } from 'rxjs';
import { getNodeName, joinPath } from '../../src/model/path.ts';
import { raceWithSignal } from '../../src/util/abort.ts';
import { waitForFirstValue } from '../../src/util/observables.ts';
import { isConnectionError, retryOnConnectionLoss } from '../../src/util/retry.ts';
import { ignoreErrors, SizeMismatchError } from '../internal/errors.ts';
import { ProtectedEphemeralNode } from '../internal/protected-ephemeral-node.ts';
import { ContenderCache } from './contender-cache.ts';
import { createLockNodeDeletedError, findNodeToWatch, type LockNode, type LockNodeSpec } from './lock-nodes.ts';

/** How {@link acquireLock} waits, and what happens to the lock node if the hold is lost. */
export interface AcquireMode {
  /** Returns undefined instead of waiting for another contender. */
  readonly isNonBlocking: boolean;
  /** Keeps the lock node until `release()`, even after the hold is lost, so that the successor waits for the task. */
  readonly keepUntilReleased: boolean;
}

/** The state of one call of {@link acquireLock} whose lock node exists. */
interface LockAttempt {
  readonly client: Client;
  readonly spec: LockNodeSpec;
  readonly cache: ContenderCache;
  readonly ownName: string;
  readonly signal: AbortSignal;
  /** The watched node's state at its last notification, so that one notification wakes this attempt only once. */
  lastNotification: Znode | undefined;
}

/**
 * Acquires the lock at `spec.path`, and returns a hold on the caller's lock node. Returns undefined if
 * `mode.isNonBlocking` and the lock is unavailable. Unless it returns a hold, it deletes the lock node, after a
 * reconnection if necessary.
 */
export function acquireLock(
  client: Client,
  spec: LockNodeSpec,
  mode: AcquireMode,
  options: WaitOptions,
): Promise<Hold | undefined> {
  // `signal` aborts on the caller's signal or timeout, and when `session` ends.
  return client.within(spec.path, options, async (signal, session) => {
    const ownNode = new ProtectedEphemeralNode(client, session, spec.path, spec.marker);
    const cache = ContenderCache.retain(client, session, spec.path);
    let hold: Hold | undefined;
    try {
      hold = await runLockAlgorithm(client, spec, mode, ownNode, cache, signal);
    } catch (error) {
      // Not awaited: the timeout must apply even if the server is unresponsive.
      void ownNode.remove();
      throw error;
    } finally {
      cache.release(ownNode.name);
    }
    // A failed non-blocking attempt awaits the deletion, so that its node can't block the caller's next attempt.
    if (hold === undefined) await raceWithSignal(ownNode.remove(), signal);
    return hold;
  });
}

/** The steps of the lock recipe. The caller deletes `ownNode` unless this returns a hold. */
async function runLockAlgorithm(
  client: Client,
  spec: LockNodeSpec,
  { isNonBlocking, keepUntilReleased }: AcquireMode,
  ownNode: ProtectedEphemeralNode,
  cache: ContenderCache,
  signal: AbortSignal,
): Promise<Hold | undefined> {
  // 1. Create a protected ephemeral sequential node under the lock path. The `children` request of step 2 is
  //    pipelined after the create, so an uncontended lock costs one round trip.
  const createPromise = ownNode.create(spec.data, signal, spec.parents);
  cache.prefetch();
  const { path: ownPath, stat } = await createPromise;
  const ownName = getNodeName(ownPath);
  cache.addOwnNode(ownName, stat.czxid);
  const attempt: LockAttempt = { client, spec, cache, ownName, signal, lastNotification: undefined };

  // 2. Get the children of the lock path, sorted by sequence number. If the predecessor is a waiter of this session,
  //    there is already a node to watch, so the listing is deferred to step 6.
  if (isNonBlocking || !hasLocalPredecessor(attempt)) await updateCache(attempt, 'ensureListed');

  for (;;) {
    // 3. Find the node to watch: the predecessor or, for a reader, the nearest preceding writer. `getIndex` throws
    //    if the own node has been deleted.
    const ownIndex = cache.getIndex(ownName);
    const nodeToWatch = findNodeToWatch(cache.nodes, ownIndex);
    const isListed = cache.isListed(ownName);
    const { semaphoreSize } = cache.nodes[ownIndex] as LockNode;
    if (semaphoreSize !== undefined && isListed) validateSemaphoreSize(attempt, semaphoreSize);

    // 4. If there is none, the lock is acquired, provided that a listing has shown the own node: until then, the
    //    cache may lack predecessors.
    if (nodeToWatch === undefined && isListed) {
      if (semaphoreSize !== undefined) await notifySuccessor(attempt, ownPath);
      return client.hold(ownPath, { stat, keepUntilReleased, signal });
    }

    // 5. Otherwise wait. Watching one node avoids the herd effect. Only the first waiter of a semaphore watches the
    //    whole lock path, because any holder may release first.
    if (nodeToWatch !== undefined) {
      if (isNonBlocking) return undefined;
      if (ownIndex === semaphoreSize) await waitForAnyRelease(attempt, semaphoreSize);
      else await waitForNode(attempt, nodeToWatch);
    }

    // 6. Refresh the children and go to step 3. The watched node may have been a waiter that gave up, not the holder.
    await updateCache(attempt, 'refresh');
  }
}

/** Step 2. Whether the predecessor is a waiter of this session with the same marker. */
function hasLocalPredecessor({ spec, cache, ownName }: LockAttempt): boolean {
  const predecessor = cache.nodes[cache.getIndex(ownName) - 1];
  return predecessor !== undefined && cache.isLocalWaiter(predecessor.name) && predecessor.name.includes(spec.marker);
}

/** Steps 2 and 6. Retries on connection loss. An abort ends only this wait: other waiters may share the requests. */
async function updateCache(attempt: LockAttempt, method: 'ensureListed' | 'refresh'): Promise<void> {
  const { cache, ownName, signal } = attempt;
  try {
    await waitForFirstValue(
      defer(() => cache[method](ownName)),
      signal,
    );
  } catch (error) {
    signal.throwIfAborted();
    if (!isConnectionError(error)) throw error;
    await updateCache(attempt, 'refresh');
  }
}

/** Step 3. The first node determines the size. A later node with another size only blocks, because it is about to fail. */
function validateSemaphoreSize({ spec: { path }, cache }: LockAttempt, size: number): void {
  const activeSize = cache.nodes[0]?.semaphoreSize;
  if (activeSize === size) return;
  const usage = activeSize === undefined ? 'as a lock' : `with size ${activeSize}`;
  const message = `${path} is in use ${usage}, but this semaphore has size ${size}. Use the same size in every client, or another path.`;
  throw new SizeMismatchError(message, { path });
}

/** Step 4. A permit can be acquired without a deletion that the successor would see, so this triggers its data watch. */
async function notifySuccessor({ client, spec, ownName, signal }: LockAttempt, ownPath: string): Promise<void> {
  const stat = await retryOnConnectionLoss(signal, () =>
    client.set(ownPath, spec.data, { signal }).catch(ignoreErrors(NoNodeError)),
  );
  if (stat === undefined) throw createLockNodeDeletedError(spec.path, ownName);
}

/** Step 5. Waits until the node is deleted or, in a semaphore, its owner calls {@link notifySuccessor}. */
async function waitForNode(attempt: LockAttempt, { name, semaphoreSize }: LockNode): Promise<void> {
  const { client, spec, cache, signal } = attempt;
  const isDeletedOrNotified = (znode: Znode | undefined): boolean =>
    znode === undefined ||
    (semaphoreSize !== undefined &&
      znode.stat.version > 0 &&
      znode.stat.mzxid !== attempt.lastNotification?.stat.mzxid);
  const znode$ = client.watchData(joinPath(spec.path, name));
  attempt.lastNotification = await waitForFirstValue(znode$.pipe(filter(isDeletedOrNotified)), signal);
  if (attempt.lastNotification === undefined) cache.removeNode(name);
}

/** Step 5, for the first waiter of a semaphore. Refreshes the cache after setting the watch, so no release is missed. */
async function waitForAnyRelease(attempt: LockAttempt, semaphoreSize: number): Promise<void> {
  const { client, spec, cache, ownName, signal } = attempt;
  const events$ = client.events(spec.path, { recursive: true }).pipe(
    filter(({ type }) => type === 'deleted' || type === 'gap'),
    tap(({ type, path }) => {
      if (type === 'deleted' && path === joinPath(spec.path, getNodeName(path))) cache.removeNode(getNodeName(path));
    }),
  );
  const refreshed$ = defer(() => updateCache(attempt, 'refresh').then(() => undefined));
  const mayHaveAdvanced = (event: ZnodeEvent | undefined): boolean =>
    event?.type === 'gap' || cache.getIndex(ownName) !== semaphoreSize;
  await waitForFirstValue(merge(events$, refreshed$).pipe(filter(mayHaveAdvanced)), signal);
}

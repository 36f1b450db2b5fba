import type { Client, Session } from 'quorate';
import { from, lastValueFrom, mergeMap } from 'rxjs';
import { joinPath } from '../../src/model/path.ts';
import { getChildrenOrEmpty } from '../internal/znodes.ts';
import {
  compareLockNodes,
  createLockNodeDeletedError,
  dropLaterNames,
  findBlockers,
  findLockNodeIndex,
  getSortedLockNodes,
  MAX_CONCURRENT_READS,
  parseLockNode,
  type LockNode,
} from './lock-nodes.ts';

// One `exists` request costs about as much as this many names in a `children` reply.
const EXISTS_COST_IN_NAMES = 16;
// Curator's writer can downgrade: it creates a read node with its own sequence number. That is the only way in which a
// new node can precede an existing waiter.
const CURATOR_WRITER_MARKER = '-__WRIT__';

const cachesBySession = new WeakMap<Session, Map<string, ContenderCache>>();

/**
 * One session's cache of the lock nodes under a lock path. Its waiters share it, so that they don't each list the children.
 *
 * A new node never precedes an existing one. So once a listing has included a node, the cache has all of that node's
 * remaining predecessors, and at worst some deleted ones. A stale cache can cause an extra read, but never an early grant.
 */
export class ContenderCache {
  /** Sorted by {@link compareLockNodes}. */
  nodes: LockNode[] = [];
  readonly #client: Client;
  readonly #session: Session;
  readonly #lockPath: string;
  readonly #localWaiterNames = new Set<string>();
  #referenceCount = 0;
  /** Counts against the budget of `refresh`, so that waiters that wake together share a listing instead. */
  #pendingExistsCount = 0;
  /** The nodes of the latest listing, sorted. */
  #listedNodes: readonly LockNode[] = [];
  /** This session's nodes that were created after the latest listing was requested. */
  #createdSinceListing: LockNode[] = [];
  /** The deletions seen while a listing is in flight. Its reply may predate them. */
  #deletedDuringListing: string[] = [];
  #currentListing: Promise<void> | undefined;
  #queuedListing: Promise<void> | undefined;

  private constructor(client: Client, session: Session, lockPath: string) {
    this.#client = client;
    this.#session = session;
    this.#lockPath = lockPath;
  }

  /** Returns the cache of `session` for `lockPath`, and increments its reference count. Pair each call with `release`. */
  static retain(client: Client, session: Session, lockPath: string): ContenderCache {
    const cache = cachesBySession
      .getOrInsertComputed(session, () => new Map())
      .getOrInsertComputed(lockPath, () => new ContenderCache(client, session, lockPath));
    cache.#referenceCount++;
    return cache;
  }

  /** `ownName` is the name of the caller's node, if it was created. */
  release(ownName: string | undefined): void {
    if (ownName !== undefined) this.#localWaiterNames.delete(ownName);
    if (--this.#referenceCount === 0) cachesBySession.get(this.#session)?.delete(this.#lockPath);
  }

  /** Starts a listing if the caller is the session's only contender. */
  prefetch(): void {
    if (this.#referenceCount === 1) this.#requestListing().catch(() => undefined);
  }

  /** Adds a node that this session has just created. */
  addOwnNode(name: string, czxid: bigint): void {
    this.#localWaiterNames.add(name);
    if (this.isListed(name)) return;
    const node = parseLockNode(name, czxid) as LockNode;
    this.#createdSinceListing.push(node);
    this.nodes.splice(this.nodes.findLastIndex((other) => compareLockNodes(other, node) < 0) + 1, 0, node);
  }

  /** Records that the node `name` has been deleted. */
  removeNode(name: string): void {
    if (this.#currentListing !== undefined) this.#deletedDuringListing.push(name);
    this.#applyDeletion(name);
  }

  /** Returns the index of `ownName` in `nodes`. Throws a `HoldLostError` if that node has been deleted. */
  getIndex(ownName: string): number {
    const index = findLockNodeIndex(this.nodes, ownName);
    if (index < 0) throw createLockNodeDeletedError(this.#lockPath, ownName);
    return index;
  }

  /** Whether `name` belongs to a contender of this session that is still waiting. */
  isLocalWaiter(name: string): boolean {
    return this.#localWaiterNames.has(name);
  }

  /** Whether the latest listing included `name`, so that the cache has all of its predecessors. */
  isListed(name: string): boolean {
    return findLockNodeIndex(this.#listedNodes, name) >= 0;
  }

  /** Resolves when a listing has included `ownName`, or has shown that it was deleted. */
  async ensureListed(ownName: string): Promise<void> {
    await this.#currentListing;
    if (!this.isListed(ownName)) await this.#requestListing();
  }

  /** Rechecks `ownName` and its blockers, with one `exists` each or with a listing, whichever is cheaper. */
  async refresh(ownName: string): Promise<void> {
    const ownIndex = this.getIndex(ownName);
    const existsBudget = this.nodes.length / EXISTS_COST_IN_NAMES - this.#pendingExistsCount;
    const blockers = this.isListed(ownName) ? findBlockers(this.nodes, ownIndex, existsBudget) : undefined;
    if (blockers === undefined) return this.#requestListing();
    const nodesToCheck = [...blockers, this.nodes[ownIndex] as LockNode];
    this.#pendingExistsCount += nodesToCheck.length;
    await this.#removeDeletedNodes(nodesToCheck).finally(() => (this.#pendingExistsCount -= nodesToCheck.length));
  }

  async #removeDeletedNodes(nodes: readonly LockNode[]): Promise<void> {
    const { signal } = this.#session;
    const removeIfDeleted = async ({ name }: LockNode): Promise<void> => {
      if (!(await this.#client.exists(joinPath(this.#lockPath, name), { signal }))) this.removeNode(name);
    };
    await lastValueFrom(from(nodes).pipe(mergeMap(removeIfDeleted, MAX_CONCURRENT_READS)));
  }

  #applyDeletion(name: string): void {
    const index = findLockNodeIndex(this.nodes, name);
    if (index >= 0) this.nodes.splice(index, 1);
    // The writer may have downgraded, so the listing may lack its read node.
    if (name.includes(CURATOR_WRITER_MARKER)) this.#listedNodes = [];
  }

  /** Resolves after a listing that was sent no earlier than this call. Callers during one listing share the next. */
  #requestListing(): Promise<void> {
    if (this.#currentListing === undefined) {
      return (this.#currentListing = this.#loadChildren().finally(() => (this.#currentListing = undefined)));
    }
    const startQueuedListing = (): Promise<void> => {
      this.#queuedListing = undefined;
      return this.#currentListing ?? this.#requestListing();
    };
    return (this.#queuedListing ??= this.#currentListing.then(startQueuedListing, startQueuedListing));
  }

  async #loadChildren(): Promise<void> {
    const { signal } = this.#session;
    this.#createdSinceListing = [];
    this.#deletedDuringListing = [];
    const names = await getChildrenOrEmpty(this.#client, this.#lockPath, signal);
    // Nodes after the last local waiter are irrelevant, unless one may belong to a local create that awaits its reply.
    const areAllOwnNamesKnown = this.#referenceCount === this.#localWaiterNames.size;
    const relevantNames = areAllOwnNamesKnown ? dropLaterNames(names, this.#localWaiterNames) : names;
    this.#listedNodes = await getSortedLockNodes(
      this.#client,
      this.#lockPath,
      relevantNames,
      signal,
      this.#listedNodes,
    );
    const unlistedNodes = this.#createdSinceListing.filter(({ name }) => !this.isListed(name));
    this.nodes = this.#listedNodes.concat(unlistedNodes);
    if (unlistedNodes.length > 0) this.nodes.sort(compareLockNodes);
    for (const name of this.#deletedDuringListing) this.#applyDeletion(name);
  }
}

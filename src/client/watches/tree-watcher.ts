import type { Set as PersistentSet } from 'immutable';
import { Fifo } from '../../util/fifo.ts';
import { MAX_REQUEST_BYTES } from '../../model/limits.ts';
import { joinPath, getParentPath } from '../../model/path.ts';
import type { Request } from '../../model/request.ts';
import type { Result } from '../../model/result.ts';
import type { Stat } from '../../model/stat.ts';
import type { WatchEvent } from '../../model/watch.ts';
import { decodeNames, decodeZnode, expectResult } from '../results.ts';
import { HotPaths } from './hot-paths.ts';
import { TreeCache } from './tree-cache.ts';
import type { TreeView } from './tree-view.ts';
import { StateWatcher } from './watcher.ts';

// Leaves most of the request queue's in-flight limit to the application's requests.
const MAX_READS_IN_FLIGHT = 256;
// Assumed for a znode that has not been read. Apache ZooKeeper doesn't limit a multiRead's reply, so this bounds it.
const UNKNOWN_DATA_BYTES = MAX_REQUEST_BYTES / 128;
// After this many rounds without a view, the watcher no longer delays the client's `connected` state.
const MAX_CATCH_UP_ROUNDS = 8;
const PAUSE_WARNING_DELAY_MS = 5000;
const PAUSE_WARNING_INTERVAL_MS = 60_000;

type ReadRequest =
  Extract<Request, { op: 'multiRead' | 'readChanges' }> | (Request & { op: 'get' | 'children'; path: string });

function createGetRequest(path: string): { op: 'get'; path: string; watch: false } {
  return { op: 'get', path, watch: false };
}

/** Reads the listed children, then those that are only in the cache, which evicts them if they have been deleted. */
function* createChildRequests(
  serverPath: string,
  listedNames: readonly string[],
  cachedNames: PersistentSet<string>,
): Generator<ReadRequest> {
  const unlistedNames = cachedNames.asMutable();
  for (const name of listedNames) {
    unlistedNames.delete(name);
    yield createGetRequest(joinPath(serverPath, name));
  }
  for (const name of unlistedNames) yield createGetRequest(joinPath(serverPath, name));
}

/**
 * Follows a subtree under a recursive watch. It works in rounds: read the dirty znodes, then emit a view if the
 * {@link TreeCache} has a consistent one. Znodes that change in every round would prevent that, so after two rounds
 * without a view, each round ends with one multiRead of the recently changed znodes. That misses those that
 * first change during the round, so on a quorate server a `readChanges` follows, which returns every change of the round.
 */
export class TreeWatcher extends StateWatcher<TreeView> {
  readonly requiredMode = 'recursive';
  readonly #cache = new TreeCache(this.context.chroot.toClientPath(this.context.serverPath));
  readonly #hotPaths = new HotPaths();
  /** Lazy iterators, because one list of children may produce a million requests. */
  readonly #queuedRequests = new Fifo<Iterator<ReadRequest>>();
  #inFlightCount = 0;
  #prefetchCount = 0;
  /** False until the first reply of a load. Earlier events may come from another watch, and so may have gaps. */
  #isTrackingEvents = false;
  #round = 0;
  #roundsWithoutView = 0;
  /** The round of the last view, or the one before the current load. */
  #lastProgressRound = 0;
  /** When the first round without a view ended. */
  #pausedAtMs = 0;
  #lastWarningAtMs = -Infinity;
  /** Whether this round ends with a `readChanges`, which makes prefetching redundant. */
  #readsChanges = false;

  protected get isStale(): boolean {
    return this.#inFlightCount > 0 || !this.#isTrackingEvents;
  }

  protected override get firstUpToDateRound(): number {
    return this.#round;
  }

  refresh(): void {
    this.#isTrackingEvents = false;
    this.#lastProgressRound = this.#round;
    this.#cache.reset();
    this.#resetHotPaths();
    this.#beginRound();
  }

  onEvent({ type, path }: WatchEvent): boolean {
    if (!this.#isTrackingEvents) return true;
    this.#recordChange({ type, path });
    // The parent's Stat changes too, because it counts the children.
    if (type !== 'dataChanged' && path !== this.context.serverPath) {
      this.#recordChange({ type: 'childrenChanged', path: getParentPath(path) });
    }
    if (this.#inFlightCount === 0) this.#beginRound();
    else if (type === 'created' && !this.#readsChanges) this.#prefetchZnode(path);
    return true;
  }

  suspend(): void {
    if (this.#inFlightCount > 0) this.#isTrackingEvents = false;
    this.#queuedRequests.drain();
    this.#inFlightCount = this.#prefetchCount = 0;
  }

  #recordChange({ type, path }: WatchEvent): void {
    this.#cache.applyEvent(type, this.context.chroot.toClientPath(path));
    this.#hotPaths.recordChange(path, this.#round);
  }

  /** Reads a new znode without waiting for the next round, by when a short-lived one, such as a lock's, may be deleted. */
  #prefetchZnode(serverPath: string): void {
    if (this.#prefetchCount === MAX_READS_IN_FLIGHT) return;
    this.#prefetchCount++;
    const request = createGetRequest(serverPath);
    this.context.sendRequest(request, (result) => {
      this.#prefetchCount--;
      if (result.kind === 'data' && this.#inFlightCount > 0) this.#applyResult(request, result);
    });
  }

  #resetHotPaths(): void {
    this.#hotPaths.clear();
    this.#roundsWithoutView = 0;
  }

  #beginRound(): void {
    const { chroot, session } = this.context;
    const estimateDataBytes = (serverPath: string): number =>
      this.#cache.getZnode(chroot.toClientPath(serverPath))?.data.length ?? UNKNOWN_DATA_BYTES;
    const needsAtomicRead = this.#roundsWithoutView >= 2;
    const since = needsAtomicRead ? session.getReadChangesZxid() : undefined;
    this.#readsChanges = since !== undefined;
    const hotPaths = needsAtomicRead ? this.#hotPaths.selectPaths(this.#round, estimateDataBytes) : undefined;
    const requests: ReadRequest[] = [...this.#cache.dirtyPaths]
      .map((path) => chroot.toUncheckedServerPath(path))
      .filter((path) => !hotPaths?.has(path))
      .map(createGetRequest);
    if (hotPaths?.size) requests.push({ op: 'multiRead', operations: [...hotPaths].map(createGetRequest) });
    if (since !== undefined) requests.push({ op: 'readChanges', path: this.context.serverPath, since });
    this.#round++;
    this.#queuedRequests.push(requests.values());
    this.#sendRequests();
  }

  #sendRequests(): void {
    while (this.#inFlightCount < MAX_READS_IN_FLIGHT && this.#queuedRequests.length > 0 && this.hasSubscribers) {
      const next = (this.#queuedRequests.at(0) as Iterator<ReadRequest>).next();
      if (next.done === true) {
        this.#queuedRequests.shift();
        continue;
      }
      const request = next.value;
      this.#inFlightCount++;
      this.context.sendRequest(request, (result) => {
        this.#isTrackingEvents = true;
        this.#applyResult(request, result);
        this.#inFlightCount--;
        this.#sendRequests();
        if (this.#inFlightCount === 0 && this.hasSubscribers) this.#endRound();
      });
    }
  }

  #endRound(): void {
    const round = this.#round;
    const result = this.#cache.endRound();
    if (result === undefined) this.#roundsWithoutView++;
    else this.#resetHotPaths();
    if (!result?.isCurrent) this.#beginRound();
    if (result === undefined) {
      this.#warnIfPaused(round - this.#lastProgressRound);
    } else {
      this.#lastProgressRound = round;
      this.emitValue(result.view, result.isCurrent ? round : round - 1);
    }
    if (result !== undefined || round - this.#lastProgressRound >= MAX_CATCH_UP_ROUNDS) this.context.onCaughtUp(this);
  }

  #warnIfPaused(roundCount: number): void {
    const { chroot, serverPath, session } = this.context;
    const nowMs = session.runtime.clock.monotonicMs();
    if (roundCount === 1) this.#pausedAtMs = nowMs;
    const pausedMs = Math.round(nowMs - this.#pausedAtMs);
    if (pausedMs < PAUSE_WARNING_DELAY_MS || nowMs - this.#lastWarningAtMs < PAUSE_WARNING_INTERVAL_MS) return;
    this.#lastWarningAtMs = nowMs;
    session.runtime.logger.warn(
      { path: chroot.toClientPath(serverPath), pausedMs },
      'watchTree views are paused: the subtree changes faster than it can be read consistently',
    );
  }

  #applyResult(request: ReadRequest, result: Result<Stat>): void {
    if (request.op === 'readChanges') {
      // The server has only started recording, or too much has changed. The znodes stay dirty for the next round.
      if (result.kind === 'error') return;
      const { paths, results } = expectResult(result, 'changes');
      for (const [index, path] of paths.entries())
        this.#applyResult(createGetRequest(path), results[index] as Result<Stat>);
      return;
    }
    if (request.op === 'multiRead') {
      // The znodes have outgrown one reply, or the server is busy. They stay dirty, and are read one by one.
      if (result.kind === 'error') return this.#resetHotPaths();
      const { results } = expectResult(result, 'multiRead');
      for (const [index, { path }] of request.operations.entries()) {
        this.#applyResult(createGetRequest(path), results[index] as Result<Stat>);
      }
      return;
    }
    const serverPath = request.path;
    const path = this.context.chroot.toClientPath(serverPath);
    if (result.kind === 'error') {
      const isUnreadable = result.code === 'NO_AUTH' && serverPath !== this.context.serverPath;
      if (result.code === 'NO_NODE' || isUnreadable) this.#cache.applyRead(path, undefined);
      else if (result.code === 'THROTTLED') this.#queuedRequests.push([request].values());
      else this.fail(result.code);
    } else if (request.op === 'children') {
      this.#queuedRequests.push(createChildRequests(serverPath, decodeNames(result), this.#cache.getChildNames(path)));
    } else if (this.#cache.applyRead(path, decodeZnode(result))) {
      const listRequest: ReadRequest = { op: 'children', path: serverPath, watch: false, withStat: false };
      this.#queuedRequests.push([listRequest].values());
    }
  }
}

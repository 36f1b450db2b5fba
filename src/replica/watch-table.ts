import { Permission, type Identity } from '../model/acl.ts';
import { getParentPath, joinPath, ROOT_PATH } from '../model/path.ts';
import type { ReadChangesRequest } from '../model/request.ts';
import type { SessionId } from '../model/stat.ts';
import type { WatchKind } from '../model/watch.ts';
import { compareZxids, type Zxid } from '../model/zxid.ts';
import type { Clock } from '../runtime/clock.ts';
import { hasPermission } from '../tree/access-control.ts';
import type { NodeChange } from '../tree/command.ts';
import { Fifo } from '../util/fifo.ts';
import { ChangeHistory } from './change-history.ts';
import { TimeSlicedJob } from './time-sliced-job.ts';

export const WATCH_KINDS: readonly WatchKind[] = ['data', 'children', 'persistent', 'recursive'];

/** The part of a connection that the watch table depends on. */
export interface Watcher {
  readonly sessionId: SessionId;
  readonly identities: readonly Identity[];
  notify(change: NodeChange): void;
}

/** The watches and memory usage of one watcher. */
interface WatcherEntry {
  /** Undefined after `removeAll`. The watches are then inactive, are not counted, and await cleanup. */
  watcher: Watcher | undefined;
  readonly paths: Record<WatchKind, Set<string>>;
  bytes: number;
  /** Deduplicates events: a watcher receives one per change, even if several of its watches match. */
  lastChangeId: number;
  /** The zxid of the last `readChanges` of each recursive watch that has had one. Only their changes are recorded. */
  lastReadZxids: Map<string, Zxid> | undefined;
}

const WATCH_OVERHEAD_BYTES = 300;
// A few milliseconds of CPU.
const CLEANUP_WATCHES_PER_ITERATION = 4000;

function getWatchFootprint(path: string): number {
  return WATCH_OVERHEAD_BYTES + 2 * path.length;
}

function createPerKind<T>(create: () => T): Record<WatchKind, T> {
  return { data: create(), children: create(), persistent: create(), recursive: create() };
}

function createWatcherEntry(watcher: Watcher): WatcherEntry {
  return {
    watcher,
    paths: createPerKind(() => new Set<string>()),
    bytes: 0,
    lastChangeId: 0,
    lastReadZxids: undefined,
  };
}

/** Yields each path once, even if it has watches of several kinds. */
function* iterateDistinctPaths(tables: Record<WatchKind, Set<string> | Map<string, unknown>>): Generator<string> {
  for (const [index, kind] of WATCH_KINDS.entries()) {
    const previousKinds = WATCH_KINDS.slice(0, index);
    for (const path of tables[kind].keys()) if (!previousKinds.some((other) => tables[other].has(path))) yield path;
  }
}

/** The read-only methods of the watch table, for monitoring. */
export type WatchReport = Pick<WatchTable, 'size' | 'listPaths' | 'getSummary' | 'iterateBySession' | 'iterateByPath'>;

/** The watches of one replica's connections. */
export class WatchTable {
  readonly #entriesByWatcher = new Map<Watcher, WatcherEntry>();
  readonly #entriesByPath = createPerKind(() => new Map<string, Set<WatcherEntry>>());
  /** The number of recursive watches per path length, so that a change can skip the lookup of most ancestors. */
  readonly #recursiveCountByPathLength: number[] = [];
  /** One task per removed watcher. Each step deletes one of its watches from `#entriesByPath`. */
  readonly #cleanupTasks = new Fifo<Iterator<unknown>>();
  readonly #cleanupJob: TimeSlicedJob;
  readonly #history = new ChangeHistory();
  #freeBytes: number;
  #changeId = 0;
  #size = 0;

  constructor(maxBytes: number, clock: Clock) {
    this.#cleanupJob = new TimeSlicedJob(
      clock,
      () => this.#cleanupTasks.length > 0,
      () => this.#runCleanup(CLEANUP_WATCHES_PER_ITERATION),
    );
    this.#freeBytes = maxBytes;
  }

  /**
   * Returns false if the quota is exceeded. A watcher's usage may not exceed the free bytes, so it cannot starve
   * others.
   */
  add(watcher: Watcher, kind: WatchKind, path: string): boolean {
    const entry = this.#entriesByWatcher.getOrInsertComputed(watcher, createWatcherEntry);
    if (entry.paths[kind].has(path)) return true;
    const bytes = getWatchFootprint(path);
    if (entry.bytes + bytes > this.#freeBytes - bytes) return false;
    // The free bytes include watches that await cleanup, so delete one of those to stay within the limit.
    this.#runCleanup(1);
    entry.paths[kind].add(path);
    this.#updateUsage(entry, path, 1);
    this.#updateRecursiveCount(kind, path, 1);
    const entries = this.#entriesByPath[kind].get(path);
    if (entries === undefined) this.#entriesByPath[kind].set(path, new Set([entry]));
    else entries.add(entry);
    return true;
  }

  /** Returns the path of every watch, once per watcher and kind. */
  listPaths(): string[] {
    return [...this.#entriesByWatcher.values()].flatMap(({ paths }) => WATCH_KINDS.flatMap((kind) => [...paths[kind]]));
  }

  get size(): number {
    return this.#size;
  }

  /** Counts the sessions that have watches, and the watched paths. It iterates over every watch. */
  getSummary(): { sessions: number; paths: number } {
    let [sessions, paths] = [0, 0];
    for (const { bytes } of this.#entriesByWatcher.values()) if (bytes > 0) sessions++;
    for (const iterator = this.#iterateWatchedPaths(); iterator.next().done !== true;) paths++;
    return { sessions, paths };
  }

  *iterateBySession(): Generator<readonly [SessionId, Iterable<string>]> {
    for (const [watcher, { paths, bytes }] of this.#entriesByWatcher)
      if (bytes > 0) yield [watcher.sessionId, iterateDistinctPaths(paths)];
  }

  *iterateByPath(): Generator<readonly [string, Iterable<SessionId>]> {
    for (const path of this.#iterateWatchedPaths()) yield [path, this.#getWatchingSessions(path)];
  }

  has(watcher: Watcher, kind: WatchKind, path: string): boolean {
    return this.#entriesByWatcher.get(watcher)?.paths[kind].has(path) ?? false;
  }

  remove(watcher: Watcher, kind: WatchKind, path: string): void {
    const entry = this.#entriesByWatcher.get(watcher);
    if (entry !== undefined) this.#removeWatch(entry, kind, path);
  }

  /** Deactivates all watches of `watcher` immediately, and frees their memory over several event loop iterations. */
  removeAll(watcher: Watcher): void {
    const entry = this.#entriesByWatcher.get(watcher);
    if (entry === undefined) return;
    this.#entriesByWatcher.delete(watcher);
    entry.watcher = undefined;
    this.#freeBytes += entry.bytes;
    for (const kind of WATCH_KINDS) this.#size -= entry.paths[kind].size;
    if (entry.bytes === 0) return;
    this.#cleanupTasks.push(this.#createCleanupTask(entry));
    this.#cleanupJob.schedule();
  }

  trigger(change: NodeChange): void {
    if (this.#entriesByWatcher.size === 0) return;
    const { type, path } = change;
    this.#changeId++;
    if (type !== 'childrenChanged') this.#triggerWatches(change, 'data', path);
    if (type === 'childrenChanged' || type === 'deleted') this.#triggerWatches(change, 'children', path);
    this.#triggerWatches(change, 'persistent', path);
    if (type === 'childrenChanged' || this.#entriesByPath.recursive.size === 0) return;
    for (let end = path.length; end > 0; end = path.lastIndexOf('/', end - 1)) {
      if ((this.#recursiveCountByPathLength[end] ?? 0) > 0)
        this.#triggerWatches(change, 'recursive', path.slice(0, end));
    }
    this.#triggerWatches(change, 'recursive', ROOT_PATH);
  }

  /**
   * Returns the paths that a `readChanges` at `zxid` must read, or undefined if they are unknown. No change is returned
   * twice for one watch, so the replies grow only with the events, whatever the client requests.
   */
  takeChangedPaths(watcher: Watcher, { path: rootPath, since }: ReadChangesRequest, zxid: Zxid): string[] | undefined {
    const entry = this.#entriesByWatcher.get(watcher);
    if (!entry?.paths.recursive.has(rootPath)) return undefined;
    const lastReadZxid = entry.lastReadZxids?.get(rootPath);
    (entry.lastReadZxids ??= new Map()).set(rootPath, zxid);
    const changes =
      lastReadZxid && compareZxids(since, lastReadZxid) >= 0 ? this.#history.findChanges(since) : undefined;
    if (changes === undefined) return undefined;
    const prefix = joinPath(rootPath, '');
    const paths = new Set<string>();
    for (const { type, path, acl } of changes) {
      if (path !== rootPath && !path.startsWith(prefix)) continue;
      if (!hasPermission(acl, watcher.identities, Permission.READ)) continue;
      if (type !== 'dataChanged' && path !== rootPath) paths.add(getParentPath(path));
      paths.add(path);
    }
    return [...paths];
  }

  #triggerWatches(change: NodeChange, kind: WatchKind, path: string): void {
    const entriesByPath = this.#entriesByPath[kind];
    const entries = entriesByPath.size === 0 ? undefined : entriesByPath.get(path);
    if (entries === undefined) return;
    for (const entry of entries) {
      const { watcher } = entry;
      if (watcher === undefined) continue;
      // A change that the client may not read leaves a one-shot watch set: the client could not know to set it again.
      if (!hasPermission(change.acl, watcher.identities, Permission.READ)) continue;
      if (kind === 'data' || kind === 'children') this.#removeWatch(entry, kind, path);
      else if (kind === 'recursive' && entry.lastReadZxids?.has(path)) this.#history.recordChange(change);
      if (entry.lastChangeId === this.#changeId) continue;
      entry.lastChangeId = this.#changeId;
      watcher.notify(change);
    }
  }

  #removeWatch(entry: WatcherEntry, kind: WatchKind, path: string): void {
    if (!entry.paths[kind].delete(path)) return;
    if (kind === 'recursive') entry.lastReadZxids?.delete(path);
    this.#updateUsage(entry, path, -1);
    this.#removeFromPathIndex(entry, kind, path);
  }

  #removeFromPathIndex(entry: WatcherEntry, kind: WatchKind, path: string): void {
    this.#updateRecursiveCount(kind, path, -1);
    const entries = this.#entriesByPath[kind].get(path);
    entries?.delete(entry);
    if (entries?.size === 0) this.#entriesByPath[kind].delete(path);
  }

  *#createCleanupTask(entry: WatcherEntry): Generator<void> {
    for (const kind of WATCH_KINDS) {
      for (const path of entry.paths[kind]) {
        this.#removeFromPathIndex(entry, kind, path);
        yield;
      }
    }
  }

  #runCleanup(maxWatchCount: number): void {
    for (let remainingCount = maxWatchCount, task; remainingCount > 0 && (task = this.#cleanupTasks.at(0));) {
      if (task.next().done === true) this.#cleanupTasks.shift();
      else remainingCount--;
    }
  }

  *#iterateWatchedPaths(): Generator<string> {
    for (const path of iterateDistinctPaths(this.#entriesByPath)) {
      if (this.#cleanupTasks.length === 0 || this.#getWatchingSessions(path).size > 0) yield path;
    }
  }

  #getWatchingSessions(path: string): Set<SessionId> {
    const entries = WATCH_KINDS.flatMap((kind) => [...(this.#entriesByPath[kind].get(path) ?? [])]);
    return new Set(entries.flatMap(({ watcher }) => watcher?.sessionId ?? []));
  }

  #updateUsage(entry: WatcherEntry, path: string, sign: 1 | -1): void {
    this.#size += sign;
    entry.bytes += sign * getWatchFootprint(path);
    this.#freeBytes -= sign * getWatchFootprint(path);
  }

  #updateRecursiveCount(kind: WatchKind, path: string, sign: 1 | -1): void {
    if (kind === 'recursive')
      this.#recursiveCountByPathLength[path.length] = (this.#recursiveCountByPathLength[path.length] ?? 0) + sign;
  }
}

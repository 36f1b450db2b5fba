import { Observable } from 'rxjs';
import { getParentPath, ROOT_PATH } from '../../model/path.ts';
import type { Request } from '../../model/request.ts';
import type { WatchEvent } from '../../model/watch.ts';
import { INITIAL_STAMP, type Zxid } from '../../model/zxid.ts';
import { emitInSubscriberContext } from '../../util/async-context.ts';
import type { Chroot } from '../chroot.ts';
import { InternalRequest } from '../session/pending-request.ts';
import type { RequestQueue } from '../session/request-queue.ts';
import { WatchRequestSender } from './watch-request-sender.ts';
import { WatchedPath, type WatchedPathContext } from './watched-path.ts';
import type { OneShotWatchType, PersistentWatchMode, Watcher, WatcherContext, WatchSession } from './watcher.ts';

// The path characters in one `setWatches`. Each takes at most three bytes, so this is far below the request size limit.
const MAX_CHUNK_LENGTH = 100_000;

interface WatchToRestore {
  readonly watchedPath: WatchedPath;
  readonly type: OneShotWatchType | PersistentWatchMode;
}

function* splitByPathLength(watches: readonly WatchToRestore[]): Generator<WatchToRestore[]> {
  let chunk: WatchToRestore[] = [];
  let chunkLength = 0;
  for (const watch of watches) {
    chunk.push(watch);
    chunkLength += watch.watchedPath.serverPath.length + 4;
    if (chunkLength < MAX_CHUNK_LENGTH) continue;
    yield chunk;
    chunk = [];
    chunkLength = 0;
  }
  if (chunk.length > 0) yield chunk;
}

/** All of a client's watches. It dispatches events to them, and restores them on each new connection. */
export class WatchRegistry {
  readonly #requestQueue: RequestQueue;
  readonly #sender: WatchRequestSender;
  readonly #pathContext: WatchedPathContext;
  readonly #onRestored: () => void;
  readonly #watchedPaths = new Map<string, WatchedPath>();
  /** The number of watched paths of each length, so that an event at a deep path needn't look up every ancestor. */
  readonly #pathCountsByLength: number[] = [];
  /** The watchers that must catch up before the restore is complete. */
  readonly #staleWatchers = new Set<Watcher<unknown>>();
  #phase: 'offline' | 'restoring' | 'restored' | 'closed' = 'offline';
  #pendingChunkCount = 0;
  /**
   * Set when `setWatches` exceeds a server's watch quota, after which the server closes the connection. The next restore
   * sets watches one by one, so that only those over the quota fail.
   */
  #restoresIndividually = false;
  /** The one-shot watches have reported every change up to this zxid. */
  #reportedZxid: Zxid = INITIAL_STAMP;

  /** `onRestored` is called on each connection, once all watches are set and up to date. */
  constructor(requestQueue: RequestQueue, chroot: Chroot, session: WatchSession, onRestored: () => void) {
    this.#requestQueue = requestQueue;
    this.#sender = new WatchRequestSender(requestQueue);
    this.#onRestored = onRestored;
    this.#pathContext = {
      chroot,
      session,
      sendRequest: (serverPath, request, onResult, isPriority) => {
        if (!this.#isOnline) return;
        if (isPriority) this.#sender.sendPriorityRequest(serverPath, request, onResult);
        else this.#sender.submit(serverPath, request, onResult);
      },
      removePath: ({ serverPath }) => {
        if (this.#watchedPaths.delete(serverPath)) this.#updatePathCount(serverPath, -1);
      },
      onCaughtUp: (watcher) => {
        this.#staleWatchers.delete(watcher);
        this.#finishRestoreIfDone();
      },
    };
  }

  /** Subscribers with the same `path` and `key` share one watcher. */
  observe<T>(path: string, key: string, createWatcher: (context: WatcherContext) => Watcher<T>): Observable<T> {
    return new Observable<T>((subscriber) => {
      const serverPath = this.#pathContext.chroot.toServerPath(path);
      if (this.#phase === 'closed') return subscriber.complete();
      const watchedPath = this.#watchedPaths.get(serverPath) ?? this.#addPath(serverPath);
      const existingWatcher = watchedPath.watchers.get(key) as Watcher<T> | undefined;
      const watcher = existingWatcher ?? createWatcher(watchedPath);
      watcher.addSubscriber(subscriber);
      if (existingWatcher === undefined) {
        watchedPath.watchers.set(key, watcher);
        watchedPath.reconcileServerWatch(false);
        if (this.#isOnline) watcher.start();
      }
      subscriber.add(() => {
        watcher.removeSubscriber(subscriber);
        if (!watcher.hasSubscribers) watchedPath.removeWatcher(watcher);
      });
    }).pipe(emitInSubscriberContext);
  }

  onEvent(event: WatchEvent): void {
    const { type, path } = event;
    const watchedPath = this.#watchedPaths.get(path);
    const deliveries: [Watcher<unknown>, WatchEvent][] = [];
    for (const watcher of watchedPath?.watchers.values() ?? []) {
      const derivesChildEvents = watcher.requiredMode === 'persistent' && watchedPath?.activeMode === 'recursive';
      if (type !== 'childrenChanged' || !(derivesChildEvents || watcher.requiredMode === 'recursive'))
        deliveries.push([watcher, event]);
    }
    for (
      let childPath = path, parentPath;
      childPath !== ROOT_PATH && type !== 'childrenChanged';
      childPath = parentPath
    ) {
      parentPath = getParentPath(childPath);
      const ancestor = this.#pathCountsByLength[parentPath.length] ? this.#watchedPaths.get(parentPath) : undefined;
      if (ancestor === undefined) continue;
      // A recursive watch replaces the persistent one on the server, so `childrenChanged` is derived from its events.
      const changesChildren = childPath === path && type !== 'dataChanged' && ancestor.activeMode === 'recursive';
      for (const watcher of ancestor.watchers.values()) {
        if (watcher.requiredMode === 'recursive') deliveries.push([watcher, event]);
        else if (watcher.requiredMode === 'persistent' && changesChildren) {
          deliveries.push([watcher, { type: 'childrenChanged', path: ancestor.serverPath }]);
        }
      }
    }
    for (const [watcher, deliveredEvent] of deliveries) {
      const isStale = watcher.onEvent(deliveredEvent);
      if (isStale && this.#pendingChunkCount > 0 && watcher.hasSubscribers) this.#staleWatchers.add(watcher);
    }
  }

  suspend(lastZxid: Zxid): void {
    if (!this.#isOnline) return;
    // While a `setWatches` chunk is pending, its watches have not reported the changes up to `lastZxid`.
    if (this.#pendingChunkCount === 0) this.#reportedZxid = lastZxid;
    this.#phase = 'offline';
    this.#sender.clear();
    this.#staleWatchers.clear();
    for (const watcher of this.#getWatchers()) watcher.suspend();
  }

  /** Sets the watches on a new connection, ahead of all queued requests, and refreshes the stale watchers. */
  restore(isSameSession: boolean): void {
    const watches: WatchToRestore[] = [];
    for (const watchedPath of this.#watchedPaths.values()) {
      const mode = (watchedPath.activeMode = watchedPath.requestedMode);
      if (mode !== undefined) watches.push({ watchedPath, type: mode });
      const restoresOneShotWatches = isSameSession && !this.#restoresIndividually && mode === undefined;
      for (const watcher of watchedPath.watchers.values()) {
        // Resets any read that the watcher started while there was no connection.
        watcher.suspend();
        const type = restoresOneShotWatches ? watcher.oneShotType : undefined;
        if (type === undefined) this.#staleWatchers.add(watcher);
        else watches.push({ watchedPath, type });
      }
    }
    if (!isSameSession) this.#reportedZxid = INITIAL_STAMP;
    const chunks = this.#restoresIndividually ? watches.map((watch) => [watch]) : [...splitByPathLength(watches)];
    this.#pendingChunkCount = chunks.length;
    this.#phase = 'restoring';
    for (const chunk of chunks) this.#sendChunk(chunk);
    for (const watcher of [...this.#staleWatchers]) watcher.refresh();
    this.#finishRestoreIfDone();
  }

  close(): void {
    this.#phase = 'closed';
    for (const watcher of this.#getWatchers()) watcher.complete();
  }

  get #isOnline(): boolean {
    return this.#phase === 'restored' || this.#phase === 'restoring';
  }

  #addPath(serverPath: string): WatchedPath {
    const watchedPath = new WatchedPath(serverPath, this.#pathContext);
    this.#watchedPaths.set(serverPath, watchedPath);
    this.#updatePathCount(serverPath, 1);
    return watchedPath;
  }

  #updatePathCount({ length }: string, delta: 1 | -1): void {
    this.#pathCountsByLength[length] = (this.#pathCountsByLength[length] ?? 0) + delta;
  }

  #getWatchers(): Watcher<unknown>[] {
    return [...this.#watchedPaths.values()].flatMap((watchedPath) => [...watchedPath.watchers.values()]);
  }

  #sendChunk(chunk: readonly WatchToRestore[]): void {
    const pathsByType: Record<WatchToRestore['type'], string[]> = {
      data: [],
      absent: [],
      children: [],
      persistent: [],
      recursive: [],
    };
    for (const { watchedPath, type } of chunk) pathsByType[type].push(watchedPath.serverPath);
    const [path] = [...pathsByType.persistent, ...pathsByType.recursive];
    const request: Request =
      this.#restoresIndividually && path !== undefined
        ? { op: 'addWatch', path, recursive: pathsByType.recursive.length > 0 }
        : { op: 'setWatches', since: this.#reportedZxid, ...pathsByType };
    this.#requestQueue.sendPriorityRequest(
      new InternalRequest(request, (result) => {
        if (result.kind === 'error' && result.code === 'QUOTA_EXCEEDED' && request.op === 'setWatches') {
          this.#restoresIndividually = true;
          return;
        }
        if (result.kind === 'error') for (const { watchedPath } of chunk) watchedPath.failWatchers(result.code);
        this.#pendingChunkCount--;
        this.#finishRestoreIfDone();
      }),
    );
  }

  #finishRestoreIfDone(): void {
    if (this.#phase !== 'restoring' || this.#pendingChunkCount > 0 || this.#staleWatchers.size > 0) return;
    this.#phase = 'restored';
    this.#restoresIndividually = false;
    this.#onRestored();
  }
}

import type { Request } from '../../model/request.ts';
import type { ErrorCode, Result } from '../../model/result.ts';
import type { Stat } from '../../model/stat.ts';
import type { Chroot } from '../chroot.ts';
import { createServerError } from '../server-errors.ts';
import type { PersistentWatchMode, Watcher, WatcherContext, WatchSession } from './watcher.ts';

/** A watched path's interface to the registry. */
export interface WatchedPathContext extends Pick<WatcherContext, 'chroot' | 'session' | 'onCaughtUp'> {
  sendRequest(
    serverPath: string,
    request: Request,
    onResult: (result: Result<Stat>) => void,
    isPriority: boolean,
  ): void;
  /** Called when the path's last watcher is removed. */
  removePath(watchedPath: WatchedPath): void;
}

/**
 * The watchers of one path, and the server-side watch that they share. Apache ZooKeeper 3.8 keeps one watch mode for
 * each connection and path, so this requests the broadest mode that any watcher requires.
 */
export class WatchedPath implements WatcherContext {
  readonly serverPath: string;
  readonly watchers = new Map<string, Watcher<unknown>>();
  readonly chroot: Chroot;
  readonly session: WatchSession;
  requestedMode: PersistentWatchMode | undefined;
  /** The persistent watch that caused the events now arriving. It lags `requestedMode` by a round trip. */
  activeMode: PersistentWatchMode | undefined;
  readonly #context: WatchedPathContext;

  constructor(serverPath: string, context: WatchedPathContext) {
    this.serverPath = serverPath;
    this.#context = context;
    this.chroot = context.chroot;
    this.session = context.session;
  }

  sendRequest(request: Request, onResult: (result: Result<Stat>) => void, isPriority = false): void {
    this.#context.sendRequest(this.serverPath, request, onResult, isPriority);
  }

  onCaughtUp(watcher: Watcher<unknown>): void {
    this.#context.onCaughtUp(watcher);
  }

  /** Removes the watchers before notifying subscribers, so that one that resubscribes synchronously gets a new watcher. */
  failWatchers(code: ErrorCode, watchers: readonly Watcher<unknown>[] = [...this.watchers.values()]): void {
    const subscribers = watchers.flatMap((watcher) => watcher.removeSubscribers());
    for (const watcher of watchers) this.removeWatcher(watcher);
    const error = createServerError(this.chroot, code, 'watch', this.chroot.toClientPath(this.serverPath));
    for (const subscriber of subscribers) subscriber.error(error);
  }

  /** Removes a watcher that has no subscribers. Idempotent. */
  removeWatcher(watcher: Watcher<unknown>): void {
    const key = [...this.watchers].find(([, candidate]) => candidate === watcher)?.[0];
    if (key === undefined) return;
    this.watchers.delete(key);
    if (this.watchers.size === 0) this.#context.removePath(this);
    this.reconcileServerWatch(watcher.mayHaveOneShotWatch);
    this.onCaughtUp(watcher);
  }

  /** Updates the server-side watch after a watcher has been added or removed. */
  reconcileServerWatch(hasUnusedOneShotWatch: boolean): void {
    const path = this.serverPath;
    const requiredModes = [...this.watchers.values()].map((watcher) => watcher.requiredMode);
    const previousMode = this.requestedMode;
    const newMode = requiredModes.includes('recursive')
      ? 'recursive'
      : requiredModes.find((mode) => mode !== undefined);
    if (newMode === previousMode && (newMode !== undefined || !hasUnusedOneShotWatch)) return;
    this.requestedMode = newMode;
    const onResult = (result: Result<Stat>): void => {
      this.activeMode = newMode;
      if (newMode !== undefined && result.kind === 'error') this.failWatchers(result.code);
    };
    if (newMode === undefined) {
      this.sendRequest({ op: 'removeWatches', path, kind: 'any' }, onResult);
    } else {
      this.sendRequest({ op: 'addWatch', path, recursive: newMode === 'recursive' }, onResult);
      // A server that tracks each mode separately still has the recursive watch. Any other returns a harmless error.
      if (previousMode === 'recursive') {
        this.sendRequest({ op: 'removeWatches', path, kind: 'recursive' }, () => undefined);
      }
    }
    for (const watcher of [...this.watchers.values()]) if (watcher.requiredMode === undefined) watcher.refresh();
  }
}

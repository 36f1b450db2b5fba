import { EMPTY, filter, from, map, mergeMap, catchError, of, take, type Observable, type Subscription } from 'rxjs';
import type { Client } from '../../client/client.ts';
import type { ZnodeEvent } from '../../client/watches/event-watcher.ts';
import { getParentPath } from '../../model/path.ts';
import type { Stat } from '../../model/stat.ts';
import type { WatchKind } from '../../model/watch.ts';

/** zkCli's watch kinds. `subtree` is set by `ls -R -w`, and fires once, when any descendant is created or deleted. */
export type ZkCliWatchKind = WatchKind | 'subtree';

/** Returns the event that a one-time watch would have fired between two Stats of a znode, if any. */
function inferEventType(kind: 'data' | 'children', before?: Stat, after?: Stat): ZnodeEvent['type'] | undefined {
  if (before === undefined) return after && 'created';
  if (after?.czxid !== before.czxid) return 'deleted';
  if (kind === 'data') return after.mzxid === before.mzxid ? undefined : 'dataChanged';
  return after.pzxid === before.pzxid ? undefined : 'childrenChanged';
}

/** The watches that a shell has set on one client: at most one per kind and path. */
export class ZkCliWatches {
  readonly #client: Client;
  readonly #onEvent: (event: ZnodeEvent) => void;
  readonly #onError: (error: unknown) => void;
  readonly #subscriptions = new Map<string, Subscription>();
  #onEmpty: (() => void) | undefined;

  constructor(client: Client, onEvent: (event: ZnodeEvent) => void, onError: (error: unknown) => void) {
    this.#client = client;
    this.#onEvent = onEvent;
    this.#onError = onError;
  }

  get isWatching(): boolean {
    return this.#subscriptions.size > 0;
  }

  /** Sets a watch before `read`, so that no change is missed between them. Removes the watch if `read` fails. */
  async watchAndRead<T>(kind: ZkCliWatchKind, path: string, read: () => Promise<T>): Promise<T> {
    const key = `${kind} ${path}`;
    if (this.#subscriptions.has(key)) return read();
    let watchFailure: { error: unknown } | undefined;
    let onError = (error: unknown): void => void (watchFailure = { error });
    const subscription = this.#observeEvents(kind, path).subscribe({
      next: this.#onEvent,
      error: (error) => onError(error),
    });
    this.#subscriptions.set(key, subscription);
    subscription.add(() => {
      this.#subscriptions.delete(key);
      if (this.#subscriptions.size === 0) this.#onEmpty?.();
    });
    try {
      const result = await read();
      if (watchFailure) throw watchFailure.error;
      onError = this.#onError;
      return result;
    } catch (error) {
      subscription.unsubscribe();
      throw error;
    }
  }

  /** Removes the watches of these kinds on `path`. Returns whether there were any. */
  remove(path: string, kinds: readonly ZkCliWatchKind[]): boolean {
    const subscriptions = kinds.flatMap((kind) => this.#subscriptions.get(`${kind} ${path}`) ?? []);
    for (const subscription of subscriptions) subscription.unsubscribe();
    return subscriptions.length > 0;
  }

  /** Resolves when no watch remains. */
  waitUntilEmpty(): Promise<void> {
    return new Promise((resolve) => (this.#subscriptions.size === 0 ? resolve() : (this.#onEmpty = resolve)));
  }

  #observeEvents(kind: ZkCliWatchKind, path: string): Observable<ZnodeEvent> {
    const client = this.#client;
    const events$ = client.events(path, { recursive: kind === 'recursive' || kind === 'subtree' });
    if (kind === 'persistent' || kind === 'recursive') return events$;
    if (kind === 'subtree') {
      return events$.pipe(
        filter(({ type }) => type !== 'dataChanged'),
        map((event): ZnodeEvent => {
          return event.path === path ? event : { type: 'childrenChanged', path: getParentPath(event.path) };
        }),
        take(1),
      );
    }
    const before = client.exists(path);
    before.catch(() => undefined);
    const recoverMissedEvent = (): Observable<ZnodeEvent> =>
      from(Promise.all([before, client.exists(path)])).pipe(
        map((stats) => inferEventType(kind, ...stats)),
        mergeMap((type) => (type ? of({ type, path }) : EMPTY)),
        catchError(() => of({ type: 'gap', path } as const)),
      );
    return events$.pipe(
      mergeMap((event) => (event.type === 'gap' ? recoverMissedEvent() : of(event))),
      filter(({ type }) => type !== (kind === 'data' ? 'childrenChanged' : 'dataChanged')),
      take(1),
    );
  }
}

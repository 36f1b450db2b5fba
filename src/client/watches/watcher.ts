import type { Subscriber } from 'rxjs';
import type { Request } from '../../model/request.ts';
import type { ErrorCode, Result } from '../../model/result.ts';
import type { Stat } from '../../model/stat.ts';
import type { WatchEvent, WatchKind } from '../../model/watch.ts';
import type { Zxid } from '../../model/zxid.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { Chroot } from '../chroot.ts';

/** The modes of `addWatch`, whose watches stay on the server after they fire. */
export type PersistentWatchMode = Extract<WatchKind, 'persistent' | 'recursive'>;

/** The type of a one-shot watch, which is also the name of its list in `setWatches`. */
export type OneShotWatchType = 'data' | 'absent' | 'children';

/** A watcher's interface to the client's session. */
export interface WatchSession {
  readonly runtime: Pick<Runtime, 'clock' | 'logger'>;
  /** Returns the zxid of the last reply, or undefined if the server does not support `readChanges`. */
  getReadChangesZxid(): Zxid | undefined;
}

/** A watcher's interface to its path and to the connection. */
export interface WatcherContext {
  readonly serverPath: string;
  readonly chroot: Chroot;
  readonly session: WatchSession;
  /** The persistent watch that the path will have when the server processes a request that is sent now. */
  readonly requestedMode: PersistentWatchMode | undefined;
  /** Does nothing without a connection. If the connection ends, `onResult` is not called, and `refresh` follows on the next. */
  sendRequest(request: Request, onResult: (result: Result<Stat>) => void, isPriority?: boolean): void;
  /** Reports that `watcher` has emitted the changes that its subscribers missed. */
  onCaughtUp(watcher: Watcher<unknown>): void;
  /** Removes `watchers`, and sends their subscribers the error for `code`. */
  failWatchers(code: ErrorCode, watchers: readonly Watcher<unknown>[]): void;
}

/** Converts the events at one path to one kind of stream, for any number of subscribers. */
export abstract class Watcher<T> {
  /** The persistent watch that it requires, or undefined if one-shot watches suffice. */
  abstract readonly requiredMode: PersistentWatchMode | undefined;
  protected readonly context: WatcherContext;
  protected readonly subscribers = new Set<Subscriber<T>>();

  constructor(context: WatcherContext) {
    this.context = context;
  }

  get hasSubscribers(): boolean {
    return this.subscribers.size > 0;
  }

  /** The one-shot watch to restore after a reconnection. If undefined, the watcher needs a `refresh` instead. */
  get oneShotType(): OneShotWatchType | undefined {
    return undefined;
  }

  /** Whether the server may have a one-shot watch that this watcher set. */
  get mayHaveOneShotWatch(): boolean {
    return false;
  }

  addSubscriber(subscriber: Subscriber<T>): void {
    this.subscribers.add(subscriber);
  }

  removeSubscriber(subscriber: Subscriber<T>): void {
    this.subscribers.delete(subscriber);
  }

  /** Called if the watcher is created while there is a connection. */
  start(): void {
    this.refresh();
  }

  complete(): void {
    for (const subscriber of [...this.subscribers]) subscriber.complete();
  }

  /** Removes and returns all subscribers. */
  removeSubscribers(): Subscriber<T>[] {
    const subscribers = [...this.subscribers];
    for (const subscriber of subscribers) this.removeSubscriber(subscriber);
    return subscribers;
  }

  protected fail(code: ErrorCode): void {
    this.context.failWatchers(code, [this]);
  }

  /** Called when events may have been missed. Must eventually call `context.onCaughtUp`. */
  abstract refresh(): void;
  /** Returns whether the event has made the watcher's state stale. */
  abstract onEvent(event: WatchEvent): boolean;
  /** Called when the connection is lost: the requests in flight will get no reply. */
  abstract suspend(): void;
}

/** A watcher that emits the latest state, as opposed to events. */
export abstract class StateWatcher<T> extends Watcher<T> {
  protected latest: { readonly value: T } | undefined;
  /** The subscribers that have had no value yet, each with the earliest read round whose result it may receive. */
  readonly #newSubscribers = new Map<Subscriber<T>, number>();

  /** Whether `latest` is known to be out of date. */
  protected abstract get isStale(): boolean;

  /** The earliest read round that reflects every event received so far. */
  protected get firstUpToDateRound(): number {
    return 0;
  }

  /** A new subscriber waits for any read in flight, so that its first value reflects the client's own earlier writes. */
  override addSubscriber(subscriber: Subscriber<T>): void {
    super.addSubscriber(subscriber);
    if (this.latest === undefined || this.isStale) this.#newSubscribers.set(subscriber, this.firstUpToDateRound);
    else subscriber.next(this.latest.value);
  }

  override removeSubscriber(subscriber: Subscriber<T>): void {
    super.removeSubscriber(subscriber);
    this.#newSubscribers.delete(subscriber);
  }

  /** Emits `value` to existing subscribers if it has changed, and to new subscribers that accept `round`. */
  protected emitValue(value: T, round = 0): void {
    const hasChanged = this.latest === undefined || this.latest.value !== value;
    this.latest = { value };
    for (const subscriber of [...this.subscribers]) {
      const minRound = this.#newSubscribers.get(subscriber);
      if (minRound === undefined ? !hasChanged : round < minRound) continue;
      this.#newSubscribers.delete(subscriber);
      subscriber.next(value);
    }
  }
}

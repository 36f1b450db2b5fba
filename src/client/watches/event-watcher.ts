import type { ChangeType, WatchEvent } from '../../model/watch.ts';
import { Watcher, type PersistentWatchMode, type WatcherContext } from './watcher.ts';

/** One item of `client.events`. */
export interface ZnodeEvent {
  /** The type of change. `gap` means that events may have been missed, so reload any state that you derive from them. */
  readonly type: ChangeType | 'gap';
  /** The znode that changed or, for a gap, the watched path. */
  readonly path: string;
}

/** Forwards watch events to its subscribers. */
export class EventWatcher extends Watcher<ZnodeEvent> {
  readonly requiredMode: PersistentWatchMode;

  constructor(context: WatcherContext, requiredMode: PersistentWatchMode) {
    super(context);
    this.requiredMode = requiredMode;
  }

  override start(): void {
    // No initial gap: events before the subscription don't count as missed.
  }

  refresh(): void {
    this.#emitEvent('gap', this.context.serverPath);
    this.context.onCaughtUp(this);
  }

  onEvent({ type, path }: WatchEvent): boolean {
    this.#emitEvent(type, path);
    return false;
  }

  suspend(): void {
    // This watcher sends no requests.
  }

  #emitEvent(type: ZnodeEvent['type'], serverPath: string): void {
    const event = { type, path: this.context.chroot.toClientPath(serverPath) };
    for (const subscriber of [...this.subscribers]) subscriber.next(event);
  }
}

import type { Request } from '../../model/request.ts';
import type { Result } from '../../model/result.ts';
import type { Stat } from '../../model/stat.ts';
import type { ChangeType, WatchEvent } from '../../model/watch.ts';
import { decodeNames, decodeZnode, type Znode } from '../results.ts';
import { StateWatcher, type OneShotWatchType } from './watcher.ts';

// Lower than any read round, so a value emitted with it reaches only subscribers that already have one.
const EXISTING_SUBSCRIBERS_ONLY = -1;

/**
 * Tracks one znode by reading it again after each event. With one-shot watches, a slow client skips states instead of
 * lagging. None is set on a path that has a persistent watch, because on Apache ZooKeeper 3.8 it would replace that watch.
 */
abstract class ZnodeWatcher<T> extends StateWatcher<T | undefined> {
  readonly requiredMode = undefined;
  protected abstract readonly watchType: 'data' | 'children';
  protected abstract readonly ignoredEventType: ChangeType;
  /** Whether its reads bypass the request queue. */
  protected readonly isPriority: boolean = false;
  #activeWatchType: OneShotWatchType | undefined;
  #isReading = false;
  #isDirty = true;

  override get oneShotType(): OneShotWatchType | undefined {
    return this.#activeWatchType;
  }

  override get mayHaveOneShotWatch(): boolean {
    return this.#activeWatchType !== undefined || this.#isReading;
  }

  protected get isStale(): boolean {
    return this.#isReading || this.#isDirty;
  }

  refresh(): void {
    this.#activeWatchType = undefined;
    this.#isDirty = true;
    this.#readIfDirty();
  }

  onEvent({ type }: WatchEvent): boolean {
    if (type === this.ignoredEventType) return false;
    this.#activeWatchType = undefined;
    this.#isDirty = true;
    // A subscriber that waits for the deletion is notified a round trip sooner, and unsubscribes before a new watch is set.
    if (type === 'deleted') this.emitValue(undefined, EXISTING_SUBSCRIBERS_ONLY);
    this.#readIfDirty();
    return true;
  }

  suspend(): void {
    if (this.isStale) this.#activeWatchType = undefined;
    this.#isDirty ||= this.#isReading;
    this.#isReading = false;
  }

  protected abstract buildReadRequest(): Request & { readonly watch: boolean };
  /** Returns `previous` itself if nothing has changed. */
  protected abstract decodeValue(result: Result<Stat>, previous: T | undefined): T;

  #sendRequest(request: Request, onResult: (result: Result<Stat>) => void): void {
    this.context.sendRequest(request, onResult, this.isPriority);
  }

  #readIfDirty(): void {
    if (!this.#isDirty || this.#isReading || !this.hasSubscribers) return;
    this.#isDirty = false;
    this.#isReading = true;
    const request = this.buildReadRequest();
    this.#sendRequest(request, (result) => {
      this.#isReading = false;
      if (result.kind !== 'error') {
        this.#activeWatchType = request.watch ? this.watchType : undefined;
        this.#finishRead(this.decodeValue(result, this.latest?.value));
      } else if (result.code === 'NO_NODE') {
        this.#onNoNode();
      } else if (result.code === 'THROTTLED') {
        this.refresh();
      } else {
        this.fail(result.code);
      }
    });
  }

  #onNoNode(): void {
    if (!this.hasSubscribers) return;
    if (this.context.requestedMode !== undefined || this.#isDirty) return this.#finishRead(undefined);
    // Only `exists` can set a watch on a znode that does not exist.
    this.#isReading = true;
    this.#sendRequest({ op: 'exists', path: this.context.serverPath, watch: true }, (result) => {
      this.#isReading = false;
      if (result.kind !== 'error' || result.code === 'THROTTLED') return this.refresh();
      if (result.code !== 'NO_NODE') return this.fail(result.code);
      this.#activeWatchType = 'absent';
      this.#finishRead(undefined);
    });
    this.emitValue(undefined);
  }

  #finishRead(value: T | undefined): void {
    this.emitValue(value);
    this.context.onCaughtUp(this);
    this.#readIfDirty();
  }
}

export class DataWatcher extends ZnodeWatcher<Znode> {
  protected readonly watchType = 'data';
  protected readonly ignoredEventType = 'childrenChanged';

  protected buildReadRequest(): Request & { readonly watch: boolean } {
    return { op: 'get', path: this.context.serverPath, watch: this.context.requestedMode === undefined };
  }

  protected decodeValue(result: Result<Stat>, previous: Znode | undefined): Znode {
    const znode = decodeZnode(result);
    // Zxids may repeat after the servers' data has been replaced.
    return previous?.stat.mzxid === znode.stat.mzxid && previous.data.equals(znode.data) ? previous : znode;
  }
}

/** Watches the znode of a hold, whose deletion must be detected however many requests the application has queued. */
export class HeldZnodeWatcher extends DataWatcher {
  protected override readonly isPriority = true;
}

export class ChildrenWatcher extends ZnodeWatcher<readonly string[]> {
  protected readonly watchType = 'children';
  protected readonly ignoredEventType = 'dataChanged';

  protected buildReadRequest(): Request & { readonly watch: boolean } {
    // A recursive watch reports no changes of children, and is in a separate watch table on the server.
    return {
      op: 'children',
      path: this.context.serverPath,
      watch: this.context.requestedMode !== 'persistent',
      withStat: false,
    };
  }

  protected decodeValue(result: Result<Stat>, previous: readonly string[] | undefined): readonly string[] {
    const names = decodeNames(result);
    const isSame = previous?.length === names.length && previous.every((name, index) => name === names[index]);
    return isSame ? previous : Object.freeze(names);
  }
}

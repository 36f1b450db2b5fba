import {
  ClosedError,
  NodeExistsError,
  NoNodeError,
  RequestTooLargeError,
  type Client,
  type Session,
  type WaitOptions,
} from 'quorate';
import { BehaviorSubject, defaultIfEmpty, distinctUntilChanged, filter, map, retry, type Observable } from 'rxjs';
import { emitInSubscriberContext, runInRootContext } from '../../src/util/async-context.ts';
import { waitForFirstValue } from '../../src/util/observables.ts';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { fromTimer, sleep, waitUntilSettled } from '../../src/util/timers.ts';
import { validateWaitOptions } from '../../src/util/wait-options.ts';
import { createHandleClosedError, ignoreErrors, isWriteRaceError } from '../internal/errors.ts';
import { getSyncedStat, getZnodeIfExists } from '../internal/znodes.ts';

// Leaves space in the request for two paths of the maximum length: those of the delete and the create in a takeover.
const MAX_DATA_BYTES = 1_000_000;
const RETRY_DELAY_MS = 1000;

/** An ephemeral znode that is recreated after a session expiry or a deletion, until it is closed. */
export interface Registration<Value> extends AsyncDisposable {
  /** The path of the znode. */
  readonly path: string;
  /** Emits false between sessions, while another process has the same id, while the znode can't be recreated, and on close. */
  readonly isRegistered$: Observable<boolean>;
  /** Replaces the value, and waits until it is stored or another process has the id. A timeout or an abort ends only the wait. */
  update(value: Value, options?: WaitOptions): Promise<void>;
  /** Deletes the znode, after a reconnection if necessary. Takes at most 3 s. Idempotent. */
  close(): Promise<void>;
}

/** The result of the latest attempt to store `data`. */
interface RegistrationStatus {
  readonly isRegistered: boolean;
  readonly data?: Buffer;
  readonly error?: Error;
}

// `ephemeralOwner` distinguishes sessions, but not two registrations of one client, so those are tracked here by path.
const latestNodesByClient = new WeakMap<Client, Map<string, Pick<PersistentNode<unknown>, 'isOpen' | 'terminated'>>>();

/** Keeps an ephemeral znode in existence across sessions, like Curator's `PersistentNode`. */
class PersistentNode<Value> implements Registration<Value> {
  readonly path: string;
  readonly isRegistered$: Observable<boolean>;
  /** Resolves after close, when the final deletion of the znode has finished. */
  readonly terminated: Promise<void>;
  readonly #client: Client;
  readonly #encode: (value: Value) => string;
  readonly #closeController = new AbortController();
  readonly #status$ = new BehaviorSubject<RegistrationStatus>({ isRegistered: false });
  /** Incremented when the znode or `#desiredData` changes. */
  readonly #changeCount$ = new BehaviorSubject(0);
  /** The sessions in which this registration may have created a znode that still exists. */
  readonly #ownSessionIds = new Set<bigint>();
  #desiredData: Buffer;
  /** Only the first successful write may replace another process's znode. Otherwise two with one id would alternate forever. */
  #mayTakeOver = true;

  /** Starts after `previousTerminated`, so that an earlier registration of `path` can't delete this one's znode. */
  constructor(
    client: Client,
    path: string,
    value: Value,
    encode: (value: Value) => string,
    previousTerminated: Promise<void> | undefined,
  ) {
    this.path = path;
    this.#client = client;
    this.#encode = encode;
    this.#desiredData = this.#encodeValue(value);
    this.isRegistered$ = this.#status$.pipe(
      map(({ isRegistered }) => isRegistered),
      defaultIfEmpty(false),
      distinctUntilChanged(),
      emitInSubscriberContext,
    );
    this.terminated = runInRootContext(() => Promise.resolve(previousTerminated).then(() => this.#runUntilClosed()));
  }

  get isOpen(): boolean {
    return !this.#closeController.signal.aborted;
  }

  async update(value: Value, options: WaitOptions = {}): Promise<void> {
    validateWaitOptions(options);
    this.#closeController.signal.throwIfAborted();
    this.#desiredData = this.#encodeValue(value);
    this.#notifyChange();
    await this.waitUntilReconciled(options);
  }

  /** Waits until an attempt to store the current value has finished, and rethrows its error. */
  async waitUntilReconciled(options: WaitOptions): Promise<void> {
    const reconciled$ = this.#status$.pipe(filter(({ data }) => data === this.#desiredData));
    const { error } = await retryAcrossSessions(this.#client, this.path, options, (signal) =>
      waitForFirstValue(reconciled$, signal),
    );
    if (error !== undefined) throw error;
  }

  close(): Promise<void> {
    this.#markClosed();
    return waitUntilSettled(this.#client.runtime.clock, this.terminated);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #markClosed(): void {
    if (!this.isOpen) return;
    this.#closeController.abort(createHandleClosedError(this.path));
    this.#status$.next({ isRegistered: false });
    this.#status$.complete();
  }

  #encodeValue(value: Value): Buffer {
    const { path } = this;
    const data = Buffer.from(this.#encode(value));
    if (data.length <= MAX_DATA_BYTES) return data;
    const message = `The data for ${path} is ${data.length} bytes, which exceeds the limit of ${MAX_DATA_BYTES}.`;
    throw new RequestTooLargeError(message, { path });
  }

  #notifyChange(): void {
    this.#changeCount$.next(this.#changeCount$.value + 1);
  }

  async #runUntilClosed(): Promise<void> {
    const client = this.#client;
    const { clock, logger } = client.runtime;
    const { path } = this;
    const closeSignal = this.#closeController.signal;
    const subscription = client
      .watchData(path)
      .pipe(retry({ delay: () => fromTimer(clock, RETRY_DELAY_MS) }))
      .subscribe({ next: () => this.#notifyChange(), complete: () => this.#markClosed() });
    while (this.isOpen) {
      await retryAcrossSessions(client, path, { signal: closeSignal }, (signal, session) =>
        this.#runReconcileLoop(signal, session),
      ).catch(async (error: unknown) => {
        if (error instanceof ClosedError) this.#markClosed();
        if (!this.isOpen) return;
        logger.warn({ path, err: error }, 'failed to write the registration znode; retrying');
        this.#status$.next({ ...this.#status$.value, data: this.#desiredData, error: error as Error });
        await sleep(clock, RETRY_DELAY_MS, closeSignal).catch(() => undefined);
      });
    }
    subscription.unsubscribe();
    await retryAcrossSessions(client, path, {}, (signal) => this.#deleteIfOwned(signal)).catch((error: unknown) => {
      if (!(error instanceof ClosedError)) logger.warn({ path, err: error }, 'failed to delete the registration znode');
    });
  }

  /** Reconciles the znode after every change, within one session. */
  async #runReconcileLoop(signal: AbortSignal, session: Session): Promise<never> {
    try {
      for (;;) {
        const handledCount = this.#changeCount$.value;
        const data = this.#desiredData;
        const isRegistered = await this.#reconcileZnode(data, signal, session);
        if (isRegistered === undefined) continue;
        if (!isRegistered && this.#status$.value.isRegistered) {
          this.#client.runtime.logger.warn({ path: this.path }, 'another process has registered with the same id');
        }
        this.#status$.next({ isRegistered, data });
        await waitForFirstValue(this.#changeCount$.pipe(filter((count) => count !== handledCount)), signal);
      }
    } finally {
      if (session.signal.aborted) this.#status$.next({ isRegistered: false });
    }
  }

  /**
   * Makes `session` own the znode, with `data`. Returns true on success, false if another process owns it, and undefined
   * if a concurrent write requires a retry.
   */
  async #reconcileZnode(data: Buffer, signal: AbortSignal, session: Session): Promise<boolean | undefined> {
    const client = this.#client;
    const { path } = this;
    const znode = await getZnodeIfExists(client, path, signal);
    const ownerId = znode?.stat.ephemeralOwner;
    if (ownerId === 0n && this.#mayTakeOver) {
      const message = `Cannot register ${path}: a persistent znode exists at that path. Delete it, or use another id.`;
      throw new NodeExistsError(message, { path });
    }
    const mayWrite = ownerId === undefined || this.#mayTakeOver || this.#ownSessionIds.has(ownerId);
    if (!mayWrite) return false;
    if (ownerId === session.id) this.#ownSessionIds.clear();
    this.#ownSessionIds.add(session.id);
    const version = znode?.stat.version;
    try {
      if (znode === undefined) {
        await client.create(path, data, { ephemeral: true, parents: 'container', signal });
      } else if (ownerId !== session.id) {
        // Replaces the znode atomically, so that no reader finds it missing.
        const createOperation = { op: 'create', path, data, ephemeral: true } as const;
        await client.multi([{ op: 'delete', path, version }, createOperation], { signal });
      } else if (!znode.data.equals(data)) {
        await client.set(path, data, { version, signal });
      }
    } catch (error) {
      if (isWriteRaceError(error)) return undefined;
      if (ownerId !== session.id) this.#status$.next({ isRegistered: false });
      throw error;
    }
    this.#mayTakeOver = false;
    return true;
  }

  async #deleteIfOwned(signal: AbortSignal): Promise<void> {
    if (this.#ownSessionIds.size === 0) return;
    const client = this.#client;
    const { path } = this;
    // After a reconnection, the new server may not yet have applied a create whose reply was lost.
    const stat = await getSyncedStat(client, path, signal);
    if (stat === undefined || !this.#ownSessionIds.has(stat.ephemeralOwner)) return;
    await client.delete(path, { signal }).catch(ignoreErrors(NoNodeError));
  }
}

/**
 * Maintains an ephemeral znode at `path`, under container parents, with `encode(value)` as its data. Resolves when the
 * znode exists, and deletes it if the call rejects.
 *
 * It replaces the znode of another process, which may have crashed. If that process is alive, it waits until the path is
 * free. `onStart` receives the registration synchronously, so that closing it can end this call's wait.
 */
export async function startPersistentNode<Value>(
  client: Client,
  path: string,
  value: Value,
  encode: (value: Value) => string,
  options: WaitOptions,
  onStart: (registration: Registration<Value>) => void,
): Promise<Registration<Value>> {
  const latestNodes = latestNodesByClient.getOrInsertComputed(client, () => new Map());
  const previousNode = latestNodes.get(path);
  if (previousNode?.isOpen) {
    const message = `This client has already registered ${path}. Update that registration, or close it first.`;
    throw new NodeExistsError(message, { path });
  }
  const node = new PersistentNode(client, path, value, encode, previousNode?.terminated);
  latestNodes.set(path, node);
  onStart(node);
  void runInRootContext(() => node.terminated.then(() => latestNodes.get(path) === node && latestNodes.delete(path)));
  try {
    await node.waitUntilReconciled(options);
    return node;
  } catch (error) {
    // Not awaited: the timeout must apply even if the server is unresponsive.
    void node.close();
    throw error;
  }
}

import type { Observable, Subscription } from 'rxjs';
import { HoldLostError } from '../model/errors.ts';
import type { Stat } from '../model/stat.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { raceWithSignal } from '../util/abort.ts';
import { LazyAbortSource } from '../util/lazy-abort-source.ts';
import { deleteWithRetry } from '../util/retry.ts';
import { CLOSE_TIMEOUT_MS, sleep } from '../util/timers.ts';
import type { WaitOptions } from '../util/wait-options.ts';
import type { Chroot } from './chroot.ts';
import { isReusablePath } from './guard.ts';
import type { HeldZnodeDeleter } from './held-znode-deleter.ts';
import { validateHoldOptions } from './option-validators.ts';
import type { Guard, HoldOptions } from './options.ts';
import type { RequestExecutor } from './request-executor.ts';
import { ignoreResult, type Znode } from './results.ts';
import type { Heartbeat, HeldZnode } from './session/heartbeat.ts';
import type { Session, SessionManager } from './session/session-manager.ts';

/** A lease on an ephemeral znode: valid while the owning session is certain to be alive. Locks and other recipes return holds. */
export interface Hold extends Guard, AsyncDisposable {
  /** The znode's path. */
  readonly path: string;
  /** The fencing token: the zxid that created the znode. A resource should reject any token lower than one it has seen. */
  readonly token: bigint;
  /** Whether the session is certain to be alive. It reads the clock, so it is correct right after a pause. Once false, it stays false. */
  readonly isHeld: boolean;
  /** Whether the hold ended by `release`, as opposed to being lost. */
  readonly isReleased: boolean;
  /** Aborts, with a `HoldLostError`, when `isHeld` becomes false. */
  readonly signal: AbortSignal;
  /**
   * Ends the hold and deletes the znode. Without a connection it resolves at once, and the client deletes the znode
   * after reconnecting. It never deletes a later znode at the same path. Idempotent.
   */
  release(): Promise<void>;
}

/** The dependencies that all holds of a client share. */
export interface HoldContext {
  readonly runtime: Runtime;
  readonly chroot: Chroot;
  readonly executor: Pick<RequestExecutor, 'runInSession'>;
  readonly deleter: HeldZnodeDeleter;
  readonly heartbeat: Pick<Heartbeat, 'addZnode' | 'removeZnode' | 'checkLease'>;
  readonly connection: Pick<SessionManager, 'isConnected$' | 'holdDelayMs'>;
  exists(path: string, options: WaitOptions): Promise<Stat | undefined>;
  watchZnode(path: string): Observable<Znode | undefined>;
}

interface EndReason {
  readonly description: string;
  readonly cause?: Error | undefined;
}

const RELEASED: EndReason = { description: 'it was released' };

class SessionHold extends LazyAbortSource implements Hold {
  readonly path: string;
  readonly token: bigint;
  readonly #context: HoldContext;
  readonly #session: Session;
  readonly #heldZnode: HeldZnode;
  /** True until `start` succeeds, so that a failed start leaves the znode in place. */
  #keepsZnodeOnLoss = true;
  #endReason: EndReason | undefined;
  #isZnodeDeleted = false;
  #watchSubscription: Subscription | undefined;
  #releasePromise: Promise<void> | undefined;
  /** Pending until the heartbeat confirms the lease. */
  #confirmation: PromiseWithResolvers<void> | undefined;

  constructor(context: HoldContext, session: Session, path: string, token: bigint) {
    super();
    this.path = path;
    this.token = token;
    this.#context = context;
    this.#session = session;
    this.#heldZnode = {
      serverPath: context.chroot.toServerPath(path),
      token,
      startWatch: () => this.#watchZnode(),
      onConfirmed: () => {
        this.#confirmation?.resolve();
        this.#confirmation = undefined;
      },
      onLost: (description, isDeleted, cause) => {
        this.#isZnodeDeleted ||= isDeleted;
        this.#end({ description, cause });
        if (!this.#keepsZnodeOnLoss) this.release().catch(ignoreResult);
      },
    };
  }

  get isHeld(): boolean {
    if (this.#endReason === undefined) this.#context.heartbeat.checkLease();
    return this.#endReason === undefined;
  }

  get isReleased(): boolean {
    return this.#endReason === RELEASED;
  }

  /** Resolves once the heartbeat has confirmed the lease. If it rejects, the znode is not deleted. */
  async start(keepUntilReleased: boolean, signal: AbortSignal): Promise<void> {
    const { heartbeat } = this.#context;
    try {
      signal.throwIfAborted();
      this.#confirmation = Promise.withResolvers();
      heartbeat.addZnode(this.#heldZnode);
      // `addZnode` usually confirms synchronously, which clears the field.
      const confirmation = this.#confirmation as PromiseWithResolvers<void> | undefined;
      if (confirmation !== undefined) await raceWithSignal(confirmation.promise, signal);
      if (!this.isHeld) throw this.createAbortReason();
      this.#keepsZnodeOnLoss = keepUntilReleased;
    } catch (error) {
      heartbeat.removeZnode(this.#heldZnode);
      throw error;
    }
  }

  release(): Promise<void> {
    if (this.isHeld) this.#end(RELEASED);
    return (this.#releasePromise ??= new Promise((resolve, reject) => {
      const subscription = this.#context.connection.isConnected$.subscribe({
        next: (isConnected) => {
          if (!isConnected) resolve();
        },
        complete: resolve,
      });
      // On Apache ZooKeeper, a deletion at a reusable path is retried for as long as siblings are being created.
      if (isReusablePath(this.path)) subscription.add(this.#context.runtime.clock.after(CLOSE_TIMEOUT_MS, resolve));
      void this.#deleteZnode()
        .then(resolve, reject)
        .finally(() => subscription.unsubscribe());
    }));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  protected shouldAbort(): boolean {
    return !this.isHeld;
  }

  protected createAbortReason(): HoldLostError {
    const { description, cause } = this.#endReason as EndReason;
    return new HoldLostError(`${this.path} is no longer held: ${description}.`, { path: this.path, cause });
  }

  #end(reason: EndReason): void {
    if (this.#endReason !== undefined) return;
    this.#endReason = reason;
    this.#context.heartbeat.removeZnode(this.#heldZnode);
    this.#watchSubscription?.unsubscribe();
    this.#confirmation?.reject(this.createAbortReason());
    this.abortSignal();
  }

  /** Ends the hold when its znode is deleted or replaced. `#end` removes the watch, so a release does not trigger it. */
  #watchZnode(): void {
    this.#watchSubscription = this.#context.watchZnode(this.path).subscribe({
      next: (znode) => {
        if (znode?.stat.czxid !== this.token) this.#heldZnode.onLost('its znode was deleted', true);
      },
      error: (error: Error) => {
        // The heartbeat checks only the path, so it can take over only if the znode can't be replaced.
        if (isReusablePath(this.path)) this.#heldZnode.onLost('the watch on its znode failed', false, error);
        else this.#context.runtime.logger.warn({ path: this.path, err: error }, 'could not watch a held znode');
      },
    });
    if (this.#endReason !== undefined) this.#watchSubscription.unsubscribe();
  }

  async #deleteZnode(): Promise<void> {
    const { runtime, deleter } = this.#context;
    const { signal } = this.#session;
    try {
      await deleteWithRetry(runtime.clock, signal, async () => {
        if (!this.#isZnodeDeleted) await deleter.deleteZnode(this.#heldZnode.serverPath, this.token, signal);
      });
    } catch (error) {
      runtime.logger.warn({ path: this.path, err: error }, 'could not delete a released znode');
      throw error;
    }
  }
}

/** Implements `Client.hold`. */
export async function acquireHold(context: HoldContext, path: string, options: HoldOptions): Promise<Hold> {
  validateHoldOptions(options);
  return await context.executor.runInSession(context.chroot.toServerPath(path), options, async (signal, session) => {
    // A new ensemble may replace one that lost its data, whose holders need this time to find out.
    const { holdDelayMs } = context.connection;
    if (holdDelayMs > 0) await sleep(context.runtime.clock, holdDelayMs, signal);
    const stat = options.stat ?? (await context.exists(path, { signal }));
    if (stat?.ephemeralOwner !== session.id) {
      throw new HoldLostError(`hold ${path} failed: it is not an ephemeral znode of the current session.`, { path });
    }
    const hold = new SessionHold(context, session, path, stat.czxid);
    await hold.start(Boolean(options.keepUntilReleased), signal);
    return hold;
  });
}

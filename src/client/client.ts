import { defaultIfEmpty, defer, type Observable, type Subscription } from 'rxjs';
import type { Acl, Principal } from '../model/acl.ts';
import { BadArgumentsError } from '../model/error-base.ts';
import { ROOT_PATH } from '../model/path.ts';
import type { CreateRequest, Request, VersionRequest } from '../model/request.ts';
import type { Stat } from '../model/stat.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { emitInSubscriberContext, subscribeInRootContext } from '../util/async-context.ts';
import { validateWaitOptions, type WaitOptions } from '../util/wait-options.ts';
import { createAuthRequests, type Credentials } from './auth.ts';
import type { Chroot } from './chroot.ts';
import type { ResolvedTarget } from './connection/resolve-target.ts';
import { HeldZnodeDeleter } from './held-znode-deleter.ts';
import { acquireHold, type Hold, type HoldContext } from './hold.ts';
import { executeMultiRead, type Read, type ReadOutcome } from './multi-read.ts';
import { executeMulti } from './multi.ts';
import {
  isOptionSet,
  validateCreateOptions,
  validateDeleteOptions,
  validateEventOptions,
  validateSetAclOptions,
  validateSetOptions,
} from './option-validators.ts';
import type {
  CreateOptions,
  Data,
  DeleteOptions,
  EventOptions,
  HoldOptions,
  Operation,
  OperationOutcome,
  VersionOptions,
  WriteOptions,
} from './options.ts';
import { buildReconfigRequest, decodeReconfigResult, type Reconfiguration } from './reconfig.ts';
import { createWithParents, deleteWithDescendants } from './recursive-operations.ts';
import { RequestBuilder } from './request-builder.ts';
import { RequestExecutor } from './request-executor.ts';
import {
  decodeAcl,
  decodeNames,
  decodeOptionalStat,
  decodePrincipals,
  decodeStat,
  decodeZnode,
  expectResult,
  ignoreResult,
  type CreatedZnode,
  type Znode,
  type ZnodeAcl,
} from './results.ts';
import type { ClientState, Session, SessionManager } from './session/session-manager.ts';
import type { ResultDecoder } from './user-request.ts';
import { EventWatcher, type ZnodeEvent } from './watches/event-watcher.ts';
import type { TreeView } from './watches/tree-view.ts';
import { TreeWatcher } from './watches/tree-watcher.ts';
import { ChildrenWatcher, DataWatcher, HeldZnodeWatcher } from './watches/znode-watchers.ts';

const NO_OPTIONS = Object.freeze({});

/**
 * Reads, writes and watches znodes. Get one from {@link connect}.
 *
 * @remarks Requests take effect in the order in which they are made, and need not be awaited one by one (except with
 * `parents` and `recursive`, which take several requests). While there is no connection they are queued, for at most
 * the session timeout. A request is never sent in a later session. A write that was sent but got no reply rejects with
 * an `OutcomeUnknownError`, and is never resent.
 *
 * Watches start on subscription, outlive connections and sessions, and complete when the client closes. They fail only
 * for an invalid path, a missing permission or a server's watch quota.
 */
export class Client implements AsyncDisposable {
  /** The client's clock, random source and logger. A recipe that uses them also runs in virtual time. */
  readonly runtime: Runtime;
  /** The current state, then each change. It completes after `closed`. */
  readonly state$: Observable<ClientState>;
  readonly #target: ResolvedTarget;
  readonly #sessionManager: SessionManager;
  readonly #chroot: Chroot;
  readonly #executor: RequestExecutor;
  readonly #requestBuilder: RequestBuilder;
  readonly #holdContext: HoldContext;
  readonly #lifetimeSubscription: Subscription;
  #closePromise: Promise<void> | undefined;

  /** @internal */
  constructor(target: ResolvedTarget, sessionManager: SessionManager, defaultAcl: Acl) {
    this.runtime = target.runtime;
    // A completed BehaviorSubject does not replay its value to a new subscriber.
    this.state$ = sessionManager.state$.pipe(defaultIfEmpty('closed' as const), emitInSubscriberContext);
    this.#target = target;
    this.#sessionManager = sessionManager;
    this.#chroot = target.chroot;
    this.#executor = new RequestExecutor(sessionManager, target.chroot);
    this.#requestBuilder = new RequestBuilder(target.chroot, defaultAcl);
    this.#holdContext = {
      runtime: target.runtime,
      chroot: target.chroot,
      executor: this.#executor,
      deleter: new HeldZnodeDeleter(this.#executor, target.runtime),
      heartbeat: sessionManager.heartbeat,
      connection: sessionManager,
      exists: (path, options) => this.exists(path, options),
      watchZnode: (path) => sessionManager.watches.observe(path, 'hold', (context) => new HeldZnodeWatcher(context)),
    };
    // Closes in a microtask, because a replica must not be re-entered from its own notification.
    const scheduleClose = (): void =>
      void Promise.resolve()
        .then(() => this.close())
        .catch(ignoreResult);
    this.#lifetimeSubscription = target.lifetime$
      .pipe(subscribeInRootContext)
      .subscribe({ complete: scheduleClose, error: scheduleClose });
  }

  /** The current state. It does not show whether a lock is still held: check the hold's `isHeld`. */
  get state(): ClientState {
    return this.#sessionManager.state;
  }

  /** The current session. Between an expiry and the next session it is the one that ended. */
  get session(): Session {
    return this.#sessionManager.session;
  }

  /** Creates a znode, and returns its path. */
  create(path: string, data: Data = '', options: CreateOptions = NO_OPTIONS): Promise<string> {
    return this.#create(path, data, options, false, (result) =>
      this.#chroot.toClientPath(expectResult(result, 'created').path),
    );
  }

  /** Like `create`, and returns the metadata too. It takes no guard: ZooKeeper 3.8.0 wouldn't send the metadata. */
  createWithStat(
    path: string,
    data: Data = '',
    options: Omit<CreateOptions, 'guard'> = NO_OPTIONS,
  ): Promise<CreatedZnode> {
    if (isOptionSet<CreateOptions>(options, 'guard')) {
      return Promise.reject(new BadArgumentsError('createWithStat does not support guard. Use create.', { path }));
    }
    return this.#create(path, data, options, true, (result) => {
      const created = expectResult(result, 'created');
      return { path: this.#chroot.toClientPath(created.path), stat: created.stat as Stat };
    });
  }

  /** Reads a znode. Rejects with a `NoNodeError` if it does not exist. */
  get(path: string, options: WaitOptions = NO_OPTIONS): Promise<Znode> {
    return this.#executor.execute(
      () => ({ op: 'get', path: this.#chroot.toServerPath(path), watch: false }),
      options,
      decodeZnode,
    );
  }

  /** Replaces a znode's data, and returns its new metadata. */
  set(path: string, data: Data, options: VersionOptions & WriteOptions = NO_OPTIONS): Promise<Stat> {
    const buildRequest = (): Request => {
      validateSetOptions(options);
      return this.#requestBuilder.buildSet(path, data, options.version);
    };
    return this.#executor.execute(buildRequest, options, decodeStat);
  }

  /** Returns a znode's metadata, or undefined if there is no such znode. */
  exists(path: string, options: WaitOptions = NO_OPTIONS): Promise<Stat | undefined> {
    const buildRequest = (): Request => ({ op: 'exists', path: this.#chroot.toServerPath(path), watch: false });
    return this.#executor.execute(buildRequest, options, decodeOptionalStat);
  }

  /** Returns the sorted names of a znode's children. */
  children(path: string, options: WaitOptions = NO_OPTIONS): Promise<string[]> {
    const buildRequest = (): Request => ({
      op: 'children',
      path: this.#chroot.toServerPath(path),
      watch: false,
      withStat: false,
    });
    return this.#executor.execute(buildRequest, options, decodeNames);
  }

  /** Counts the descendants of `path`, at any depth. The server traverses the subtree, and requires READ only on `path`. */
  countDescendants(path: string, options: WaitOptions = NO_OPTIONS): Promise<number> {
    const buildRequest = (): Request => ({ op: 'countDescendants', path: this.#chroot.toServerPath(path) });
    return this.#executor.execute(buildRequest, options, (result) => expectResult(result, 'count').count);
  }

  /** Returns the sorted paths of this session's ephemeral znodes that start with `prefix`: `/a` matches `/ab`, and `/a/` doesn't. */
  ephemerals(prefix: string = ROOT_PATH, options: WaitOptions = NO_OPTIONS): Promise<string[]> {
    const buildRequest = (): Request => ({ op: 'ephemerals', path: this.#chroot.toServerPath(prefix, true) });
    return this.#executor.execute(buildRequest, options, (result) =>
      decodeNames(result).map((path) => this.#chroot.toClientPath(path)),
    );
  }

  /** Reads several znodes and lists of children from one snapshot, in one round trip. Each read succeeds or fails independently. */
  multiRead<const Reads extends readonly Read[]>(
    reads: Reads,
    options: WaitOptions = NO_OPTIONS,
  ): Promise<{ -readonly [Index in keyof Reads]: ReadOutcome<Reads[Index]['op']> }> {
    return executeMultiRead(this.#executor, reads, options) as Promise<never>;
  }

  /** Deletes a znode. Rejects with a `NoNodeError` if it does not exist. */
  delete(path: string, options: DeleteOptions = NO_OPTIONS): Promise<void> {
    const buildRequest = (): VersionRequest<'delete'> => {
      validateDeleteOptions(options);
      return this.#requestBuilder.buildDelete(path, options.version);
    };
    if (isOptionSet(options, 'recursive')) return deleteWithDescendants(this.#executor, buildRequest, options);
    return this.#executor.execute(buildRequest, options, ignoreResult);
  }

  /** Applies all of the operations or none. The error's `operationIndex` identifies the one that failed. */
  multi(operations: readonly Operation[], options: WriteOptions = NO_OPTIONS): Promise<OperationOutcome[]> {
    return executeMulti(this.#executor, this.#requestBuilder, operations, options);
  }

  /** Brings this client's server up to date, so that later reads see what any client had written before. */
  sync(path: string = ROOT_PATH, options: WaitOptions = NO_OPTIONS): Promise<void> {
    return this.#executor.execute(() => ({ op: 'sync', path: this.#chroot.toServerPath(path) }), options, ignoreResult);
  }

  /** Reads a znode's ACL. */
  getAcl(path: string, options: WaitOptions = NO_OPTIONS): Promise<ZnodeAcl> {
    return this.#executor.execute(() => ({ op: 'getAcl', path: this.#chroot.toServerPath(path) }), options, decodeAcl);
  }

  /** Replaces a znode's ACL, and returns its new metadata. */
  setAcl(path: string, acl: Acl, options: VersionOptions & WaitOptions = NO_OPTIONS): Promise<Stat> {
    const buildRequest = (): Request => {
      validateSetAclOptions(options);
      return this.#requestBuilder.buildSetAcl(path, acl, options.version);
    };
    return this.#executor.execute(buildRequest, options, decodeStat);
  }

  /** Adds credentials for every later request, connection and session. They are kept even if this call times out or is aborted. */
  async addAuth(credentials: Credentials, options: WaitOptions = NO_OPTIONS): Promise<void> {
    validateWaitOptions(options);
    this.#sessionManager.addAuthRequests(createAuthRequests(credentials));
    await this.sync(ROOT_PATH, options);
  }

  /** Returns this client's authenticated identities. An in-process client has no `ip` identity. */
  whoAmI(options: WaitOptions = NO_OPTIONS): Promise<Principal[]> {
    return this.#executor.execute(() => ({ op: 'whoAmI' }), options, decodePrincipals);
  }

  /** Changes the members of the servers' ensemble, and returns the new `/zookeeper/config`. The chroot does not apply. */
  reconfig(change: Reconfiguration, options: WaitOptions = NO_OPTIONS): Promise<Znode> {
    return this.#executor.execute(() => buildReconfigRequest(change), options, decodeReconfigResult);
  }

  /** Returns whether the server has a watch of this client on exactly `path`. For diagnostics: watches are restored automatically. */
  hasWatch(path: string, options: WaitOptions = NO_OPTIONS): Promise<boolean> {
    const buildRequest = (): Request => ({ op: 'checkWatches', path: this.#chroot.toServerPath(path), kind: 'any' });
    return this.#executor.execute(buildRequest, options, (result) => result.kind !== 'error');
  }

  /** Emits a znode's current data and metadata, and again after each change of the data. Emits undefined while it does not exist. */
  watchData(path: string): Observable<Znode | undefined> {
    return this.#sessionManager.watches.observe(path, 'data', (context) => new DataWatcher(context));
  }

  /** Emits the sorted names of a znode's children now and after each change, and undefined while it does not exist. */
  watchChildren(path: string): Observable<readonly string[] | undefined> {
    return this.#sessionManager.watches.observe(path, 'children', (context) => new ChildrenWatcher(context));
  }

  /** Emits a view of a subtree once it is loaded, then after each change. Znodes that the client may not read are omitted. */
  watchTree(path: string): Observable<TreeView> {
    return this.#sessionManager.watches.observe(path, 'tree', (context) => new TreeWatcher(context));
  }

  /** Emits every change at a path in order, and a `gap` after each reconnection. The znode need not exist. */
  events(path: string, options: EventOptions = NO_OPTIONS): Observable<ZnodeEvent> {
    return defer(() => {
      validateEventOptions(options);
      const mode = options.recursive ? 'recursive' : 'persistent';
      return this.#sessionManager.watches.observe(path, mode, (context) => new EventWatcher(context, mode));
    });
  }

  /**
   * Returns a lease on an ephemeral znode of the current session, valid while the session is certain to be alive.
   * It ends if the znode is deleted or replaced. On Apache ZooKeeper it can be a guard only if the znode is named
   * `_c_<random UUID>-<name>`, as the recipes' znodes are.
   */
  hold(path: string, options: HoldOptions = NO_OPTIONS): Promise<Hold> {
    return acquireHold(this.#holdContext, path, options);
  }

  /**
   * Runs a task of several requests under one timeout and in one session, as recipes do. The task must pass `signal` to
   * each request: it aborts at the `timeoutMs` or `signal` of `options`, and when the session ends. `path` is for errors.
   * The signal may be the session's own, so remove any listener that you add to it.
   */
  async within<T>(
    path: string,
    options: WaitOptions,
    task: (signal: AbortSignal, session: Session) => Promise<T>,
  ): Promise<T> {
    validateWaitOptions(options);
    return this.#executor.runInSession(this.#chroot.toServerPath(path), options, task);
  }

  /** Ends every hold and watch, waits at most 3 s for pending requests, and closes the session. Idempotent. */
  close(): Promise<void> {
    if (this.#closePromise !== undefined) return this.#closePromise;
    // The promise is stored first, because closing runs the application's listeners, which may call this again.
    const { promise, resolve }: PromiseWithResolvers<void> = Promise.withResolvers();
    this.#closePromise = promise;
    this.#lifetimeSubscription.unsubscribe();
    resolve(this.#sessionManager.close().then(() => this.#target.release()));
    return this.#closePromise;
  }

  /** The same as `close`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #create<T>(
    path: string,
    data: Data,
    options: CreateOptions,
    withStat: boolean,
    decode: ResultDecoder<T>,
  ): Promise<T> {
    const buildRequest = (): CreateRequest => {
      validateCreateOptions(options);
      return this.#requestBuilder.buildCreate(path, data, options, withStat);
    };
    if (!isOptionSet(options, 'parents')) return this.#executor.execute(buildRequest, options, decode);
    return createWithParents(this.#executor, buildRequest, this.#requestBuilder.defaultAcl, options, decode);
  }
}

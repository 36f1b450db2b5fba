import type { Identity } from '../model/acl.ts';
import type { Connection, ConnectResponseExtension } from '../model/connection.ts';
import {
  isLoggedRequest,
  isTreeQuery,
  type ConnectionRequest,
  type InvalidRequest,
  type ReadChangesRequest,
  type Request,
  type SetWatchesRequest,
} from '../model/request.ts';
import { createErrorResult, DONE, type Result } from '../model/result.ts';
import type { SessionId, StatSource } from '../model/stat.ts';
import type { CommitStamp } from '../model/zxid.ts';
import { MAX_ENTRY_BYTES } from '../replication/adapter.ts';
import type {
  Caller,
  WatchRestoreResult,
  NodeChange,
  Command,
  IncrementalRead,
  ActionResult,
  QueryAction,
} from '../tree/command.ts';
import { executeQuery } from '../tree/reads.ts';
import type { SessionRecord, Tree } from '../tree/tree.ts';
import { Fifo } from '../util/fifo.ts';
import { invariant } from '../util/invariant.ts';
import { authenticate } from './credentials.ts';
import { DeferredResponseQueue, type ReplicaConnectionListener } from './deferred-response-queue.ts';
import type { IncrementalReadScheduler } from './incremental-read-scheduler.ts';
import type { ReplicaSettings } from './options.ts';
import { validateWrite } from './validate-write.ts';
import { WATCH_KINDS, type Watcher, type WatchTable } from './watch-table.ts';

type AnyRequest = Request | InvalidRequest;

/** The part of the replica that a connection depends on. */
export interface ConnectionHost {
  readonly tree: Tree;
  readonly watches: WatchTable;
  readonly settings: ReplicaSettings;
  readonly readScheduler: IncrementalReadScheduler;
  propose(command: Command): boolean;
  removeConnection(connection: LocalConnection): void;
}

interface PendingRequest {
  readonly request: AnyRequest;
  readonly tag: unknown;
  readonly caller: Caller;
}

const TOO_LARGE: InvalidRequest = {
  op: 'invalid',
  code: 'BAD_ARGUMENTS',
  reason: `The request exceeds the maximum log entry size (${MAX_ENTRY_BYTES} bytes)`,
};
const AUTH_FAILED: InvalidRequest = {
  op: 'invalid',
  code: 'AUTH_FAILED',
  reason: 'Authentication failed',
  closesConnection: true,
};

/** Whether the connection is closed after the reply to `request`, as in ZooKeeper. */
function closesConnection(request: AnyRequest): boolean {
  return request.op === 'closeSession' || (request.op === 'invalid' && request.closesConnection === true);
}

/**
 * Processes one connection's requests in FIFO order. Writes are proposed immediately, so they are pipelined. Any other
 * request is served immediately if none is pending, and otherwise after the preceding write has been applied.
 */
export class LocalConnection implements Connection<unknown, AnyRequest>, Watcher {
  /** Undefined until the `attach` command has committed. */
  session: SessionRecord | undefined;
  /** Whether a request has arrived since the last renewal was proposed. */
  hasRecentActivity = false;
  readonly #host: ConnectionHost;
  #caller: Caller;
  /** The identities added by `auth` requests. The others are in the session record, from the handshake. */
  #authIdentities: readonly Identity[] = [];
  #listener: ReplicaConnectionListener | undefined;
  #deferredResponses: DeferredResponseQueue | undefined;
  /** Between batches, the first pending request is always a write. */
  readonly #pendingRequests = new Fifo<PendingRequest>();
  /** The number of pending requests that the current batch completes. */
  #batchedCount = 0;
  #isAccepting = true;

  constructor(host: ConnectionHost, listener: ReplicaConnectionListener, identities: readonly Identity[]) {
    this.#host = host;
    this.#listener = listener;
    this.#caller = { id: 0, identities };
  }

  get sessionId(): SessionId {
    return this.#caller.id;
  }

  get identities(): readonly Identity[] {
    return this.#caller.identities;
  }

  open(session: SessionRecord, password: Uint8Array, extension: ConnectResponseExtension | undefined): void {
    this.session = session;
    this.#caller = { id: session.id, identities: this.identities };
    this.#listener?.onOpen({ sessionId: BigInt(session.id), password, timeoutMs: session.timeoutMs, extension });
  }

  send(incomingRequest: AnyRequest, tag: unknown): void {
    if (!this.#isAccepting) return;
    this.hasRecentActivity = true;
    const request = this.#admitRequest(incomingRequest);
    if (closesConnection(request)) this.#isAccepting = false;
    const caller = this.#caller;
    if (this.#pendingRequests.length > 0 || isLoggedRequest(request)) {
      this.#pendingRequests.push({ request, tag, caller });
    } else {
      const { tree } = this.#host;
      const result = isTreeQuery(request)
        ? executeQuery(tree, request, caller)
        : this.#executeConnectionRequest(request);
      this.#respond(request, tag, result, tree.stamp);
    }
  }

  /** Marks the next write as part of the current batch, and passes the queries queued behind it to `addQuery`. */
  markWriteBatched(addQuery: (query: QueryAction) => void): void {
    invariant(this.#batchedCount < this.#pendingRequests.length, 'the log delivers each write once');
    const pending = this.#pendingRequests;
    for (let next = pending.at(++this.#batchedCount); next; next = pending.at(++this.#batchedCount)) {
      const { request, caller } = next;
      if (isLoggedRequest(request)) return;
      if (isTreeQuery(request)) addQuery({ kind: 'query', request, caller });
    }
  }

  /** Replies to the first pending request, and then to the following requests that do not access the tree. */
  completeRequest(actionResult: ActionResult, stamp: CommitStamp): void {
    for (let next = this.#pendingRequests.shift(), result = actionResult; next; next = this.#pendingRequests.shift()) {
      this.#batchedCount--;
      this.#respond(next.request, next.tag, result, stamp);
      const nextRequest = this.#pendingRequests.at(0)?.request;
      if (nextRequest === undefined || isLoggedRequest(nextRequest) || isTreeQuery(nextRequest)) return;
      result = this.#executeConnectionRequest(nextRequest);
    }
  }

  notify(change: NodeChange): void {
    this.#listener?.onEvent(change, change.stamp);
  }

  /** Closes the connection from the replica's side, and notifies the listener. */
  drop(reason: string, expired = false): void {
    const listener = this.#listener;
    this.#detach();
    listener?.onClose(reason, expired);
  }

  close(): void {
    this.#deferredResponses?.discard();
    this.#detach();
  }

  #detach(): void {
    if (this.#listener === undefined) return;
    this.#listener = undefined;
    this.#isAccepting = false;
    this.#pendingRequests.drain();
    this.#host.watches.removeAll(this);
    this.#host.removeConnection(this);
  }

  /** Proposes a write, or applies `auth`, on arrival. Returns `request`, or an `InvalidRequest` that replaces it. */
  #admitRequest(request: AnyRequest): AnyRequest {
    const { session } = this;
    const { settings } = this.#host;
    invariant(session !== undefined, 'no request is sent before the session is open');
    if (isLoggedRequest(request)) {
      const invalidRequest = validateWrite(request, settings.extendedTypesEnabled);
      if (invalidRequest !== undefined) return invalidRequest;
      const { id, connectionEpoch } = session;
      const identities = this.#authIdentities;
      const skipsAnyVersion = this.#host.tree.nearVersionWrapCount > 0;
      const isProposed = this.#host.propose({
        kind: 'request',
        session: id,
        connectionEpoch,
        identities,
        request,
        skipsAnyVersion,
      });
      return isProposed ? request : TOO_LARGE;
    }
    if (request.op !== 'auth') return request;
    const added = authenticate(this.identities, request.scheme, request.credentials, settings.superDigest);
    if (added === undefined) return AUTH_FAILED;
    this.#authIdentities = [...this.#authIdentities, ...added];
    this.#caller = { id: session.id, identities: [...this.identities, ...added] };
    return request;
  }

  #executeConnectionRequest(request: ConnectionRequest | InvalidRequest): Result<never> {
    const { watches } = this.#host;
    switch (request.op) {
      case 'ping':
      case 'auth':
      case 'sasl':
        return DONE;
      case 'invalid':
        return request.index === undefined
          ? createErrorResult(request.code)
          : { kind: 'multiError', index: request.index, code: request.code };
      case 'addWatch':
        return watches.add(this, request.recursive ? 'recursive' : 'persistent', request.path)
          ? DONE
          : createErrorResult('QUOTA_EXCEEDED');
      case 'checkWatches':
      case 'removeWatches': {
        const { kind: requestedKind, path } = request;
        const matchingKinds = WATCH_KINDS.filter(
          (kind) => (requestedKind === 'any' || requestedKind === kind) && watches.has(this, kind, path),
        );
        if (request.op === 'removeWatches') for (const kind of matchingKinds) watches.remove(this, kind, path);
        return matchingKinds.length > 0 ? DONE : createErrorResult('NO_WATCHER');
      }
    }
  }

  #respond(request: AnyRequest, tag: unknown, actionResult: ActionResult, stamp: CommitStamp): void {
    invariant(actionResult.kind !== 'attached', 'only an attach command has the result "attached"');
    if (actionResult.kind === 'watchRestore')
      return this.#restoreWatches(request as SetWatchesRequest, tag, actionResult, stamp);
    if (actionResult.kind === 'changeReader') {
      const paths = this.#host.watches.takeChangedPaths(this, request as ReadChangesRequest, stamp);
      return this.#listener?.onReply(
        tag,
        paths ? actionResult.readZnodes(paths) : createErrorResult('BAD_ARGUMENTS'),
        stamp,
      );
    }
    const result = this.#setWatch(request, actionResult) ? actionResult : createErrorResult('QUOTA_EXCEEDED');
    if (result.kind === 'incrementalRead') return this.#startIncrementalRead(tag, result, stamp);
    this.#listener?.onReply(tag, result, stamp);
    if (request.op === 'closeSession') this.drop('The session was closed', true);
    else if (request.op === 'invalid' && closesConnection(request)) this.drop(request.reason);
  }

  /** Sets the watch that `request` asks for, if any. Returns false if that would exceed the watch quota. */
  #setWatch(request: AnyRequest, result: Result<StatSource> | IncrementalRead): boolean {
    if (request.op !== 'get' && request.op !== 'exists' && request.op !== 'children') return true;
    if (!request.watch) return true;
    if (result.kind === 'error' && !(request.op === 'exists' && result.code === 'NO_NODE')) return true;
    return this.#host.watches.add(this, request.op === 'children' ? 'children' : 'data', request.path);
  }

  #restoreWatches(
    request: SetWatchesRequest,
    tag: unknown,
    { missed, data, children }: WatchRestoreResult,
    stamp: CommitStamp,
  ): void {
    const pathsByKind = { data, children, persistent: request.persistent, recursive: request.recursive };
    if (!WATCH_KINDS.every((kind) => pathsByKind[kind].every((path) => this.#host.watches.add(this, kind, path)))) {
      this.#listener?.onReply(tag, createErrorResult('QUOTA_EXCEEDED'), undefined);
      // Standard ZooKeeper clients ignore this reply, and would wait indefinitely on watches that were not set.
      return this.drop(
        `setWatches exceeds this connection's share of maxWatchBytes (${this.#host.settings.maxWatchBytes})`,
      );
    }
    for (const event of missed) this.#listener?.onEvent(event, undefined);
    this.#listener?.onReply(tag, DONE, stamp);
  }

  #startIncrementalRead(tag: unknown, incrementalRead: IncrementalRead, stamp: CommitStamp): void {
    if (this.#listener === undefined) return;
    this.#listener = this.#deferredResponses ??= this.#createDeferredResponseQueue(this.#listener);
    this.#deferredResponses.enqueueRead(tag, incrementalRead, stamp);
  }

  #createDeferredResponseQueue(listener: ReplicaConnectionListener): DeferredResponseQueue {
    const { readScheduler } = this.#host;
    const queue = new DeferredResponseQueue(listener, readScheduler.clock, this.session?.timeoutMs ?? 0, {
      onDrain: () => {
        this.#deferredResponses = undefined;
        this.#listener &&= listener;
      },
      onOverflow: (reason) => {
        this.close();
        listener.onClose(reason, false);
      },
    });
    readScheduler.addQueue(queue);
    return queue;
  }
}

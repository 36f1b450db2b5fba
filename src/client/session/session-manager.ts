import { setMaxListeners } from 'node:events';
import { BehaviorSubject, type Observable } from 'rxjs';
import {
  PASSWORD_BYTES,
  type Connection,
  type ConnectResponse,
  type SessionParameters,
} from '../../model/connection.ts';
import { BadArgumentsError } from '../../model/error-base.ts';
import { ClosedError, ConnectionLossError, SessionExpiredError, type ConnectFailure } from '../../model/errors.ts';
import { MAX_IDENTITIES } from '../../model/limits.ts';
import type { AuthRequest } from '../../model/request.ts';
import type { Result } from '../../model/result.ts';
import type { Stat } from '../../model/stat.ts';
import { formatHex, INITIAL_STAMP, joinZxid, type Zxid } from '../../model/zxid.ts';
import type { Cancel } from '../../runtime/clock.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { addAbortCallback } from '../../util/abort.ts';
import { runInRootContext } from '../../util/async-context.ts';
import { CLOSE_TIMEOUT_MS } from '../../util/timers.ts';
import type { ResolvedTarget } from '../connection/resolve-target.ts';
import { WatchRegistry } from '../watches/watch-registry.ts';
import { Heartbeat } from './heartbeat.ts';
import { Lease, type SendTime } from './lease.ts';
import { InternalRequest, type PendingRequest } from './pending-request.ts';
import { Reconnector } from './reconnector.ts';
import { RequestQueue } from './request-queue.ts';

/**
 * - `connected`: requests are being sent, and watches are up to date.
 * - `suspended`: the connection is lost, or the watches are being restored. The session may still be alive.
 * - `expired`: the session has expired, and the client is opening a new one.
 * - `closed`: final.
 */
export type ClientState = 'connected' | 'suspended' | 'expired' | 'closed';

/** One session of a client. */
export interface Session {
  /** The session id: the `ephemeralOwner` of its ephemeral znodes. */
  readonly id: bigint;
  /** The timeout that the server granted, which may differ from the requested one. */
  readonly timeoutMs: number;
  /**
   * Aborts when a server reports that the session has expired, when no server is reachable for the timeout, or when the
   * client closes. That may be after the expiry, so use a hold for mutual exclusion.
   */
  readonly signal: AbortSignal;
}

interface ActiveSession {
  grant: ConnectResponse;
  readonly controller: AbortController;
}

/** Maintains a session across connections, and opens a new one when it expires. */
export class SessionManager {
  readonly runtime: Runtime;
  readonly requestQueue: RequestQueue;
  readonly heartbeat: Heartbeat;
  readonly watches: WatchRegistry;
  /** The current session or, between two sessions, the one that has ended. */
  session: Session;
  readonly #stateSubject = new BehaviorSubject<ClientState>('suspended');
  readonly #isConnectedSubject = new BehaviorSubject(false);
  readonly #reconnector: Reconnector;
  readonly #lease: Lease;
  readonly #authRequests: AuthRequest[] = [];
  /** The handshake fields that request a new session. */
  readonly #newSessionRequest: SessionParameters;
  #activeSession: ActiveSession | undefined;
  #lastZxid: Zxid = INITIAL_STAMP;
  #lastReceivedAtMs = 0;
  #holdsAllowedAtMs = -Infinity;
  #isClosed = false;
  /** Cancels the one running timer: the read timeout, the reconnect timeout or the close timeout. */
  #cancelTimer: Cancel | undefined;
  #resolveClose: (() => void) | undefined;

  constructor(target: ResolvedTarget, timeoutMs: number, authRequests: readonly AuthRequest[]) {
    const { clock } = (this.runtime = target.runtime);
    this.addAuthRequests(authRequests);
    this.#newSessionRequest = { sessionId: 0n, password: new Uint8Array(PASSWORD_BYTES), timeoutMs };
    this.session = { id: 0n, timeoutMs, signal: AbortSignal.abort() };
    this.requestQueue = new RequestQueue(clock, target.chroot);
    this.#lease = new Lease(clock);
    this.heartbeat = new Heartbeat(clock, this.requestQueue, this.#lease);
    const getReadChangesZxid = (): Zxid | undefined =>
      this.#activeSession?.grant.extension ? this.#lastZxid : undefined;
    const watchSession = { runtime: this.runtime, getReadChangesZxid };
    this.watches = new WatchRegistry(this.requestQueue, target.chroot, watchSession, () => this.#setState('connected'));
    this.#reconnector = new Reconnector(target, {
      onOpen: (connection, grant, handshakeSendTime) => this.#onOpen(connection, grant, handshakeSendTime),
      onReply: (pending, result, zxid) => this.#onReply(pending, result, zxid),
      onEvent: (event) => {
        this.#lastReceivedAtMs = clock.monotonicMs();
        this.watches.onEvent(event);
      },
      onClose: (reason, isExpired) => this.#onConnectionLost(reason, isExpired),
    });
    this.#connect();
  }

  get state$(): Observable<ClientState> {
    return this.#stateSubject.asObservable();
  }

  get state(): ClientState {
    return this.#stateSubject.value;
  }

  /** Unlike `state$`, it does not wait for the watches to be restored. It completes when the client closes. */
  get isConnected$(): Observable<boolean> {
    return this.#isConnectedSubject.asObservable();
  }

  get failures(): ConnectFailure[] {
    return this.#reconnector.failures;
  }

  /** How long a hold must still wait because the ensemble is new. */
  get holdDelayMs(): number {
    return Math.max(0, this.#holdsAllowedAtMs - this.runtime.clock.monotonicMs());
  }

  throwIfClosed(): void {
    if (this.#isClosed) throw createClosedError();
  }

  /** Auth requests bypass the request queue, because their replies may arrive out of order. */
  addAuthRequests(requests: readonly AuthRequest[]): void {
    for (const request of requests) {
      if (this.#authRequests.some(({ credentials }) => credentials === request.credentials)) continue;
      if (this.#authRequests.length === MAX_IDENTITIES)
        throw new BadArgumentsError(`addAuth: a client may have at most ${MAX_IDENTITIES} sets of credentials.`);
      this.#authRequests.push(request);
      if (this.#isConnected) this.requestQueue.sendPriorityRequest(new InternalRequest(request));
    }
  }

  /** Starts the reconnect timeout before the first session, so that requests made offline don't wait indefinitely. */
  startOffline(): void {
    if (!this.#isConnected && !this.#isClosed) this.#startReconnectTimeout();
  }

  /** Lets the submitted requests finish, then closes the session. Without a connection, the session is left to expire. */
  async close(): Promise<void> {
    this.#isClosed = true;
    const error = createClosedError();
    this.heartbeat.stop();
    this.watches.close();
    this.#endSession(error);
    this.#stateSubject.next('closed');
    this.#stateSubject.complete();
    this.#isConnectedSubject.complete();
    this.#cancelTimer?.();
    if (this.#isConnected) {
      const { promise, resolve }: PromiseWithResolvers<void> = Promise.withResolvers();
      this.#resolveClose = resolve;
      this.#cancelTimer = this.runtime.clock.after(Math.min(CLOSE_TIMEOUT_MS, this.session.timeoutMs), resolve);
      this.requestQueue.submit(new InternalRequest({ op: 'closeSession' }, () => resolve()));
      await promise;
    }
    this.#cancelTimer?.();
    this.#reconnector.disconnect();
    this.requestQueue.failAll(error);
  }

  get #isConnected(): boolean {
    return this.#isConnectedSubject.value;
  }

  #connect(): void {
    if (this.#isClosed) return;
    // Creating a session is a write, so the server that grants it is at least as up to date as this client. Sending
    // zxid 0 also lets the client connect to an ensemble whose data was replaced.
    const lastZxidSeen = this.#activeSession ? joinZxid(this.#lastZxid.epoch, this.#lastZxid.counter) : 0n;
    const { sessionId, password, timeoutMs } = this.#activeSession?.grant ?? this.#newSessionRequest;
    this.#reconnector.connect({ sessionId, password, timeoutMs, lastZxidSeen, requestsExtension: true });
  }

  #onOpen(connection: Connection<PendingRequest>, grant: ConnectResponse, handshakeSendTime: SendTime): void {
    if (this.#activeSession && this.#activeSession.grant.sessionId !== grant.sessionId) {
      this.#expireSession('the server granted a different session id');
      if (this.#isClosed) return;
    }
    const isResumed = this.#activeSession !== undefined;
    const activeSession = (this.#activeSession ??= { grant, controller: createSessionController() });
    activeSession.grant = grant;
    if (!isResumed || grant.timeoutMs !== this.session.timeoutMs) {
      const { signal } = activeSession.controller;
      this.session = Object.freeze({ id: grant.sessionId, timeoutMs: grant.timeoutMs, signal });
    }
    this.#isConnectedSubject.next(true);
    this.#lastReceivedAtMs = this.runtime.clock.monotonicMs();
    // The delay has elapsed or is still running if the session is resumed, whatever the new server reports.
    if (!isResumed) this.#holdsAllowedAtMs = this.#lastReceivedAtMs + (grant.extension?.holdDelayMs ?? 0);
    this.#startReadTimeout();
    this.#lease.onSessionGranted(handshakeSendTime, grant.timeoutMs, isResumed);
    this.requestQueue.attachConnection(connection, grant.extension !== undefined);
    for (const request of this.#authRequests) this.requestQueue.sendPriorityRequest(new InternalRequest(request));
    this.heartbeat.start(grant.timeoutMs);
    this.watches.restore(isResumed);
    this.requestQueue.sendQueuedRequests();
  }

  #onReply(pending: PendingRequest, result: Result<Stat>, zxid: Zxid | undefined): void {
    const nowMs = (this.#lastReceivedAtMs = this.runtime.clock.monotonicMs());
    const isError = result.kind === 'error' || result.kind === 'multiError';
    if (isError) {
      const { code } = result;
      if (code === 'SESSION_EXPIRED' || code === 'SESSION_MOVED' || code === 'CONNECTION_LOSS') {
        return this.#onConnectionLost(`the server returned ${code}`, code === 'SESSION_EXPIRED');
      }
    }
    const { op } = pending.request;
    // Ping and auth replies may overtake other replies and events, so their zxids may be ahead of what was received.
    if (op !== 'ping' && op !== 'auth' && zxid !== undefined) this.#lastZxid = zxid;
    // An auth request doesn't renew the session.
    if (op !== 'auth') this.#lease.onReply(pending, nowMs, !isError && pending.isQuorumWrite);
    this.requestQueue.onReply(pending);
    pending.onResult(result);
  }

  #onConnectionLost(reason: string, isExpired: boolean): void {
    this.#reconnector.disconnect();
    this.#isConnectedSubject.next(false);
    if (this.#isClosed) return this.#resolveClose?.();
    this.heartbeat.stop();
    this.watches.suspend(this.#lastZxid);
    this.#startReconnectTimeout();
    if (isExpired) {
      this.#expireSession(reason);
    } else {
      this.runtime.logger.warn({ reason }, 'connection lost');
      this.requestQueue.detachConnection(reason);
      this.#setState('suspended');
    }
    this.#connect();
  }

  #expireSession(reason: string): void {
    const sessionId = formatHex(this.session.id);
    this.runtime.logger.warn({ session: sessionId, reason }, 'session expired');
    const error = new SessionExpiredError(
      `Session ${sessionId} expired (${reason}), so its ephemeral znodes and locks are lost. The client is opening a new session.`,
    );
    this.#lastZxid = INITIAL_STAMP;
    this.requestQueue.failAll(error);
    this.#endSession(error);
    this.#setState('expired');
  }

  #endSession(error: Error): void {
    const activeSession = this.#activeSession;
    this.#activeSession = undefined;
    // Revoke first, so that `isHeld` is already false in the application's abort listeners.
    this.#lease.revoke();
    runInRootContext(() => activeSession?.controller.abort(error));
    this.heartbeat.onSessionEnded(error);
  }

  #setState(state: ClientState): void {
    if (!this.#isClosed && state !== this.#stateSubject.value) this.#stateSubject.next(state);
  }

  /** Treats the connection as lost once nothing has been received for two thirds of the session timeout. */
  #startReadTimeout(): void {
    const { clock } = this.runtime;
    const readTimeoutMs = Math.floor((this.session.timeoutMs * 2) / 3);
    const getRemainingMs = (): number => this.#lastReceivedAtMs + readTimeoutMs - clock.monotonicMs();
    this.#cancelTimer?.();
    // After an event loop stall, timers run before pending I/O. `soon` lets that input be read first.
    const cancelTimer = clock.after(getRemainingMs(), () =>
      clock.soon(() => {
        if (this.#isClosed || this.#cancelTimer !== cancelTimer) return;
        if (getRemainingMs() > 0) this.#startReadTimeout();
        else this.#onConnectionLost(`nothing received from the server for ${readTimeoutMs} ms`, false);
      }),
    );
    this.#cancelTimer = cancelTimer;
  }

  /**
   * After each session timeout without a connection, expires the session locally and fails the queued requests. This
   * also recovers a client whose servers have lost their data, and reject its `lastZxidSeen`.
   */
  #startReconnectTimeout(): void {
    const { timeoutMs } = this.session;
    this.#cancelTimer?.();
    this.#cancelTimer = this.runtime.clock.after(timeoutMs, () => {
      const causes = this.#reconnector.failures.map(
        ({ address, reason }) => `${address}: ${reason.replace(/\.$/, '')}`,
      );
      const reason = `no server accepted a connection for ${timeoutMs} ms; ${causes.join('; ')}`;
      this.#startReconnectTimeout();
      if (this.#activeSession) return this.#onConnectionLost(reason, true);
      this.requestQueue.failAll(new ConnectionLossError(`The request was not sent: ${reason}. It is safe to retry.`));
    });
  }
}

/** Creates the controller of a session's signal, which any number of tasks may listen to. */
function createSessionController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(Infinity, controller.signal);
  // A permanent callback keeps the shared listener registered. Otherwise every request would add and remove it.
  addAbortCallback(controller.signal, () => undefined);
  return controller;
}

function createClosedError(): ClosedError {
  return new ClosedError('The client is closed. Call connect to create a new one.');
}

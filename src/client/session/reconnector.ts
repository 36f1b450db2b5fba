import type { Connection, ConnectionListener, Handshake, ConnectResponse } from '../../model/connection.ts';
import type { ConnectFailure } from '../../model/errors.ts';
import type { Stat } from '../../model/stat.ts';
import type { Cancel } from '../../runtime/clock.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { applyEqualJitter, getExponentialBackoffMs } from '../../util/backoff.ts';
import type { Endpoint, ResolvedTarget } from '../connection/resolve-target.ts';
import type { SendTime } from './lease.ts';
import type { PendingRequest } from './pending-request.ts';

const BASE_BACKOFF_MS = 10;
const BACKOFF_FACTOR = 1.4;
const MAX_BACKOFF_MS = 1000;
const MIN_ATTEMPT_TIMEOUT_MS = 1000;

/** Receives the events of a connection once it is open. `onClose` also reports a handshake for an expired session. */
export interface ReconnectorListener extends Omit<ConnectionListener<PendingRequest, Stat>, 'onOpen'> {
  onOpen(connection: Connection<PendingRequest>, grant: ConnectResponse, handshakeSendTime: SendTime): void;
}

/** Tries the endpoints round-robin, with backoff after each full round, until one grants a session. Owns the connection. */
export class Reconnector {
  readonly #runtime: Runtime;
  readonly #endpoints: readonly Endpoint[];
  readonly #listener: ReconnectorListener;
  readonly #failureReasons = new Map<Endpoint, string>();
  #totalAttempts = 0;
  #consecutiveAttempts = 0;
  /** Infinity while no connection is open. */
  #openedAtMs = Infinity;
  #connection: Connection<PendingRequest> | undefined;
  #cancelTimer: Cancel | undefined;

  constructor({ runtime, endpoints }: ResolvedTarget, listener: ReconnectorListener) {
    this.#runtime = runtime;
    this.#endpoints = endpoints;
    this.#listener = listener;
  }

  /** The reason for the latest failure of each endpoint. */
  get failures(): ConnectFailure[] {
    return this.#endpoints.map((endpoint) => ({
      address: endpoint.name,
      reason: this.#failureReasons.get(endpoint) ?? 'not tried before the timeout',
    }));
  }

  /** Closes the current connection or attempt, if any, and connects to the next endpoint. */
  connect(handshake: Handshake): void {
    this.disconnect();
    const { clock, random } = this.#runtime;
    // Only a long-lived connection resets the backoff: a server may grant a session and disconnect at once.
    if (clock.monotonicMs() - this.#openedAtMs > MAX_BACKOFF_MS) this.#consecutiveAttempts = 0;
    this.#openedAtMs = Infinity;
    const roundCount = this.#consecutiveAttempts / this.#endpoints.length;
    if (roundCount === 0 || !Number.isInteger(roundCount)) return this.#startAttempt(handshake);
    const maxBackoffMs = Math.min(MAX_BACKOFF_MS, handshake.timeoutMs / 8);
    const backoffMs = getExponentialBackoffMs(BASE_BACKOFF_MS, BACKOFF_FACTOR, roundCount, maxBackoffMs);
    this.#cancelTimer = clock.after(applyEqualJitter(backoffMs, random), () => this.#startAttempt(handshake));
  }

  disconnect(): void {
    this.#cancelTimer?.();
    this.#connection?.close();
    this.#connection = undefined;
  }

  #startAttempt(handshake: Handshake): void {
    const { clock, logger } = this.#runtime;
    const listener = this.#listener;
    const endpoint = this.#endpoints[this.#totalAttempts++ % this.#endpoints.length] as Endpoint;
    this.#consecutiveAttempts++;
    this.#failureReasons.getOrInsert(endpoint, 'no response before the timeout');
    const retry = (reason: string): void => {
      logger.debug({ server: endpoint.name, reason }, 'could not connect');
      this.#failureReasons.set(endpoint, reason);
      this.connect(handshake);
    };
    const attemptTimeoutMs = Math.ceil(
      Math.max(MIN_ATTEMPT_TIMEOUT_MS, handshake.timeoutMs / Math.max(3, this.#endpoints.length)),
    );
    this.#cancelTimer = clock.after(attemptTimeoutMs, () => retry(`no response within ${attemptTimeoutMs} ms`));
    const sendTime = { sentAtMs: clock.monotonicMs(), sentAtWallMs: clock.wallMs() };
    const connection = endpoint.open<PendingRequest>(handshake, {
      onOpen: (grant) => {
        this.#cancelTimer?.();
        this.#openedAtMs = clock.monotonicMs();
        logger.info({ server: endpoint.name, timeoutMs: grant.timeoutMs }, 'connected');
        listener.onOpen(connection, grant, sendTime);
      },
      onReply: (pending, result, zxid) => listener.onReply(pending, result, zxid),
      onEvent: (event, zxid) => listener.onEvent(event, zxid),
      onClose: (reason, isExpired) => {
        if (this.#openedAtMs !== Infinity) return listener.onClose(reason, isExpired);
        if (!isExpired || handshake.sessionId === 0n) return retry(reason);
        // A server is reachable again, so open the next session without the backoff that built up during the outage.
        this.#consecutiveAttempts = 0;
        listener.onClose(reason, true);
      },
    });
    this.#connection = connection;
  }
}

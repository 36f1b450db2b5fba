import type { Identity } from '../model/acl.ts';
import { formatAddress } from '../model/address.ts';
import type { Connection, ConnectionListener, ConnectResponse } from '../model/connection.ts';
import { MalformedDataError, toError } from '../model/error-base.ts';
import { createIpIdentity } from '../model/ip.ts';
import { isLoggedRequest, type InvalidRequest, type Request } from '../model/request.ts';
import type { Result } from '../model/result.ts';
import type { StatSource } from '../model/stat.ts';
import type { WatchEvent } from '../model/watch.ts';
import type { Zxid } from '../model/zxid.ts';
import type { Cancel } from '../runtime/clock.ts';
import type { Socket } from '../runtime/network.ts';
import type { ByteReader } from '../codec/byte-reader.ts';
import { EXPIRED_CONNECT_RESPONSE, readExtensionMagic, readHandshake } from '../protocol/handshake.ts';
import { Xid } from '../protocol/opcodes.ts';
import { readRequest } from '../protocol/request-reader.ts';
import { FrameReceiver } from './frame-receiver.ts';
import { SMALL_REQUEST_BYTES, type BudgetedConnection, type MemoryBudget, type UnsentUsage } from './memory-budget.ts';
import { runFourLetterCommand, type CommandOutput } from './monitoring/four-letter-commands.ts';
import { CommandResponseWriter } from './monitoring/command-response-writer.ts';
import type { ConnectionState, ServerState } from './monitoring/server-state.ts';
import { ConnectionStats } from './monitoring/server-stats.ts';
import { ResponseQueue, type OutgoingMessage } from './response-queue.ts';
import { reconfigure } from './reconfig.ts';
import { estimateRequestBytes } from './request-size.ts';

/** What a socket needs from its server. */
export interface SocketOwner extends ServerState {
  readonly budget: MemoryBudget;
  /** Calls the socket's `flush` at the end of this event loop iteration. */
  scheduleFlush(socket: ClientSocket): void;
  removeClient(socket: ClientSocket): void;
}

interface InFlightRequest {
  readonly xid: number;
  readonly request: Request | InvalidRequest;
  readonly bytes: number;
  readonly receivedMs: number;
}

type SocketState =
  'awaitingHandshake' | 'openingSession' | 'open' | 'reconfiguring' | 'sendingCommandOutput' | 'closing' | 'closed';

const HANDSHAKE_TIMEOUT_MS = 10_000;
/** Bounds how long the output of a four-letter command retains an old version of the tree. */
const COMMAND_RESPONSE_TIMEOUT_MS = 30_000;
const GRACEFUL_CLOSE_TIMEOUT_MS = 5000;
/** A socket with this many bytes of requests in flight is not read until some of them complete. */
const MAX_IN_FLIGHT_BYTES = 2 * 1024 * 1024;

/** Returns the identities that need no auth request: the IP address, and the subject of a client certificate. */
function getSocketIdentities({ remote, principal }: Socket): Identity[] {
  const address = createIpIdentity(remote.host);
  return principal === undefined ? [address] : [address, { scheme: 'x509', id: principal }];
}

/** Implements ZooKeeper's client protocol on one accepted socket, and forwards its requests to the replica. */
export class ClientSocket
  implements ConnectionListener<InFlightRequest, StatSource>, BudgetedConnection, ConnectionState
{
  readonly socket: Socket;
  readonly stats = new ConnectionStats();
  readonly openedAtWallMs: number;
  session: ConnectionState['session'];
  readonly #owner: SocketOwner;
  readonly #frames: FrameReceiver;
  readonly #responseQueue: ResponseQueue;
  #connection: Connection<InFlightRequest, Request | InvalidRequest> | undefined;
  #state: SocketState = 'awaitingHandshake';
  #commandWriter: CommandResponseWriter | undefined;
  #withReadOnlyFlag = false;
  #cancelTimeout: Cancel;
  #sessionId = 0;
  #inFlightCount = 0;
  #inFlightBytes = 0;
  #largeInFlightBytes = 0;
  /** The response queue's `sentBytes` at the last flush. */
  #sentBytes = 0;
  /** Whether the budget currently counts this connection's unsent messages. */
  #isUnsentCounted = false;
  #isPaused = false;
  #isFlushScheduled = false;
  /** The arrival time of the frames being handled. Undefined outside `#readFrames`. */
  #readingAtMs: number | undefined;

  constructor(socket: Socket, owner: SocketOwner) {
    this.socket = socket;
    this.#owner = owner;
    this.openedAtWallMs = owner.replica.runtime.clock.wallMs();
    this.#frames = new FrameReceiver(owner.settings.maxRequestBytes, owner.budget.receivePool, this);
    this.#responseQueue = new ResponseQueue(socket, owner.budget);
    this.#cancelTimeout = this.#startTimeout(
      HANDSHAKE_TIMEOUT_MS,
      `no session was opened within ${HANDSHAKE_TIMEOUT_MS} ms`,
    );
    socket.attach({
      onData: (chunk) => this.#onData(chunk),
      onDrain: () => this.#onDrain(),
      onClose: () => this.destroy(),
    });
  }

  get inFlightCount(): number {
    return this.#inFlightCount;
  }

  get unsent(): UnsentUsage {
    return this.#responseQueue;
  }

  get isWaitingForClient(): boolean {
    return !this.#isPaused || this.#responseQueue.needsDrain;
  }

  resumeReading(): void {
    this.#readFrames();
  }

  #onData(chunk: Buffer): void {
    if (this.#state === 'sendingCommandOutput' || this.#state === 'closing' || this.#state === 'closed') return;
    this.#frames.push(chunk);
    this.#readFrames();
  }

  #onDrain(): void {
    this.#commandWriter?.onDrain();
    if (this.#state === 'sendingCommandOutput') return;
    this.#responseQueue.onDrain();
    this.#scheduleFlush();
  }

  onOpen(grant: ConnectResponse): void {
    this.#cancelTimeout();
    this.#state = 'open';
    this.#sessionId = Number(grant.sessionId);
    this.session = { sessionId: grant.sessionId, timeoutMs: grant.timeoutMs };
    this.#send({ kind: 'grant', grant, withReadOnlyFlag: this.#withReadOnlyFlag });
  }

  onReply(inFlight: InFlightRequest, result: Result<StatSource>, zxid: Zxid | undefined): void {
    const { request } = inFlight;
    if (request.op !== 'reconfig') return this.#sendReply(inFlight, result, zxid);
    const { replica } = this.#owner;
    const finishReconfig = (reconfigResult: Result<StatSource> | undefined): void => {
      if (this.#state !== 'reconfiguring') return;
      if (reconfigResult === undefined) return this.#closeGracefully();
      this.#state = 'open';
      this.#sendReply(inFlight, reconfigResult, replica.tree.stamp);
    };
    // Deferred, because a listener must not re-enter the replica.
    replica.runtime.clock.soon(() => void reconfigure(this.#owner, request, result).then(finishReconfig));
  }

  #sendReply(
    { xid, request, bytes, receivedMs }: InFlightRequest,
    result: Result<StatSource>,
    zxid: Zxid | undefined,
  ): void {
    if (this.#state === 'closed') return;
    const { stats, replica, budget } = this.#owner;
    const largeBytes = bytes > SMALL_REQUEST_BYTES ? bytes : 0;
    this.#inFlightCount--;
    this.#inFlightBytes -= bytes;
    this.#largeInFlightBytes -= largeBytes;
    budget.removeRequests(bytes, largeBytes);
    stats.outstanding--;
    const nowMs = this.#readingAtMs ?? replica.runtime.clock.monotonicMs();
    stats.latency.record(nowMs - receivedMs);
    if (isLoggedRequest(request)) stats.commitLatency.record(nowMs - receivedMs);
    this.stats.recordReply(request.op, xid, zxid, nowMs, nowMs - receivedMs);
    this.#send({ kind: 'reply', xid, zxid, request, result, bytes });
  }

  onEvent(event: WatchEvent, zxid: Zxid | undefined): void {
    this.#send({ kind: 'event', event, zxid });
  }

  onClose(reason: string, isExpired: boolean): void {
    this.#log('debug', reason);
    if (isExpired && this.#state === 'openingSession') {
      this.#send({ kind: 'grant', grant: EXPIRED_CONNECT_RESPONSE, withReadOnlyFlag: this.#withReadOnlyFlag });
    }
    this.#closeGracefully();
  }

  flush(): void {
    this.#isFlushScheduled = false;
    if (this.#state === 'closed') return;
    if (this.#responseQueue.flush()) this.#scheduleFlush();
    this.#recordSendProgress();
    if (this.#state === 'closing' && !this.#responseQueue.hasBacklog) this.socket.end();
    if (this.#isPaused && this.#state !== 'closing') this.#readFrames();
    else this.#updateMemoryUsage();
  }

  /** Does not rely on drain events: a write buffer that is refilled as it empties emits none. */
  #recordSendProgress(): void {
    const { sentBytes } = this.#responseQueue;
    if (sentBytes === this.#sentBytes) return;
    this.#sentBytes = sentBytes;
    if (this.#isUnsentCounted) this.#owner.budget.executionPool.recordProgress(this);
    // While the socket is paused, reading is the only progress that its client can make.
    if (this.#isPaused) this.#owner.budget.receivePool.recordProgress(this);
  }

  /** Closes the socket immediately. The session stays open, so the client can resume it. */
  destroy(): void {
    if (this.#state === 'closed') return;
    this.#state = 'closed';
    this.#cancelTimeout();
    this.#connection?.close();
    this.#commandWriter?.stop();
    this.socket.destroy();
    this.#owner.stats.outstanding -= this.#inFlightCount;
    this.#frames.close();
    this.#responseQueue.discard();
    this.#updateMemoryUsage();
    this.#owner.budget.removeRequests(this.#inFlightBytes, this.#largeInFlightBytes);
    this.#owner.budget.executionPool.remove(this);
    this.#owner.removeClient(this);
  }

  /** Synchronously handles every complete frame that the limits allow, then pauses or resumes the socket. */
  #readFrames(): void {
    const nowMs = (this.#readingAtMs = this.#owner.replica.runtime.clock.monotonicMs());
    try {
      if (this.#state === 'awaitingHandshake') this.#readHandshake();
      while (this.#canReadRequest() && this.#readRequest(nowMs));
    } catch (error) {
      if (!(error instanceof MalformedDataError)) throw error;
      this.#log('warn', `Closing a connection after a protocol error: ${error.message}`);
      this.#closeGracefully();
    } finally {
      this.#readingAtMs = undefined;
    }
    const isBlocked =
      this.#frames.isWaitingForAdmission || (this.#state !== 'awaitingHandshake' && !this.#canReadRequest());
    const shouldPause = isBlocked && this.#frames.hasInput;
    if (shouldPause && !this.#isPaused) this.socket.pause();
    if (!shouldPause && this.#isPaused) this.socket.resume();
    this.#isPaused = shouldPause;
    this.#updateMemoryUsage();
  }

  #canReadRequest(): boolean {
    if (this.#state !== 'open' || this.#responseQueue.hasBacklog) return false;
    // One request is always allowed, so that an overloaded server still receives every session's pings.
    return (
      this.#inFlightCount === 0 || (this.#inFlightBytes < MAX_IN_FLIGHT_BYTES && !this.#owner.budget.isUnderPressure)
    );
  }

  #readHandshake(): void {
    const firstBytes = this.#frames.peekLength();
    if (firstBytes === undefined) return;
    const output = runFourLetterCommand(firstBytes, this.#owner);
    if (output !== undefined) return this.#sendCommandOutput(output);
    const frame = this.#frames.readFrame();
    if (frame === undefined) return;
    this.#frames.releaseFrame();
    const handshake = readHandshake(frame);
    this.#withReadOnlyFlag = frame.remaining > 0;
    const requestsExtension = readExtensionMagic(frame);
    this.#state = 'openingSession';
    this.stats.received++;
    this.#owner.stats.received++;
    this.#connection = this.#owner.replica.openConnection(
      { ...handshake, requestsExtension },
      this,
      getSocketIdentities(this.socket),
    );
  }

  #sendCommandOutput(output: CommandOutput): void {
    this.#state = 'sendingCommandOutput';
    this.#cancelTimeout();
    this.#cancelTimeout = this.#startTimeout(
      COMMAND_RESPONSE_TIMEOUT_MS,
      `the output of a four-letter command was not read within ${COMMAND_RESPONSE_TIMEOUT_MS} ms`,
    );
    this.#commandWriter = new CommandResponseWriter(this.socket, this.#owner.replica.runtime.clock);
    this.#commandWriter.send(output).then(
      () => this.#state === 'sendingCommandOutput' && this.#closeGracefully(),
      (error: unknown) => this.abort(`a four-letter command failed: ${toError(error).message}`),
    );
  }

  /** Handles the next request. Returns false if it is incomplete, or must wait for the budget. */
  #readRequest(receivedMs: number): boolean {
    const { budget, replica } = this.#owner;
    const isDeferred = this.#frames.hasDeferredFrame;
    if (isDeferred && !budget.executionPool.tryAdmit(this)) return false;
    const frame = this.#frames.readFrame();
    if (frame === undefined) return false;
    const frameBytes = frame.remaining;
    const isLargeFrame = frameBytes > SMALL_REQUEST_BYTES;
    if (isLargeFrame && !isDeferred && !this.#admitOrDefer(frame, frameBytes)) return false;
    const xid = frame.readInt32();
    const request = readRequest(frame);
    const bytes = estimateRequestBytes(request, frameBytes, replica.tree, this.#sessionId);
    const isAdmitted = isLargeFrame || isDeferred || bytes <= SMALL_REQUEST_BYTES;
    if (!isAdmitted && !this.#admitOrDefer(frame, frameBytes)) return false;
    this.#frames.releaseFrame();
    this.#forwardRequest({ xid: request.op === 'ping' ? Xid.ping : xid, request, bytes, receivedMs });
    return true;
  }

  /** A request waits as its frame, because it is several times larger when decoded. */
  #admitOrDefer(frame: ByteReader, frameBytes: number): boolean {
    if (this.#owner.budget.executionPool.tryAdmit(this)) return true;
    frame.rewind(frameBytes - frame.remaining);
    this.#frames.deferFrame(frame);
    return false;
  }

  #forwardRequest(inFlight: InFlightRequest): void {
    const { request, bytes } = inFlight;
    if (request.op === 'invalid') this.#log('warn', `Rejecting an invalid request: ${request.reason}`);
    // No further request is read until the reconfig completes, which keeps the replies in order.
    if (request.op === 'reconfig') this.#state = 'reconfiguring';
    this.#inFlightCount++;
    this.#inFlightBytes += bytes;
    if (bytes > SMALL_REQUEST_BYTES) this.#largeInFlightBytes += bytes;
    this.#owner.budget.addRequest(bytes);
    this.stats.received++;
    this.#owner.stats.received++;
    this.#owner.stats.outstanding++;
    this.#connection?.send(request, inFlight);
  }

  #send(message: OutgoingMessage): void {
    if (this.#state === 'closed') return;
    this.stats.sent++;
    this.#owner.stats.sent++;
    this.#responseQueue.add(message);
    this.#scheduleFlush();
    // Counted now, because one batch can queue large replies for every connection before any is flushed.
    this.#updateMemoryUsage();
  }

  #scheduleFlush(): void {
    if (this.#isFlushScheduled) return;
    this.#isFlushScheduled = true;
    this.#owner.scheduleFlush(this);
  }

  #updateMemoryUsage(): void {
    const { exceedsAllowance } = this.#responseQueue;
    if (!exceedsAllowance && !this.#isUnsentCounted) return;
    this.#isUnsentCounted = exceedsAllowance;
    this.#owner.budget.updateUnsent(this);
  }

  /** Sends the queued replies, then closes the socket. */
  #closeGracefully(): void {
    if (this.#state === 'closed') return;
    this.#state = 'closing';
    this.#connection?.close();
    this.#cancelTimeout();
    this.#cancelTimeout = this.#startTimeout(
      GRACEFUL_CLOSE_TIMEOUT_MS,
      `the client did not read its final replies within ${GRACEFUL_CLOSE_TIMEOUT_MS} ms`,
    );
    this.#scheduleFlush();
  }

  #startTimeout(delayMs: number, reason: string): Cancel {
    return this.#owner.replica.runtime.clock.after(delayMs, () => this.abort(reason));
  }

  abort(reason: string): void {
    this.#log('warn', `Closing a connection: ${reason}`);
    this.destroy();
  }

  #log(level: 'debug' | 'warn', message: string): void {
    this.#owner.replica.runtime.logger[level]({ client: formatAddress(this.socket.remote) }, message);
  }
}

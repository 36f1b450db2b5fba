import type { Connection } from '../../model/connection.ts';
import { ConnectionLossError, ThrottledError } from '../../model/errors.ts';
import { findCzxidCheck } from '../../model/request.ts';
import type { Clock } from '../../runtime/clock.ts';
import { Fifo } from '../../util/fifo.ts';
import type { Chroot } from '../chroot.ts';
import { CzxidCheckUnsupportedError } from '../guard.ts';
import type { PendingRequest } from './pending-request.ts';

// Bounding the in-flight requests keeps heartbeats from waiting behind a long backlog.
const MAX_IN_FLIGHT_REQUESTS = 1000;
const MAX_IN_FLIGHT_BYTES = 4 * 1024 * 1024;
const MAX_QUEUED_REQUESTS = 250_000;
const MAX_QUEUED_BYTES = 256 * 1024 * 1024;
// A read whose reply causes the connection loss must not be retried indefinitely.
const MAX_SEND_COUNT = 3;

/** Sends requests in order, with a bounded number in flight, and buffers them while there is no connection. */
export class RequestQueue {
  readonly #clock: Clock;
  readonly #chroot: Chroot;
  readonly #queued = new Fifo<PendingRequest>();
  readonly #inFlight = new Fifo<PendingRequest>();
  #queuedBytes = 0;
  #inFlightBytes = 0;
  #connection: Connection<PendingRequest> | undefined;
  #supportsCzxidCheck = false;

  constructor(clock: Clock, chroot: Chroot) {
    this.#chroot = chroot;
    this.#clock = clock;
  }

  /** Throws a `ThrottledError` if a request of `sizeBytes` would exceed the queue's limits. */
  throwIfFull(sizeBytes: number): void {
    if (this.#queued.length < MAX_QUEUED_REQUESTS && this.#queuedBytes + sizeBytes <= MAX_QUEUED_BYTES) return;
    throw new ThrottledError(
      `The client's request queue is full: ${this.#queued.length} requests and ${this.#queuedBytes} bytes (limits ${MAX_QUEUED_REQUESTS} and ${MAX_QUEUED_BYTES}). Await some before making more.`,
    );
  }

  submit(pending: PendingRequest): void {
    this.#enqueue(pending);
    this.sendQueuedRequests();
  }

  /** Sends `pending` ahead of the queue. It is not tracked, so it is dropped if the connection ends. */
  sendPriorityRequest(pending: PendingRequest): void {
    pending.phase = 'priority';
    this.#send(pending);
  }

  /** Sends nothing until `sendQueuedRequests`, so that priority requests can go first. */
  attachConnection(connection: Connection<PendingRequest>, supportsCzxidCheck: boolean): void {
    this.#supportsCzxidCheck = supportsCzxidCheck;
    this.#connection = connection;
  }

  sendQueuedRequests(): void {
    while (
      this.#connection &&
      this.#inFlight.length < MAX_IN_FLIGHT_REQUESTS &&
      this.#inFlightBytes < MAX_IN_FLIGHT_BYTES
    ) {
      const pending = this.#queued.shift();
      if (pending === undefined) return;
      this.#queuedBytes -= pending.sizeBytes;
      if (pending.phase === 'cancelled') continue;
      // Checked here, because a queued request may be sent to another server than the one it was made for.
      const unsupportedCheck = this.#supportsCzxidCheck ? undefined : findCzxidCheck(pending.request);
      if (unsupportedCheck !== undefined) {
        pending.fail(new CzxidCheckUnsupportedError(this.#chroot.toClientPath(unsupportedCheck.path)));
        continue;
      }
      pending.phase = 'sent';
      this.#inFlight.push(pending);
      this.#inFlightBytes += pending.sizeBytes;
      this.#send(pending);
    }
  }

  onReply(pending: PendingRequest): void {
    if (pending.phase === 'priority') return;
    this.#inFlight.shift();
    this.#inFlightBytes -= pending.sizeBytes;
    this.sendQueuedRequests();
  }

  /**
   * Requeues the requests that can be sent on the next connection without breaking order. If a write is in flight, its
   * outcome is unknown, so this fails it, the reads before it (which might see its effect) and the writes after it.
   */
  detachConnection(reason: string): void {
    const error = new ConnectionLossError(`The connection was lost (${reason}). It is safe to retry the request.`);
    const requests = this.#drain().filter((pending) => pending.survivesReconnect);
    const lastSentWriteIndex = requests.findLastIndex((pending) => pending.isWrite && pending.phase === 'sent');
    for (const [index, pending] of requests.entries()) {
      // A sync returns no data, so it can't expose the effect of a later write.
      const maySeeLaterWrite = index < lastSentWriteIndex && pending.request.op !== 'sync';
      const mustFail = pending.isWrite
        ? lastSentWriteIndex >= 0
        : maySeeLaterWrite || pending.sendCount >= MAX_SEND_COUNT;
      if (mustFail) pending.fail(error);
      else this.#enqueue(pending);
    }
  }

  failAll(error: Error): void {
    for (const pending of this.#drain()) pending.fail(error);
  }

  /** Forgets the connection, and removes and returns all requests that are not cancelled, oldest first. */
  #drain(): PendingRequest[] {
    this.#connection = undefined;
    this.#queuedBytes = this.#inFlightBytes = 0;
    return [...this.#inFlight.drain(), ...this.#queued.drain()].filter((pending) => pending.phase !== 'cancelled');
  }

  #enqueue(pending: PendingRequest): void {
    pending.phase = 'queued';
    this.#queued.push(pending);
    this.#queuedBytes += pending.sizeBytes;
  }

  #send(pending: PendingRequest): void {
    pending.sendCount++;
    pending.sentAtMs = this.#clock.monotonicMs();
    pending.sentAtWallMs = this.#clock.wallMs();
    this.#connection?.send(pending.request, pending);
  }
}

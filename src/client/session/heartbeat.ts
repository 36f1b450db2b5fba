import { ANY_VERSION, type Request } from '../../model/request.ts';
import type { Cancel, Clock } from '../../runtime/clock.ts';
import { splitIntoChunks } from '../../util/chunks.ts';
import { HoldWatchScheduler } from './hold-watch-scheduler.ts';
import type { Lease } from './lease.ts';
import { InternalRequest } from './pending-request.ts';
import type { RequestQueue } from './request-queue.ts';

const HEARTBEATS_PER_TIMEOUT = 6;
// This many checks fit in one request, even with paths of the maximum length.
const CHECKS_PER_MULTI = 64;

/** The ephemeral znode of a hold, as the heartbeat tracks it. */
export interface HeldZnode {
  readonly serverPath: string;
  readonly token: bigint;
  /** Called once, if the hold is not short: it should then watch the znode. */
  startWatch(): void;
  /** Called once the remaining lease is long enough for the hold to start. */
  onConfirmed(): void;
  /** `isDeleted` is true if the znode no longer exists, or will be deleted with its session. */
  onLost(reason: string, isDeleted: boolean, cause?: Error): void;
}

function createHeartbeatRequest(znodes: readonly HeldZnode[]): Request {
  if (znodes.length === 0) return { op: 'ping' };
  return {
    op: 'multi',
    operations: znodes.map(({ serverPath }) => ({ op: 'check', path: serverPath, version: ANY_VERSION })),
  };
}

/**
 * Keeps the session alive, and ends the holds when the lease expires. Without holds it sends pings. With holds it sends
 * a multi that checks their znodes, because only a committed write extends the lease.
 */
export class Heartbeat {
  readonly #clock: Clock;
  readonly #requestQueue: RequestQueue;
  readonly #lease: Lease;
  readonly #watchScheduler: HoldWatchScheduler;
  readonly #confirmedZnodes = new Set<HeldZnode>();
  readonly #unconfirmedZnodes = new Set<HeldZnode>();
  #timeoutMs = 0;
  /** Undefined while a heartbeat is in flight, and while stopped. */
  #cancelHeartbeatTimer: Cancel | undefined;
  #cancelLeaseTimer: Cancel | undefined;
  #isRunning = false;

  constructor(clock: Clock, requestQueue: RequestQueue, lease: Lease) {
    this.#clock = clock;
    this.#requestQueue = requestQueue;
    this.#lease = lease;
    this.#watchScheduler = new HoldWatchScheduler(clock);
  }

  start(timeoutMs: number): void {
    this.#timeoutMs = timeoutMs;
    this.#isRunning = true;
    // Restarts the lease timer, because the new session timeout may be shorter than the previous one.
    this.#cancelLeaseTimer?.();
    this.#cancelLeaseTimer = undefined;
    // Resuming a session extends the lease only once a write has committed, so send one at once if there are holds.
    this.#scheduleHeartbeat(this.#getHeldZnodes().length > 0);
  }

  stop(): void {
    this.#isRunning = false;
    this.#cancelHeartbeatTimer?.();
    this.#cancelHeartbeatTimer = undefined;
  }

  /** Confirms `znode` at once if more than a third of the timeout remains on the lease, and otherwise after a heartbeat. */
  addZnode(znode: HeldZnode): void {
    this.#unconfirmedZnodes.add(znode);
    this.#watchScheduler.add(znode);
    if (this.#lease.remainingMs > this.#timeoutMs / 3) this.#confirmZnodes();
    else if (this.#cancelHeartbeatTimer) this.#sendHeartbeat();
  }

  removeZnode(znode: HeldZnode): void {
    this.#confirmedZnodes.delete(znode);
    this.#unconfirmedZnodes.delete(znode);
    this.#watchScheduler.remove(znode);
  }

  /** Ends every confirmed hold if the lease has expired. */
  checkLease(): void {
    if (this.#lease.remainingMs > 0 || this.#confirmedZnodes.size === 0) return;
    const reason = `its lease expired before a heartbeat confirmed the session (session timeout ${this.#timeoutMs} ms)`;
    for (const znode of [...this.#confirmedZnodes]) znode.onLost(reason, false);
  }

  /** Ends the holds on `serverPath`, which the server has reported as missing. With a `token`, only the holds that have it. */
  onZnodeMissing(serverPath: string, token: bigint | undefined): void {
    for (const znode of this.#getHeldZnodes()) {
      if (znode.serverPath === serverPath && (token === undefined || znode.token === token))
        znode.onLost('its znode was deleted', true);
    }
  }

  /** Ends every hold. */
  onSessionEnded(cause: Error): void {
    this.#watchScheduler.cancelTimer();
    this.#cancelLeaseTimer?.();
    this.#cancelLeaseTimer = undefined;
    for (const znode of this.#getHeldZnodes()) znode.onLost('its session ended', true, cause);
  }

  #getHeldZnodes(): HeldZnode[] {
    return [...this.#confirmedZnodes, ...this.#unconfirmedZnodes];
  }

  #confirmZnodes(): void {
    for (const znode of this.#unconfirmedZnodes) {
      this.#confirmedZnodes.add(znode);
      znode.onConfirmed();
    }
    this.#unconfirmedZnodes.clear();
    this.#startLeaseTimer();
  }

  #startLeaseTimer(): void {
    if (this.#confirmedZnodes.size === 0) return;
    this.#cancelLeaseTimer ??= this.#clock.after(this.#lease.remainingMs, () => {
      this.#cancelLeaseTimer = undefined;
      this.checkLease();
      this.#startLeaseTimer();
    });
  }

  #scheduleHeartbeat(isImmediate: boolean): void {
    const intervalMs = this.#timeoutMs / HEARTBEATS_PER_TIMEOUT;
    this.#cancelHeartbeatTimer = this.#clock.after(isImmediate ? 0 : intervalMs, () => this.#sendHeartbeat());
    if (this.#lease.remainingMs > intervalMs) this.#confirmZnodes();
    else this.#startLeaseTimer();
  }

  #sendHeartbeat(): void {
    this.#cancelHeartbeatTimer?.();
    this.#cancelHeartbeatTimer = undefined;
    // The lease timer does not detect a step of the wall clock.
    this.checkLease();
    if (!this.#isRunning) return;
    const znodes = this.#getHeldZnodes();
    const chunks = znodes.length === 0 ? [[]] : splitIntoChunks(znodes, CHECKS_PER_MULTI);
    let pendingChunkCount = chunks.length;
    const sendChunk = (chunk: readonly HeldZnode[]): void => {
      const request = new InternalRequest(createHeartbeatRequest(chunk), (result) => {
        const failedZnode = result.kind === 'multiError' ? chunk[result.index] : undefined;
        if (failedZnode !== undefined && result.kind === 'multiError') {
          const isDeleted = result.code === 'NO_NODE';
          const reason = isDeleted ? 'its znode was deleted' : `the check of its znode failed with ${result.code}`;
          failedZnode.onLost(reason, isDeleted);
          if (this.#isRunning) sendChunk(chunk.filter((znode) => znode !== failedZnode));
        } else if (--pendingChunkCount === 0 && this.#isRunning) {
          // A ping does not extend the lease, so a hold that was added while one was in flight needs another heartbeat.
          this.#scheduleHeartbeat(znodes.length === 0 && this.#unconfirmedZnodes.size > 0);
        }
      });
      this.#requestQueue.sendPriorityRequest(request);
    };
    for (const chunk of chunks) sendChunk(chunk);
  }
}

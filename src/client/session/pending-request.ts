import { isLoggedRequest, type Request } from '../../model/request.ts';
import type { Result } from '../../model/result.ts';
import type { Stat } from '../../model/stat.ts';

/** A request that is queued or awaiting its reply. */
export abstract class PendingRequest {
  readonly request: Request;
  /** The approximate encoded size. */
  readonly sizeBytes: number;
  /** A `priority` request has bypassed the queue. A `cancelled` one failed before it was sent. */
  phase: 'queued' | 'sent' | 'priority' | 'cancelled' = 'queued';
  sendCount = 0;
  sentAtMs = 0;
  sentAtWallMs = 0;
  /** Whether the request may be sent on a later connection of its session. */
  abstract readonly survivesReconnect: boolean;

  constructor(request: Request, sizeBytes: number) {
    this.request = request;
    this.sizeBytes = sizeBytes;
  }

  /** Whether it may change state, and so must never be sent twice. */
  get isWrite(): boolean {
    return this.isQuorumWrite || this.request.op === 'reconfig';
  }

  /**
   * Whether a successful reply proves that a quorum committed the request. A sync goes through the log on quorate's
   * servers, but not on Apache ZooKeeper.
   */
  get isQuorumWrite(): boolean {
    return isLoggedRequest(this.request) && this.request.op !== 'sync';
  }

  abstract onResult(result: Result<Stat>): void;
  /** Ends the wait for a reply. */
  abstract fail(reason: unknown): void;
}

/** A request that the client makes itself. It is dropped with its connection, because its sender restarts on the next. */
export class InternalRequest extends PendingRequest {
  readonly onResult: (result: Result<Stat>) => void;
  readonly survivesReconnect = false;

  constructor(request: Request, onResult: (result: Result<Stat>) => void = () => undefined) {
    super(request, 0);
    this.onResult = onResult;
  }

  fail(): void {
    this.phase = 'cancelled';
  }
}

import type { Zxid } from '../../model/zxid.ts';
import { DurationHistogram, DurationStats } from './duration-stats.ts';

/** The statistics that `srst` and `crst` reset. */
class PacketStats {
  received = 0;
  sent = 0;
  latency = new DurationStats();

  reset(): void {
    this.received = 0;
    this.sent = 0;
    this.latency = new DurationStats();
  }
}

/** The statistics of all of one server's connections. */
export class ServerStats extends PacketStats {
  /** Requests received that have no reply yet. */
  outstanding = 0;
  /** Connections closed on accept because of a connection limit. */
  rejectedConnections = 0;
  /** The time from receiving a write to its reply. Never reset. */
  readonly commitLatency = new DurationHistogram();
}

/** The statistics of one connection. */
export class ConnectionStats extends PacketStats {
  lastOp = '';
  lastXid = -1;
  lastZxid: Zxid | undefined;
  lastReplyAtMs = 0;
  lastLatencyMs = 0;

  recordReply(op: string, xid: number, zxid: Zxid | undefined, nowMs: number, latencyMs: number): void {
    this.latency.record(latencyMs);
    this.lastOp = op;
    if (xid >= 0) this.lastXid = xid;
    this.lastZxid = zxid;
    this.lastReplyAtMs = nowMs;
    this.lastLatencyMs = latencyMs;
  }
}

import type { QuorumMembership } from '../format/quorum-membership.ts';

export interface ProtocolSettings {
  readonly id: number;
  /** The `members` option. Quorums are computed from the stored membership, not from this. */
  readonly configuredMembership: QuorumMembership;
  readonly silenceTimeoutMs: number;
  readonly syncTimeoutMs: number;
  /** How long a leadership transfer waits for in-flight entries to commit. */
  readonly transferTimeoutMs: number;
  /** The maximum size of the applied records cached in memory for lagging followers. */
  readonly cacheBytes: number;
  /** The flow-control window: the maximum bytes in flight to one disk, the leader's or a follower's. */
  readonly windowBytes: number;
  /** The maximum bytes in the proposal queue, or in the send queue of one link. */
  readonly maxQueuedBytes: number;
  /** An epoch ends before its zxid counter reaches this value. */
  readonly maxCounter: number;
  /** Whether the first epoch comes from the clock, so that zxids exceed those of an ensemble whose data was lost. */
  readonly usesClockEpoch: boolean;
}

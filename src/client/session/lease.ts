import type { Clock } from '../../runtime/clock.ts';
import { Fifo } from '../../util/fifo.ts';

// The lease as a fraction of the session timeout. The rest is a margin for clock drift.
const LEASE_RATIO = 0.9;
const SAMPLES_PER_TIMEOUT = 64;

/** When a request was sent, by the monotonic clock and by the wall clock. */
export interface SendTime {
  readonly sentAtMs: number;
  readonly sentAtWallMs: number;
}

const NEVER_SENT: SendTime = { sentAtMs: -Infinity, sentAtWallMs: -Infinity };

interface RoundTripSample extends SendTime {
  readonly repliedAtMs: number;
}

/**
 * Computes how long the session is certain to stay alive.
 *
 * A reply alone does not prove that the session was renewed. A follower that is partitioned from its leader still
 * replies, and a follower reports its active sessions only every half tick, which is at most a quarter of the session
 * timeout. So a request is confirmed once a write, sent at least a third of the timeout after its reply, has committed
 * on the same connection. The lease runs from the send time of the newest confirmed request.
 */
export class Lease {
  readonly #clock: Clock;
  readonly #unconfirmedSamples = new Fifo<RoundTripSample>();
  #confirmedSendTime = NEVER_SENT;
  /** The session timeout that is certain to apply from `#confirmedSendTime`. */
  #confirmedTimeoutMs = 0;
  #unconfirmedHandshake: SendTime | undefined;
  #nextSampleAtMs = -Infinity;
  #timeoutMs = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Reads both clocks, because the monotonic clock stops while the host is suspended. */
  get remainingMs(): number {
    const { sentAtMs, sentAtWallMs } = this.#confirmedSendTime;
    const elapsedMs = Math.max(this.#clock.monotonicMs() - sentAtMs, this.#clock.wallMs() - sentAtWallMs);
    return LEASE_RATIO * this.#confirmedTimeoutMs - elapsedMs;
  }

  /**
   * Creating a session is a write, so its handshake is confirmed at once. Resuming one on Apache ZooKeeper involves
   * only the leader, which may have been deposed, so that handshake is confirmed when any later write commits.
   */
  onSessionGranted(handshakeSendTime: SendTime, timeoutMs: number, isResumed: boolean): void {
    this.#unconfirmedSamples.drain();
    this.#timeoutMs = timeoutMs;
    if (!isResumed) return this.#confirmHandshake(handshakeSendTime);
    this.#unconfirmedHandshake = handshakeSendTime;
    this.#confirmedTimeoutMs = Math.min(this.#confirmedTimeoutMs, timeoutMs);
  }

  revoke(): void {
    this.#unconfirmedSamples.drain();
    this.#confirmHandshake(NEVER_SENT);
  }

  onReply(sendTime: SendTime, nowMs: number, isCommittedWrite: boolean): void {
    const samples = this.#unconfirmedSamples;
    if (nowMs >= this.#nextSampleAtMs) {
      this.#nextSampleAtMs = nowMs + this.#timeoutMs / SAMPLES_PER_TIMEOUT;
      samples.push({ sentAtMs: sendTime.sentAtMs, sentAtWallMs: sendTime.sentAtWallMs, repliedAtMs: nowMs });
      if (samples.length > SAMPLES_PER_TIMEOUT) samples.shift();
    }
    if (!isCommittedWrite) return;
    if (this.#unconfirmedHandshake !== undefined) this.#confirmHandshake(this.#unconfirmedHandshake);
    const cutoffMs = sendTime.sentAtMs - this.#timeoutMs / 3;
    while ((samples.at(0)?.repliedAtMs ?? Infinity) <= cutoffMs) {
      this.#confirmedSendTime = samples.shift() as RoundTripSample;
    }
  }

  #confirmHandshake(sendTime: SendTime): void {
    this.#confirmedSendTime = sendTime;
    this.#confirmedTimeoutMs = this.#timeoutMs;
    this.#unconfirmedHandshake = undefined;
  }
}

import { compareZxids, type Zxid } from '../../../src/model/zxid.ts';
import type { MessageOfType } from '../format/messages.ts';
import type { LearnerSender } from './learner-sender.ts';

/** The fields of every phase from the acknowledgement of NEWLEADER onward. */
export interface SyncedPhase {
  readonly sender: LearnerSender;
  /** The learner's last durable zxid. */
  ackedZxid: Zxid;
}

/** A learner moves through these phases in order. Only a learner that needs repair enters the three repair phases. */
type LearnerPhase =
  // Discovery: FOLLOWERINFO received, LEADERINFO sent, ACKEPOCH received.
  | { readonly kind: 'connected' }
  | { readonly kind: 'epochSent' }
  | { readonly kind: 'epochAcked'; readonly epochAck: MessageOfType<'ackEpoch'> }
  // Synchronisation, until NEWLEADER is acknowledged.
  | { readonly kind: 'syncing'; readonly sender: LearnerSender }
  // Repair, until the learner's own notification confirms that it has saved the repaired state.
  | (SyncedPhase & { readonly kind: 'needsBarrier' })
  | (SyncedPhase & { readonly kind: 'awaitingBarrier'; readonly barrierZxid: Zxid })
  | (SyncedPhase & { readonly kind: 'repairSent' })
  // Broadcast. The learner serves clients after UPTODATE, and stops forwarding when paused for a leadership transfer.
  | (SyncedPhase & { readonly kind: 'synced' })
  | (SyncedPhase & { readonly kind: 'upToDate' })
  | (SyncedPhase & { readonly kind: 'paused' });

/** The leader's state for the current attempt of one follower or observer. */
export class Learner {
  readonly id: number;
  readonly info: MessageOfType<'followerInfo'>;
  phase: LearnerPhase = { kind: 'connected' };
  /** Time without a message other than `forward` from it, while it is not up to date or has bytes in flight. */
  stalledMs = 0;
  /** Whether it took part in a discovery with every voter, after which a copy needs no repair barrier. */
  isVerified = false;

  constructor(id: number, info: MessageOfType<'followerInfo'>) {
    this.id = id;
    this.info = info;
  }

  get hasAckedEpoch(): boolean {
    return this.phase.kind !== 'connected' && this.phase.kind !== 'epochSent';
  }

  /** Undefined until synchronisation starts. */
  get sender(): LearnerSender | undefined {
    return 'sender' in this.phase ? this.phase.sender : undefined;
  }

  /** Undefined until it has acknowledged NEWLEADER. */
  get ackedZxid(): Zxid | undefined {
    return 'ackedZxid' in this.phase ? this.phase.ackedZxid : undefined;
  }

  /** A learner that is being repaired counts in no quorum. */
  get isRepairing(): boolean {
    return this.info.repairing && this.phase.kind !== 'synced' && !this.isUpToDate;
  }

  get isUpToDate(): boolean {
    return this.phase.kind === 'upToDate' || this.isPaused;
  }

  get isPaused(): boolean {
    return this.phase.kind === 'paused';
  }

  hasAcked(zxid: Zxid): boolean {
    const { ackedZxid } = this;
    return ackedZxid !== undefined && compareZxids(ackedZxid, zxid) >= 0;
  }

  /** Records that its log is durable through `zxid`. The first acknowledgement, of NEWLEADER, ends synchronisation. */
  recordAck(zxid: Zxid): void {
    const { phase } = this;
    if ('ackedZxid' in phase) phase.ackedZxid = zxid;
    else if (phase.kind === 'syncing') {
      this.phase = { kind: this.info.repairing ? 'needsBarrier' : 'synced', sender: phase.sender, ackedZxid: zxid };
    }
  }
}

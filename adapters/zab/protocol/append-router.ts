import { encodeEntryBatches, type EntryBatch } from '../format/log-record.ts';
import type { MembershipTracker } from './membership-tracker.ts';
import type { ReplicationContext, RoleContext } from './role-context.ts';
import type { Role } from './role.ts';

interface AppendRouterContext extends RoleContext, Pick<ReplicationContext, 'sink' | 'startElection'> {
  readonly role: Role;
  readonly membershipTracker: MembershipTracker;
}

/** The entries appended during a leadership transfer, which wait for the next leader. */
interface TransferBuffer {
  readonly batches: EntryBatch[];
  byteCount: number;
  ageMs: number;
  /** Whether all earlier entries have committed, so that these can follow them without a gap. */
  isReleased: boolean;
}

// The buffer is kept for one `transferTimeoutMs` for each of draining, election, discovery and synchronisation.
const TRANSFER_STAGE_COUNT = 4;

/**
 * Reports availability to the sink, and routes the sink's entries to the role that was last reported as serving.
 * Entries pass from one role to the next only in a leadership transfer, which the sink observes only as latency.
 */
export class AppendRouter {
  readonly #context: AppendRouterContext;
  /** The role last reported to the sink as serving. Undefined while the sink's status is `unavailable`. */
  #servingRole: Role | undefined;
  #buffer: TransferBuffer | undefined;

  constructor(context: AppendRouterContext) {
    this.#context = context;
  }

  append(entries: readonly Uint8Array[]): void {
    for (const batch of encodeEntryBatches(entries)) this.#routeBatch(batch);
  }

  /** Buffers subsequent entries. Returns false if the current role is not serving the sink. */
  pauseAppends(): boolean {
    if (this.#servingRole !== this.#context.role) return false;
    this.#buffer ??= { batches: [], byteCount: 0, ageMs: 0, isReleased: false };
    return true;
  }

  /** Allows the buffered entries to be sent to the next leader. */
  releaseAppends(): void {
    if (this.#buffer) this.#buffer.isReleased = true;
  }

  onTick(elapsedMs: number): void {
    const timeoutMs = TRANSFER_STAGE_COUNT * this.#context.settings.transferTimeoutMs;
    if (this.#buffer && (this.#buffer.ageMs += elapsedMs) > timeoutMs) {
      this.#discardBuffer(`the leadership transfer did not finish within ${timeoutMs} ms`);
    }
  }

  /** Gives an unavailable sink a `reason` to report to its clients. */
  reportUnavailable(reason: string): void {
    if (!this.#servingRole) this.#context.sink.onStatus('unavailable', reason);
  }

  /** Switches to the current role and reports any status change to the sink. Returns false if nothing changed. */
  updateStatus(): boolean {
    const { role, sink, membershipTracker, effects, state } = this.#context;
    const previousRole = this.#servingRole;
    const buffer = this.#buffer;
    if (previousRole === role) return false;
    if (previousRole && !buffer?.isReleased) {
      this.#servingRole = this.#buffer = undefined;
      sink.onStatus('unavailable');
      return true;
    }
    if (!role.isServing || membershipTracker.isRemoved) return false;
    this.#servingRole = role;
    this.#buffer = undefined;
    const status = role.peerState === 'leading' ? 'leading' : 'following';
    effects.log('info', `Now ${status}`, { leader: role.leaderId, epoch: state.currentEpoch });
    membershipTracker.recordJoin();
    for (const batch of buffer?.batches ?? []) this.#routeBatch(batch);
    if (status !== previousRole?.peerState) sink.onStatus(status);
    return true;
  }

  #routeBatch(batch: EntryBatch): void {
    const buffer = this.#buffer;
    if (buffer) {
      const { maxQueuedBytes } = this.#context.settings;
      buffer.batches.push(batch);
      if ((buffer.byteCount += batch.body.length) > maxQueuedBytes) {
        this.#discardBuffer(`the entries buffered for a leadership transfer exceed ${maxQueuedBytes} bytes`);
      }
    } else if (this.#servingRole === this.#context.role) this.#servingRole.append(batch);
  }

  /** Dropping entries leaves a gap, so the serving role must end and the sink must become unavailable. */
  #discardBuffer(reason: string): void {
    this.#buffer = undefined;
    if (this.#servingRole === this.#context.role) this.#context.startElection(reason);
  }
}

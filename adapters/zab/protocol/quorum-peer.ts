import { formatZxid } from '../../../src/model/zxid.ts';
import type { LogSink } from '../../../src/replication/adapter.ts';
import { type LogRecord } from '../format/log-record.ts';
import type { Message, Notification } from '../format/messages.ts';
import type { QuorumMembership } from '../format/quorum-membership.ts';
import type { SnapshotHeader } from '../format/snapshot-parts.ts';
import { AppendRouter } from './append-router.ts';
import { findEnsembleMismatch, trySwitchEnsemble } from './bootstrap.ts';
import { DiskMonitor } from './disk-monitor.ts';
import type { DiskRequest, Effects } from './effects.ts';
import { Election } from './election.ts';
import { Follower } from './follower.ts';
import type { HardState, JoinState } from './hard-state.ts';
import type { History } from './history.ts';
import { Leader } from './leader.ts';
import { MembershipTracker } from './membership-tracker.ts';
import { getVoterIds } from './membership.ts';
import { MigrationTracker } from './migration-tracker.ts';
import type { ProtocolSettings } from './protocol-settings.ts';
import { ReconfigTracker } from './reconfig-tracker.ts';
import type { ElectionContext, ReplicationContext } from './role-context.ts';
import type { Role } from './role.ts';

/** The result of recovery from a server's data directory. */
export interface RecoveredState {
  readonly state: HardState;
  readonly history: History;
  /** Whether the log is unusable, so that only a snapshot from a leader can replace it. */
  readonly needsSnapshot: boolean;
  /** Whether recovery migrated a version 1 state file. */
  readonly wasMigrated?: boolean;
}

/**
 * One server's protocol state machine. It does no I/O and reads no clock: events enter through the `on` methods and
 * completion callbacks, and I/O is requested through {@link Effects}. It owns the state that outlives a role.
 * Roles see it only as an {@link ElectionContext} or a {@link ReplicationContext}, which document the shared members.
 */
export class QuorumPeer implements ElectionContext, ReplicationContext {
  readonly id: number;
  readonly settings: ProtocolSettings;
  readonly effects: Effects;
  readonly sink: LogSink;
  readonly history: History;
  state: HardState;
  needsSnapshot: boolean;
  readonly wasMigrated: boolean;
  readonly notifications = new Map<number, Notification>();
  readonly appendRouter: AppendRouter = new AppendRouter(this);
  readonly membershipTracker: MembershipTracker = new MembershipTracker(this);
  readonly reconfigTracker: ReconfigTracker = new ReconfigTracker(this);
  role: Role;
  isClosing = false;

  readonly #linkedPeerIds = new Set<number>();
  readonly #diskMonitor: DiskMonitor;
  readonly #migrationTracker: MigrationTracker;
  /** The applied membership last reported to the peers and to both trackers. */
  #reportedMembership: QuorumMembership | undefined;
  #followAttemptCount = 0;
  /** Whether records have been stored or applied since the last commit marker written on an idle disk. */
  #needsCommitMarker = false;

  constructor(settings: ProtocolSettings, effects: Effects, sink: LogSink, recovered: RecoveredState) {
    this.id = settings.id;
    this.settings = settings;
    this.effects = effects;
    this.sink = sink;
    this.history = recovered.history;
    this.state = recovered.state;
    this.needsSnapshot = recovered.needsSnapshot;
    this.wasMigrated = recovered.wasMigrated ?? false;
    this.#migrationTracker = new MigrationTracker(this);
    this.#diskMonitor = new DiskMonitor(settings.silenceTimeoutMs);
    this.role = new Election(this);
  }

  get notification(): Notification {
    const { currentEpoch, repairing, isCopy, incarnation, isSeeded, joinedAtZxid, bootstrapRecord, origin } =
      this.state;
    return {
      type: 'notification',
      peerState: this.role.peerState,
      leader: this.role.leaderId,
      currentEpoch,
      last: this.history.durable,
      repairing: repairing || isCopy,
      incarnation,
      isSeeded,
      hasJoined: joinedAtZxid !== undefined,
      voters: getVoterIds(this.history.membership),
      membership: this.history.appliedMembership,
      bootstrapRecord,
      origin,
      isCopy: isCopy && !repairing,
      migrationRecord: this.#migrationTracker.record,
    };
  }

  /** Whether any peer's latest notification names this server as its leader. */
  get hasFollowers(): boolean {
    return this.notifications.values().some(({ leader }) => leader === this.id);
  }

  onLinkUp(peerId: number): void {
    this.#linkedPeerIds.add(peerId);
    this.effects.send(peerId, this.notification);
  }

  onLinkDown(peerId: number): void {
    this.#linkedPeerIds.delete(peerId);
    this.notifications.delete(peerId);
    this.role.onNotification(peerId, undefined);
  }

  onMessage(peerId: number, message: Message): void {
    if (message.type === 'notification') {
      this.notifications.set(peerId, message);
      if (this.#validatePeer(peerId, message)) this.role.onNotification(peerId, message);
    } else if (this.notifications.get(peerId)?.bootstrapRecord) this.role.onMessage(peerId, message);
  }

  /** `elapsedMs` excludes any time for which the event loop was blocked. */
  onTick(elapsedMs: number): void {
    this.role.onTick(elapsedMs);
    this.appendRouter.onTick(elapsedMs);
    this.reconfigTracker.settleRequests(elapsedMs);
    this.membershipTracker.onTick(elapsedMs);
    const diskStatus = this.#diskMonitor.onTick(elapsedMs);
    if (diskStatus === 'stalled' && this.role.peerState !== 'draining') {
      this.startElection(`no disk write completed within silenceTimeoutMs (${this.settings.silenceTimeoutMs} ms)`);
    } else if (diskStatus === 'idle' && this.#needsCommitMarker) {
      this.#needsCommitMarker = false;
      this.write({ kind: 'commitMarker' });
    }
  }

  /** Advances the current role. Call after handling events and before flushing their effects. */
  advance(wallMs: number): void {
    let advancedRole: Role;
    // If the role ends here, its successor may be able to advance immediately.
    do {
      advancedRole = this.role;
      advancedRole.advance(wallMs);
    } while (advancedRole !== this.role);
  }

  /** Delivers one record, membership or status change to the sink. Returns false if nothing is pending. */
  deliverNext(): boolean {
    if (this.isClosing) return false;
    const hasApplied = this.history.applyNext(this.sink);
    this.#needsCommitMarker ||= hasApplied;
    if (this.#reportedMembership === this.history.appliedMembership) {
      return hasApplied || this.appendRouter.updateStatus();
    }
    this.#reportedMembership = this.history.appliedMembership;
    this.broadcastNotification();
    if (this.role.isServing) this.membershipTracker.recordJoin();
    this.reconfigTracker.settleRequests(0);
    return true;
  }

  startElection(reason: string): void {
    this.effects.log('info', `Starting leader election: ${reason}`, { last: formatZxid(this.history.last) });
    this.#setRole(new Election(this));
  }

  becomeFollower(leaderId: number): void {
    this.#setRole(new Follower(this, leaderId, ++this.#followAttemptCount));
  }

  becomeCandidate(): void {
    this.#setRole(new Leader(this));
  }

  joinEnsemble(joinState: JoinState): void {
    const { origin, bootstrapRecord } = this.state;
    if (origin && !bootstrapRecord && joinState.repairing) {
      const message =
        'Joining an ensemble that was already bootstrapped from the same backup and may have later writes';
      this.effects.log('warn', message, {});
    }
    this.saveState(joinState);
    this.startElection(joinState.repairing ? 'joined an ensemble and needs its data' : 'bootstrapped an ensemble');
  }

  /** Starts closing. Returns true if a leadership transfer must finish before the server stops. */
  beginClose(): boolean {
    this.isClosing = true;
    this.reconfigTracker.close();
    if (this.role.peerState !== 'leading' || !this.hasFollowers) return false;
    this.role.transferLeadership?.();
    return true;
  }

  broadcastNotification(): void {
    const { notification } = this;
    for (const peerId of this.#linkedPeerIds) this.effects.send(peerId, notification);
  }

  disconnect(peerId: number, reason: string): void {
    this.effects.disconnect(peerId, reason);
    this.onLinkDown(peerId);
  }

  bindToCurrentRole(task: () => void): () => void {
    const role = this.role;
    return () => {
      if (role === this.role) task();
    };
  }

  write(request: DiskRequest, done?: () => void): void {
    this.#diskMonitor.onWriteStarted();
    this.effects.write(request, () => {
      this.#diskMonitor.onWriteCompleted();
      done?.();
    });
  }

  saveState(change: Partial<HardState>, done?: () => void): void {
    const onSaved = done && this.bindToCurrentRole(done);
    this.write({ kind: 'state', change }, () => {
      this.state = { ...this.state, ...change };
      if (change.bootstrapRecord) {
        this.history.setInitialMembership(change.bootstrapRecord.membership);
        for (const [peerId, notification] of this.notifications) this.#validatePeer(peerId, notification);
      }
      onSaved?.();
    });
  }

  appendRecord(record: LogRecord, done?: () => void): void {
    this.history.append(record);
    this.write({ kind: 'append', record }, () => {
      this.history.durable = record.last;
      this.#needsCommitMarker = true;
      done?.();
    });
  }

  installSnapshot(header: SnapshotHeader, done: () => void): void {
    this.write({ kind: 'install', at: header.position }, () => {
      this.history.restore(header);
      this.needsSnapshot = false;
      done();
    });
  }

  #setRole(role: Role): void {
    this.role = role;
    this.broadcastNotification();
    role.start();
  }

  /** Returns false after disconnecting a peer of another ensemble. This server may then switch to that ensemble. */
  #validatePeer(peerId: number, notification: Notification): boolean {
    const mismatch = findEnsembleMismatch(this, notification);
    if (mismatch === undefined) {
      if (this.state.bootstrapRecord && notification.bootstrapRecord) {
        this.membershipTracker.onPeerMembership(notification.membership);
      }
      this.#migrationTracker.onNotification(peerId, notification);
      return true;
    }
    const joinState = this.role.peerState === 'looking' ? trySwitchEnsemble(this, notification) : undefined;
    this.disconnect(peerId, mismatch);
    if (joinState) this.joinEnsemble(joinState);
    return false;
  }
}

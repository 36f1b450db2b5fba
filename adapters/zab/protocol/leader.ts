import { getNextEpoch } from '../../../src/model/clock-epoch.ts';
import { formatZxid, compareZxids, type Zxid } from '../../../src/model/zxid.ts';
import { invariant } from '../../../src/util/invariant.ts';
import { isValidEntryBatch, LOG_START, type EntryBatch } from '../format/log-record.ts';
import type { Message, MessageOfType, Notification, ReconfigResult } from '../format/messages.ts';
import { compareHistories, hasQuorumSupport, hasUnanimousSupport } from './election.ts';
import { LeadershipTransfer } from './leadership-transfer.ts';
import { LearnerSender } from './learner-sender.ts';
import { Learner, type SyncedPhase } from './learner.ts';
import { getQuorumZxid, getVoterIds, isQuorum, isVoter } from './membership.ts';
import { ProposalQueue } from './proposal-queue.ts';
import { ReconfigCoordinator } from './reconfig-coordinator.ts';
import type { ReplicationContext } from './role-context.ts';
import type { Role } from './role.ts';

const MAX_EPOCH = 2 ** 31 - 1;

type LeaderPhase = 'choosingEpoch' | 'savingEpoch' | 'discovering' | 'synchronising' | 'established';

/** One attempt to lead one epoch: discovery, synchronisation, then broadcast. */
export class Leader implements Role {
  readonly leaderId: number;
  readonly #context: ReplicationContext;
  readonly #learners = new Map<number, Learner>();
  readonly #proposer: ProposalQueue;
  readonly #reconfigCoordinator: ReconfigCoordinator;
  #phase: LeaderPhase = 'choosingEpoch';
  #epoch = 0;
  /** The last zxid of the epoch's initial history. */
  #initialZxid: Zxid = LOG_START;
  #transfer: LeadershipTransfer | undefined;
  #stalledMs = 0;
  /** Whether discovery needs every voter, because there is no quorum without those that run on copies. */
  #needsAllVoters = false;

  constructor(context: ReplicationContext) {
    this.#context = context;
    this.leaderId = context.id;
    this.#proposer = new ProposalQueue(context);
    this.#reconfigCoordinator = new ReconfigCoordinator(context, this.#proposer, this.#learners);
  }

  get peerState(): 'candidate' | 'leading' {
    return this.#phase === 'established' ? 'leading' : 'candidate';
  }

  get isServing(): boolean {
    return this.#phase === 'established';
  }

  get oldestRequiredZxid(): Zxid | undefined {
    return [...this.#learners.values()].flatMap(({ sender }) => sender?.cursor ?? []).sort(compareZxids)[0];
  }

  getFollowers(): readonly Learner[] {
    return [...this.#learners.values()];
  }

  start(): void {
    this.#initialZxid = this.#context.history.last;
    this.#needsAllVoters = !hasQuorumSupport(this.#context);
  }

  onNotification(peerId: number, notification: Notification | undefined): void {
    if (notification?.leader !== this.leaderId) this.#removeLearner(peerId);
    const learner = this.#learners.get(peerId);
    if (learner?.phase.kind === 'repairSent' && notification?.repairing === false) {
      learner.phase = { ...learner.phase, kind: 'synced' };
    }
    if (this.#context.membershipTracker.isLogOutdated) {
      this.#context.startElection(`server ${peerId} has applied a later membership version`);
    } else if (this.#phase === 'established') {
      if (!this.#hasQuorum(() => true)) this.#context.startElection('the leader lost its quorum of followers');
    } else if (!(this.#needsAllVoters ? hasUnanimousSupport : hasQuorumSupport)(this.#context)) {
      this.#context.startElection('the candidate lost its quorum of votes');
    }
  }

  onTick(elapsedMs: number): void {
    const context = this.#context;
    const { syncTimeoutMs } = context.settings;
    if (this.#phase !== 'established') {
      if ((this.#stalledMs += elapsedMs) > syncTimeoutMs) {
        context.startElection(`the followers made no progress for syncTimeoutMs (${syncTimeoutMs} ms)`);
      }
      return;
    }
    this.#transfer?.onTick(elapsedMs);
    for (const learner of this.#learners.values()) {
      learner.stalledMs = learner.isUpToDate && !learner.sender?.hasBytesInFlight ? 0 : learner.stalledMs + elapsedMs;
      if (learner.stalledMs > syncTimeoutMs) {
        return context.disconnect(learner.id, `The follower made no progress for syncTimeoutMs (${syncTimeoutMs} ms)`);
      }
    }
  }

  append(batch: EntryBatch): void {
    if (this.#proposer.enqueueBatch(this.leaderId, batch)) return;
    this.#context.startElection(`the proposal queue exceeds ${this.#context.settings.maxQueuedBytes} bytes`);
  }

  requestReconfig(request: MessageOfType<'reconfig'>): void {
    this.#context.reconfigTracker.onResult(request.requestId, this.#handleReconfig(request));
  }

  transferLeadership(): void {
    if (this.isServing) this.#transfer ??= new LeadershipTransfer(this.#context, this.#proposer, this.#learners);
  }

  onMessage(peerId: number, message: Message): void {
    if (message.type === 'followerInfo') return this.#onFollowerInfo(peerId, message);
    const learner = this.#learners.get(peerId);
    if (!learner) return;
    if (message.type !== 'forward') learner.stalledMs = this.#stalledMs = 0;
    this.#onLearnerMessage(learner, message);
  }

  advance(wallMs: number): void {
    const context = this.#context;
    if (this.#phase === 'choosingEpoch') this.#chooseEpoch(wallMs);
    if (this.#phase === 'discovering') this.#tryFinishDiscovery();
    if (this.#phase === 'synchronising') this.#tryEstablishEpoch();
    if (this.#phase === 'established') this.#advanceBroadcast(wallMs);
    if (this.#proposer.isEpochExhausted) return context.startElection(`epoch ${this.#epoch} has no zxids left`);
    if (this.#phase === 'choosingEpoch' || this.#phase === 'savingEpoch') return;
    for (const learner of this.#learners.values()) {
      // A server that has accepted a later epoch can never join this one.
      if (learner.info.acceptedEpoch > this.#epoch) {
        return context.startElection(`server ${learner.id} has accepted the later epoch ${learner.info.acceptedEpoch}`);
      }
      this.#advanceLearner(learner);
    }
    this.#transfer?.advance();
  }

  #advanceBroadcast(wallMs: number): void {
    const { history } = this.#context;
    const quorumZxid = getQuorumZxid(history.membership, (id) => this.#getAckedZxid(id));
    if (quorumZxid) history.commit(quorumZxid);
    if (history.isMembershipCommitted) this.#reconfigCoordinator.proposeNextRecord(this.#epoch, wallMs);
    if (history.isMembershipCommitted && !isVoter(history.membership, this.leaderId)) this.transferLeadership();
    for (const learner of this.#learners.values()) {
      if (learner.phase.kind !== 'needsBarrier') continue;
      this.#proposer.proposeControlRecord(this.#epoch, wallMs, 'barrier', []);
      learner.phase = { ...learner.phase, kind: 'awaitingBarrier', barrierZxid: history.last };
    }
    this.#proposer.proposeQueuedEntries(this.#epoch, wallMs);
  }

  #handleReconfig(request: MessageOfType<'reconfig'>): ReconfigResult {
    return this.#transfer ? 'inProgress' : this.#reconfigCoordinator.handleRequest(request);
  }

  #onFollowerInfo(id: number, info: MessageOfType<'followerInfo'>): void {
    this.#removeLearner(id);
    this.#learners.set(id, new Learner(id, info));
  }

  /** Handles `message`, or disconnects the learner if the message is not valid in its phase. */
  #onLearnerMessage(learner: Learner, message: Message): void {
    switch (message.type) {
      case 'ackEpoch':
        if (learner.phase.kind !== 'epochSent') break;
        learner.phase = { kind: 'epochAcked', epochAck: message };
        if (this.#phase === 'discovering') this.#validateEpochAck(learner.id, message);
        return;
      case 'progress':
        return learner.sender?.onStored(message.storedBytes);
      case 'ackNewLeader':
        if (!learner.sender?.hasSentNewLeader) break;
        return this.#onAck(learner, message.durable);
      case 'ack':
        learner.sender?.onStored(message.storedBytes);
        if (!learner.ackedZxid) break;
        return this.#onAck(learner, message.durable);
      case 'forward':
        if (!learner.isUpToDate) break;
        return this.#onForward(learner.id, message);
      case 'reconfig': {
        if (!learner.isUpToDate) break;
        const result = this.#handleReconfig(message);
        return this.#context.effects.send(learner.id, { type: 'reconfigResult', requestId: message.requestId, result });
      }
      case 'paused':
        if (learner.phase.kind === 'upToDate') learner.phase = { ...learner.phase, kind: 'paused' };
        return;
      default:
        break;
    }
    const reason = `Unexpected ${message.type} from server ${learner.id} in phase ${learner.phase.kind}`;
    this.#context.disconnect(learner.id, reason);
  }

  #onAck(learner: Learner, durable: Zxid): void {
    const { last } = this.#context.history;
    if (compareZxids(durable, last) > 0) {
      const reason = `Acknowledged zxid ${formatZxid(durable)} is past the leader's last zxid ${formatZxid(last)}`;
      return this.#context.disconnect(learner.id, reason);
    }
    learner.recordAck(durable);
  }

  #onForward(learnerId: number, batch: EntryBatch): void {
    const context = this.#context;
    if (!isValidEntryBatch(batch)) {
      context.disconnect(learnerId, `Malformed forwarded batch (${batch.count} entries, ${batch.body.length} bytes)`);
    } else if (!this.#proposer.enqueueBatch(learnerId, batch)) {
      context.disconnect(learnerId, `The proposal queue exceeds ${context.settings.maxQueuedBytes} bytes`);
    }
  }

  #chooseEpoch(wallMs: number): void {
    if (!this.#hasDiscoveryQuorum(() => true)) return;
    const learnerEpochs = [...this.#learners.values()].map(({ info }) => info.acceptedEpoch);
    const { acceptedEpoch, origin } = this.#context.state;
    this.#epoch = Math.max(acceptedEpoch, origin?.epoch ?? 0, ...learnerEpochs) + 1;
    // No voter may remember the epochs that were used before a wipe, or after every data directory was copied.
    if ((this.#epoch === 1 || this.#needsAllVoters) && this.#context.settings.usesClockEpoch) {
      this.#epoch = Math.max(this.#epoch, getNextEpoch(0, wallMs));
    }
    invariant(this.#epoch <= MAX_EPOCH, 'epochs fit in 31 bits');
    this.#phase = 'savingEpoch';
    this.#context.saveState({ acceptedEpoch: this.#epoch }, () => (this.#phase = 'discovering'));
  }

  /** Ends the candidacy if the follower's history is more recent, or another candidate may count its ACKEPOCH. */
  #validateEpochAck(learnerId: number, epochAck: MessageOfType<'ackEpoch'>): void {
    const context = this.#context;
    if (compareHistories(epochAck, context.notification) > 0) {
      context.startElection(`server ${learnerId} has a more recent history`);
    } else if (epochAck.isRepeat) {
      context.startElection(`server ${learnerId} had already accepted epoch ${this.#epoch}`);
    }
  }

  #tryFinishDiscovery(): void {
    if (!this.#hasDiscoveryQuorum(({ hasAckedEpoch }) => hasAckedEpoch)) return;
    this.#phase = 'synchronising';
    for (const learner of this.#learners.values()) {
      learner.isVerified = this.#needsAllVoters && isVoter(this.#context.history.membership, learner.id);
    }
    this.#context.saveState({ currentEpoch: this.#epoch, isCopy: false });
  }

  #tryEstablishEpoch(): void {
    const context = this.#context;
    if (context.state.currentEpoch !== this.#epoch) return;
    if (!this.#hasQuorum(({ ackedZxid }) => ackedZxid !== undefined)) return;
    this.#phase = 'established';
    context.history.commit(this.#initialZxid);
    context.broadcastNotification();
  }

  /** Advances one learner as far as the leader's own phase allows. */
  #advanceLearner(learner: Learner): void {
    const context = this.#context;
    if (learner.phase.kind === 'connected') {
      learner.phase = { kind: 'epochSent' };
      context.effects.send(learner.id, { type: 'leaderInfo', attempt: learner.info.attempt, epoch: this.#epoch });
    }
    if (this.#phase === 'discovering' || !learner.hasAckedEpoch) return;
    if (this.#phase !== 'established' && !this.#hasVote(learner) && !learner.isVerified) return;
    if (learner.phase.kind === 'epochAcked') {
      const { last, needsSnapshot } = learner.phase.epochAck;
      const sender = new LearnerSender(context, learner.id);
      learner.phase = { kind: 'syncing', sender };
      sender.startSync(last, needsSnapshot);
    }
    learner.sender?.sendPendingRecords(this.#getCommitZxid(learner));
    if (learner.isVerified && learner.phase.kind === 'needsBarrier') this.#sendRepaired(learner, learner.phase);
    if (this.#phase !== 'established') return;
    this.#tryFinishRepair(learner);
    this.#trySendUpToDate(learner);
  }

  /**
   * Returns the zxid that is committed once `learner` has stored it. A follower whose own write completes the quorum
   * can then commit without waiting for the round trip of its acknowledgement.
   */
  #getCommitZxid(learner: Learner): Zxid {
    const { membership, committed, last } = this.#context.history;
    if (this.#phase !== 'established' || !this.#getAckedZxid(learner.id) || compareZxids(committed, last) === 0) {
      return committed;
    }
    const quorumZxid = getQuorumZxid(membership, (id) => (id === learner.id ? last : this.#getAckedZxid(id)));
    return quorumZxid && compareZxids(quorumZxid, committed) > 0 ? quorumZxid : committed;
  }

  #trySendUpToDate(learner: Learner): void {
    if (learner.phase.kind !== 'synced' || this.#transfer) return;
    const { history, effects } = this.#context;
    learner.phase = { ...learner.phase, kind: 'upToDate' };
    // Every entry that the follower forwarded in an earlier attempt is either in the log by now or will never commit.
    effects.send(learner.id, { type: 'upToDate', serveFrom: history.last });
  }

  /**
   * Restores a learner's vote once its barrier record has committed. Before it lost its data, it may have accepted the
   * epoch of a candidate that still counts that acknowledgement. That candidate's log ends before the barrier, so once
   * a quorum has the barrier, the candidate meets a more recent history in discovery and steps down.
   */
  #tryFinishRepair(learner: Learner): void {
    if (learner.phase.kind !== 'awaitingBarrier') return;
    const { barrierZxid } = learner.phase;
    if (!learner.hasAcked(barrierZxid) || compareZxids(this.#context.history.committed, barrierZxid) < 0) return;
    this.#sendRepaired(learner, learner.phase);
  }

  #sendRepaired(learner: Learner, { sender, ackedZxid }: SyncedPhase): void {
    learner.phase = { kind: 'repairSent', sender, ackedZxid };
    this.#context.effects.send(learner.id, { type: 'repaired' });
  }

  #removeLearner(id: number): void {
    const learner = this.#learners.get(id);
    if (!learner) return;
    learner.sender?.close();
    this.#learners.delete(id);
    this.#proposer.discardBatches(id);
  }

  #hasVote({ id, isRepairing }: Learner): boolean {
    return !isRepairing && isVoter(this.#context.history.membership, id);
  }

  /** Whether the leader and the voting learners that match `predicate` form a quorum. */
  #hasQuorum(predicate: (learner: Learner) => boolean): boolean {
    return isQuorum(this.#context.history.membership, (id) => {
      const learner = this.#learners.get(id);
      return id === this.leaderId || (learner !== undefined && this.#hasVote(learner) && predicate(learner));
    });
  }

  /** Like `#hasQuorum`, unless every voter is needed. `onNotification` then ensures that each has valid data. */
  #hasDiscoveryQuorum(predicate: (learner: Learner) => boolean): boolean {
    if (!this.#needsAllVoters) return this.#hasQuorum(predicate);
    return getVoterIds(this.#context.history.membership).every((id) => {
      const learner = this.#learners.get(id);
      return id === this.leaderId || (learner !== undefined && predicate(learner));
    });
  }

  /** Returns the last zxid that is durable on server `id`, or undefined if that server does not count in a quorum. */
  #getAckedZxid(id: number): Zxid | undefined {
    if (id === this.leaderId) return this.#context.history.durable;
    const learner = this.#learners.get(id);
    return learner && this.#hasVote(learner) ? learner.ackedZxid : undefined;
  }
}

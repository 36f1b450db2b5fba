import { LOG_START } from '../../adapters/zab/format/log-record.ts';
import { decodeMessage, encodeMessage } from '../../adapters/zab/format/messages.ts';
import { ByteWriter } from '../../src/codec/byte-writer.ts';
import { formatZxid, compareZxids } from '../../src/model/zxid.ts';
import { Check } from './check-names.ts';
import { hasRecord, readDiskView } from './disk-view.ts';
import { getVoterIds, RecordTree } from './record-tree.ts';

// Pings and notifications are most of the traffic and depend on no stored state, so they are skipped by tag, undecoded.
const [PING_TAG] = encodeMessage({ type: 'ping' }, new ByteWriter());
const NOTIFICATION_TAG = PING_TAG + 1;

/**
 * Inspects every frame as it is sent and every durable disk change, and checks the messages against the disks.
 *
 * A `describeClaim` parameter returns what a server has asserted, for the failure message.
 */
export class ProtocolChecks {
  cluster;
  simulation;
  records;
  /** By epoch: the server and process that completed discovery, and the end of its log at that time. */
  epochs = new Map();
  /** If set, called after the checks for each message other than a ping. */
  onMessage;
  /** Like `onMessage`, but receives only the type, and does not enable the decoding of notifications. */
  onMessageType;
  /** By incarnation and epoch: a `{ candidate, rollbackCount }` for each acknowledgement of the epoch. */
  #epochAcks = new Map();

  constructor(cluster, initialMembers) {
    this.cluster = cluster;
    this.simulation = cluster.simulation;
    this.records = new RecordTree(this.simulation, initialMembers);
  }

  /** A record counts as committed as soon as any server applies it, announces its commit or depends on it. */
  onCommit(zxid) {
    const record = this.records.find(zxid);
    const describeClaim = () => `${formatZxid(zxid)} is committed`;
    if (!record)
      return this.simulation.fail(Check.durableCommit, `${describeClaim()}, but was never on a disk or link`);
    if (record.isCommitted) return;
    this.records.commit(record);
    this.#checkDurable(record, describeClaim);
  }

  onEstablished(server, epoch) {
    const { simulation } = this;
    const discovery = this.epochs.get(epoch);
    const describeClaim = () => `server ${server.id} leads epoch ${epoch}`;
    if (discovery?.leader !== server.id) {
      return simulation.fail(Check.electionSafety, `${describeClaim()} without completing discovery`);
    }
    if (discovery.isEstablished) return;
    discovery.isEstablished = true;
    if (server.diskView.state.currentEpoch < epoch) {
      simulation.fail(Check.persistBeforeSend, `${describeClaim()} before storing it`);
    }
    this.#checkQuorum(discovery.logEnd, ({ state }) => state?.currentEpoch >= epoch, describeClaim);
    this.onCommit(discovery.logEnd);
  }

  onDiskChange(server) {
    const previous = server.diskView;
    server.diskView = readDiskView(server.disk);
    const current = server.diskView;
    const fail = (check, detail) => this.simulation.fail(check, `the disk of server ${server.id} ${detail}`);
    const hasInjectedDataLoss = server.lostDiskViews.length > 0;
    if (current.corruption) {
      if (previous.state && !hasInjectedDataLoss) fail(Check.logMatching, `is corrupt: ${current.corruption}`);
      return;
    }
    const { state, records } = current;
    if (state.currentEpoch > state.acceptedEpoch) fail(Check.monotonicEpochs, 'has currentEpoch above acceptedEpoch');
    if (current.last.epoch > state.acceptedEpoch) fail(Check.monotonicEpochs, 'has a record above acceptedEpoch');
    if (current.last !== previous.last) {
      const lastKnownIndex = records.findLastIndex(({ last }) => this.records.find(last));
      for (const record of records.slice(Math.max(0, lastKnownIndex))) this.#onRecord(record);
    }
    if (current.snapshot !== previous.snapshot) this.onCommit(current.snapshot);
    if (previous.state?.incarnation !== state.incarnation) return;
    if (state.acceptedEpoch < previous.state.acceptedEpoch) fail(Check.monotonicEpochs, 'has decreased acceptedEpoch');
    if (state.currentEpoch < previous.state.currentEpoch) fail(Check.monotonicEpochs, 'has decreased currentEpoch');
    if (state.currentEpoch > previous.state.currentEpoch) {
      if (!this.epochs.has(state.currentEpoch)) this.#onDiscoveryComplete(server, state.currentEpoch);
      const { logEnd } = this.epochs.get(state.currentEpoch);
      if (!hasRecord(current, logEnd)) fail(Check.monotonicEpochs, 'has currentEpoch without its initial history');
    }
    if (previous.corruption || state.repairing || hasInjectedDataLoss) return;
    const isCommitted = ({ last }) => this.records.find(last)?.isCommitted;
    const lastCommitted = previous.records.findLast(isCommitted)?.last ?? previous.snapshot;
    if (!hasRecord(current, lastCommitted)) fail(Check.commitRetention, 'has lost a committed record');
  }

  onFrame(endpoint, frame) {
    if (frame[0] === PING_TAG || (frame[0] === NOTIFICATION_TAG && !this.onMessage)) return;
    const message = decodeMessage(frame);
    this.#checkMessage(endpoint, message);
    this.#checkFlowControl(endpoint, message);
    this.onMessageType?.(endpoint, message.type);
    this.onMessage?.(endpoint, message);
  }

  /**
   * The protocol state of a link is stored on its endpoints. The follower's has `attempt`, `proposedEpoch` and
   * `isSynced`. The leader's has `epoch`, `servedAttempt`, `ackedAttempt`, `sentBytes` and `storedBytes`.
   */
  #checkMessage(endpoint, message) {
    const { simulation, cluster } = this;
    const [sender, receiver] = [cluster.getServer(endpoint.id), cluster.getServer(endpoint.other.id)];
    const { diskView } = sender;
    const check = (condition, detail) =>
      condition || simulation.fail(Check.persistBeforeSend, `server ${sender.id} sent ${message.type} ${detail}`);
    const checkStored = (zxid) =>
      check(diskView.corruption || hasRecord(diskView, zxid), 'for a record not on its disk');
    switch (message.type) {
      case 'followerInfo':
        return Object.assign(endpoint, { attempt: message.attempt, isSynced: false });
      case 'leaderInfo':
        Object.assign(endpoint, { epoch: message.epoch, servedAttempt: message.attempt, sentBytes: 0, storedBytes: 0 });
        if (message.attempt === endpoint.other.attempt) endpoint.other.proposedEpoch = message.epoch;
        return check(diskView.state?.acceptedEpoch >= message.epoch, 'before storing acceptedEpoch');
      case 'ackEpoch': {
        const matchesDisk =
          message.needsSnapshot || diskView.corruption || compareZxids(message.last, diskView.last) === 0;
        check(diskView.state?.acceptedEpoch === endpoint.proposedEpoch, 'before storing acceptedEpoch');
        if (!message.isRepeat) this.#onEpochAck(sender, receiver, endpoint.proposedEpoch);
        else if (!this.epochs.has(endpoint.proposedEpoch)) simulation.countEvent('repeated epoch acks in discovery');
        return check(matchesDisk, 'with a last zxid that differs from its disk');
      }
      case 'diff':
        simulation.countEvent(compareZxids(message.from, receiver.diskView.last ?? LOG_START) < 0 ? 'TRUNC' : 'DIFF');
        return this.#onDiscoveryComplete(sender, endpoint.epoch);
      case 'snapshotPart':
        return this.#onDiscoveryComplete(sender, endpoint.epoch);
      case 'ackNewLeader':
        endpoint.isSynced = true;
        endpoint.other.ackedAttempt = endpoint.attempt;
        check(diskView.state.currentEpoch === endpoint.proposedEpoch, 'before storing currentEpoch');
        return checkStored(message.durable);
      case 'ack':
        check(endpoint.isSynced, 'before ackNewLeader');
        return checkStored(message.durable);
      case 'upToDate':
        return this.onEstablished(sender, endpoint.epoch);
      case 'proposal':
        this.#onRecord(message.record);
        if (message.record.last.epoch === endpoint.epoch) this.onEstablished(sender, endpoint.epoch);
        // A server that has never been a voter is sent only committed records.
        return receiver.isVoter || this.onCommit(message.record.last);
      case 'commit':
        return this.#onCommitMessage(message.upTo, endpoint);
      case 'repaired':
        return simulation.countEvent('repairs');
      case 'release':
        return simulation.countEvent('followers released by a leadership transfer');
    }
  }

  /** A leader must not send to a follower that has `windowBytes` or more unacknowledged. */
  #checkFlowControl(endpoint, { record, part, storedBytes }) {
    const { other } = endpoint;
    if (storedBytes !== undefined && endpoint.attempt === other.servedAttempt) other.storedBytes = storedBytes;
    if (!record && !part) return;
    const windowBytes = this.cluster.limits?.windowBytes;
    if (endpoint.sentBytes - endpoint.storedBytes >= windowBytes) {
      const detail = `server ${endpoint.id} exceeded windowBytes (${windowBytes}) on its link to server ${other.id}`;
      this.simulation.fail(Check.resourceBounds, detail);
    }
    endpoint.sentBytes += (part ?? record.bytes).length;
  }

  /** A leader may send `commit` early to a synchronised voter whose own write of the record completes the quorum. */
  #onCommitMessage(zxid, endpoint) {
    const record = this.records.find(zxid);
    if (!record || record.isCommitted || endpoint.ackedAttempt !== endpoint.servedAttempt) return this.onCommit(zxid);
    const { id } = endpoint.other;
    this.#checkDurable(record, () => `${formatZxid(zxid)} is committed once server ${id} has stored it`, id);
  }

  #onRecord(logRecord) {
    const record = this.records.add(logRecord);
    // Each step of a membership change is proposed only after the previous step has committed.
    if (record && record.lastChange === record) this.onCommit(record.previous.lastChange.last);
  }

  /** An epoch acknowledgement binds only the incarnation that sent it, and only until a rollback. */
  #onEpochAck({ id, diskView, rollbackCount }, candidate, epoch) {
    const acks = this.#epochAcks.getOrInsert(`${diskView.state.incarnation} ${epoch}`, []);
    if (acks.some((ack) => ack.rollbackCount === rollbackCount))
      this.simulation.fail(Check.electionSafety, `server ${id} acknowledged epoch ${epoch} twice`);
    acks.push({ candidate, rollbackCount });
  }

  #onDiscoveryComplete(server, epoch) {
    const { simulation } = this;
    const existing = this.epochs.get(epoch);
    if (existing) {
      if (existing.leader === server.id && existing.process === server.process) return;
      const detail = `servers ${existing.leader} and ${server.id} both completed discovery for epoch ${epoch}`;
      return simulation.fail(Check.electionSafety, detail);
    }
    simulation.countEvent('epochs');
    const logEnd = server.diskView.last ?? LOG_START;
    const describeClaim = () => `server ${server.id} completed discovery for epoch ${epoch}`;
    this.epochs.set(epoch, { leader: server.id, process: server.process, logEnd });
    const hasAckedEpoch = ({ state }) =>
      state?.acceptedEpoch >= epoch &&
      (state === server.diskView.state ||
        this.#epochAcks.get(`${state.incarnation} ${epoch}`)?.some(({ candidate }) => candidate === server));
    this.#checkQuorum(logEnd, hasAckedEpoch, describeClaim);
    let committedEarlier = this.records.lastCommitted;
    while (committedEarlier.last.epoch >= epoch) committedEarlier = committedEarlier.previous;
    // Once a later epoch has a leader, this epoch can commit nothing, and that leader may commit records that this one lacks.
    const isSuperseded = this.epochs.keys().some((otherEpoch) => otherEpoch > epoch);
    if (isSuperseded || compareZxids(committedEarlier.last, logEnd) <= 0) return;
    simulation.fail(Check.leaderCompleteness, `${describeClaim()} without ${formatZxid(committedEarlier.last)}`);
  }

  #checkDurable({ last, members, next, lastChange }, describeClaim, assumedVoterId) {
    const checkStored = (check, voters, zxid) =>
      this.#checkMajority(check, voters, (diskView) => hasRecord(diskView, zxid), describeClaim, assumedVoterId);
    checkStored(Check.durableCommit, next ?? members, last);
    // The old voters are required until the record that starts the joint membership has committed.
    if (next) checkStored(Check.quorums, members, lastChange.last);
  }

  #checkQuorum(logEnd, predicate, describeClaim) {
    const { members, next } = this.records.find(logEnd);
    this.#checkMajority(Check.quorums, members, predicate, describeClaim);
    if (next) this.#checkMajority(Check.quorums, next, predicate, describeClaim);
  }

  /**
   * Checks that the disks of a majority of the voters in `members` satisfy `predicate`. A disk's contents before an
   * injected data loss still count, and its contents since count only once it is repaired.
   */
  #checkMajority(check, members, predicate, describeClaim, assumedVoterId) {
    const voterIds = getVoterIds(members);
    const matchingIds = voterIds.filter((id) => {
      if (id === assumedVoterId) return true;
      const { diskView, lostDiskViews } = this.cluster.getServer(id) ?? {};
      if (!diskView) return false;
      if (lostDiskViews.some(predicate)) return true;
      // Injected corruption that recovery tolerates still prevents `readDiskView` from reading the log.
      const isUnreadable = diskView.corruption && diskView.state && lostDiskViews.length > 0;
      return !diskView.state?.repairing && (predicate(diskView) || isUnreadable);
    });
    if (matchingIds.length * 2 > voterIds.length) return;
    this.simulation.fail(
      check,
      `${describeClaim()}, but only the disks of [${matchingIds}] of voters [${voterIds}] confirm it`,
    );
  }
}

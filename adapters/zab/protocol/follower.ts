import { MalformedDataError } from '../../../src/model/error-base.ts';
import { StorageError } from '../../../src/model/storage-error.ts';
import { formatZxid, compareZxids, getEarlierZxid, type Zxid } from '../../../src/model/zxid.ts';
import { isSamePosition, LOG_START, type EntryBatch, type LogPosition, type LogRecord } from '../format/log-record.ts';
import type { Message, MessageOfType, Notification } from '../format/messages.ts';
import { SnapshotPartReader } from '../format/snapshot-parts.ts';
import type { ReplicationContext } from './role-context.ts';
import type { Role } from './role.ts';

type FollowerPhase =
  'awaitingEpoch' | 'savingEpoch' | 'epochAcked' | 'receivingSnapshot' | 'installingSnapshot' | 'receivingLog';

/** One attempt to follow one leader over one link, as a voter or an observer. */
export class Follower implements Role {
  readonly peerState = 'following';
  readonly leaderId: number;
  readonly #context: ReplicationContext;
  readonly #attempt: number;
  #phase: FollowerPhase = 'awaitingEpoch';
  #epoch = 0;
  #snapshotReader: SnapshotPartReader | undefined;
  /** Whether NEWLEADER has been acknowledged. Proposals are acknowledged only after that. */
  #isSynced = false;
  #serveFrom: Zxid | undefined;
  /** The zxid of the last COMMIT. Records through it are committed once they are durable on this server. */
  #commitZxid: Zxid = LOG_START;
  #storedBytes = 0;
  #reportedBytes = 0;
  #stalledMs = 0;

  constructor(context: ReplicationContext, leaderId: number, attempt: number) {
    this.#context = context;
    this.leaderId = leaderId;
    this.#attempt = attempt;
  }

  get isServing(): boolean {
    return this.#serveFrom !== undefined && compareZxids(this.#context.history.applied, this.#serveFrom) >= 0;
  }

  start(): void {
    const { acceptedEpoch } = this.#context.state;
    const { repairing } = this.#context.notification;
    this.#send({ type: 'followerInfo', attempt: this.#attempt, acceptedEpoch, repairing });
  }

  onNotification(peerId: number, notification: Notification | undefined): void {
    const peerState = notification?.peerState;
    if (peerId !== this.leaderId || peerState === 'candidate' || peerState === 'leading') return;
    this.#context.startElection(notification ? `leader ${peerId} stepped down` : `the link to leader ${peerId} closed`);
  }

  onTick(elapsedMs: number): void {
    const { syncTimeoutMs } = this.#context.settings;
    // A synced follower may be waiting for another follower, whose progress only the leader can measure.
    if (this.#isSynced || (this.#stalledMs += elapsedMs) <= syncTimeoutMs) return;
    this.#disconnectLeader(`Synchronisation with the leader made no progress for syncTimeoutMs (${syncTimeoutMs} ms)`);
  }

  append({ count, body }: EntryBatch): void {
    this.#send({ type: 'forward', count, body });
  }

  requestReconfig(request: MessageOfType<'reconfig'>): void {
    this.#send(request);
  }

  advance(): void {
    const { history } = this.#context;
    this.#commitDurableRecords();
    const storedBytes = this.#storedBytes;
    if (storedBytes === this.#reportedBytes) return;
    this.#reportedBytes = storedBytes;
    if (this.#isSynced) this.#send({ type: 'ack', durable: history.durable, storedBytes });
    else this.#send({ type: 'progress', storedBytes });
  }

  onMessage(peerId: number, message: Message): void {
    if (peerId !== this.leaderId) return;
    this.#stalledMs = 0;
    if (this.#phase === 'receivingLog') this.#onLogMessage(message);
    else if (this.#phase === 'awaitingEpoch') {
      // Until the matching LEADERINFO arrives, the link may still carry messages for an earlier attempt.
      if (message.type === 'leaderInfo' && message.attempt === this.#attempt) this.#acceptEpoch(message.epoch);
    } else if (message.type === 'diff' && this.#phase === 'epochAcked') this.#onDiff(message.from);
    else if (message.type === 'snapshotPart' && ['epochAcked', 'receivingSnapshot'].includes(this.#phase)) {
      this.#onSnapshotPart(message.part);
    } else this.#rejectMessage(message);
  }

  #onLogMessage(message: Message): void {
    const context = this.#context;
    switch (message.type) {
      case 'proposal':
        return this.#onProposal(message.record);
      case 'commit':
        return this.#onCommit(message.upTo);
      case 'newLeader':
        // Writes become durable in order: the truncation or snapshot, then the records, and only then the epoch.
        return context.saveState({ currentEpoch: this.#epoch }, () => this.#acknowledgeNewLeader());
      case 'upToDate':
        this.#serveFrom = message.serveFrom;
        return;
      case 'reconfigResult':
        return context.reconfigTracker.onResult(message.requestId, message.result);
      case 'pause':
        if (context.appendRouter.pauseAppends()) this.#send({ type: 'paused' });
        return;
      case 'release':
        return context.appendRouter.releaseAppends();
      case 'repaired':
        return context.saveState({ repairing: false, isCopy: false }, () => {
          context.effects.log('info', 'Repair complete: this server is eligible to vote', {});
          context.broadcastNotification();
        });
      default:
        return this.#rejectMessage(message);
    }
  }

  #onCommit(upTo: Zxid): void {
    const { last } = this.#context.history;
    if (compareZxids(upTo, last) > 0) {
      return this.#disconnectLeader(`Commit ${formatZxid(upTo)} is past this server's last zxid ${formatZxid(last)}`);
    }
    this.#commitZxid = upTo;
    // Cannot wait for `advance`, because the next message may end this role.
    this.#commitDurableRecords();
  }

  #commitDurableRecords(): void {
    const { history } = this.#context;
    history.commit(getEarlierZxid(this.#commitZxid, history.durable));
  }

  #acceptEpoch(epoch: number): void {
    const { acceptedEpoch } = this.#context.state;
    if (epoch < acceptedEpoch) {
      return this.#disconnectLeader(`The leader's epoch ${epoch} is below the accepted epoch ${acceptedEpoch}`);
    }
    this.#epoch = epoch;
    this.#phase = 'savingEpoch';
    // Two candidates can choose the same epoch. Only the first gets an acknowledgement that counts towards its quorum.
    if (epoch === acceptedEpoch) this.#acknowledgeEpoch(true);
    else this.#context.saveState({ acceptedEpoch: epoch }, () => this.#acknowledgeEpoch(false));
  }

  #acknowledgeEpoch(isRepeat: boolean): void {
    const { state, history, needsSnapshot } = this.#context;
    this.#phase = 'epochAcked';
    this.#send({ type: 'ackEpoch', isRepeat, currentEpoch: state.currentEpoch, last: history.durable, needsSnapshot });
  }

  /** Continues the log from `from`, truncating any records after it. */
  #onDiff(from: LogPosition): void {
    const { id, history } = this.#context;
    const localPosition = history.findFloorPosition(from);
    if (!localPosition || !isSamePosition(localPosition, from) || compareZxids(from, history.committed) < 0) {
      throw new StorageError(
        `The logs of server ${id} and leader ${this.leaderId} disagree about committed history at ` +
          `${formatZxid(from)}. A data directory may have been replaced by an older copy. ` +
          'Keep all data directories and find out which.',
      );
    }
    this.#phase = 'receivingLog';
    if (isSamePosition(from, history.last)) return;
    history.truncate(from);
    this.#context.write({ kind: 'truncate', to: from });
  }

  #onSnapshotPart(part: Buffer): void {
    const context = this.#context;
    const isFirst = this.#snapshotReader === undefined;
    const reader = (this.#snapshotReader ??= new SnapshotPartReader(context.sink));
    let header;
    try {
      header = reader.readPart(part);
    } catch (error) {
      if (!(error instanceof MalformedDataError)) throw error;
      return this.#disconnectLeader(error.message);
    }
    this.#phase = header ? 'installingSnapshot' : 'receivingSnapshot';
    if (!header) return context.write({ kind: 'stage', part, isFirst }, () => this.#onStored(part));
    // Installing an older snapshot would discard records that this server may have acknowledged.
    if (compareZxids(header.position, context.history.last) < 0) {
      return this.#disconnectLeader(
        `Snapshot ${formatZxid(header.position)} is older than this server's last zxid ` +
          formatZxid(context.history.last),
      );
    }
    context.write({ kind: 'stage', part, isFirst });
    context.installSnapshot(header, () => {
      reader.finish();
      this.#snapshotReader = undefined;
      this.#phase = 'receivingLog';
      this.#onStored(part);
    });
  }

  #onProposal(record: LogRecord): void {
    const { last } = this.#context.history;
    if (isSamePosition(record.previous, last) && record.last.epoch <= this.#epoch) {
      return this.#context.appendRecord(record, () => this.#onStored(record.bytes));
    }
    this.#disconnectLeader(
      `Proposal ${formatZxid(record.last)} does not follow this server's last zxid ${formatZxid(last)} ` +
        `in epoch ${this.#epoch}`,
    );
  }

  #acknowledgeNewLeader(): void {
    this.#isSynced = true;
    this.#send({ type: 'ackNewLeader', durable: this.#context.history.durable });
  }

  #onStored(bytes: Buffer): void {
    this.#storedBytes += bytes.length;
    this.#stalledMs = 0;
  }

  #rejectMessage({ type }: Message): void {
    this.#disconnectLeader(`Unexpected ${type} from leader ${this.leaderId} in phase ${this.#phase}`);
  }

  #disconnectLeader(reason: string): void {
    this.#context.disconnect(this.leaderId, reason);
  }

  #send(message: Message): void {
    this.#context.effects.send(this.leaderId, message);
  }
}

import { formatZxid, compareZxids, getEarlierZxid, type Zxid } from '../../../src/model/zxid.ts';
import { Fifo } from '../../../src/util/fifo.ts';
import { isSamePosition, LOG_START, type LogPosition, type LogRecord } from '../format/log-record.ts';
import type { Message } from '../format/messages.ts';
import { encodeSnapshotParts } from '../format/snapshot-parts.ts';
import { isVoter } from './membership.ts';
import type { ReplicationContext } from './role-context.ts';

/**
 * The ordered stream from the leader to one learner: a snapshot or DIFF, the missing records, NEWLEADER, then new
 * proposals. It is a cursor into the leader's log, not a queue, so it has no gaps and a slow learner uses no memory.
 */
export class LearnerSender {
  hasSentNewLeader = false;

  readonly #context: ReplicationContext;
  readonly #learnerId: number;
  /** NEWLEADER is sent after the record that ends at this zxid. */
  readonly #newLeaderZxid: Zxid;
  /** The end of the last record sent. Undefined until the DIFF or the whole snapshot has been sent. */
  #sentPosition: LogPosition | undefined;
  #sentCommitZxid: Zxid = LOG_START;
  #sentBytes = 0;
  #storedBytes = 0;
  readonly #recordsFromDisk = new Fifo<LogRecord>();
  #snapshot: { readonly parts: Iterator<Buffer, undefined>; readonly position: LogPosition } | undefined;
  /** No record is sent until `#storedBytes` reaches this, which confirms that the snapshot is installed. */
  #snapshotBytes = 0;
  /** Whether a disk read or a deferred task is pending. */
  #isSuspended = false;
  #isClosed = false;

  constructor(context: ReplicationContext, learnerId: number) {
    this.#context = context;
    this.#learnerId = learnerId;
    this.#newLeaderZxid = this.#sendLimit;
  }

  /** Whether the learner has been sent bytes that it has not reported as stored. */
  get hasBytesInFlight(): boolean {
    return this.#storedBytes < this.#sentBytes;
  }

  /** The records after this zxid have not been sent. */
  get cursor(): Zxid | undefined {
    return this.#snapshot?.position ?? this.#sentPosition;
  }

  /** Non-voters receive committed records only. */
  get #sendLimit(): Zxid {
    const { history } = this.#context;
    return isVoter(history.membership, this.#learnerId) ? history.last : history.committed;
  }

  /** Starts from the last position common to both logs, or with a snapshot if that position has been purged. */
  startSync(learnerLastZxid: Zxid, needsSnapshot: boolean): void {
    if (needsSnapshot) return this.#startSnapshot();
    const commonPosition = this.#context.history.findFloorPosition(learnerLastZxid);
    if (commonPosition) return this.#sendDiff(commonPosition);
    this.#readFromDisk(learnerLastZxid, (first) => (first ? this.#sendDiff(first.previous) : this.#startSnapshot()));
  }

  close(): void {
    this.#isClosed = true;
  }

  onStored(storedBytes: number): void {
    this.#storedBytes = storedBytes;
  }

  /**
   * Sends what fits in the flow-control window, then a COMMIT. `commitZxid` is the zxid that is committed once the
   * learner has stored it.
   */
  sendPendingRecords(commitZxid: Zxid): void {
    if (this.#snapshot && this.#canSend()) this.#deferTask(() => this.#sendSnapshotPart());
    if (!this.#sentPosition || this.#storedBytes < this.#snapshotBytes) return;
    const sentPosition = this.#sendRecords(this.#sentPosition);
    const upTo = getEarlierZxid(commitZxid, sentPosition);
    if (compareZxids(upTo, this.#sentCommitZxid) <= 0) return;
    this.#sentCommitZxid = upTo;
    this.#send({ type: 'commit', upTo });
  }

  /** Returns the end of the last record sent. */
  #sendRecords(from: LogPosition): LogPosition {
    for (let position = from; ;) {
      if (!this.hasSentNewLeader && compareZxids(position, this.#newLeaderZxid) >= 0) {
        this.hasSentNewLeader = true;
        this.#send({ type: 'newLeader' });
      }
      if (compareZxids(position, this.#sendLimit) >= 0 || !this.#canSend()) return position;
      const record = this.#recordsFromDisk.shift() ?? this.#context.history.findRecordAfter(position);
      if (!record) {
        this.#readFromDisk(position, (first) => {
          if (first && isSamePosition(first.previous, position)) return;
          const reason = `The follower needs the records after ${formatZxid(position)}, which have been purged`;
          this.#context.disconnect(this.#learnerId, reason);
        });
        return position;
      }
      this.#sentBytes += record.bytes.length;
      this.#send({ type: 'proposal', record });
      position = this.#sentPosition = record.last;
    }
  }

  #sendDiff(from: LogPosition): void {
    this.#sentPosition = from;
    this.#send({ type: 'diff', from });
  }

  #startSnapshot(): void {
    this.#deferTask(() => {
      const { history, sink, effects, isClosing } = this.#context;
      // The sink may be closing because it failed to apply a record, in which case its state is behind the log.
      if (isClosing) return;
      const header = history.snapshotHeader;
      this.#snapshot = { parts: encodeSnapshotParts(header, sink.takeSnapshot().chunks), position: header.position };
      effects.log('info', 'Sending a snapshot', { peer: this.#learnerId, zxid: formatZxid(header.position) });
    });
  }

  #sendSnapshotPart(): void {
    const part = this.#snapshot?.parts.next().value;
    if (part) {
      this.#snapshotBytes = this.#sentBytes += part.length;
      this.#send({ type: 'snapshotPart', part });
    } else {
      this.#sentPosition = this.#snapshot?.position;
      this.#snapshot = undefined;
    }
  }

  #canSend(): boolean {
    return !this.#isSuspended && this.#sentBytes - this.#storedBytes < this.#context.settings.windowBytes;
  }

  #readFromDisk(after: Zxid, done: (first: LogRecord | undefined) => void): void {
    const resume = this.#suspendSending(() => done(this.#recordsFromDisk.at(0)));
    this.#context.effects.read(after, (records) => {
      for (const record of records) this.#recordsFromDisk.push(record);
      resume();
    });
  }

  #deferTask(task: () => void): void {
    this.#context.effects.defer(this.#suspendSending(task));
  }

  /** Suspends sending until the returned function is called, which also runs `task` unless the sender is closed. */
  #suspendSending(task: () => void): () => void {
    this.#isSuspended = true;
    return this.#context.bindToCurrentRole(() => {
      this.#isSuspended = false;
      if (!this.#isClosed) task();
    });
  }

  #send(message: Message): void {
    this.#context.effects.send(this.#learnerId, message);
  }
}

import type { Member } from '../../../src/model/membership.ts';
import { compareZxids } from '../../../src/model/zxid.ts';
import { Fifo } from '../../../src/util/fifo.ts';
import {
  encodeMemberBatch,
  encodeRecord,
  FULL_BATCH_BYTES,
  getLastCounter,
  type EntryBatch,
  type RecordKind,
} from '../format/log-record.ts';
import type { LocalServerView, ReplicationContext } from './role-context.ts';

type ProposalQueueContext = LocalServerView & Pick<ReplicationContext, 'appendRecord'>;

interface QueuedBatch {
  /** The server whose sink appended the entries. */
  readonly serverId: number;
  readonly batch: EntryBatch;
}

/** The established leader's proposal queue. Combines entry batches into log records, in arrival order. */
export class ProposalQueue {
  /** Whether a record could not be proposed because the epoch has no zxids left. */
  isEpochExhausted = false;

  readonly #context: ProposalQueueContext;
  readonly #queue = new Fifo<QueuedBatch>();
  #queuedBytes = 0;

  constructor(context: ProposalQueueContext) {
    this.#context = context;
  }

  /** Whether every enqueued entry, and any reconfiguration, has committed. */
  get isDrained(): boolean {
    const { committed, last, membership } = this.#context.history;
    const isLogCommitted = compareZxids(committed, last) === 0;
    return this.#queue.length === 0 && isLogCommitted && !membership.next && !this.isEpochExhausted;
  }

  /** Returns false if the queue is full. The caller must then end that server's stream, or it would have a gap. */
  enqueueBatch(serverId: number, batch: EntryBatch): boolean {
    if (this.#queuedBytes > this.#context.settings.maxQueuedBytes) return false;
    this.#queue.push({ serverId, batch });
    this.#queuedBytes += batch.body.length;
    return true;
  }

  /** Discards the batches queued by `serverId`, so that none commits after that follower resumes serving. */
  discardBatches(serverId: number): void {
    for (const queued of this.#queue.drain()) {
      if (queued.serverId === serverId) this.#queuedBytes -= queued.batch.body.length;
      else this.#queue.push(queued);
    }
  }

  proposeQueuedEntries(epoch: number, wallMs: number): void {
    while (!this.isEpochExhausted && this.#shouldPropose()) {
      this.#appendRecord(epoch, wallMs, this.#dequeueBatches(), 'entries');
    }
  }

  /** Proposes a `barrier`, `joint` or `final` record, ahead of any queued entries. */
  proposeControlRecord(epoch: number, wallMs: number, kind: RecordKind, members: readonly Member[]): void {
    this.#appendRecord(epoch, wallMs, [encodeMemberBatch(members)], kind);
  }

  #appendRecord(epoch: number, wallMs: number, batches: readonly EntryBatch[], kind: RecordKind): void {
    const { history, settings } = this.#context;
    const counter = batches.reduce((sum, { count }) => sum + count, getLastCounter(epoch, history.last));
    this.isEpochExhausted ||= counter >= settings.maxCounter;
    if (!this.isEpochExhausted) this.#context.appendRecord(encodeRecord(history.last, epoch, wallMs, batches, kind));
  }

  /** Group commit: entries accumulate until they fill a record, or the last record is committed or locally durable. */
  #shouldPropose(): boolean {
    const { history, settings, isClosing } = this.#context;
    // A closing server applies no more records, so `unappliedBytes` would never fall below the window.
    if (this.#queue.length === 0 || (history.unappliedBytes >= settings.windowBytes && !isClosing)) return false;
    const { committed, durable, last } = history;
    return (
      compareZxids(committed, last) === 0 || compareZxids(durable, last) === 0 || this.#queuedBytes >= FULL_BATCH_BYTES
    );
  }

  /** Removes the batches for one record from the queue. */
  #dequeueBatches(): EntryBatch[] {
    const batches: EntryBatch[] = [];
    let byteCount = 0;
    for (let next = this.#queue.at(0); next && byteCount < FULL_BATCH_BYTES; next = this.#queue.at(0)) {
      this.#queue.shift();
      batches.push(next.batch);
      byteCount += next.batch.body.length;
    }
    this.#queuedBytes -= byteCount;
    return batches;
  }
}

import { compareZxids, joinZxid, type Zxid } from '../../../src/model/zxid.ts';
import type { LogSink } from '../../../src/replication/adapter.ts';
import { findPartitionPoint } from '../../../src/util/binary-search.ts';
import { Fifo } from '../../../src/util/fifo.ts';
import { invariant } from '../../../src/util/invariant.ts';
import { decodeEntries, isSamePosition, LOG_START, type LogPosition, type LogRecord } from '../format/log-record.ts';
import type { QuorumMembership } from '../format/quorum-membership.ts';
import type { SnapshotHeader } from '../format/snapshot-parts.ts';
import { hasAddresses } from './membership.ts';

// Approximate heap size of a record's objects, in addition to its bytes.
const RECORD_OVERHEAD_BYTES = 512;

const estimateMemoryBytes = (record: LogRecord): number => record.bytes.length + RECORD_OVERHEAD_BYTES;

/** The in-memory view of the log: its positions, all unapplied records, and a bounded cache of applied records. */
export class History {
  /** The end of the log, including records that are not yet durable. */
  last = LOG_START;
  durable = LOG_START;
  committed: Zxid = LOG_START;
  /** Never exceeds `durable` or `committed`, so the sink's state never needs a rollback. */
  applied = LOG_START;
  unappliedBytes = 0;
  /** The membership as of `applied`. */
  appliedMembership: QuorumMembership;

  readonly #maxCacheBytes: number;
  readonly #records = new Fifo<LogRecord>();
  /** The membership that results from each unapplied `joint` or `final` record. */
  #unappliedMemberships: { readonly zxid: Zxid; readonly membership: QuorumMembership }[] = [];
  /** The number of applied records at the front of `#records`. */
  #cachedCount = 0;
  #cachedBytes = 0;
  /** The sink's last zxid. Behind `applied` after a `barrier` or `joint` record, which the sink does not receive. */
  #stateZxid = 0n;
  /** Whether the membership at the start of the log has yet to be delivered to the sink. */
  #isInitialMembershipPending = false;

  constructor(membership: QuorumMembership, maxCacheBytes: number) {
    this.appliedMembership = membership;
    this.#maxCacheBytes = maxCacheBytes;
  }

  /** The membership as of `last`, committed or not. Quorums are computed from it. */
  get membership(): QuorumMembership {
    return this.#unappliedMemberships.at(-1)?.membership ?? this.appliedMembership;
  }

  /** Every membership from `applied` to `last`, in log order. */
  get memberships(): QuorumMembership[] {
    return [this.appliedMembership, ...this.#unappliedMemberships.map(({ membership }) => membership)];
  }

  get isMembershipCommitted(): boolean {
    const latest = this.#unappliedMemberships.at(-1);
    return latest === undefined || compareZxids(latest.zxid, this.committed) <= 0;
  }

  /** The header for a snapshot of the sink's current state. */
  get snapshotHeader(): SnapshotHeader {
    return { position: this.applied, stateZxid: this.#stateZxid, membership: this.appliedMembership };
  }

  append(record: LogRecord): void {
    invariant(isSamePosition(record.previous, this.last), 'an appended record follows the last record');
    this.#records.push(record);
    this.last = record.last;
    this.unappliedBytes += record.bytes.length;
    const { kind, members, last: zxid } = record;
    if (!members) return;
    const version = { epoch: zxid.epoch, counter: zxid.counter };
    const membership = kind === 'joint' ? { ...this.membership, next: members } : { version, members };
    this.#unappliedMemberships.push({ zxid, membership });
  }

  commit(upTo: Zxid): void {
    invariant(compareZxids(upTo, this.last) <= 0, 'only records in the log are committed');
    if (compareZxids(upTo, this.committed) > 0) this.committed = upTo;
  }

  truncate(to: LogPosition): void {
    invariant(compareZxids(to, this.committed) >= 0, 'a committed record is never truncated');
    for (const record of this.#records.drain()) {
      if (compareZxids(record.last, to) <= 0) this.#records.push(record);
      else this.unappliedBytes -= record.bytes.length;
    }
    this.#unappliedMemberships = this.#unappliedMemberships.filter(({ zxid }) => compareZxids(zxid, to) <= 0);
    this.last = this.durable = to;
  }

  /** Resets the history to a snapshot that the sink has loaded. */
  restore({ position, stateZxid, membership }: SnapshotHeader): void {
    this.#records.drain();
    this.#unappliedMemberships = [];
    this.#cachedCount = this.#cachedBytes = this.unappliedBytes = 0;
    this.last = this.durable = this.committed = this.applied = position;
    this.#stateZxid = stateZxid;
    this.setInitialMembership(membership);
  }

  /** Sets the membership at the start of the log, from the bootstrap record or a snapshot. */
  setInitialMembership(membership: QuorumMembership): void {
    this.appliedMembership = membership;
    // A standalone server without an address has no membership to publish.
    this.#isInitialMembershipPending = hasAddresses(membership);
  }

  /** Returns the greatest position at or before `zxid`, or undefined if it has been evicted from memory. */
  findFloorPosition(zxid: Zxid): LogPosition | undefined {
    return compareZxids(zxid, this.last) >= 0 ? this.last : this.findRecordAfter(zxid)?.previous;
  }

  /** Returns the first record that ends after `zxid`, or undefined if there is none or it has been evicted. */
  findRecordAfter(zxid: Zxid): LogRecord | undefined {
    const index = findPartitionPoint(this.#records, ({ last }) => compareZxids(last, zxid) <= 0);
    const record = this.#records.at(index);
    return record && compareZxids(record.previous, zxid) <= 0 ? record : undefined;
  }

  /** Delivers the next record to `sink` if it is both committed and durable. Returns false if there is none. */
  applyNext(sink: LogSink): boolean {
    if (this.#isInitialMembershipPending) {
      this.#isInitialMembershipPending = false;
      this.#deliverMembership(sink, 0);
      return true;
    }
    const record = this.#records.at(this.#cachedCount);
    if (!record || compareZxids(record.last, this.committed) > 0) return false;
    if (compareZxids(record.last, this.durable) > 0) return false;
    // The sink may call `saveSnapshot` from inside its callback, so the positions are updated first.
    this.applied = record.last;
    this.unappliedBytes -= record.bytes.length;
    this.#cacheAppliedRecord(record);
    if (record.members) this.appliedMembership = this.#unappliedMemberships.shift()?.membership as QuorumMembership;
    if (record.kind === 'barrier' || record.kind === 'joint') return true;
    this.#stateZxid = joinZxid(record.last.epoch, record.last.counter);
    if (record.kind === 'final') this.#deliverMembership(sink, record.timeMs);
    else {
      const firstZxid = this.#stateZxid - BigInt(record.count - 1);
      sink.onBatch({ firstZxid, timeMs: record.timeMs, entries: decodeEntries(record) });
    }
    return true;
  }

  #cacheAppliedRecord(record: LogRecord): void {
    this.#cachedCount++;
    this.#cachedBytes += estimateMemoryBytes(record);
    for (; this.#cachedBytes > this.#maxCacheBytes; this.#cachedCount--) {
      this.#cachedBytes -= estimateMemoryBytes(this.#records.shift() as LogRecord);
    }
  }

  #deliverMembership(sink: LogSink, timeMs: number): void {
    const { version, members } = this.appliedMembership;
    sink.onMembership({ version: joinZxid(version.epoch, version.counter), members }, timeMs);
  }
}

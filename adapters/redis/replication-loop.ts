import { ByteWriter } from '../../src/codec/byte-writer.ts';
import { toError } from '../../src/model/error-base.ts';
import type { Clock } from '../../src/runtime/clock.ts';
import { Fifo } from '../../src/util/fifo.ts';
import type { ConnectionScope } from './connection-scope.ts';
import { decodeRecord, encodeRecord } from './format.ts';
import type { LogCursor } from './log-cursor.ts';
import type { LogStore } from './log-store.ts';
import type { Connection } from './redis-client.ts';

/** Entries are added to a record until it reaches this size. */
const TARGET_RECORD_BYTES = 512 * 1024;
/** Published in place of a record index when the leader lease is released. */
const LEASE_RELEASED = 0;

/** The members of `RedisLog` that a {@link ReplicationLoop} uses. They outlive a connection. */
export interface ReplicationLoopOwner {
  /** Whether the log is large enough to compact. It stays true on a follower, which may become the leader. */
  isSnapshotDue: boolean;
  reportRole(role: 'leading' | 'following'): void;
}

/**
 * Appends and reads records for the lifetime of one {@link ConnectionScope}. One round trip is in flight at a time, and
 * the entries that arrive meanwhile form the next record. Entries that are still queued when the scope aborts are dropped.
 */
export class ReplicationLoop {
  readonly #scope: ConnectionScope;
  readonly #store: LogStore;
  readonly #cursor: LogCursor;
  readonly #clock: Clock;
  readonly #owner: ReplicationLoopOwner;
  readonly #pendingEntries = new Fifo<Uint8Array>();
  readonly #byteWriter = new ByteWriter();
  /** The highest record index that Redis is known to have. */
  #announcedIndex = 0;
  #isLeaseRenewalDue = true;
  #isLeader = false;
  #isStopping = false;
  #compaction: Promise<void> | undefined;

  constructor(scope: ConnectionScope, store: LogStore, cursor: LogCursor, clock: Clock, owner: ReplicationLoopOwner) {
    this.#scope = scope;
    this.#store = store;
    this.#cursor = cursor;
    this.#clock = clock;
    this.#owner = owner;
  }

  enqueueEntries(entries: readonly Uint8Array[]): void {
    for (const entry of entries) this.#pendingEntries.push(entry);
    this.#scope.wakeUp();
  }

  stop(): void {
    this.#isStopping = true;
    this.#scope.wakeUp();
  }

  /** Rejects on the first error. After `stop`, it finishes any snapshot, releases the leader lease and resolves. */
  async run(subscriber: Connection): Promise<void> {
    await this.#subscribe(subscriber);
    const lastIndex = await this.#appendAndRead();
    while (this.#cursor.index < lastIndex && !this.#isStopping) await this.#appendAndRead();
    while (!this.#isStopping) {
      if (this.#isLeaseRenewalDue) await this.#renewLeaseAndPoll();
      else if (this.#pendingEntries.length > 0 || this.#announcedIndex > this.#cursor.index)
        await this.#appendAndRead();
      else await this.#scope.waitForWakeup();
      this.#compactIfDue();
    }
    await this.#compaction;
    if (this.#isLeader) await this.#store.releaseLease();
  }

  async #subscribe(subscriber: Connection): Promise<void> {
    const scope = this.#scope;
    subscriber.on('message', (_channel, message) => {
      const index = Number(message);
      if (index === LEASE_RELEASED) this.#isLeaseRenewalDue = true;
      else if (index > this.#cursor.index) this.#announcedIndex = index;
      else return;
      scope.wakeUp();
    });
    let isSubscribed = false;
    const trySubscribe = async (): Promise<void> => {
      try {
        await scope.sendCommand(() => subscriber.subscribe(this.#store.channel));
        isSubscribed = true;
      } catch (error) {
        // Redis 8 rejects SUBSCRIBE at maxmemory. Polling suffices for the deletions that free memory.
        if (!toError(error).message.startsWith('OOM ')) throw error;
      }
    };
    await trySubscribe();
    scope.addPeriodicTask(1, () => {
      this.#isLeaseRenewalDue = true;
      // Detects a half-open subscriber connection, which would delay every change until the next poll.
      return isSubscribed ? scope.sendCommand(() => subscriber.ping()) : trySubscribe();
    });
  }

  /** The poll reads records whose notification was lost, and verifies that the log has not been replaced. */
  async #renewLeaseAndPoll(): Promise<void> {
    this.#isLeaseRenewalDue = false;
    this.#isLeader = await this.#store.renewLease();
    await this.#appendAndRead();
    this.#owner.reportRole(this.#isLeader ? 'leading' : 'following');
  }

  /** Appends pending entries, if any, and delivers the next page of records. Returns the log's last index. */
  async #appendAndRead(): Promise<number> {
    const cursor = this.#cursor;
    const entries = this.#takePendingEntries();
    // The append script replaces this time with Redis's.
    const timeMs = this.#clock.wallMs();
    this.#announcedIndex = 0;
    const payload = entries.length === 0 ? undefined : encodeRecord(this.#byteWriter, { timeMs, entries });
    const { idsAndPayloads, lastIndex, appendedRecordId, appendedAtMs } = await this.#store.appendAndRead(
      cursor.position,
      payload,
    );
    this.#announcedIndex = Math.max(this.#announcedIndex, lastIndex);
    for (let offset = 0; offset < idsAndPayloads.length; offset += 2) {
      cursor.deliverRecord(String(idsAndPayloads[offset]), decodeRecord(idsAndPayloads[offset + 1] as Buffer));
    }
    if (appendedRecordId !== undefined && cursor.index === lastIndex - 1)
      cursor.deliverRecord(appendedRecordId, { timeMs: appendedAtMs ?? timeMs, entries });
    return lastIndex;
  }

  #takePendingEntries(): Uint8Array[] {
    const entries: Uint8Array[] = [];
    for (let bytes = 0; bytes < TARGET_RECORD_BYTES && this.#pendingEntries.length > 0;) {
      const entry = this.#pendingEntries.shift() as Uint8Array;
      entries.push(entry);
      bytes += entry.length + 4;
    }
    return entries;
  }

  #compactIfDue(): void {
    const owner = this.#owner;
    const { sink, position } = this.#cursor;
    if (!owner.isSnapshotDue || !this.#isLeader || this.#compaction !== undefined || sink === undefined) return;
    owner.isSnapshotDue = false;
    const { zxid, chunks } = sink.takeSnapshot();
    this.#compaction = this.#store
      .saveSnapshot(position, zxid, chunks)
      .then((isSaved) => {
        // The snapshot is retried only after the next lease renewal confirms that this replica is the leader.
        if (!isSaved) this.#isLeader = false;
        owner.isSnapshotDue ||= !isSaved;
        this.#compaction = undefined;
      })
      .catch((error: unknown) => {
        owner.isSnapshotDue = true;
        this.#scope.abort(toError(error));
      });
  }
}

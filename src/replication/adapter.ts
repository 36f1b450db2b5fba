import type { Member, Membership } from '../model/membership.ts';
import type { Runtime } from '../runtime/runtime.ts';

/** The maximum size of an entry that an adapter must accept. */
export const MAX_ENTRY_BYTES = 2 * 1024 * 1024;

/** Entries that the log has committed, in order. */
export interface Batch {
  /**
   * The zxid of the first entry; the others follow consecutively. The high 32 bits are the epoch, from 1 to 2^31 - 1,
   * and the low 32 bits a counter. Zxids strictly increase and may have gaps between batches. A batch has one epoch.
   */
  readonly firstZxid: bigint;
  /** Integer milliseconds since the Unix epoch, identical on every replica. It becomes `ctime` and `mtime`. */
  readonly timeMs: number;
  /** One or more entries, exactly as appended. The sink neither modifies nor retains them. */
  readonly entries: readonly Uint8Array[];
  /**
   * Ends every session before the first entry is applied. Set it, identically for every replica, on the first batch
   * after the log has been unavailable to all of them for {@link ReplicatedLog.maxSessionTimeoutMs}. Otherwise a client
   * could resume its session on a history that has lost its writes, through a replica that never saw them.
   */
  readonly endsSessions?: boolean | undefined;
}

/** The exact state after the entry at `zxid`. */
export interface Snapshot {
  /** The zxid of the last entry that the snapshot includes. */
  readonly zxid: bigint;
  /**
   * Opaque chunks of at most 4 MiB. They are encoded lazily, so yield to the event loop between them. Writes that
   * commit meanwhile do not affect them. Preserve their order and boundaries. They can be iterated only once.
   */
  readonly chunks: Iterable<Uint8Array>;
}

/** Loads a snapshot. The replica's state is unchanged until `finish`, so a loader can be abandoned at any time. */
export interface SnapshotLoader {
  /** Decodes the next chunk, and retains no reference to it. Throws if the chunk is corrupt. */
  write(chunk: Uint8Array): void;
  /** Replaces the replica's state. Throws if chunks are missing. */
  finish(): void;
}

/**
 * The state of a replica's log. The initial status is `unavailable`.
 *
 * - `leading`: the replica can append, and runs the leader's tasks, such as expiring sessions. Aim for one leader at a
 *   time; two are wasteful but safe.
 * - `following`: the replica can append, and another replica runs the leader's tasks.
 * - `unavailable`: the replica cannot append. Entries that it appended and has not received may or may not commit.
 * - `reset`: the log's history was lost or replaced. The replica discards its state, including every session, and is
 *   `unavailable` until the next status. Those sessions can never resume on it, unless `open` has not yet resolved: a
 *   reset then only discards what was delivered, for example from a corrupt local copy.
 */
export type LogStatus = 'leading' | 'following' | 'unavailable' | 'reset';

/**
 * The replica's callbacks for an adapter. They may be called as soon as `open` is called, but never from inside another
 * sink method or a method of {@link ReplicatedLog}. They may themselves call `append` or `saveSnapshot`.
 */
export interface LogSink {
  /**
   * Applies committed entries. Every replica must receive the same entries at the same zxids, once each, without gaps.
   */
  onBatch(batch: Batch): void;
  /** Starts loading a snapshot taken at `zxid`. The next batch must be the one that follows the snapshot. */
  onSnapshot(zxid: bigint): SnapshotLoader;
  /**
   * Only for a log that has {@link ReplicatedLog.membership}. Reports the membership before the first batch, after each
   * loaded snapshot, and for each committed change at its position among the batches. A change has its own zxid, which
   * is its version and becomes the sink's last zxid. `timeMs` is the time of the change, or 0. All values must be
   * identical on every replica.
   */
  onMembership(membership: Membership, timeMs: number): void;
  /**
   * Reports a status change. Report `leading` or `following` only after delivering all previously committed entries.
   * Switch between the two without `unavailable` only if every entry appended so far will still commit in order.
   *
   * With `unavailable`, `reason` is reported to clients that fail to connect. Repeat the status to update it.
   */
  onStatus(status: LogStatus, reason?: string): void;
  /** Reports that the log has failed permanently, for example on a disk error. The replica then closes it. */
  onFailure(error: Error): void;
  /** Returns the state after the last delivered batch, for an adapter that must bring another replica up to date. */
  takeSnapshot(): Snapshot;
}

/** One server's interface for changing the membership of its log. */
export interface MembershipControl {
  /** This server's id. */
  readonly id: number;
  /**
   * Replaces the members with `members`, which are already validated, if the current version is still `fromVersion`.
   * Resolves once this replica's sink has received the change. Rejects within a bounded time: with a `BadVersionError`,
   * `NoQuorumError`, `ChangeInProgressError` or `BadArgumentsError` if no voter was added or removed, and otherwise
   * with an `OutcomeUnknownError`.
   */
  change(members: readonly Member[], fromVersion: bigint): Promise<void>;
  /** For monitoring: the followers that are connected to this server. Empty if it is not the leader. */
  followers?(): readonly FollowerStatus[];
}

/** A server that is connected to its leader. */
export interface FollowerStatus {
  /** Its id in the membership. */
  readonly id: number;
  /** Whether it has caught up, and serves clients. */
  readonly isUpToDate: boolean;
}

/** One replica's handle to a log that delivers opaque entries to all replicas in the same total order. */
export interface ReplicatedLog {
  /**
   * Appends entries of at most 2 MiB each. The log takes ownership of the array and the bytes. Entries commit in this
   * order and at most once, and an entry commits only if all entries that this replica appended since it last became
   * available have committed. If the log cannot guarantee that, report `unavailable`. Entries appended while
   * unavailable are dropped.
   *
   * The replica already batches entries for one event loop iteration, so the adapter need not delay them further.
   */
  append(entries: readonly Uint8Array[]): void;
  /**
   * Provides a snapshot, after which the entries up to its zxid can be compacted. The log may skip a snapshot, for
   * example while it is still saving the previous one.
   */
  saveSnapshot(snapshot: Snapshot): void;
  /**
   * The amount of log that triggers a snapshot, counting each entry as its length plus 512 bytes. The default is 128
   * MiB. The replica raises the threshold for a large tree.
   */
  readonly snapshotAfterBytes?: number | undefined;
  /**
   * Caps every session timeout, overriding the replica's options. It is for a log that can lose its history: if the log
   * then stays `unavailable` for this long, every lock that was held has expired. `connect` allows for that delay.
   */
  readonly maxSessionTimeoutMs?: number | undefined;
  /**
   * How long after a new log's first session its clients wait before they start a hold. It is for a log that may replace
   * a lost one unknowingly: in that time, the clients of the lost log reconnect and learn that their holds have ended.
   */
  readonly firstHoldDelayMs?: number | undefined;
  /**
   * For a log whose replicas are application processes with different heaps: the largest tree that its storage can hold,
   * or `Infinity`. It may change at any time. If present, the tree's limit is the largest default `maxTreeBytes` of the
   * replicas, capped by this value and by any configured one. Otherwise it is the leader's.
   */
  readonly treeCapacityBytes?: number | undefined;
  /** Present if the log is stored by a known set of servers that can be reconfigured. */
  readonly membership?: MembershipControl | undefined;
  /** The `peerCa` of the log's transport, if any. */
  readonly peerCa?: string | undefined;
  /** Stops delivery immediately, and releases all resources within a bounded time. Idempotent. */
  close(): Promise<void>;
}

/** A replication backend, such as `memory()`, `zab()` or your own. It orders opaque bytes and never sees znodes. */
export interface ReplicationAdapter {
  /**
   * Opens the log for one replica. Deliver the latest snapshot, if any, and every batch after it. Resolve without
   * waiting for other servers. On a permanent error, release all resources and reject. Use the clock and random source
   * of `runtime`, so that the adapter also runs in virtual time.
   */
  open(sink: LogSink, runtime: Runtime): Promise<ReplicatedLog>;
}

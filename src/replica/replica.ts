import { BehaviorSubject, defaultIfEmpty, type Observable } from 'rxjs';
import type { Identity } from '../model/acl.ts';
import type { Connection, ConnectionListener, Handshake } from '../model/connection.ts';
import { BadArgumentsError, toError } from '../model/error-base.ts';
import { BadVersionError, ClosedError } from '../model/errors.ts';
import { NoQuorumError, type Member, type Membership } from '../model/membership.ts';
import type { InvalidRequest, Request } from '../model/request.ts';
import type { StatSource } from '../model/stat.ts';
import type {
  Batch,
  FollowerStatus,
  LogSink,
  LogStatus,
  ReplicatedLog,
  ReplicationAdapter,
  SnapshotLoader,
} from '../replication/adapter.ts';
import { resolveRuntime, type Runtime } from '../runtime/runtime.ts';
import { createInitialTree } from '../tree/initial-tree.ts';
import type { Tree } from '../tree/tree.ts';
import { emitInSubscriberContext } from '../util/async-context.ts';
import { CommitProcessor, LOG_RESET_REASON } from './commit-processor.ts';
import { LocalConnection } from './local-connection.ts';
import { applyMembershipChange, validateMembershipChange, type MembershipChange } from './membership-change.ts';
import { resolveReplicaSettings, type ReplicaOptions, type ReplicaSettings } from './options.ts';
import { Proposer } from './proposer.ts';
import { ReplicaTicker } from './replica-ticker.ts';
import { createSnapshot, SnapshotReader } from './snapshot.ts';
import type { WatchReport } from './watch-table.ts';

/** A replica serves its clients while it is `leading` or `following`. */
export type ReplicaStatus = 'leading' | 'following' | 'unavailable';

const NO_QUORUM_REASON = 'The replica is not connected to a quorum';
const SNAPSHOT_AFTER_BYTES = 128 * 1024 * 1024;
// Added to each entry's length when deciding to snapshot, to account for the fixed cost of replaying an entry.
const ENTRY_OVERHEAD_BYTES = 512;

/** One copy of the tree, kept up to date from a log. Pass it to `connect` or `serve`. */
export class Replica implements AsyncDisposable {
  /**
   * Emits the current status, then each change. It completes when the replica is closed, and fails with the cause if
   * the replica stops on an error, such as a disk failure.
   */
  readonly status$: Observable<ReplicaStatus>;
  /** @internal */
  readonly runtime: Runtime;
  readonly #status = new BehaviorSubject<ReplicaStatus>('unavailable');
  readonly #settings: ReplicaSettings;
  readonly #proposer: Proposer;
  readonly #processor: CommitProcessor;
  readonly #ticker: ReplicaTicker;
  #log: ReplicatedLog | undefined;
  #logStatus: ReplicaStatus = 'unavailable';
  #unavailableReason = NO_QUORUM_REASON;
  #membership: Membership | undefined;
  #bytesSinceSnapshot = 0;
  #closePromise: Promise<void> | undefined;
  #failure: Error | undefined;

  private constructor(options: ReplicaOptions) {
    this.#settings = resolveReplicaSettings(options);
    this.runtime = resolveRuntime(options);
    // A completed BehaviorSubject does not emit its value to a late subscriber.
    this.status$ = this.#status.pipe(defaultIfEmpty('unavailable' as const), emitInSubscriberContext);
    this.#proposer = new Proposer(this.runtime.clock, (entries) => this.#log?.append(entries));
    this.#processor = new CommitProcessor(this.#proposer, this.runtime, this.#settings);
    this.#ticker = new ReplicaTicker(
      this.runtime.clock,
      this.#processor,
      this.#settings,
      () => this.#log?.treeCapacityBytes,
    );
  }

  /** @internal */
  static async start(adapter: ReplicationAdapter, options: ReplicaOptions): Promise<Replica> {
    const replica = new Replica(options);
    const log = await adapter.open(replica.#createSink(), replica.runtime);
    if (replica.#failure !== undefined) {
      await log.close();
      throw replica.#failure;
    }
    replica.#processor.sessionTimeoutCapMs = log.maxSessionTimeoutMs ?? Infinity;
    replica.#processor.firstHoldDelayMs = log.firstHoldDelayMs ?? 0;
    replica.#log = log;
    replica.#setStatus(replica.#logStatus);
    return replica;
  }

  /** The current status. */
  get status(): ReplicaStatus {
    return this.#closePromise === undefined ? this.#status.value : 'unavailable';
  }

  /** The latest membership that this replica has applied. Undefined if its adapter does not support membership. */
  get membership(): Membership | undefined {
    return this.#membership;
  }

  /** This replica's entry in `membership`, if any. */
  get member(): Member | undefined {
    return this.#membership?.members.find(({ id }) => id === this.#log?.membership?.id);
  }

  /**
   * Adds and removes servers of a running ensemble, and resolves with the new membership once it has committed. Start a
   * new voter first, with the new member list. An observer need not be running.
   *
   * @remarks Fails with a `NoQuorumError` if a majority of the new voters is not up to date, and with a
   * `ChangeInProgressError` while another change is in progress. After an `OutcomeUnknownError`, check `membership`.
   * @example
   * await replica.changeMembership({ add: { 4: 'h4:2888' }, remove: [1] });
   */
  async changeMembership(change: MembershipChange): Promise<Membership> {
    if (this.#closePromise !== undefined) throw new ClosedError(this.#getStopReason());
    validateMembershipChange(change);
    const control = this.#log?.membership;
    if (control === undefined) throw new BadArgumentsError('This replica is not a member of an ensemble');
    const current = this.#membership;
    if (current === undefined || this.status === 'unavailable') throw new NoQuorumError(NO_QUORUM_REASON);
    const members = applyMembershipChange(current, change);
    try {
      await control.change(members, current.version);
    } catch (error) {
      // `current` was stale and has been updated meanwhile, so retry against the new membership.
      if (error instanceof BadVersionError && this.#membership !== current) return this.changeMembership(change);
      throw error;
    }
    return this.#membership ?? current;
  }

  /** Undefined if the adapter does not report followers. @internal */
  get followers(): readonly FollowerStatus[] | undefined {
    return this.#log?.membership?.followers?.();
  }

  /** The root certificates that admit a server to this replica's ensemble. @internal */
  get peerCa(): string | undefined {
    return this.#log?.peerCa;
  }

  /** @internal */
  get tree(): Tree {
    return this.#processor.tree;
  }

  /** @internal */
  get watches(): WatchReport {
    return this.#processor.watches;
  }

  /** How long the log may intentionally stay unavailable after losing its history. @internal */
  get recoveryDelayMs(): number {
    return this.#log?.maxSessionTimeoutMs ?? 0;
  }

  /**
   * Creates or resumes a session. `listener` may be called synchronously from this method and from `send`. It may call
   * the connection's `close`, but must not otherwise re-enter the replica. `identities` are those of the socket: its IP
   * address and its certificate subject.
   * @internal
   */
  openConnection<Tag>(
    handshake: Handshake,
    listener: ConnectionListener<Tag, StatSource>,
    identities: readonly Identity[] = [],
  ): Connection<Tag, Request | InvalidRequest> {
    const connection = new LocalConnection(this.#processor, listener, identities);
    if (this.#closePromise !== undefined) connection.drop(this.#getStopReason());
    else if (this.status === 'unavailable') connection.drop(this.#unavailableReason);
    else {
      this.#ticker.adjustToTimeout(this.#processor.negotiateTimeout(handshake));
      this.#processor.attach(connection, handshake);
    }
    return connection;
  }

  /** Closes this replica's connections and its log. Sessions can be resumed on other replicas. Idempotent. */
  close(): Promise<void> {
    if (this.#closePromise === undefined) {
      // Deferred, because the adapter may be the caller, and must not be re-entered.
      this.#closePromise = Promise.resolve().then(() => this.#log?.close());
      this.#suspend(this.#getStopReason());
      if (this.#status.value !== 'unavailable') this.#status.next('unavailable');
      if (this.#failure === undefined) this.#status.complete();
      else this.#status.error(this.#failure);
    }
    return this.#closePromise;
  }

  /** The same as {@link close}. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #createSink(): LogSink {
    return {
      onBatch: (batch) => this.#onBatch(batch),
      onSnapshot: (zxid) => this.#createSnapshotLoader(zxid),
      onMembership: (membership, timeMs) => {
        this.#membership = membership;
        this.#processor.processMembership(membership, timeMs);
      },
      onStatus: (status, reason) => this.#onStatus(status, reason),
      onFailure: (error) => this.#fail(error),
      takeSnapshot: () => createSnapshot(this.tree),
    };
  }

  #onBatch(batch: Batch): void {
    // A closed replica keeps applying batches until its log closes, so that snapshots taken meanwhile are correct.
    if (this.#failure !== undefined) return;
    try {
      this.#processor.processBatch(batch);
    } catch (error) {
      return this.#fail(toError(error));
    }
    for (const entry of batch.entries) this.#bytesSinceSnapshot += entry.length + ENTRY_OVERHEAD_BYTES;
    const log = this.#closePromise === undefined ? this.#log : undefined;
    // A threshold proportional to the tree size keeps the amortised snapshot cost per write constant.
    const thresholdBytes = Math.max(log?.snapshotAfterBytes ?? SNAPSHOT_AFTER_BYTES, this.tree.bytes / 2);
    if (log && this.#bytesSinceSnapshot >= thresholdBytes) {
      this.#bytesSinceSnapshot = 0;
      log.saveSnapshot(createSnapshot(this.tree));
    }
  }

  #createSnapshotLoader(zxid: bigint): SnapshotLoader {
    const reader = new SnapshotReader();
    return {
      write: (chunk) => reader.write(chunk),
      // The skipped entries may have triggered watches or completed pending writes, so clients must reconnect.
      finish: () => this.#replaceTree(reader.finish(zxid), 'The replica replaced its state with a snapshot', false),
    };
  }

  #replaceTree(tree: Tree, reason: string, expired: boolean): void {
    this.#processor.dropConnections(reason, expired);
    this.#processor.replaceTree(tree);
    this.#bytesSinceSnapshot = 0;
  }

  #onStatus(status: LogStatus, reason: string | undefined): void {
    this.#unavailableReason = reason ?? NO_QUORUM_REASON;
    if (status === 'reset') {
      // A reset during `open` only discards state read from a corrupt local copy, which no client has seen.
      if (this.#log !== undefined) this.#processor.markSessionsLost();
      this.#replaceTree(createInitialTree(), LOG_RESET_REASON, true);
    }
    this.#logStatus = status === 'reset' ? 'unavailable' : status;
    if (this.#log !== undefined) this.#setStatus(this.#logStatus);
  }

  #setStatus(status: ReplicaStatus): void {
    if (this.#closePromise !== undefined || status === this.#status.value) return;
    if (status === 'unavailable') this.#suspend(this.#unavailableReason);
    else this.#ticker.start(status === 'leading');
    this.runtime.logger.info({ status }, `The replica is ${status}`);
    this.#status.next(status);
  }

  #suspend(reason: string): void {
    this.#ticker.stop();
    this.#proposer.discard();
    this.#processor.dropConnections(reason);
  }

  #fail(error: Error): void {
    if (this.#closePromise !== undefined) return;
    this.#failure = error;
    this.runtime.logger.error({ err: error }, this.#getStopReason());
    // A later call of `close` returns the same promise, so an error from closing is not lost.
    this.close().catch(() => undefined);
  }

  #getStopReason(): string {
    return this.#failure === undefined ? 'The replica is closed' : `The replica stopped: ${this.#failure.message}`;
  }
}

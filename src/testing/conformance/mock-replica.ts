import { inspect } from 'node:util';
import { toError } from '../../model/error-base.ts';
import type { Membership } from '../../model/membership.ts';
import { formatHex, splitZxid } from '../../model/zxid.ts';
import type { Batch, LogSink, LogStatus, ReplicatedLog, ReplicationAdapter } from '../../replication/adapter.ts';
import type { Clock } from '../../runtime/clock.ts';
import { ProcessClock } from '../process-clock.ts';
import type { Harness } from './harness.ts';
import { computeDigest, type AvailabilityPeriod, type ReferenceLog, type Submission } from './reference-log.ts';
import type { SnapshotRegistry, SnapshotState } from './snapshot-registry.ts';

const VALID_STATUSES: readonly unknown[] = ['leading', 'following', 'unavailable', 'reset'];
// The years 2001 to 2286, which distinguishes milliseconds from seconds and microseconds.
const [MIN_TIME_MS, MAX_TIME_MS] = [1e12, 1e13];
const CLOCK_SKEW_MS = 7;

/** The part of the harness that a mock replica uses. */
export interface MockReplicaContext extends Pick<Harness, 'runtime' | 'reportViolation' | 'withTimeout'> {
  readonly referenceLog: ReferenceLog;
  readonly snapshots: SnapshotRegistry;
}

/** Replaces a replica, and checks every call of its sink against the adapter contract and the reference log. */
export class MockReplica {
  readonly id: number;
  referenceLog: ReferenceLog;
  /** How many records of the reference log it has applied. */
  logIndex = 0;
  /** The `logIndex` that it must reach before it may become available. */
  requiredLogIndex: number;
  status: LogStatus = 'unavailable';
  period: AvailabilityPeriod | undefined;
  membership: Membership | undefined;
  failure: Error | undefined;
  isFailureExpected = false;
  /** These hooks run inside the sink's methods. */
  onBatch: (() => void) | undefined;
  onAvailable: (() => void) | undefined;
  readonly #context: MockReplicaContext;
  readonly #clock: ProcessClock;
  readonly #replicaState: Submission['replicaState'] = {};
  #submissionCount = 0;
  #log: ReplicatedLog | undefined;
  #isClosed = false;
  /** The method of the sink or the log that is currently running. */
  #activeMethod: string | undefined;
  /** Whether it has received no membership since it opened or last loaded a snapshot. */
  #isMembershipMissing = true;
  #hasBatchWithoutMembership = false;

  constructor(id: number, context: MockReplicaContext) {
    this.id = id;
    this.#context = context;
    this.referenceLog = context.referenceLog;
    this.requiredLogIndex = context.referenceLog.records.length;
    this.#clock = new ProcessClock(context.runtime.clock);
    // Each replica's wall clock differs, as on separate machines.
    this.#clock.wallOffsetMs = id * CLOCK_SKEW_MS;
  }

  /** The number of timers that the adapter has set on its runtime's clock, and that have neither run nor been cancelled. */
  get pendingTimers(): number {
    return this.#clock.pendingTimers;
  }

  get log(): ReplicatedLog {
    if (!this.#log) throw new Error(`replica ${this.id} is not open`);
    return this.#log;
  }

  get isRunning(): boolean {
    return this.#log !== undefined && !this.#isClosed;
  }

  get isAvailable(): boolean {
    return this.isRunning && this.period !== undefined;
  }

  async open(adapter: ReplicationAdapter): Promise<void> {
    const { runtime } = this.#context;
    const { monotonicMs, wallMs, after } = this.#clock;
    const clock: Clock = { monotonicMs, wallMs, after, soon: (task) => runtime.clock.soon(task) };
    try {
      this.#log = await adapter.open(this.#createSink(), { ...runtime, clock });
    } catch (error) {
      this.#isClosed = true;
      throw error;
    }
    // The check timed out and cleaned up while `open` was pending.
    if (this.#isClosed) await this.#log.close();
  }

  append(entries: readonly Uint8Array[]): Submission[] {
    const period = this.#isClosed ? undefined : this.period;
    const submissions = entries.map((bytes) => {
      const sequenceNumber = ++this.#submissionCount;
      const name = `entry ${sequenceNumber} of replica ${this.id}`;
      const submission = { name, sequenceNumber, replicaState: this.#replicaState, period, isCommitted: false };
      period?.submissions.push(submission);
      this.referenceLog.addSubmission(bytes, submission);
      return submission;
    });
    this.#callLog('append', () => this.log.append([...entries]));
    return submissions;
  }

  saveSnapshot(): void {
    this.#callLog('saveSnapshot', () => this.log.saveSnapshot(this.#context.snapshots.createSnapshot(this.#state)));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    if (this.period) this.period.hasEnded = true;
    const log = this.#log;
    if (!log) return;
    const closing = this.#callLog('close', () => log.close());
    await this.#context.withTimeout(`replica ${this.id} to close`, Promise.resolve(closing));
    if (this.membership && !log.membership)
      this.#reportViolation('received onMembership, but its log has no `membership`');
    if (this.#hasBatchWithoutMembership && log.membership) {
      this.#reportViolation('received its first batch, or the first after a snapshot, before onMembership');
    }
  }

  get #state(): SnapshotState {
    return { logIndex: this.logIndex, zxid: this.referenceLog.records[this.logIndex - 1]?.zxid ?? 0n };
  }

  #createSink(): LogSink {
    return {
      onBatch: (batch) => this.#handleSinkCall('onBatch', () => this.#applyBatch(batch)),
      onMembership: (membership, timeMs) =>
        this.#handleSinkCall('onMembership', () => this.#applyMembership(membership, timeMs)),
      onStatus: (status) => this.#handleSinkCall('onStatus', () => this.#applyStatus(status)),
      onFailure: (error) =>
        this.#handleSinkCall('onFailure', () => {
          this.failure = toError(error);
          if (!this.isFailureExpected) this.#reportViolation(`failed unexpectedly: ${this.failure.message}`);
        }),
      onSnapshot: (zxid) => {
        this.#handleSinkCall('onSnapshot', () => undefined);
        const loader = this.#context.snapshots.createLoader(zxid, (state) => this.#applySnapshot(state));
        return {
          write: (chunk) => this.#handleSinkCall('SnapshotLoader.write', () => loader.write(chunk)),
          finish: () => this.#handleSinkCall('SnapshotLoader.finish', () => loader.finish()),
        };
      },
      takeSnapshot: () => {
        this.#checkNotReentrant('takeSnapshot');
        return this.#context.snapshots.createSnapshot(this.#state);
      },
    };
  }

  #applyBatch({ firstZxid, timeMs, entries }: Batch): void {
    if (entries.length === 0) throw new Error('an empty batch');
    if (typeof firstZxid !== 'bigint') throw new Error(`the firstZxid ${inspect(firstZxid)}, which is not a bigint`);
    const { epoch } = splitZxid(firstZxid);
    if (firstZxid < 2n ** 32n || firstZxid >= 2n ** 63n) {
      throw new Error(`zxid ${formatHex(firstZxid)}, whose epoch is not from 1 to 2^31 - 1`);
    }
    if (splitZxid(firstZxid + BigInt(entries.length - 1)).epoch !== epoch)
      throw new Error('a batch that spans two epochs');
    if (!Number.isInteger(timeMs) || timeMs < MIN_TIME_MS || timeMs > MAX_TIME_MS) {
      throw new Error(`the timeMs ${inspect(timeMs)}, which is not integer milliseconds since the Unix epoch`);
    }
    for (const [index, entry] of entries.entries()) {
      if (!(entry instanceof Uint8Array)) throw new Error('an entry that is not a Uint8Array');
      const record = { zxid: firstZxid + BigInt(index), timeMs, digest: computeDigest(entry) };
      this.referenceLog.acceptRecord(this.logIndex, record, true);
      this.logIndex++;
    }
    this.#hasBatchWithoutMembership ||= this.#isMembershipMissing;
    if (this.#log) this.onBatch?.();
  }

  #applyMembership(membership: Membership, timeMs: number): void {
    const { version, members } = membership;
    const digest = computeDigest(inspect(members, { sorted: true, maxArrayLength: null }));
    // Only a new change needs the same `timeMs` on every replica. A state that includes the change already has its time.
    if (version > this.#state.zxid) {
      this.referenceLog.acceptRecord(this.logIndex, { zxid: version, timeMs, digest }, false);
      this.logIndex++;
    }
    this.referenceLog.acceptMembership(this.logIndex, version, digest);
    this.membership = membership;
    this.#isMembershipMissing = false;
  }

  #applySnapshot({ zxid, logIndex }: SnapshotState): void {
    if ((this.referenceLog.records[logIndex - 1]?.zxid ?? 0n) !== zxid) throw new Error('a snapshot of a lost history');
    if (logIndex < this.logIndex)
      throw new Error(`a snapshot of zxid ${formatHex(zxid)}, which is older than its state`);
    this.logIndex = logIndex;
    this.#isMembershipMissing = true;
  }

  #applyStatus(status: LogStatus): void {
    if (!VALID_STATUSES.includes(status)) throw new Error(`the unknown status ${inspect(status)}`);
    this.status = status;
    if (status === 'reset') {
      if (!this.#context.referenceLog.replacesLostLog)
        throw new Error('the status reset, although no history was lost');
      [this.referenceLog, this.logIndex, this.requiredLogIndex] = [this.#context.referenceLog, 0, 0];
    }
    if (status === 'reset' || status === 'unavailable') {
      if (this.period) this.period.hasEnded = true;
      this.period = undefined;
    } else if (!this.period) {
      const missingCount = this.requiredLogIndex - this.logIndex;
      if (missingCount > 0)
        throw new Error(`the status ${status} before ${missingCount} entries that had committed earlier`);
      this.period = { submissions: [], committedCount: 0, hasEnded: false };
      if (this.#log) this.onAvailable?.();
    }
  }

  /** The message of an error that `handler` throws continues the phrase "replica N received". */
  #handleSinkCall(method: string, handler: () => void): void {
    this.#checkNotReentrant(method);
    if (this.#isClosed) return this.#reportViolation(`received ${method} after close, or after open had rejected`);
    if (this.failure && method !== 'onStatus') return this.#reportViolation(`received ${method} after onFailure`);
    this.#trackCall(method, handler, 'received');
  }

  #checkNotReentrant(method: string): void {
    if (this.#activeMethod !== undefined) this.#reportViolation(`received ${method} from inside ${this.#activeMethod}`);
  }

  #callLog<T>(method: string, call: () => T): T | undefined {
    return this.#trackCall(method, call, `called ${method}, which threw:`);
  }

  #trackCall<T>(method: string, call: () => T, errorPrefix: string): T | undefined {
    const outerMethod = this.#activeMethod;
    this.#activeMethod = method;
    try {
      return call();
    } catch (error) {
      this.#reportViolation(`${errorPrefix} ${toError(error).message}`);
      return undefined;
    } finally {
      this.#activeMethod = outerMethod;
    }
  }

  #reportViolation(message: string): void {
    this.#context.reportViolation(`replica ${this.id} ${message}`);
  }
}

import type { ReplicationAdapter } from '../../replication/adapter.ts';
import type { AdapterConformanceOptions } from './adapter-options.ts';
import { createTestBytes, Harness, type HarnessSettings } from './harness.ts';
import { MockReplica, type MockReplicaContext } from './mock-replica.ts';
import { ReferenceLog, type Submission } from './reference-log.ts';
import { SnapshotRegistry } from './snapshot-registry.ts';

// A log may become unavailable at any time, such as on a busy machine, but not on every attempt.
const MAX_APPEND_ATTEMPTS = 4;

/** Throws, or reports a violation to `harness`, if the adapter does not meet one requirement. */
export type AdapterCheck = (harness: AdapterHarness) => Promise<void>;

/** The backend, replicas and reference log of one adapter check. */
export class AdapterHarness extends Harness implements MockReplicaContext {
  readonly options: AdapterConformanceOptions<unknown>;
  readonly backend: unknown;
  readonly snapshots = new SnapshotRegistry((message) => this.reportViolation(message));
  referenceLog = new ReferenceLog();
  readonly #replicas: MockReplica[] = [];
  #entryCount = 0;

  constructor(options: AdapterConformanceOptions<unknown>, backend: unknown, settings: HarnessSettings) {
    super(settings);
    this.options = options;
    this.backend = backend;
  }

  get runningReplicas(): MockReplica[] {
    return this.#replicas.filter(({ isRunning }) => isRunning);
  }

  protected async cleanUp(): Promise<void> {
    try {
      const results = await Promise.allSettled(this.#replicas.map((replica) => replica.close()));
      for (const result of results) if (result.status === 'rejected') throw result.reason;
      await this.sleep();
      for (const { id, pendingTimers } of this.#replicas) {
        if (pendingTimers > 0) this.reportViolation(`replica ${id} has ${pendingTimers} pending timers after close`);
      }
    } finally {
      await this.options.stop?.(this.backend);
    }
  }

  /** Returns `count` entries that differ from all others in this check. */
  createEntries(count: number, getLength = (index: number): number => 16 + ((index * 37) % 300)): Uint8Array[] {
    return Array.from({ length: count }, (_, index) =>
      createTestBytes(`entry ${this.#entryCount++}`, getLength(index)),
    );
  }

  /** Opens a replica on `adapter`, without a timeout. If it starts unavailable, appends an entry that must be dropped. */
  async openWithAdapter(id: number, adapter: ReplicationAdapter): Promise<MockReplica> {
    const replica = new MockReplica(id, this);
    this.#replicas.push(replica);
    await replica.open(adapter);
    if (!replica.isAvailable) replica.append(this.createEntries(1));
    return replica;
  }

  async openReplica(id: number): Promise<MockReplica> {
    const adapter = await this.options.adapter(this.backend, id);
    return this.withTimeout(
      `replica ${id} to open, which must not wait for other replicas`,
      this.openWithAdapter(id, adapter),
    );
  }

  /** Opens three replicas in sequence, waits until they are available, and returns them with the leader first. */
  async openReplicas(): Promise<[leader: MockReplica, second: MockReplica, third: MockReplica]> {
    const replicas = [await this.openReplica(1), await this.openReplica(2), await this.openReplica(3)];
    for (const replica of replicas) await this.waitUntilAvailable(replica);
    const leader = await this.waitForLeader(replicas);
    return [leader, ...(replicas.filter((replica) => replica !== leader) as [MockReplica, MockReplica])];
  }

  async waitForLeader(replicas = this.runningReplicas): Promise<MockReplica> {
    const findLeader = (): MockReplica | undefined => replicas.find(({ status }) => status === 'leading');
    let leader = findLeader();
    const ids = replicas.map(({ id }) => id).join(', ');
    await this.waitUntil(`one of the replicas ${ids} to be leading`, () => (leader = findLeader()) !== undefined);
    return leader as MockReplica;
  }

  waitUntilAvailable(replica: MockReplica): Promise<void> {
    return this.waitUntil(`replica ${replica.id} to be leading or following`, () => replica.isAvailable);
  }

  /** Waits until `submissions` have committed or their replica has become unavailable. Returns whether they committed. */
  async waitForOutcome(submissions: readonly Submission[]): Promise<boolean> {
    const last = submissions.at(-1);
    if (!last?.period) return false;
    const { name, period } = last;
    await this.waitUntil(
      `${name} to commit, or its replica to be unavailable`,
      () => last.isCommitted || period.hasEnded,
    );
    return last.isCommitted;
  }

  async waitForOutcomes(appends: readonly (readonly Submission[])[]): Promise<void> {
    for (const submissions of appends) await this.waitForOutcome(submissions);
  }

  /** Commits entries through `replica`, and waits until it has received them. */
  async commitEntries(replica: MockReplica, createEntries = (): Uint8Array[] => this.createEntries(3)): Promise<void> {
    for (let attempt = 0; attempt < MAX_APPEND_ATTEMPTS; attempt++) {
      while (!replica.isAvailable) await this.waitUntilAvailable(replica);
      if (await this.waitForOutcome(replica.append(createEntries()))) return this.waitForCatchUp([replica]);
    }
    throw new Error(
      `replica ${replica.id} became unavailable without committing in ${MAX_APPEND_ATTEMPTS} consecutive appends`,
    );
  }

  /** Waits until `replicas` have received everything that has committed so far. */
  async waitForCatchUp(replicas = this.runningReplicas): Promise<void> {
    const { length } = this.referenceLog.records;
    for (const replica of replicas) {
      await this.waitUntil(`replica ${replica.id} to receive all ${length} entries`, () => replica.logIndex >= length);
    }
  }

  /** Checks that each of `replicas` can commit, and receives what the others commit. */
  async verifyReplication(replicas = this.runningReplicas): Promise<void> {
    for (const replica of replicas) await this.commitEntries(replica);
    await this.waitForCatchUp(replicas);
  }

  /** Commits through `writer` while `snapshotReplicas` save a snapshot after every batch, more often than any log needs. */
  async commitWithSnapshots(
    writer: MockReplica,
    snapshotReplicas = this.runningReplicas,
    roundCount = 8,
  ): Promise<void> {
    for (const replica of snapshotReplicas) replica.onBatch = () => replica.saveSnapshot();
    for (let round = 0; round < roundCount; round++) {
      await this.commitEntries(writer, () => this.createEntries(20, () => 2000));
      await this.sleep(10);
    }
    for (const replica of snapshotReplicas) replica.onBatch = undefined;
    await this.commitEntries(writer);
  }

  /** Interleaves appends through `replicas`, without waiting for commits. Returns the last append of each replica. */
  async pipelineAppends(replicas: readonly MockReplica[], roundCount: number): Promise<Submission[][]> {
    let lastAppends: Submission[][] = [];
    for (let round = 0; round < roundCount; round++) {
      lastAppends = replicas.map((replica) => replica.append(this.createEntries(1 + ((round * replica.id) % 7))));
      if (round % 3 === 2) await this.sleep(round % 2);
    }
    return lastAppends;
  }
}

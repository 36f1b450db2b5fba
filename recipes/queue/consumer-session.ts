import { HoldLostError, NoNodeError, type Hold, type Session } from 'quorate';
import { filter, merge, type Observable, type Subject } from 'rxjs';
import { applyFullJitter } from '../../src/util/backoff.ts';
import { waitForFirstValue } from '../../src/util/observables.ts';
import { sleep } from '../../src/util/timers.ts';
import { ProtectedEphemeralNode } from '../internal/protected-ephemeral-node.ts';
import { getChildrenOrEmpty } from '../internal/znodes.ts';
import type { IndexEntry } from './bucket-index.ts';
import { buildAckTransaction, type PendingAck } from './build-ack-transaction.ts';
import { POISON_JOB_STALL_THRESHOLD, type ConsumerSettings } from './consume-options.ts';
import { MAX_BATCH_SIZE, parseJobName } from './job-names.ts';
import type { JobOutcome, JobRunner } from './job-runner.ts';
import { QueueScheduler, WORKER_NODE_MARKER } from './queue-scheduler.ts';
import type { QueueStore, StoredJob } from './queue-store.ts';
import { QueueTransaction } from './queue-transaction.ts';
import { watchNotification } from './watch-notification.ts';

const CLAIM_BACKOFF_PER_WORKER_MS = 25;
const MAX_CLAIM_BACKOFF_MS = 1000;

/** The state that all of a consumer's sessions share. */
export interface ConsumerContext<T> {
  readonly store: QueueStore;
  readonly settings: ConsumerSettings;
  readonly runner: JobRunner<T>;
  /** Emits when a job has finished or a claim has ended. */
  readonly progress: Subject<void>;
}

/**
 * A consumer's work under one hold on its ephemeral worker znode. A claim moves a job under `active/<worker>`, and is
 * valid for as long as that hold is. Each step is safe to retry after any failure.
 */
export class ConsumerSession<T> {
  readonly hold: Hold;
  readonly scheduler: QueueScheduler;
  readonly #context: ConsumerContext<T>;
  /** The parent znode of this session's active jobs. */
  readonly #activePath: string;
  readonly #pendingAcks = new Set<PendingAck>();
  /** Claims that were sent, and whose outcome is unknown. */
  #unconfirmedClaims: readonly StoredJob[] = [];
  /** Whether the last acknowledgement conflicted or has an unknown outcome, so that the active jobs must be re-read. */
  #needsActiveJobsCheck = false;
  /** The one suspected poison job that this session has claimed, if any. */
  #poisonJob: StoredJob | undefined;
  #nextClaimSerial = 0;
  /** Upper bound of the random delay before the next claim. Doubles after each conflict, to prevent a thundering herd. */
  #claimBackoffMs = 0;
  #wasNotified = false;
  #isDraining = false;

  private constructor(context: ConsumerContext<T>, hold: Hold, workerName: string) {
    this.#context = context;
    this.hold = hold;
    this.#activePath = `${context.store.activePath}/${workerName}`;
    this.scheduler = new QueueScheduler(context.store, context.settings, workerName);
  }

  static async open<T>(
    context: ConsumerContext<T>,
    clientSession: Session,
    signal: AbortSignal,
  ): Promise<ConsumerSession<T>> {
    const { client, workersPath } = context.store;
    await context.store.createStaticZnodes(signal);
    const workerNode = new ProtectedEphemeralNode(client, clientSession, workersPath, WORKER_NODE_MARKER);
    let session: ConsumerSession<T> | undefined;
    try {
      const { path, stat } = await workerNode.create('', signal);
      const hold = await client.hold(path, { stat, signal });
      session = new ConsumerSession(context, hold, path.slice(workersPath.length + 1));
      await client.create(session.#activePath, '', { guard: hold, signal });
      return session;
    } catch (error) {
      void (session?.close() ?? workerNode.remove());
      throw error;
    }
  }

  /** Whether an outcome has yet to be written, or a claim is unconfirmed. */
  get hasPendingWrites(): boolean {
    return this.#pendingAcks.size + this.#unconfirmedClaims.length > 0;
  }

  /** Stops claiming and starting jobs. */
  startDraining(): void {
    this.#isDraining = true;
    this.#context.runner.requeueUnstartedJobs();
  }

  /** Claims one batch of jobs, or waits until a claim may be possible. */
  async claimJobs(signal: AbortSignal): Promise<void> {
    const { store, runner, progress } = this.#context;
    const { client, waiting, waitingNotificationPath } = store;
    if (this.#unconfirmedClaims.length > 0) {
      await client.sync(this.#activePath, { signal });
      const claimStat = await client.exists((this.#unconfirmedClaims[0] as StoredJob).path, { signal });
      this.#resolveClaims(claimStat !== undefined);
    }
    const capacity = this.#isDraining ? 0 : runner.claimLimit - runner.jobCount - this.#pendingAcks.size;
    if (capacity <= 0) return waitForFirstValue(progress, signal);
    // Becomes negative if the scan skips a poison job.
    let poisonJobCapacity = this.#poisonJob === undefined ? 1 : 0;
    const accept = ({ name }: IndexEntry): boolean =>
      parseJobName(name).losses < POISON_JOB_STALL_THRESHOLD || poisonJobCapacity-- > 0;
    const [notificationStat, entries] = await Promise.all([
      client.exists(waitingNotificationPath, { signal }),
      store.scanIndex(waiting, Math.min(capacity, MAX_BATCH_SIZE), signal, { accept }),
    ]);
    const wasNotified = this.#wasNotified;
    this.#wasNotified = false;
    if (entries.length > 0) {
      const isClaimed = await this.#moveToActive(await store.readJobs(entries, signal), signal);
      this.#updateClaimBackoff(isClaimed);
      if (isClaimed) return;
    } else {
      if (wasNotified) this.#updateClaimBackoff(false);
      const notified$ = watchNotification(client, waitingNotificationPath, notificationStat);
      await this.#waitForJobs(notified$, poisonJobCapacity < 0, signal);
    }
    const { clock, random } = client.runtime;
    if (this.#claimBackoffMs > 0) await sleep(clock, applyFullJitter(this.#claimBackoffMs, random), signal);
  }

  /** Writes one batch of outcomes, or waits until there is an outcome to write. */
  async acknowledgeJobs(signal: AbortSignal): Promise<void> {
    const { store, settings, progress } = this.#context;
    if (this.#pendingAcks.size === 0) {
      await waitForFirstValue(progress, signal);
      // Lets the handlers that finish in this event loop iteration share one multi.
      await new Promise<void>((resolve) => store.client.runtime.clock.soon(resolve));
      return;
    }
    if (this.#needsActiveJobsCheck) {
      await store.client.sync(this.#activePath, { signal });
      const checkedAcks = [...this.#pendingAcks];
      const activeNames = new Set(await getChildrenOrEmpty(store.client, this.#activePath, signal));
      this.#removePendingAcks(checkedAcks.filter(({ job }) => !activeNames.has(job.name)));
    }
    const batch = store.takeBatch([...this.#pendingAcks], ({ job, outcome }) =>
      outcome.kind === 'completed' ? 0 : job.data.length,
    );
    const transaction = await buildAckTransaction(store, settings, batch, signal);
    this.#needsActiveJobsCheck = true;
    if ((await transaction.commit(signal, this.hold)) !== undefined) return;
    this.#needsActiveJobsCheck = false;
    this.#removePendingAcks(batch);
  }

  /** Releases the hold. Another consumer recovers any remaining active jobs as stalled. Never rejects. */
  async close(): Promise<void> {
    this.#context.store.client.delete(this.#activePath).catch(() => undefined);
    await this.hold.release().catch(() => undefined);
  }

  /** Claims all of `jobs` in one multi, and returns whether it committed. */
  async #moveToActive(jobs: readonly StoredJob[], signal: AbortSignal): Promise<boolean> {
    const { store } = this.#context;
    if (jobs.length === 0 || this.#isDraining) return false;
    const transaction = new QueueTransaction(store);
    this.#unconfirmedClaims = jobs.map(({ name: waitingName, path: waitingPath, metadata, data }) => {
      // The serial number keeps a late acknowledgement of an earlier claim on this job from ending this claim.
      const name = `${waitingName}-${this.#nextClaimSerial++}`;
      const path = `${this.#activePath}/${name}`;
      transaction.deleteZnode(waitingPath, store.waiting);
      transaction.addWrite({ op: 'create', path, data });
      return { name, path, metadata, data };
    });
    const conflict = await transaction.commit(signal, this.hold);
    this.#resolveClaims(conflict === undefined);
    if (conflict instanceof NoNodeError && conflict.path?.startsWith(this.#activePath)) {
      throw new HoldLostError(`Cannot claim jobs: ${this.#activePath} was deleted.`, { path: this.#activePath });
    }
    return conflict === undefined;
  }

  #resolveClaims(isCommitted: boolean): void {
    const { runner, progress } = this.#context;
    const jobs = isCommitted ? this.#unconfirmedClaims : [];
    this.#unconfirmedClaims = [];
    this.#poisonJob ??= jobs.find(({ metadata }) => metadata.losses >= POISON_JOB_STALL_THRESHOLD);
    if (this.#isDraining) for (const job of jobs) this.#reportOutcome(job, { kind: 'unstarted' });
    else runner.addJobs(jobs.map((job) => ({ job, hold: this.hold, reportOutcome: this.#reportOutcome })));
    progress.next();
  }

  readonly #reportOutcome = (job: StoredJob, outcome: JobOutcome): void => {
    this.#pendingAcks.add({ job, outcome });
    this.#context.progress.next();
  };

  #removePendingAcks(acks: readonly PendingAck[]): void {
    for (const ack of acks) {
      this.#pendingAcks.delete(ack);
      if (ack.job === this.#poisonJob) this.#poisonJob = undefined;
    }
    this.#context.progress.next();
  }

  /** A skipped poison job becomes claimable when the current one is acknowledged, which sends no notification. */
  async #waitForJobs(notified$: Observable<unknown>, hasSkippedPoisonJob: boolean, signal: AbortSignal): Promise<void> {
    const canClaimPoisonJob = (): boolean => hasSkippedPoisonJob && this.#poisonJob === undefined;
    if (!canClaimPoisonJob()) {
      await waitForFirstValue(merge(notified$, this.#context.progress.pipe(filter(canClaimPoisonJob))), signal);
    }
    this.#wasNotified = true;
  }

  #updateClaimBackoff(isClaimed: boolean): void {
    const maxMs = Math.min(MAX_CLAIM_BACKOFF_MS, CLAIM_BACKOFF_PER_WORKER_MS * (this.scheduler.workerCount - 1));
    const previousMs = this.#claimBackoffMs;
    this.#claimBackoffMs = isClaimed ? Math.floor(previousMs / 4) : Math.min(maxMs, 2 * previousMs + 4);
  }
}

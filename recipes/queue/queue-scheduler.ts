import { NoNodeError } from 'quorate';
import { combineLatest, filter, map, merge, NEVER } from 'rxjs';
import { waitForFirstValue } from '../../src/util/observables.ts';
import { fromTimer, sleep } from '../../src/util/timers.ts';
import { ignoreErrors } from '../internal/errors.ts';
import { getChildrenOrEmpty } from '../internal/znodes.ts';
import type { BucketIndex, IndexEntry } from './bucket-index.ts';
import type { ConsumerSettings } from './consume-options.ts';
import { DeduplicationRecord } from './deduplication-record.ts';
import { getDueUpperBound, JOB_NAME_PATTERN, MAX_BATCH_SIZE, parseDueMs, parseTimedNameSuffix } from './job-names.ts';
import type { QueueStore } from './queue-store.ts';
import { QueueTransaction } from './queue-transaction.ts';
import { watchNotification } from './watch-notification.ts';

export const WORKER_NODE_MARKER = 'worker-';
const WORKER_NAME = /^_c_[\da-f-]{36}-worker--?\d{10}$/;
const ACTIVE_JOB_NAME = new RegExp(`^${JOB_NAME_PATTERN}-\\d+$`);
const BASE_STAGGER_MS = 5;
const STAGGER_PER_RANK_MS = 250;
const MAX_STAGGER_MS = 5000;
// The server's clock may be stepped, so a sample of it is used for at most this long.
const CLOCK_SAMPLE_TTL_MS = 30_000;

/**
 * Background tasks that every consumer runs: recovering stalled jobs, promoting delayed jobs and expiring deduplication
 * ids. Each task is a multi that only one consumer can commit. Consumers stagger their attempts by rank, so the first
 * usually does all the work, and the next takes over if the first is paused.
 */
export class QueueScheduler {
  /** The number of consumers of the queue. */
  workerCount = 1;
  readonly #store: QueueStore;
  readonly #settings: ConsumerSettings;
  readonly #workerName: string;
  #staggerMs = BASE_STAGGER_MS;
  #clockSample = { serverMs: 0, monotonicMs: -Infinity };

  constructor(store: QueueStore, settings: ConsumerSettings, workerName: string) {
    this.#store = store;
    this.#settings = settings;
    this.#workerName = workerName;
  }

  /** Waits until a worker that has an `active/` znode loses its ephemeral znode, and requeues its jobs. */
  async recoverStalledJobs(signal: AbortSignal): Promise<void> {
    const { client, activePath, workersPath } = this.#store;
    const deadWorkers$ = combineLatest([client.watchChildren(activePath), client.watchChildren(workersPath)]).pipe(
      map(([activeNames = [], workerNames = []]) => {
        const liveWorkers = new Set(workerNames.filter((name) => WORKER_NAME.test(name)));
        const rank = [...liveWorkers].indexOf(this.#workerName);
        this.workerCount = liveWorkers.size;
        this.#staggerMs = Math.min(MAX_STAGGER_MS, BASE_STAGGER_MS + STAGGER_PER_RANK_MS * rank);
        return activeNames.filter((name) => WORKER_NAME.test(name) && !liveWorkers.has(name));
      }),
      filter((deadWorkers) => deadWorkers.length > 0),
    );
    const deadWorkers = await waitForFirstValue(deadWorkers$, signal);
    await sleep(client.runtime.clock, this.#staggerMs, signal);
    for (const name of deadWorkers) {
      // `active/<name>` is created after `workers/<name>`, and names are never reused. So a missing worker stays missing.
      if (await client.exists(`${workersPath}/${name}`, { signal })) continue;
      await this.#requeueStalledJobs(`${activePath}/${name}`, signal);
    }
  }

  /** Promotes the delayed jobs and expires the ids that are due. If none is, waits until one may be. */
  async processDueEntries(signal: AbortSignal): Promise<void> {
    const store = this.#store;
    const { client, timerNotificationPath } = store;
    const { clock } = client.runtime;
    const [notificationStat, ...delaysMs] = await Promise.all([
      client.exists(timerNotificationPath, { signal }),
      this.#processIndex(store.delayed, signal, async (transaction, dueEntries) => {
        for (const { path, metadata, data } of await store.readJobs(dueEntries, signal)) {
          transaction.deleteZnode(path, store.delayed);
          transaction.enqueueJob(metadata, data);
        }
      }),
      this.#processIndex(store.expiringIds, signal, async (transaction, dueEntries) => {
        const batch = store.takeBatch(dueEntries, () => 0);
        const records = await Promise.all(
          batch.map(({ name }) => DeduplicationRecord.read(store, parseTimedNameSuffix(name), signal)),
        );
        batch.forEach(({ path }, index) => records[index]?.expire(transaction, path));
      }),
    ]);
    const delayMs = Math.min(...delaysMs);
    if (delayMs === 0) return;
    const due$ = delayMs === Infinity ? NEVER : fromTimer(clock, Math.min(delayMs, CLOCK_SAMPLE_TTL_MS));
    await waitForFirstValue(merge(watchNotification(client, timerNotificationPath, notificationStat), due$), signal);
    await sleep(clock, this.#staggerMs, signal);
  }

  /** Commits one batch of the due entries of `index`, if any. Returns the delay in ms until it should be scanned again. */
  async #processIndex(
    index: BucketIndex,
    signal: AbortSignal,
    fillTransaction: (transaction: QueueTransaction, dueEntries: readonly IndexEntry[]) => Promise<void>,
  ): Promise<number> {
    const store = this.#store;
    const { clock } = store.client.runtime;
    const [first] = await store.scanIndex(index, 1, signal);
    if (first === undefined) return Infinity;
    // The local clock only decides when to read the server's. Only the server's clock makes an entry due.
    const dueMs = parseDueMs(first.name);
    const sampleAgeMs = clock.monotonicMs() - this.#clockSample.monotonicMs;
    const remainingMs = dueMs - this.#clockSample.serverMs - sampleAgeMs;
    if (remainingMs > 0 && sampleAgeMs < CLOCK_SAMPLE_TTL_MS) return remainingMs;
    const { mtime: serverMs } = await store.readServerClock(signal);
    this.#clockSample = { serverMs, monotonicMs: clock.monotonicMs() };
    if (dueMs > serverMs) return dueMs - serverMs;
    const transaction = new QueueTransaction(store);
    const dueEntries = await store.scanIndex(index, MAX_BATCH_SIZE, signal, { before: getDueUpperBound(serverMs) });
    await fillTransaction(transaction, dueEntries);
    return (await transaction.commit(signal)) === undefined ? 0 : 1;
  }

  /** Moves each job under `parentPath` to the waiting jobs or the dead letters, then deletes `parentPath`. */
  async #requeueStalledJobs(parentPath: string, signal: AbortSignal): Promise<void> {
    const store = this.#store;
    const { maxLosses } = this.#settings;
    for (;;) {
      const children = await getChildrenOrEmpty(store.client, parentPath, signal);
      const names = children.filter((name) => ACTIVE_JOB_NAME.test(name));
      if (names.length === 0) break;
      const entries = names.map((name) => ({ name, path: `${parentPath}/${name}` }));
      const jobs = await store.readJobs(entries, signal);
      // Another consumer is recovering them. If it stops, `parentPath` remains and triggers another recovery.
      if (jobs.length === 0) return;
      const transaction = new QueueTransaction(store);
      for (const { path, metadata, data } of jobs) {
        const stalled = { ...metadata, losses: metadata.losses + 1 };
        transaction.deleteZnode(path);
        if (stalled.losses < maxLosses) {
          transaction.enqueueJob(stalled, data);
        } else {
          const message = `The job stalled ${stalled.losses} times (maxLosses ${maxLosses}): its consumer closed or lost its hold while the job was active.`;
          transaction.addDeadLetter(stalled, data, 'lost', message);
        }
      }
      await transaction.commit(signal);
    }
    await store.client.delete(parentPath, { recursive: true, signal }).catch(ignoreErrors(NoNodeError));
  }
}

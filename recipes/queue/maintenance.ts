// Administrative operations on a queue: listing and retrying dead letters, and purging jobs.
import type { WaitOptions } from 'quorate';
import { createPredicateRule } from '../../src/util/option-rules.ts';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import type { BucketIndex, IndexEntry } from './bucket-index.ts';
import { readDeduplicationRecords } from './deduplication-record.ts';
import { decodeDeadLetter, decodeJob, type DeadLetterReason } from './job-codec.ts';
import { JOB_KEY_PATTERN, MAX_BATCH_SIZE, parseArrivalZxid, parseJobName, parsePriority } from './job-names.ts';
import type { QueueStore, StoredJob } from './queue-store.ts';
import { QueueTransaction } from './queue-transaction.ts';

const JOB_KEY = new RegExp(`^${JOB_KEY_PATTERN}$`);

/** A job that is no longer retried. */
export interface DeadLetter<T> {
  /** The job's unique key. */
  readonly key: string;
  /** The value that was passed to `put`, or undefined if the data can't be decoded. */
  readonly job: T | undefined;
  /** The `id` option of `put`. It stays reserved until the job is purged, or retried and completed. */
  readonly id: string | undefined;
  /** The `priority` option of `put`. */
  readonly priority: number;
  /** Why the job became a dead letter. */
  readonly reason: DeadLetterReason;
  /** The last error's message, truncated to 1,000 characters. */
  readonly message: string;
  /** The number of attempts that failed or stalled. */
  readonly attempts: number;
}

export const JOB_KEY_RULE = createPredicateRule<string>(
  (value) => typeof value === 'string' && JOB_KEY.test(value),
  'the key of a dead letter (20 hex digits)',
);

/** Reads the jobs that follow the name `after`. Returns an empty page only at the end of `index`. */
async function readPage(
  store: QueueStore,
  index: BucketIndex,
  limit: number,
  after: string | undefined,
  signal: AbortSignal,
): Promise<StoredJob[]> {
  for (;;) {
    const entries = await store.scanIndex(index, Math.min(limit, MAX_BATCH_SIZE), signal, { after });
    const jobs = await store.readJobs(entries, signal);
    if (jobs.length > 0 || entries.length === 0) return jobs;
  }
}

export function listDeadLetters<T>(
  store: QueueStore,
  limit: number,
  afterKey: string | undefined,
  options: WaitOptions,
): Promise<DeadLetter<T>[]> {
  return retryAcrossSessions(store.client, store.path, options, async (signal) => {
    await store.client.sync(store.path, { signal });
    const deadLetters: DeadLetter<T>[] = [];
    // `<key>~` sorts after every name that starts with that key.
    for (let after = afterKey && `${afterKey}~`; deadLetters.length < limit;) {
      const jobs = await readPage(store, store.deadLetters, limit - deadLetters.length, after, signal);
      if (jobs.length === 0) break;
      after = jobs.at(-1)?.name;
      for (const { name, metadata, data } of jobs) {
        const { key, failures, losses } = metadata;
        const { reason, message, jobData } = decodeDeadLetter(name, data);
        const decoded = decodeJob(jobData);
        const details = { key, priority: parsePriority(key), reason, message, attempts: failures + losses };
        deadLetters.push({ ...details, job: decoded?.value as T | undefined, id: decoded?.header.id });
      }
    }
    return deadLetters;
  });
}

/** Adds operations to the transaction that removes `jobs`. */
type RemovalHook = (
  transaction: QueueTransaction,
  jobs: readonly StoredJob[],
  signal: AbortSignal,
) => void | Promise<void>;

/**
 * Removes jobs from `indexes` in one pass: the job with `key`, or else all that arrived before the pass started. So it
 * terminates even while other clients keep adding jobs.
 */
function removeJobs(
  store: QueueStore,
  indexes: readonly BucketIndex[],
  key: string | undefined,
  options: WaitOptions,
  onRemove: RemovalHook,
): Promise<void> {
  const cursors = new Map<BucketIndex, string | undefined>(indexes.map((index) => [index, key]));
  let startZxid: bigint | undefined;
  return retryAcrossSessions(store.client, store.path, options, async (signal) => {
    // This is a write, so it also acts as a `sync`.
    const { mzxid } = await store.readServerClock(signal);
    const cutoffZxid = (startZxid ??= mzxid);
    const isSelected = ({ name }: IndexEntry): boolean =>
      key === undefined ? parseArrivalZxid(parseJobName(name).key) < cutoffZxid : name.startsWith(key);
    for (const index of indexes) {
      for (;;) {
        const page = await readPage(store, index, key === undefined ? MAX_BATCH_SIZE : 1, cursors.get(index), signal);
        const jobs = page.filter(isSelected);
        if (page.length === 0 || (key !== undefined && jobs.length === 0)) break;
        const transaction = new QueueTransaction(store);
        for (const { path } of jobs) transaction.deleteZnode(path, index);
        await onRemove(transaction, jobs, signal);
        if ((await transaction.commit(signal)) === undefined) cursors.set(index, page.at(-1)?.name);
      }
      // A scan from the start deletes the buckets that are now empty.
      await store.scanIndex(index, 1, signal);
    }
  });
}

/** Requeues the dead letter with `key`, or all dead letters, with their attempts reset. */
export function retryDeadLetters(store: QueueStore, key: string | undefined, options: WaitOptions): Promise<void> {
  return removeJobs(store, [store.deadLetters], key, options, (transaction, jobs) => {
    for (const { name, metadata, data } of jobs) {
      transaction.enqueueJob({ ...metadata, failures: 0, losses: 0 }, decodeDeadLetter(name, data).jobData);
    }
  });
}

/** Deletes the job with `key`, or all jobs, from `indexes`, and releases their deduplication ids. */
export function purgeJobs(
  store: QueueStore,
  indexes: readonly BucketIndex[],
  key: string | undefined,
  options: WaitOptions,
): Promise<void> {
  return removeJobs(store, indexes, key, options, async (transaction, jobs, signal) => {
    const ids = jobs.map(
      ({ name, data }) => (decodeJob(data) ?? decodeJob(decodeDeadLetter(name, data).jobData))?.header.id,
    );
    const records = await readDeduplicationRecords(store, ids, signal);
    jobs.forEach(({ metadata }, index) => records[index]?.release(transaction, metadata.key));
  });
}

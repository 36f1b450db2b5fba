import { QuorateError, type Stat, type WaitOptions } from 'quorate';
import { createIntegerRule, createStringRule } from '../../src/util/option-rules.ts';
import { createOptionsValidator } from '../../src/util/validate-options.ts';
import { WAIT_OPTION_RULES } from '../../src/util/wait-options.ts';
import { ExactlyOnceWriter, type BatchPlan } from '../internal/exactly-once-writer.ts';
import { readDeduplicationRecords } from './deduplication-record.ts';
import { encodeJob, MAX_DURATION_MS } from './job-codec.ts';
import { formatJobKey, MAX_PRIORITY } from './job-names.ts';
import type { QueueStore } from './queue-store.ts';
import { QueueTransaction } from './queue-transaction.ts';

const MAX_ID_LENGTH = 256;
const DEFAULT_DEDUPE_MS = 3_600_000;

/** Options of `put`. `signal` and `timeoutMs` apply to the wait until the job is stored. */
export interface PutOptions extends WaitOptions {
  /** From -100 to 100, and 0 by default. Higher priorities are claimed first. */
  readonly priority?: number | undefined;
  /** The job can't be claimed until this long after its arrival, on the server's clock. */
  readonly delayMs?: number | undefined;
  /** A deduplication id of up to 256 characters. While a job has it reserved, a `put` with the same id adds nothing. */
  readonly id?: string | undefined;
  /** How long the `id` stays reserved after the job completes. The default is an hour. */
  readonly dedupeMs?: number | undefined;
}

/** The result of `put`. */
export interface PutOutcome {
  /** The job's unique key. For a duplicate, the key of the job that has the id reserved. */
  readonly key: string;
  /** Whether the id was already reserved, so that nothing was added. */
  readonly isDuplicate: boolean;
}

/** The queue has `maxLength` waiting or delayed jobs. Nothing was added, and a later retry may succeed. */
export class QueueFullError extends QuorateError {
  readonly code = 'QUEUE_FULL';
}

interface PutRequest {
  readonly data: Buffer;
  readonly priority: number;
  readonly delayMs: number;
  readonly id: string | undefined;
}

const validateOptions = createOptionsValidator<PutOptions>('put', {
  priority: createIntegerRule(-MAX_PRIORITY, MAX_PRIORITY),
  delayMs: createIntegerRule(0, MAX_DURATION_MS),
  id: createStringRule(1, MAX_ID_LENGTH),
  dedupeMs: createIntegerRule(0, MAX_DURATION_MS),
  ...WAIT_OPTION_RULES,
});

/** Validates the arguments of `put`, and encodes the job, so that the caller may mutate it afterwards. */
export function createPutRequest(path: string, job: unknown, options: PutOptions): PutRequest {
  validateOptions(options, path);
  const { priority = 0, delayMs = 0, id, dedupeMs = DEFAULT_DEDUPE_MS } = options;
  return { data: encodeJob(path, job, id === undefined ? {} : { id, dedupeMs }), priority, delayMs, id };
}

/** The idempotency token's `czxid` orders the jobs and its `ctime` is their arrival time, so producers never contend. */
async function planPutBatch(
  store: QueueStore,
  maxLength: number,
  requests: readonly PutRequest[],
  tokenStat: Stat,
  signal: AbortSignal,
): Promise<BatchPlan<PutOutcome>> {
  const { path } = store;
  const ids = requests.map(({ id }) => id);
  const [length, records] = await Promise.all([store.readLength(signal), readDeduplicationRecords(store, ids, signal)]);
  const transaction = new QueueTransaction(store);
  let remainingCapacity = maxLength - length;
  const results = requests.map(({ data, priority, delayMs }, index) => {
    const ownerKey = records[index]?.getOwnerKey(tokenStat.ctime);
    if (ownerKey !== undefined) return { key: ownerKey, isDuplicate: true };
    if (remainingCapacity-- <= 0) {
      const message = `Queue ${path} is full (maxLength ${maxLength}). Retry later, or raise maxLength.`;
      return new QueueFullError(message, { path });
    }
    const key = formatJobKey(priority, tokenStat.czxid, index);
    records[index]?.reserve(transaction, key);
    const metadata = { key, sizeKib: data.length >> 10, failures: 0, losses: 0 };
    transaction.enqueueJob(metadata, data, delayMs === 0 ? undefined : tokenStat.ctime + delayMs);
    return { key, isDuplicate: false };
  });
  return { operations: await transaction.buildOperations(signal), results };
}

export function createProducer(store: QueueStore, maxLength: number): ExactlyOnceWriter<PutRequest, PutOutcome> {
  return new ExactlyOnceWriter(store.client, {
    path: store.path,
    tokenParentPath: store.tokensPath,
    createTokenParent: (signal) => store.createStaticZnodes(signal),
    getBatchFraction: ({ data }) => store.getBatchFraction(data.length),
    planBatch: (requests, tokenStat, signal) => planPutBatch(store, maxLength, requests, tokenStat, signal),
    resolveConflict: (conflict, signal) => store.repairAfterConflict(conflict, signal),
  });
}

import type { Random } from 'quorate';
import { addProportionalJitter, getExponentialBackoffMs } from '../../src/util/backoff.ts';
import type { ConsumerSettings } from './consume-options.ts';
import { readDeduplicationRecords } from './deduplication-record.ts';
import type { JobOutcome } from './job-runner.ts';
import type { QueueStore, StoredJob } from './queue-store.ts';
import { QueueTransaction } from './queue-transaction.ts';

const RETRY_JITTER_RATIO = 0.25;
// Keeps the factor finite, so that a `backoffMs` of 0 never yields NaN.
const MAX_BACKOFF_EXPONENT = 64;

/** A claimed job whose outcome has not been written yet. */
export interface PendingAck {
  readonly job: StoredJob;
  readonly outcome: JobOutcome;
}

function getRetryDelayMs({ backoffMs, maxBackoffMs }: ConsumerSettings, failures: number, random: Random): number {
  const baseMs = addProportionalJitter(backoffMs, RETRY_JITTER_RATIO, random);
  return getExponentialBackoffMs(baseMs, 2, Math.min(failures - 1, MAX_BACKOFF_EXPONENT), maxBackoffMs);
}

/** Builds the multi that ends the claims in `acks`, and completes, requeues, delays or dead-letters each job. */
export async function buildAckTransaction(
  store: QueueStore,
  settings: ConsumerSettings,
  acks: readonly PendingAck[],
  signal: AbortSignal,
): Promise<QueueTransaction> {
  const { random, logger } = store.client.runtime;
  const ids = acks.map(({ outcome }) => (outcome.kind === 'completed' ? outcome.header.id : undefined));
  const needsServerTime = acks.some(({ outcome }, index) => outcome.kind === 'failed' || ids[index] !== undefined);
  const [records, clockStat] = await Promise.all([
    readDeduplicationRecords(store, ids, signal),
    needsServerTime ? store.readServerClock(signal) : undefined,
  ]);
  const getDueMs = (delayMs = 0): number | undefined =>
    clockStat && delayMs > 0 ? clockStat.mtime + delayMs : undefined;
  const transaction = new QueueTransaction(store);
  acks.forEach(({ job: { path, metadata, data }, outcome }, index) => {
    transaction.deleteZnode(path);
    const logFields = { path: store.path, key: metadata.key };
    switch (outcome.kind) {
      case 'completed':
        records[index]?.release(transaction, metadata.key, getDueMs(outcome.header.dedupeMs));
        break;
      case 'unstarted':
        transaction.enqueueJob(metadata, data);
        break;
      case 'unreadable':
        logger.warn(logFields, 'failed to decode a job; moving it to the dead letters');
        transaction.addDeadLetter(metadata, data, 'unreadable', "The znode's data is not a job in a supported format.");
        break;
      case 'failed': {
        const failures = metadata.failures + 1;
        const failed = { ...metadata, failures };
        logger.warn({ ...logFields, failures }, 'job handler failed');
        if (failures >= settings.maxFailures) transaction.addDeadLetter(failed, data, 'failed', outcome.message);
        else transaction.enqueueJob(failed, data, getDueMs(getRetryDelayMs(settings, failures, random)));
      }
    }
  });
  return transaction;
}

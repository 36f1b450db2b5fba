import type { WaitOptions } from 'quorate';
import { createIntegerRule } from '../../src/util/option-rules.ts';
import { validateInteger } from '../../src/util/validate-integer.ts';
import { createOptionsParser, withDefault, type OptionRules } from '../../src/util/validate-options.ts';
import { WAIT_OPTION_RULES } from '../../src/util/wait-options.ts';
import { MAX_DURATION_MS } from './job-codec.ts';
import { MAX_BATCH_SIZE } from './job-names.ts';

const MAX_CONCURRENCY = 5000;
const MAX_ATTEMPTS = 1_000_000;
const DEFAULT_MAX_BACKOFF_MS = 300_000;

/** A job that has stalled this many times is a suspected poison job. A consumer claims only one of those at a time. */
export const POISON_JOB_STALL_THRESHOLD = 2;

/** Options of `consume`. `signal` and `timeoutMs` apply only to starting the consumer. */
export interface ConsumeOptions extends WaitOptions {
  /** The maximum number of handlers that run at once. The default is 1. */
  readonly concurrency?: number | undefined;
  /**
   * The maximum number of jobs claimed before a handler is free: 256 by default, and 0 for none. A consumer prefetches
   * only about as many as it starts in 10 ms, and requeues those that it hasn't started after 250 ms.
   */
  readonly prefetch?: number | undefined;
  /** A job becomes a dead letter when its handler has thrown this many times. The default is 5. */
  readonly maxFailures?: number | undefined;
  /**
   * A job becomes a dead letter when it has stalled this many times, that is, when its consumer closed or lost its
   * hold while the job was claimed. The default is 5, and the minimum is 3.
   */
  readonly maxLosses?: number | undefined;
  /** The delay before the first retry. It doubles with each failure, plus up to 25% jitter. The default is 1,000. */
  readonly backoffMs?: number | undefined;
  /** The maximum retry delay. The default is five minutes. */
  readonly maxBackoffMs?: number | undefined;
}

/** The validated options of a consumer, with defaults applied. */
export type ConsumerSettings = { readonly [Name in Exclude<keyof ConsumeOptions, keyof WaitOptions>]-?: number };

const parseOptions = createOptionsParser('consume', {
  concurrency: withDefault(createIntegerRule(1, MAX_CONCURRENCY), 1),
  prefetch: withDefault(createIntegerRule(0, MAX_BATCH_SIZE), MAX_BATCH_SIZE),
  maxFailures: withDefault(createIntegerRule(1, MAX_ATTEMPTS), 5),
  // A healthy job can stall twice by sharing a consumer with a poison job.
  maxLosses: withDefault(createIntegerRule(POISON_JOB_STALL_THRESHOLD + 1, MAX_ATTEMPTS), 5),
  backoffMs: withDefault(createIntegerRule(0, MAX_DURATION_MS), 1000),
  maxBackoffMs: createIntegerRule(0, MAX_DURATION_MS),
  ...WAIT_OPTION_RULES,
} satisfies OptionRules<ConsumeOptions>);

export function resolveConsumerSettings(options: ConsumeOptions): ConsumerSettings {
  const parsed = parseOptions(options);
  const { concurrency, prefetch, maxFailures, maxLosses, backoffMs } = parsed;
  const { maxBackoffMs = Math.max(DEFAULT_MAX_BACKOFF_MS, backoffMs) } = parsed;
  validateInteger('consume: maxBackoffMs', maxBackoffMs, backoffMs, MAX_DURATION_MS);
  return { concurrency, prefetch, maxFailures, maxLosses, backoffMs, maxBackoffMs };
}

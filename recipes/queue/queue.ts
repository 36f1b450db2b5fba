import type { Client, WaitOptions } from 'quorate';
import { createIntegerRule } from '../../src/util/option-rules.ts';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { createOptionsParser, withDefault, type OptionRules } from '../../src/util/validate-options.ts';
import { validateCloseOptions, validateWaitOptions, WAIT_OPTION_RULES } from '../../src/util/wait-options.ts';
import { validateClientAndPath } from '../internal/arguments.ts';
import type { ConsumeOptions } from './consume-options.ts';
import { QueueConsumer, type Consumer } from './consumer.ts';
import type { JobHandler } from './job-runner.ts';
import { JOB_KEY_RULE, listDeadLetters, purgeJobs, retryDeadLetters, type DeadLetter } from './maintenance.ts';
import { createProducer, createPutRequest, type PutOptions, type PutOutcome } from './producer.ts';
import { QueueStore } from './queue-store.ts';

const MAX_PAGE_SIZE = 1000;

/** Options of {@link queue}. */
export interface QueueOptions {
  /**
   * `put` fails with a `QueueFullError` while this many jobs are waiting or delayed. The default is 250,000. Concurrent
   * producers can exceed it by 256 jobs each, and the retry of a failed job is never rejected.
   */
  readonly maxLength?: number | undefined;
}

/** Selects a page of dead letters. */
export interface DeadLetterListOptions extends WaitOptions {
  /** The page size: 100 by default, and at most 1,000. */
  readonly limit?: number | undefined;
  /** The key of the last dead letter of the previous page. */
  readonly after?: string | undefined;
}

const parseQueueOptions = createOptionsParser('queue', {
  maxLength: withDefault(createIntegerRule(1, 2 ** 30), 250_000),
} satisfies OptionRules<QueueOptions>);

const parseListOptions = createOptionsParser('deadLetters.list', {
  limit: withDefault(createIntegerRule(1, MAX_PAGE_SIZE), 100),
  after: JOB_KEY_RULE,
  ...WAIT_OPTION_RULES,
} satisfies OptionRules<DeadLetterListOptions>);

/** The jobs that are no longer retried. They are kept until they are retried explicitly or purged. */
export interface DeadLetters<T> {
  /** Returns a page of dead letters, ordered by priority and then arrival. */
  list(options?: DeadLetterListOptions): Promise<DeadLetter<T>[]>;
  /** Requeues a dead letter at its original position, and resets its attempts. Does nothing if `key` is not found. */
  retry(key: string, options?: WaitOptions): Promise<void>;
  /** Requeues each dead letter once. */
  retryAll(options?: WaitOptions): Promise<void>;
  /** Deletes a dead letter, and releases its id. Does nothing if `key` is not found. */
  purge(key: string, options?: WaitOptions): Promise<void>;
  /** Deletes all dead letters, and releases their ids. */
  purgeAll(options?: WaitOptions): Promise<void>;
}

/** A durable job queue. A job is bytes or a JSON-serializable value, of up to 512 KiB. */
export interface Queue<T> extends AsyncDisposable {
  /**
   * Adds exactly one job, even if a reply is lost or the session expires meanwhile. If `signal` aborts or `timeoutMs`
   * elapses while the write has no reply, it rejects with an `OutcomeUnknownError`. Any other error means that nothing
   * was added. Concurrent calls keep their call order, and are batched into shared writes.
   */
  put(job: T, options?: PutOptions): Promise<PutOutcome>;
  /** Starts a consumer, and resolves once it is registered. */
  consume(handler: JobHandler<T>, options?: ConsumeOptions): Promise<Consumer>;
  /** Returns the number of waiting and delayed jobs. Active jobs and dead letters are not counted. */
  length(options?: WaitOptions): Promise<number>;
  /** Deletes the waiting and delayed jobs, and releases their ids. It takes many writes, so it isn't atomic. */
  purge(options?: WaitOptions): Promise<void>;
  /** The jobs that are no longer retried. */
  readonly deadLetters: DeadLetters<T>;
  /** Closes this handle's consumers with `options`, then waits up to 3 s for its pending puts. Idempotent. */
  close(options?: WaitOptions): Promise<void>;
}

/**
 * Returns the queue at `path`. Each job is completed at least once, or becomes a dead letter. Jobs are claimed by
 * priority and then in arrival order, and may be completed in any order.
 *
 * @remarks A short disconnection loses nothing. If a consumer's session can't be renewed in time, its handlers' signals
 * abort, and then its jobs are redelivered to other consumers. So a job may run twice: make handlers idempotent.
 * @example
 * const emails = queue(client, '/queues/emails');
 * await emails.put({ to: 'ops@example.com' }, { id: 'welcome-17' });
 * await emails.consume((email, { signal }) => send(email, { signal }), { concurrency: 8 });
 */
export function queue<T = unknown>(client: Client, path: string, settings: QueueOptions = {}): Queue<T> {
  validateClientAndPath('queue', client, path);
  const { maxLength } = parseQueueOptions(settings);
  const store = new QueueStore(client, path);
  const producer = createProducer(store, maxLength);
  const consumers = new Set<Consumer>();
  const runIfOpen = async <Result>(options: WaitOptions, task: () => Promise<Result>): Promise<Result> => {
    validateWaitOptions(options);
    producer.throwIfClosed();
    return task();
  };
  const close = async (options: WaitOptions = {}): Promise<void> => {
    validateCloseOptions(options);
    // Consumers close before the producer, because a running handler may still call `put`.
    while (consumers.size > 0) {
      const closingConsumers = [...consumers];
      await Promise.all(closingConsumers.map((consumer) => consumer.close(options)));
      for (const consumer of closingConsumers) consumers.delete(consumer);
    }
    await producer.close();
  };
  return {
    put: async (job, options = {}) => producer.write(createPutRequest(path, job, options), options),
    async consume(handler, options = {}) {
      producer.throwIfClosed();
      const removeConsumer = (): void => void consumers.delete(consumer);
      const consumer: QueueConsumer<T> = new QueueConsumer(store, handler, options, removeConsumer);
      consumers.add(consumer);
      await consumer.start(options).catch((error: unknown) => {
        removeConsumer();
        throw error;
      });
      return consumer;
    },
    length: (options = {}) =>
      runIfOpen(options, () =>
        retryAcrossSessions(client, path, options, async (signal) => {
          await client.sync(path, { signal });
          return store.readLength(signal);
        }),
      ),
    // Delayed jobs go first, so that one that is promoted meanwhile is still purged.
    purge: (options = {}) =>
      runIfOpen(options, () => purgeJobs(store, [store.delayed, store.waiting], undefined, options)),
    deadLetters: {
      async list(options = {}) {
        const { limit, after } = parseListOptions(options);
        producer.throwIfClosed();
        return listDeadLetters<T>(store, limit, after, options);
      },
      retry: (key, options = {}) =>
        runIfOpen(options, () => retryDeadLetters(store, JOB_KEY_RULE(key, 'deadLetters.retry: key'), options)),
      retryAll: (options = {}) => runIfOpen(options, () => retryDeadLetters(store, undefined, options)),
      purge: (key, options = {}) =>
        runIfOpen(options, () =>
          purgeJobs(store, [store.deadLetters], JOB_KEY_RULE(key, 'deadLetters.purge: key'), options),
        ),
      purgeAll: (options = {}) => runIfOpen(options, () => purgeJobs(store, [store.deadLetters], undefined, options)),
    },
    close,
    [Symbol.asyncDispose]: () => close(),
  };
}

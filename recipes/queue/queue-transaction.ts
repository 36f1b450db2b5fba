import { NodeExistsError, QuotaExceededError, type Data, type Guard, type Operation, type RefusalError } from 'quorate';
import { isConflictError } from '../internal/errors.ts';
import type { BucketIndex } from './bucket-index.ts';
import { encodeDeadLetter, REASON_SUFFIXES, type DeadLetterReason } from './job-codec.ts';
import { formatDelayedJobName, formatJobName, type JobMetadata } from './job-names.ts';
import type { QueueStore } from './queue-store.ts';

/** Collects job moves into one multi, with the bucket creations, notifications and length update that they require. */
export class QueueTransaction {
  readonly #store: QueueStore;
  /** Placed early in the multi, so that one that has lost a race fails fast. */
  readonly #deletes: Operation[] = [];
  readonly #writes: Operation[] = [];
  /** Each dead letter in two forms: with its error message, and compact, with only the job's data. */
  readonly #deadLetters: { readonly full: Operation; readonly compact: Operation }[] = [];
  /** Maps each required bucket's path to whether it is a container znode. Parents precede their children. */
  readonly #buckets = new Map<string, boolean>();
  readonly #createdEntryPaths = new Set<string | undefined>();
  readonly #notificationPaths = new Set<string>();
  #lengthDelta = 0;

  constructor(store: QueueStore) {
    this.#store = store;
  }

  /** Deletes a znode. Pass the `index` that contains it, if any, so that the queue's length is updated. */
  deleteZnode(path: string, index?: BucketIndex): void {
    this.#deletes.push({ op: 'delete', path });
    if (index === this.#store.waiting || index === this.#store.delayed) this.#lengthDelta--;
  }

  /** Adds a write. `containerPath` is created first, as a container znode, if it is missing. */
  addWrite(operation: Operation, containerPath?: string): void {
    if (containerPath !== undefined) this.#buckets.set(containerPath, true);
    this.#writes.push(operation);
  }

  addToIndex(index: BucketIndex, name: string, data: Data): void {
    const store = this.#store;
    this.#writes.push(this.#buildEntryCreation(index, name, data));
    if (index === store.waiting || index === store.delayed) this.#lengthDelta++;
    this.#notificationPaths.add(index === store.waiting ? store.waitingNotificationPath : store.timerNotificationPath);
  }

  /** Adds a waiting job, or a delayed one if `dueMs`, a time on the server's clock, is given. */
  enqueueJob(metadata: JobMetadata, data: Buffer, dueMs?: number): void {
    if (dueMs === undefined) this.addToIndex(this.#store.waiting, formatJobName(metadata), data);
    else this.addToIndex(this.#store.delayed, formatDelayedJobName(dueMs, metadata), data);
  }

  addDeadLetter(metadata: JobMetadata, data: Buffer, reason: DeadLetterReason, message: string): void {
    const { deadLetters } = this.#store;
    const name = formatJobName(metadata);
    this.#deadLetters.push({
      full: this.#buildEntryCreation(deadLetters, name, encodeDeadLetter(reason, message, data)),
      compact: this.#buildEntryCreation(deadLetters, name + REASON_SUFFIXES[reason], data),
    });
  }

  /** Reads which buckets are missing, and returns the multi's operations. `isCompact` selects compact dead letters. */
  async buildOperations(signal: AbortSignal, isCompact = false): Promise<Operation[]> {
    const { client, lengthCounter } = this.#store;
    const buckets = [...this.#buckets];
    const stats = await Promise.all(buckets.map(([path]) => client.exists(path, { signal })));
    // A bucket that is pruned between these reads causes a conflict, as does one that is pruned after them.
    const missingBuckets = buckets.filter((_, index) => stats[index] === undefined);
    const creations = [
      ...missingBuckets.map(([path, container]): Operation => ({ op: 'create', path, container })),
      ...this.#deadLetters.map(({ full, compact }) => (isCompact ? compact : full)),
    ];
    // A full tree lets a create use its reserved space only after a delete. Claims need that space, so creates that
    // carry error messages go before the deletes.
    const hasErrorMessages = !isCompact && this.#deadLetters.length > 0;
    return [
      ...(hasErrorMessages ? [...creations, ...this.#deletes] : [...this.#deletes, ...creations]),
      ...this.#writes,
      ...lengthCounter.buildUpdate(this.#lengthDelta),
      ...[...this.#notificationPaths].map((path): Operation => ({ op: 'set', path, data: '' })),
    ];
  }

  /** Returns undefined on success, or the conflict error. After a conflict the caller must read again and retry. */
  async commit(signal: AbortSignal, guard?: Guard): Promise<RefusalError | undefined> {
    const sendMulti = async (isCompact: boolean): Promise<void> => {
      const operations = await this.buildOperations(signal, isCompact);
      if (operations.length > 0) await this.#store.client.multi(operations, guard ? { signal, guard } : { signal });
    };
    try {
      await sendMulti(false).catch((error: unknown) => {
        if (error instanceof QuotaExceededError && this.#deadLetters.length > 0) return sendMulti(true);
        throw error;
      });
      return undefined;
    } catch (error) {
      if (!isConflictError(error)) throw error;
      if (error instanceof NodeExistsError && this.#createdEntryPaths.has(error.path)) {
        await this.#deleteForeignZnode(error.path as string, signal);
      } else {
        await this.#store.repairAfterConflict(error, signal);
      }
      return error;
    }
  }

  #buildEntryCreation(index: BucketIndex, name: string, data: Data): Operation {
    const { path, bucketPaths } = index.locateEntry(name);
    for (const bucketPath of bucketPaths) this.#buckets.set(bucketPath, false);
    this.#createdEntryPaths.add(path);
    return { op: 'create', path, data };
  }

  /** A job has exactly one znode. So while its source still exists, a znode at its destination `path` is foreign. */
  async #deleteForeignZnode(path: string, signal: AbortSignal): Promise<void> {
    const sourceChecks = this.#deletes.map((source): Operation => ({ op: 'check', path: source.path }));
    try {
      await this.#store.client.multi([...sourceChecks, { op: 'delete', path }], { signal });
    } catch (error) {
      if (!isConflictError(error)) throw error;
      await this.#store.repairAfterConflict(error, signal);
    }
  }
}

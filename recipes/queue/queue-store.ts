import {
  NoAuthError,
  NoChildrenForEphemeralsError,
  NodeExistsError,
  NoNodeError,
  NotEmptyError,
  RefusalError,
  type Client,
  type Operation,
  type Stat,
} from 'quorate';
import { getParentPath, joinPath } from '../../src/model/path.ts';
import { ignoreErrors } from '../internal/errors.ts';
import { getChildrenOrEmpty } from '../internal/znodes.ts';
import { BucketIndex, type IndexEntry, type ScanFilter } from './bucket-index.ts';
import { MAX_DATA_BYTES, REASON_SUFFIXES } from './job-codec.ts';
import { JOB_NAME_PATTERN, MAX_BATCH_SIZE, parseJobName, type JobMetadata } from './job-names.ts';
import { LengthCounter } from './length-counter.ts';

const KEY_BUCKET_WIDTHS = [2, 10, 2, 2, 2];
const TIME_BUCKET_WIDTHS = [4, 2, 2, 2, 2];
const DELAYED_NAME_PATTERN = `[\\da-f]{12}${JOB_NAME_PATTERN}`;
const DEAD_LETTER_NAME_PATTERN = `${JOB_NAME_PATTERN}(?:${Object.values(REASON_SUFFIXES).join('|')})?`;
const EXPIRY_NAME_PATTERN = '[\\da-f]{74}';
const MAX_MULTI_BYTES = 950_000;
// The most operations that moving one job takes, including its buckets and its deduplication record.
const OPERATIONS_PER_JOB = 12;
const BYTES_PER_OPERATION = 160;

/** A job's znode and its data. */
export interface StoredJob extends IndexEntry {
  readonly metadata: JobMetadata;
  readonly data: Buffer;
}

/** The znodes of one queue. */
export class QueueStore {
  readonly client: Client;
  readonly path: string;
  /** Jobs that can be claimed, in claim order. */
  readonly waiting: BucketIndex;
  /** Delayed jobs, by due time. */
  readonly delayed: BucketIndex;
  readonly deadLetters: BucketIndex;
  /** The deduplication ids of completed jobs, by expiry time. */
  readonly expiringIds: BucketIndex;
  readonly lengthCounter: LengthCounter;
  /** The parent of the deduplication records. */
  readonly idsPath: string;
  /** The parent of each consumer's ephemeral worker znode. */
  readonly workersPath: string;
  /** Has a child for each worker, under which are that worker's active jobs. */
  readonly activePath: string;
  /** The parent of the producers' idempotency tokens. */
  readonly tokensPath: string;
  /** Written by every multi that adds to `waiting`. */
  readonly waitingNotificationPath: string;
  /** Written by every multi that adds to `delayed` or `expiringIds`. */
  readonly timerNotificationPath: string;
  readonly #clockPath: string;
  /** The znodes that every queue has, even an empty one. */
  readonly #staticPaths: ReadonlySet<string>;
  readonly #overheadBytesPerJob: number;
  /** Jobs whose ACL denies this client read access. Scans skip them, or they would block the head of the queue. */
  readonly #forbiddenPaths = new Set<string>();

  constructor(client: Client, path: string) {
    const rootPath = joinPath(path, 'v1');
    const staticPaths = [rootPath];
    const addStaticPath = (name: string): string => {
      staticPaths.push(`${rootPath}/${name}`);
      return `${rootPath}/${name}`;
    };
    this.client = client;
    this.path = path;
    this.waiting = new BucketIndex(client, addStaticPath('ready'), KEY_BUCKET_WIDTHS, JOB_NAME_PATTERN);
    this.delayed = new BucketIndex(client, addStaticPath('delayed'), TIME_BUCKET_WIDTHS, DELAYED_NAME_PATTERN);
    this.deadLetters = new BucketIndex(client, addStaticPath('dead'), KEY_BUCKET_WIDTHS, DEAD_LETTER_NAME_PATTERN);
    this.expiringIds = new BucketIndex(client, addStaticPath('expiring'), TIME_BUCKET_WIDTHS, EXPIRY_NAME_PATTERN);
    this.lengthCounter = new LengthCounter(client, rootPath);
    this.idsPath = addStaticPath('ids');
    this.workersPath = addStaticPath('workers');
    this.activePath = addStaticPath('active');
    this.tokensPath = addStaticPath('tickets');
    this.waitingNotificationPath = addStaticPath('ready-bell');
    this.timerNotificationPath = addStaticPath('timer-bell');
    this.#clockPath = addStaticPath('clock');
    this.#staticPaths = new Set([...staticPaths, ...this.lengthCounter.paths]);
    this.#overheadBytesPerJob = OPERATIONS_PER_JOB * (BYTES_PER_OPERATION + Buffer.byteLength(rootPath));
  }

  /** Creates the static znodes that are missing. */
  async createStaticZnodes(signal: AbortSignal): Promise<void> {
    const { client } = this;
    const paths = [...this.#staticPaths];
    const stats = await Promise.all(paths.map((path) => client.exists(path, { signal })));
    const createZnode = (path: string): Promise<unknown> =>
      client.create(path, '', { parents: true, signal }).catch(ignoreErrors(NodeExistsError));
    await Promise.all(paths.filter((_, index) => stats[index] === undefined).map(createZnode));
  }

  /** Writes the clock znode. The `mtime` and `mzxid` of the result are the server's current time and zxid. */
  async readServerClock(signal: AbortSignal): Promise<Stat> {
    for (;;) {
      const stat = await this.client.set(this.#clockPath, '', { signal }).catch(ignoreErrors(NoNodeError));
      if (stat !== undefined) return stat;
      await this.createStaticZnodes(signal);
    }
  }

  /** Returns the fraction of one multi's capacity that a job of `dataBytes` uses. */
  getBatchFraction(dataBytes: number): number {
    return Math.max(1 / MAX_BATCH_SIZE, (dataBytes + this.#overheadBytesPerJob) / MAX_MULTI_BYTES);
  }

  /** Returns the longest prefix of `items` that fits in one multi. It is empty only if `items` is. */
  takeBatch<T>(items: readonly T[], getDataBytes: (item: T) => number): T[] {
    let usedFraction = 0;
    const end = items.findIndex((item) => (usedFraction += this.getBatchFraction(getDataBytes(item))) > 1);
    return items.slice(0, end < 0 ? undefined : Math.max(1, end));
  }

  /** Like `index.scan`, but skips the jobs that this client is known to lack read permission for. */
  scanIndex(index: BucketIndex, limit: number, signal: AbortSignal, filter: ScanFilter = {}): Promise<IndexEntry[]> {
    return index.scan(limit, signal, {
      ...filter,
      accept: (entry) => !this.#forbiddenPaths.has(entry.path) && (filter.accept?.(entry) ?? true),
    });
  }

  /** Reads as many of the leading `entries` as one multi can move. Omits those that are deleted or forbidden. */
  async readJobs(entries: readonly IndexEntry[], signal: AbortSignal): Promise<StoredJob[]> {
    const parsedEntries = entries.map(({ name, path }) => ({ name, path, metadata: parseJobName(name) }));
    const batch = this.takeBatch(parsedEntries, ({ metadata }) => metadata.sizeKib * 1024);
    const reads = batch.map(async ({ name, path, metadata }) => {
      try {
        const { data } = await this.client.get(path, { signal });
        // Only foreign data can be longer. It is truncated, since it could never fit in a multi.
        return { name, path, metadata, data: data.subarray(0, MAX_DATA_BYTES) };
      } catch (error) {
        if (error instanceof NoAuthError) this.#forbiddenPaths.add(path);
        else if (!(error instanceof NoNodeError)) throw error;
        return undefined;
      }
    });
    const jobs = (await Promise.all(reads)).filter((job) => job !== undefined);
    return this.takeBatch(jobs, ({ data }) => data.length);
  }

  /** Undoes the foreign write that caused `conflict`, if one did. A race between queue clients needs no repair. */
  async repairAfterConflict(conflict: RefusalError, signal: AbortSignal): Promise<void> {
    const { client } = this;
    const path = conflict.path ?? '';
    const parentPath = getParentPath(path);
    if (conflict instanceof NoNodeError && this.#staticPaths.has(parentPath)) await this.createStaticZnodes(signal);
    if (conflict instanceof NoChildrenForEphemeralsError) {
      await client.delete(parentPath, { signal }).catch(ignoreErrors(NoNodeError, NotEmptyError));
    }
    if (conflict instanceof NotEmptyError) {
      for (const name of await getChildrenOrEmpty(client, path, signal)) {
        await client.delete(joinPath(path, name), { recursive: true, signal }).catch(ignoreErrors(NoNodeError));
      }
    }
  }

  /** Reads the length. If the queue is empty, resets a counter that has drifted because of manual creates or deletes. */
  async readLength(signal: AbortSignal): Promise<number> {
    const { client, lengthCounter } = this;
    const notificationPaths = [this.waitingNotificationPath, this.timerNotificationPath];
    const statPaths = [...notificationPaths, this.waiting.rootPath, this.delayed.rootPath];
    const statReads = statPaths.map((path) => client.exists(path, { signal }));
    const [length, ...stats] = await Promise.all([lengthCounter.readLength(signal), ...statReads]);
    if (stats.some((stat) => stat !== undefined && stat.numChildren > 0)) return Math.max(0, length);
    if (length !== 0) {
      // If neither notification znode has been written since the read, both indexes are still empty.
      const checks = notificationPaths.map((path, index): Operation => ({
        op: 'check',
        path,
        version: stats[index]?.version,
      }));
      await client.multi([...checks, ...lengthCounter.buildReset()], { signal }).catch(ignoreErrors(RefusalError));
    }
    return 0;
  }
}

import { toError } from '../../../src/model/error-base.ts';
import { StorageError } from '../../../src/model/storage-error.ts';
import { compareZxids, type Zxid } from '../../../src/model/zxid.ts';
import type { LogSink } from '../../../src/replication/adapter.ts';
import type { FolderLock } from '../../../src/runtime/disk.ts';
import type { Runtime } from '../../../src/runtime/runtime.ts';
import { Fifo } from '../../../src/util/fifo.ts';
import { LOG_START, type LogRecord } from '../format/log-record.ts';
import { encodeSnapshotParts, type SnapshotHeader } from '../format/snapshot-parts.ts';
import type { DiskRequest } from '../protocol/effects.ts';
import type { History } from '../protocol/history.ts';
import type { ProtocolSettings } from '../protocol/protocol-settings.ts';
import type { RecoveredState } from '../protocol/quorum-peer.ts';
import { DataDirectory, type StorageSettings } from './data-directory.ts';
import { Recovery } from './recovery.ts';
import { writeDataSeed, writeSeed, type SeedData } from './seed.ts';
import { batchSnapshotParts, SnapshotFileWriter } from './snapshot-files.ts';
import { createInitialState } from './stored-state.ts';
import { WriteAheadLog } from './write-ahead-log.ts';

/** Callbacks from {@link ServerStorage} to its owner. */
export interface StorageListener {
  /** Receives the callbacks of the requests that have become durable, in order. */
  onDurable(completions: readonly (() => void)[]): void;
  /** A write failed. It is not retried, and nothing more is written. */
  onFailure(error: StorageError): void;
  /** Returns the oldest zxid after which records still have to be sent to a follower. */
  getOldestRequiredZxid(): Zxid | undefined;
  /** Whether the server is an established leader, or has caught up with one. */
  isServing(): boolean;
}

interface QueuedRequest {
  readonly request: DiskRequest;
  readonly done: () => void;
}

// The most log that is retained for a lagging follower, in multiples of the log size between two snapshots.
const MAX_RETAINED_INTERVALS = 8;

const noop = (): undefined => undefined;
const NO_LISTENER: StorageListener = {
  onDurable: noop,
  onFailure: noop,
  getOldestRequiredZxid: noop,
  isServing: () => false,
};

/**
 * A server's durable storage. It executes the protocol's disk requests in order, and saves snapshots in the background.
 */
export class ServerStorage {
  readonly #settings: StorageSettings & ProtocolSettings;
  readonly #runtime: Runtime;
  readonly #listener: StorageListener;
  readonly #directory: DataDirectory;
  readonly #log: WriteAheadLog;
  readonly #receivedSnapshot: SnapshotFileWriter;
  readonly #locks: FolderLock[] = [];
  readonly #queue = new Fifo<QueuedRequest>();
  /** Log reads and snapshot saves, which run concurrently with the queue. */
  readonly #backgroundTasks = new Set<Promise<unknown>>();
  #history: History | undefined;
  #activeBatch: Promise<void> | undefined;
  #isSaving = false;
  #isClosing = false;
  #hasFailed = false;

  constructor(settings: StorageSettings & ProtocolSettings, runtime: Runtime, listener = NO_LISTENER) {
    this.#settings = settings;
    this.#runtime = runtime;
    this.#listener = listener;
    this.#directory = new DataDirectory(settings, createInitialState(settings.id, runtime.random));
    this.#log = new WriteAheadLog(this.#directory, runtime.random);
    this.#receivedSnapshot = new SnapshotFileWriter(this.#directory, 'receiving');
  }

  /** Locks the directories and replays their content into `sink`. Call `close` even if this rejects. */
  open(sink: LogSink): Promise<RecoveredState> {
    return this.#lockAndRun(async () => {
      const recovery = new Recovery(this.#settings, this.#directory, this.#log, sink, this.#runtime);
      const recovered = await recovery.run();
      this.#history = recovered.history;
      return recovered;
    });
  }

  /** Locks the directories and marks them as seeded. Call it instead of `open`. */
  seed(): Promise<void> {
    return this.#lockAndRun(() => writeSeed(this.#directory));
  }

  /** Like `seed`, for an ensemble whose initial data is the result of `prepare`. */
  seedWithData<T extends SeedData>(prepare: () => Promise<T>): Promise<T> {
    return this.#lockAndRun(() => writeDataSeed(this.#directory, prepare));
  }

  /** Queues a request. Nothing is written until `flush`, so that records that arrive together share one sync. */
  submit(request: DiskRequest, done: () => void): void {
    this.#queue.push({ request, done });
  }

  /** Starts the next batch of requests, unless one is in progress. */
  flush(): void {
    if (this.#activeBatch || this.#queue.length === 0 || this.#isClosing || this.#hasFailed) return;
    const batch = this.#dequeueBatch();
    this.#activeBatch = this.#executeBatch(batch).then(
      () => {
        this.#activeBatch = undefined;
        this.#listener.onDurable(batch.map(({ done }) => done));
      },
      (cause: unknown) => this.#fail(cause),
    );
  }

  /**
   * Reads records for a follower. Resolves with none if the read fails, so that the follower gets a snapshot instead.
   */
  read(afterZxid: Zxid): Promise<LogRecord[]> {
    return this.#trackBackgroundTask(
      this.#log.read(afterZxid).catch((cause: unknown) => {
        this.#runtime.logger.warn({ reason: toError(cause).message }, 'Cannot read log records for a follower');
        return [];
      }),
    );
  }

  /**
   * Writes a snapshot, unless one is in progress, then purges obsolete files. Nothing depends on the snapshot until it
   * is complete, so a failure only delays the purge.
   */
  saveSnapshot(header: SnapshotHeader, chunks: Iterable<Uint8Array>): void {
    if (this.#isSaving) return;
    this.#isSaving = true;
    const saving = this.#writeSnapshotAndPurge(header, chunks).catch((cause: unknown) => {
      const reason = toError(cause).message;
      this.#runtime.logger.warn({ reason }, 'Cannot save a snapshot and purge the log, which grows until one is saved');
    });
    void this.#trackBackgroundTask(saving.finally(() => (this.#isSaving = false)));
  }

  /** Waits for the write in progress, discards queued requests, and unlocks the directories. */
  async close(): Promise<void> {
    this.#isClosing = true;
    await Promise.all([this.#activeBatch, ...this.#backgroundTasks]);
    // No durability guarantee depends on these steps, so a failure must not leave the directories locked.
    if (this.#history && !this.#hasFailed) await this.#recordCleanStop(this.#history).catch(noop);
    await this.#log.close().catch(noop);
    await this.#receivedSnapshot.discard().catch(noop);
    for (const lock of this.#locks.splice(0)) await lock.release();
  }

  /** Stores the log's end outside the log, because a log that has lost its end looks as if it had never been longer. */
  async #recordCleanStop({ applied, durable }: History): Promise<void> {
    await this.#log.append([], applied);
    // A server that awaits a snapshot has an empty history, so its corrupt files stay unchanged.
    const isRecorded = compareZxids(durable, this.#directory.state.cleanStopZxid ?? LOG_START) <= 0;
    if (!isRecorded) await this.#directory.saveState({ cleanStopZxid: durable });
  }

  async #lockAndRun<T>(task: () => Promise<T>): Promise<T> {
    const { disk, dataPath, logPath } = this.#directory;
    try {
      for (const path of new Set([dataPath, logPath])) {
        await disk.makeFolder(path);
        const lock = await disk.lock(path, () => (this.#listener.isServing() ? 'serving' : 'unavailable'));
        if (!lock) throw new StorageError(`${path} is in use by another server, in this process or another.`);
        this.#locks.push(lock);
      }
      return await task();
    } catch (cause) {
      throw cause instanceof StorageError ? cause : this.#createStorageError('Cannot use', cause);
    }
  }

  /** Dequeues consecutive appends up to `segmentBytes` (group commit), or else a single request. */
  #dequeueBatch(): QueuedRequest[] {
    const batch: QueuedRequest[] = [];
    let batchBytes = 0;
    for (let next = this.#queue.at(0); next && batchBytes < this.#settings.segmentBytes; next = this.#queue.at(0)) {
      if (next.request.kind !== 'append' && batch.length > 0) break;
      this.#queue.shift();
      batch.push(next);
      batchBytes += next.request.kind === 'append' ? next.request.record.bytes.length : Infinity;
    }
    return batch;
  }

  async #executeBatch(batch: readonly QueuedRequest[]): Promise<void> {
    const { request } = batch[0] as QueuedRequest;
    switch (request.kind) {
      case 'append':
      case 'commitMarker': {
        const records: LogRecord[] = [];
        for (const queued of batch) if (queued.request.kind === 'append') records.push(queued.request.record);
        return this.#log.append(records, (this.#history as History).applied);
      }
      case 'truncate':
        return this.#log.truncate(request.to);
      case 'state':
        return this.#directory.saveState(request.change);
      case 'stage':
        if (request.isFirst) await this.#receivedSnapshot.discard();
        return this.#receivedSnapshot.append(request.part);
      case 'install':
        return this.#installSnapshot(request.at);
      case 'drain':
        return this.#receivedSnapshot.discard();
    }
  }

  async #installSnapshot(zxid: Zxid): Promise<void> {
    const directory = this.#directory;
    const generation = directory.state.generation + 1;
    // A crash during an earlier install may have left a snapshot of this generation.
    await directory.removeFilesExcept((file) => file.generation !== generation);
    await this.#receivedSnapshot.commit(zxid, generation);
    await this.#log.close();
    this.#log.segments = [];
    await directory.saveState({ cleanStopZxid: undefined, generation, lastSegment: 0 });
    await directory.removeFilesExcept((file) => file.generation === generation);
  }

  async #writeSnapshotAndPurge(header: SnapshotHeader, chunks: Iterable<Uint8Array>): Promise<void> {
    const directory = this.#directory;
    const { generation } = directory.state;
    const writer = new SnapshotFileWriter(directory, 'saving');
    let snapshotBytes = 0;
    try {
      for (const parts of batchSnapshotParts(encodeSnapshotParts(header, chunks))) {
        await writer.append(...parts);
        for (const part of parts) snapshotBytes += part.length;
        if (this.#isClosing || this.#hasFailed) return;
      }
      await writer.commit(header.position, generation);
    } finally {
      await writer.discard();
    }
    const snapshots = (await directory.listFiles('snapshot')).filter((file) => file.generation === generation);
    const oldestKept = snapshots.at(-this.#settings.retainSnapshots);
    if (!oldestKept || generation !== directory.state.generation) return;
    const [epoch = 0, counter = 0] = oldestKept.numbers;
    await this.#log.purge(this.#getPurgeZxid({ epoch, counter }, snapshotBytes));
    for (const { path } of snapshots.slice(0, snapshots.indexOf(oldestKept))) await directory.disk.remove(path);
  }

  /**
   * Returns the zxid up to which the log may be purged: `coveredZxid`, or a lagging follower's position. This prevents
   * repeated snapshot transfers.
   */
  #getPurgeZxid(coveredZxid: Zxid, snapshotBytes: number): Zxid {
    const requiredZxid = this.#listener.getOldestRequiredZxid();
    if (!requiredZxid || compareZxids(requiredZxid, coveredZxid) >= 0) return coveredZxid;
    const { snapshotAfterBytes, segmentBytes } = this.#settings;
    const retainedBytes = this.#log.countSegmentsBetween(requiredZxid, coveredZxid) * segmentBytes;
    const maxRetainedBytes = MAX_RETAINED_INTERVALS * Math.max(snapshotAfterBytes, snapshotBytes);
    return retainedBytes <= maxRetainedBytes ? requiredZxid : coveredZxid;
  }

  #trackBackgroundTask<T>(task: Promise<T>): Promise<T> {
    this.#backgroundTasks.add(task);
    return task.finally(() => this.#backgroundTasks.delete(task));
  }

  #fail(cause: unknown): void {
    this.#hasFailed = true;
    this.#listener.onFailure(this.#createStorageError('The server has stopped, because it cannot write to', cause));
  }

  #createStorageError(messagePrefix: string, cause: unknown): StorageError {
    const paths = [...new Set([this.#directory.dataPath, this.#directory.logPath])].join(' or ');
    return new StorageError(`${messagePrefix} ${paths}: ${toError(cause).message}`, { cause });
  }
}

import { MalformedDataError, toError } from '../../../src/model/error-base.ts';
import { StorageError } from '../../../src/model/storage-error.ts';
import { formatZxid, compareZxids, type Zxid } from '../../../src/model/zxid.ts';
import type { LogSink } from '../../../src/replication/adapter.ts';
import type { Logger } from '../../../src/runtime/logger.ts';
import type { Random } from '../../../src/runtime/random.ts';
import type { Runtime } from '../../../src/runtime/runtime.ts';
import { isSamePosition } from '../format/log-record.ts';
import { SnapshotPartReader } from '../format/snapshot-parts.ts';
import { COPY_WARNING } from '../protocol/hard-state.ts';
import { History } from '../protocol/history.ts';
import { isQuorum, isSoleVoter } from '../protocol/membership.ts';
import type { ProtocolSettings } from '../protocol/protocol-settings.ts';
import type { RecoveredState } from '../protocol/quorum-peer.ts';
import { ignoreCorruption, type DataDirectory, type DataFile } from './data-directory.ts';
import { rejectUnfinishedSeed, rejectZooKeeperData } from './seed.ts';
import {
  MAX_SEGMENT_HEADER_BYTES,
  parseSegment,
  segmentHeaderCodec,
  type SegmentContent,
  type SegmentHeader,
} from './segment.ts';
import { readSnapshotFile } from './snapshot-files.ts';
import { createIncarnation, type StoredState } from './stored-state.ts';
import type { Segment, WriteAheadLog } from './write-ahead-log.ts';

/** Reads a server's files at startup, and delivers to the sink everything that is known to be committed. */
export class Recovery {
  readonly #settings: ProtocolSettings;
  readonly #directory: DataDirectory;
  readonly #log: WriteAheadLog;
  readonly #sink: LogSink;
  readonly #logger: Logger;
  readonly #random: Random;
  /** The header of each segment whose header is valid. */
  readonly #headersByPath = new Map<string, SegmentHeader>();

  constructor(
    settings: ProtocolSettings,
    directory: DataDirectory,
    log: WriteAheadLog,
    sink: LogSink,
    runtime: Runtime,
  ) {
    this.#settings = settings;
    this.#directory = directory;
    this.#log = log;
    this.#sink = sink;
    this.#logger = runtime.logger;
    this.#random = runtime.random;
  }

  /** Leaves corrupt files in place, so that no data is lost if every server is started on the wrong directory. */
  async run(): Promise<RecoveredState> {
    await rejectUnfinishedSeed(this.#directory);
    try {
      await this.#readSegmentHeaders();
      await this.#readState();
      const isCopy = await this.#directory.hasCopiedFiles();
      // Set before the replay can fail, because any later save replaces the file ids.
      if (isCopy) this.#directory.state = { ...this.#directory.state, isCopy };
      const history = await this.#replayLog();
      if (isCopy) await this.#recordCopy();
      const wasMigrated = await this.#migrateState();
      return { state: this.#directory.state, history, needsSnapshot: false, wasMigrated };
    } catch (error) {
      if (!(error instanceof MalformedDataError)) throw error;
      return this.#startRepair(error);
    }
  }

  /** Discards what was recovered, to wait for a leader's snapshot. Throws if the other voters can't form a quorum. */
  #startRepair(cause: MalformedDataError): RecoveredState {
    const directory = this.#directory;
    if (!isQuorum(this.#settings.configuredMembership, (id) => id !== this.#settings.id)) {
      const advice =
        'Too few other voters are configured to repair it. Check dataDir and logDir, and that the configuration ' +
        "lists every voter. Keep every server's files: they may contain writes that are in no backup.";
      throw new StorageError(`This server's data is corrupt: ${cause.message}. ${advice}`, { cause });
    }
    this.#logger.warn({ reason: cause.message }, 'Data is corrupt: this server will not vote until it is repaired');
    this.#log.segments = [];
    this.#sink.onStatus('reset');
    directory.state = { ...directory.state, repairing: true };
    return { state: directory.state, history: this.#createHistory(), needsSnapshot: true };
  }

  async #recordCopy(): Promise<void> {
    const directory = this.#directory;
    // The original may since have joined an ensemble, which repairs any incarnation that it does not know.
    if (!directory.state.bootstrapRecord) {
      return directory.saveState({ isCopy: false, incarnation: createIncarnation(this.#random) });
    }
    this.#logger.warn({ path: directory.dataPath }, COPY_WARNING);
    await directory.saveState({});
  }

  /** Gives a state without file ids a migration id, which must be durable before a peer records it. */
  async #migrateState(): Promise<boolean> {
    const directory = this.#directory;
    if (directory.state.fileIds !== undefined || !directory.disk.getFileId) return false;
    await directory.saveState({ migrationRecord: { migrationId: this.#random.bytes(16).toString('hex'), peers: [] } });
    return true;
  }

  #createHistory(): History {
    const history = new History(this.#settings.configuredMembership, this.#settings.cacheBytes);
    const { bootstrapRecord } = this.#directory.state;
    if (bootstrapRecord) history.setInitialMembership(bootstrapRecord.membership);
    return history;
  }

  async #readSegmentHeaders(): Promise<void> {
    const directory = this.#directory;
    for (const { path } of await directory.listFiles('log')) {
      const header = await ignoreCorruption(directory.readEnvelope(segmentHeaderCodec, path, MAX_SEGMENT_HEADER_BYTES));
      if (!header) continue;
      directory.validateServerId(path, header.serverId);
      this.#headersByPath.set(path, header);
    }
  }

  async #readState(): Promise<void> {
    const directory = this.#directory;
    const files = await directory.listAllFiles();
    if (files.length === 0 && !(await directory.hasFile(directory.statePath))) {
      await rejectZooKeeperData(directory);
      return directory.saveState({});
    }
    directory.state = await this.#readStoredState(files);
    for (const file of files) this.#rejectForeignSegment(file);
    // The previous process may have crashed between a rename and its directory sync.
    await directory.disk.syncFolder(directory.dataPath);
  }

  /** If the state file is unreadable, sets an in-memory state from which the server can be repaired, then throws. */
  async #readStoredState(files: readonly DataFile[]): Promise<StoredState> {
    const directory = this.#directory;
    try {
      const state = await directory.readState();
      if (state) return state;
      throw new MalformedDataError(`${directory.statePath} is missing`);
    } catch (error) {
      // A new generation counts as corrupt until it has a snapshot. The stored ensemble id ensures that only this
      // ensemble's leader can send one.
      const generation = Math.max(0, ...files.map((file) => file.generation)) + 1;
      directory.state = { ...directory.state, ...(await directory.readEnsembleCopy()), generation };
      throw error;
    }
  }

  /**
   * Recovery removes the files that the state does not reference, which must never include another server's segments.
   */
  #rejectForeignSegment({ path, generation }: DataFile): void {
    const { state, dataPath } = this.#directory;
    const header = this.#headersByPath.get(path);
    if (!header || header.incarnation === state.incarnation) return;
    // A server that lost its state file keeps the log of its previous incarnation until it is repaired.
    if (state.repairing && generation < state.generation) return;
    throw new StorageError(`${path} belongs to another ensemble or data directory than ${dataPath}.`);
  }

  /** Returns the longest sequence of consecutive segments that ends at `state.lastSegment`. */
  #findSegments(): Segment[] {
    const segments: Segment[] = [];
    for (let number = this.#directory.state.lastSegment; number > 0; number--) {
      const path = this.#directory.getSegmentPath(number);
      const header = this.#headersByPath.get(path);
      if (!header && segments.length === 0) throw new MalformedDataError(`${path} is missing or has a corrupt header`);
      if (!header) break;
      segments.unshift({ number, path, base: header.base });
    }
    return segments;
  }

  /** Loads the newest valid snapshot. Returns the snapshot files to keep: that one and the older ones. */
  async #loadSnapshot(history: History): Promise<DataFile[]> {
    const directory = this.#directory;
    const { generation } = directory.state;
    const files = (await directory.listFiles('snapshot')).filter((file) => file.generation === generation);
    for (let file = files.at(-1); file; files.pop(), file = files.at(-1)) {
      const reader = new SnapshotPartReader(this.#sink);
      const header = await ignoreCorruption(readSnapshotFile(directory, file.path, reader));
      if (header) {
        reader.finish();
        // A seed snapshot lists no members. They come from the bootstrap record.
        history.restore(header.membership.members.length > 0 ? header : { ...header, membership: history.membership });
        return files;
      }
      this.#logger.warn({ path: file.path }, 'Skipping a corrupt snapshot');
    }
    if (generation === 0) return [];
    throw new MalformedDataError(`${directory.dataPath} has no valid snapshot`);
  }

  async #replayLog(): Promise<History> {
    const directory = this.#directory;
    const history = this.#createHistory();
    const segments = (this.#log.segments = this.#findSegments());
    const snapshots = await this.#loadSnapshot(history);
    const firstIndex = segments.findLastIndex(({ base }) => compareZxids(base, history.last) <= 0);
    for (const segment of segments.slice(Math.max(0, firstIndex))) await this.#replaySegment(segment, history);

    const livePaths = new Set([...segments, ...snapshots].map(({ path }) => path));
    if (isSoleVoter(history.membership, this.#settings.id)) await this.#rejectNewerSegments();
    await directory.removeFilesExcept(({ path }) => livePaths.has(path));
    for (const purpose of ['saving', 'receiving'] as const) {
      await directory.disk.remove(directory.getTemporaryPath(purpose));
    }
    return history;
  }

  /** A sole voter never truncates its log, so records beyond `state.lastSegment` were acknowledged and must be kept. */
  async #rejectNewerSegments(): Promise<void> {
    const directory = this.#directory;
    const { state, statePath } = directory;
    for (const { path, generation, numbers } of await directory.listFiles('log')) {
      const isNewer = (generation - state.generation || (numbers[0] ?? 0) - state.lastSegment) > 0;
      if (!isNewer || !this.#headersByPath.has(path)) continue;
      if (parseSegment(await directory.readFile(path), path).records.length === 0) continue;
      throw new StorageError(
        `${path} contains writes that are newer than ${statePath}. Check that dataDir is not an outdated copy.`,
      );
    }
  }

  async #replaySegment(segment: Segment, history: History): Promise<void> {
    const bytes = await this.#directory.readFile(segment.path);
    const content = parseSegment(bytes, segment.path);
    const records = content.records.filter(({ last }) => compareZxids(last, history.last) > 0);
    if (!isSamePosition(records[0]?.previous ?? content.last, history.last)) {
      throw new MalformedDataError(`${segment.path} does not continue from zxid ${formatZxid(history.last)}`);
    }
    if (segment === this.#log.segments.at(-1)) await this.#resumeSegment(segment.path, bytes, content);
    for (const record of records) history.append(record);
    history.durable = history.last;
    // Records after `content.applied` stay unapplied until a leader commits or truncates them.
    history.commit(content.applied);
    while (history.applyNext(this.#sink));
  }

  /** Reopens the newest segment. A torn write at its end is kept, because it may be an acknowledged one with bit rot. */
  async #resumeSegment(path: string, bytes: Buffer, content: SegmentContent): Promise<void> {
    this.#validateLogEnd(path, content.last);
    // The zeros at the end were preallocated.
    const tail = bytes.subarray(content.endOffset);
    const tornBytes = tail.subarray(0, tail.findLastIndex((byte) => byte !== 0) + 1);
    if (tornBytes.length > 0) {
      const fields = { path, offset: content.endOffset, byteCount: tornBytes.length, last: formatZxid(content.last) };
      const message = 'Truncating a torn write at the end of the log';
      await this.#directory.saveTornWrite(tornBytes).then(
        (savedPath) => this.#logger.warn({ ...fields, savedPath }, message),
        (error: unknown) =>
          this.#logger.warn({ ...fields, reason: toError(error).message }, `${message}. Its bytes could not be kept`),
      );
    }
    await this.#log.resume(path, bytes, content);
  }

  #validateLogEnd(path: string, last: Zxid): void {
    const { cleanStopZxid } = this.#directory.state;
    if (!cleanStopZxid || compareZxids(last, cleanStopZxid) >= 0) return;
    throw new MalformedDataError(
      `${path} ends at zxid ${formatZxid(last)}, but the log reached zxid ${formatZxid(cleanStopZxid)} when the ` +
        'server last stopped cleanly',
    );
  }
}

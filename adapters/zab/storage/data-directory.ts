import { basename, dirname, join } from 'node:path';
import type { Codec } from '../../../src/codec/struct.ts';
import { MalformedDataError } from '../../../src/model/error-base.ts';
import { StorageError } from '../../../src/model/storage-error.ts';
import type { Zxid } from '../../../src/model/zxid.ts';
import type { Disk, DiskFile } from '../../../src/runtime/disk.ts';
import { decodeEnvelope, encodeEnvelope } from '../format/envelope.ts';
import { ensembleCopyCodec, storedStateCodec, type EnsembleCopy, type StoredState } from './stored-state.ts';

export interface StorageSettings {
  readonly id: number;
  readonly disk: Disk;
  readonly dataDir: string;
  readonly logDir: string;
  readonly segmentBytes: number;
  readonly snapshotAfterBytes: number;
  readonly retainSnapshots: number;
}

/** A log segment or snapshot file, with the fields parsed from its name. */
export interface DataFile {
  readonly path: string;
  readonly generation: number;
  /** `[number]` for a segment, `[epoch, counter]` for a snapshot. */
  readonly numbers: readonly number[];
}

const MAX_TORN_WRITE_FILES = 3;

/** Resolves with undefined if `result` rejects with a `MalformedDataError`. Other errors propagate. */
export async function ignoreCorruption<T>(result: Promise<T>): Promise<T | undefined> {
  try {
    return await result;
  } catch (error) {
    if (error instanceof MalformedDataError) return undefined;
    throw error;
  }
}

function formatHexFields(...fields: number[]): string {
  return fields.map((value) => value.toString(16).padStart(8, '0')).join('-');
}

/** The layout of a server's data and log directories, and the state file that determines which files are current. */
export class DataDirectory {
  readonly settings: StorageSettings;
  readonly disk: Disk;
  readonly dataPath: string;
  readonly logPath: string;
  readonly statePath: string;
  state: StoredState;
  readonly #ensemblePath: string;
  /** The ensemble id in the `ensemble` file that this process last wrote. */
  #copiedEnsembleId: string | undefined;

  constructor(settings: StorageSettings, state: StoredState) {
    this.settings = settings;
    this.state = state;
    this.disk = settings.disk;
    this.dataPath = join(settings.dataDir, 'quorate');
    this.logPath = join(settings.logDir, 'quorate');
    this.statePath = join(this.dataPath, 'state');
    this.#ensemblePath = join(this.logPath, 'ensemble');
  }

  getSegmentPath(segmentNumber: number, generation = this.state.generation): string {
    return join(this.logPath, `log-${formatHexFields(generation, segmentNumber)}`);
  }

  getSnapshotPath({ epoch, counter }: Zxid, generation = this.state.generation): string {
    return join(this.dataPath, `snapshot-${formatHexFields(generation, epoch, counter)}`);
  }

  /** Returns the path at which a file is written before it is renamed to its final path. */
  getTemporaryPath(purpose: 'state' | 'saving' | 'receiving' | 'seed'): string {
    return join(this.dataPath, `${purpose}.draft`);
  }

  /** Lists the segments or snapshots of all generations, oldest first. */
  async listFiles(kind: 'log' | 'snapshot'): Promise<DataFile[]> {
    const directoryPath = kind === 'log' ? this.logPath : this.dataPath;
    const pattern = kind === 'log' ? /^log(-[\da-f]{8}){2}$/ : /^snapshot(-[\da-f]{8}){3}$/;
    const names = (await this.disk.list(directoryPath)).filter((name) => pattern.test(name)).sort();
    return names.map((name) => {
      const [, generation = 0, ...numbers] = name.split('-').map((digits) => parseInt(digits, 16));
      return { path: join(directoryPath, name), generation, numbers };
    });
  }

  /** Lists all segments, then all snapshots. */
  async listAllFiles(): Promise<DataFile[]> {
    return [...(await this.listFiles('log')), ...(await this.listFiles('snapshot'))];
  }

  async hasFile(path: string): Promise<boolean> {
    return (await this.disk.list(dirname(path))).includes(basename(path));
  }

  /** Returns undefined if there is no state file. Throws if the file belongs to another server id. */
  async readState(): Promise<StoredState | undefined> {
    if (!(await this.hasFile(this.statePath))) return undefined;
    const state = await this.readEnvelope(storedStateCodec, this.statePath);
    this.validateServerId(this.statePath, state.serverId);
    return state;
  }

  /** Returns undefined if the `ensemble` file is missing or corrupt. */
  async readEnsembleCopy(): Promise<EnsembleCopy | undefined> {
    const path = this.#ensemblePath;
    if (!(await this.hasFile(path))) return undefined;
    return ignoreCorruption(this.readEnvelope(ensembleCopyCodec, path));
  }

  /** Throws unless `serverId`, which was read from `path`, is this server's id. */
  validateServerId(path: string, serverId: number): void {
    if (serverId === this.settings.id) return;
    throw new StorageError(`${path} belongs to server ${serverId}, but this is server ${this.settings.id}.`);
  }

  async withFile<T>(path: string, mode: 'read' | 'create', task: (file: DiskFile) => Promise<T>): Promise<T> {
    const file = await this.disk.open(path, mode);
    return task(file).finally(() => file.close());
  }

  readFile(path: string, length?: number): Promise<Buffer> {
    return this.withFile(path, 'read', (file) => file.read(0, length));
  }

  /** Decodes the envelope at the start of a file. Throws a `MalformedDataError` if it is corrupt. */
  async readEnvelope<T>(codec: Codec<T>, path: string, maxBytes?: number): Promise<T> {
    return decodeEnvelope(codec, await this.readFile(path, maxBytes), path).value;
  }

  /** Renames a fully written temporary file to `path`, and syncs the directory. */
  async commitTemporaryFile(temporaryPath: string, path: string): Promise<void> {
    await this.disk.rename(temporaryPath, path);
    await this.disk.syncFolder(this.dataPath);
  }

  async saveState(change: Partial<StoredState>): Promise<void> {
    const state = { ...this.state, ...change };
    if (state.bootstrapRecord?.ensembleId !== this.#copiedEnsembleId) await this.#writeEnsembleCopy(state);
    const temporaryPath = this.getTemporaryPath('state');
    await this.withFile(temporaryPath, 'create', async (file) => {
      state.fileIds = await this.#readFileIds(temporaryPath, state);
      await file.write(0, [encodeEnvelope(storedStateCodec, state)]);
    });
    await this.commitTemporaryFile(temporaryPath, this.statePath);
    this.state = state;
  }

  /**
   * Whether the state file or the newest segment is not the file that the state was saved with. Each save creates a new
   * state file, so this also detects an older state that was copied over it in place.
   */
  async hasCopiedFiles(): Promise<boolean> {
    if (this.state.fileIds === undefined) return false;
    const fileIds = await this.#readFileIds(this.statePath, this.state);
    return fileIds !== undefined && fileIds !== this.state.fileIds;
  }

  /** Saves the bytes that recovery is about to truncate, then removes the oldest such files. Returns the new path. */
  async saveTornWrite(bytes: Buffer): Promise<string> {
    const names = (await this.disk.list(this.logPath)).filter((name) => /^torn-[\da-f]{8}$/.test(name)).sort();
    const lastNumber = parseInt(names.at(-1)?.slice('torn-'.length) ?? '0', 16);
    const path = join(this.logPath, `torn-${formatHexFields(lastNumber + 1)}`);
    try {
      await this.withFile(path, 'create', (file) => file.write(0, [bytes]));
      await this.disk.syncFolder(this.logPath);
    } catch (error) {
      await this.disk.remove(path);
      throw error;
    }
    // The bytes are saved even if a removal fails, and the next call retries it.
    const oldNames = names.slice(0, 1 - MAX_TORN_WRITE_FILES);
    await Promise.allSettled(oldNames.map((name) => this.disk.remove(join(this.logPath, name))));
    return path;
  }

  /** Removes the segments and snapshots for which `shouldKeep` returns false. */
  async removeFilesExcept(shouldKeep: (file: DataFile) => boolean): Promise<void> {
    for (const file of await this.listAllFiles()) if (!shouldKeep(file)) await this.disk.remove(file.path);
  }

  async #readFileIds(statePath: string, { lastSegment, generation }: StoredState): Promise<string | undefined> {
    if (!this.disk.getFileId) return undefined;
    const paths = lastSegment > 0 ? [statePath, this.getSegmentPath(lastSegment, generation)] : [statePath];
    return (await Promise.all(paths.map(async (path) => this.disk.getFileId?.(path)))).join(' ');
  }

  /** Writes in place: each process rewrites the file before it accepts any data, which repairs a torn write. */
  async #writeEnsembleCopy(state: EnsembleCopy): Promise<void> {
    const bytes = encodeEnvelope(ensembleCopyCodec, state);
    await this.withFile(this.#ensemblePath, 'create', (file) => file.write(0, [bytes]));
    await this.disk.syncFolder(this.logPath);
    this.#copiedEnsembleId = state.bootstrapRecord?.ensembleId;
  }
}

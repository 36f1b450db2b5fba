const BLOCK_BYTES = 32;
const EMPTY = Buffer.alloc(0);
const getDirectory = (path) => path.slice(0, path.lastIndexOf('/'));

function copyWithLength(bytes, length) {
  const copy = Buffer.allocUnsafe(length).fill(0);
  bytes.copy(copy);
  return copy;
}

function copyWithWrite(bytes, offset, data) {
  const copy = copyWithLength(bytes, Math.max(bytes.length, offset + data.length));
  data.copy(copy, offset);
  return copy;
}

/** Applies a list of `[path, file]` directory entries to `files`. An entry without a file removes the path. */
function applyDirectoryChange(files, entries) {
  for (const [path, file] of entries) {
    if (file) files.set(path, file);
    else files.delete(path);
  }
}

/**
 * A disk with a page cache. Each file has the bytes that reads return (`cached`) and those that survive a power loss
 * (`durable`). `files` and `durableFiles` do the same for directory entries. Buffers are replaced, never mutated.
 */
export class SimulatedDisk {
  simulation;
  files = new Map();
  durableFiles = new Map();
  /** The directory changes that no `syncFolder` has covered. A power loss keeps or reverts each one atomically. */
  #unsyncedChanges = [];
  #lockOwners = new Map();
  #lastFileId = 0;
  openFileCount = 0;
  /** How many times a restart or an error may have interrupted a sequence of operations. */
  interruptionCount = 0;
  writeCount = 0;
  latencyMs = 0.3;
  hangsUntilMs = 0;
  /** Called before and after each mutation, to inject a crash. If the first call returns an error, the mutation fails. */
  intercept;
  /** Until this time, writes and creates fail with ENOSPC, and a write may be partly applied first. */
  fullUntilMs = 0;
  readErrorProbability = 0;
  onDurableChange = () => {};
  onError = () => {};

  constructor(simulation) {
    this.simulation = simulation;
  }

  /** Keeps a random subset of the unsynced data: later blocks without earlier ones, and some renames but not others. */
  cutPower() {
    const { simulation } = this;
    for (const change of this.#unsyncedChanges.splice(0)) {
      if (simulation.randomBoolean(0.5)) applyDirectoryChange(this.durableFiles, change);
      else simulation.countFault('unsynced rename reverted');
    }
    this.files = new Map(this.durableFiles);
    for (const file of this.files.values()) if (!file.cached.equals(file.durable)) this.#tearUnsyncedWrites(file);
    this.onDurableChange();
  }

  wipe() {
    this.files.clear();
    this.durableFiles.clear();
    this.#unsyncedChanges = [];
  }

  /** Returns the durable bytes of every file by path, as a crash-consistent backup has them. */
  copyFiles() {
    return new Map(this.durableFiles.entries().map(([path, { durable }]) => [path, durable]));
  }

  /** Replaces every file with a new one from the result of `copyFiles`. */
  restoreFiles(copy) {
    this.wipe();
    for (const [path, bytes] of copy) {
      this.files.set(path, { id: ++this.#lastFileId, cached: bytes, durable: bytes, isRestored: true });
    }
    this.durableFiles = new Map(this.files);
  }

  flipBit(path, offset) {
    const file = this.files.get(path);
    const flip = (bytes) =>
      offset < bytes.length ? copyWithWrite(bytes, offset, Buffer.of(bytes[offset] ^ 4)) : bytes;
    file.isCorrupt = true;
    [file.cached, file.durable] = [flip(file.cached), flip(file.durable)];
  }

  /** Returns the `Disk` driver for `process`. */
  mount(process) {
    this.openFileCount = 0;
    this.interruptionCount++;
    return {
      makeFolder: async () => {},
      list: (directory) =>
        this.#runAfterLatency(process, () =>
          [...this.files.keys()]
            .filter((path) => getDirectory(path) === directory)
            .map((path) => path.slice(directory.length + 1)),
        ),
      open: async (path, mode) => {
        if (mode !== 'create') {
          return this.#runAfterLatency(process, () => this.#createHandle(process, path, this.#getFile(path)));
        }
        if (this.#isFull(process)) return this.#rejectAsFull(process, 'disk full');
        const file = { id: ++this.#lastFileId, cached: EMPTY, durable: EMPTY };
        await this.#changeDirectory(process, 'create', [[path, file]]);
        return this.#createHandle(process, path, file);
      },
      rename: async (from, to) => this.#changeDirectory(process, 'rename', [[to, this.#getFile(from)], [from]]),
      remove: (path) => this.#changeDirectory(process, 'remove', [[path]]),
      syncFolder: (directory) => this.#syncDirectory(process, directory),
      getFileId: async (path) => this.files.get(path)?.id.toString(),
      lock: async (directory) => {
        if (this.#lockOwners.get(directory)?.isAlive) return undefined;
        this.#lockOwners.set(directory, process);
        return { release: async () => void this.#lockOwners.delete(directory) };
      },
    };
  }

  #createHandle(process, path, file) {
    const { simulation } = this;
    const mutateFile = (kind, transform) => {
      let before, after;
      const updateCache = () => ([before, after] = [file.cached, (file.cached = transform(file.cached))]);
      const sync = () => (file.durable = file.durable === before ? after : transform(file.durable));
      return this.#mutate(process, kind, path, updateCache, sync);
    };
    this.openFileCount++;
    return {
      read: (offset, length = Infinity) =>
        this.#runAfterLatency(process, () => {
          if (this.readErrorProbability > 0 && simulation.randomBoolean(this.readErrorProbability)) {
            this.#throwError(new Error('EIO: i/o error'), 'read error');
          }
          return Buffer.from(file.cached.subarray(offset, offset + length));
        }),
      write: (offset, buffers) => {
        const data = Buffer.concat(buffers);
        if (!this.#isFull(process)) return mutateFile('write', (bytes) => copyWithWrite(bytes, offset, data));
        if (simulation.randomBoolean(0.5)) return this.#rejectAsFull(process, 'disk full');
        file.cached = copyWithWrite(file.cached, offset, data.subarray(0, simulation.randomInt(data.length)));
        return this.#rejectAsFull(process, 'short write');
      },
      truncate: (length) => mutateFile('truncate', (bytes) => copyWithLength(bytes, length)),
      close: async () => void this.openFileCount--,
    };
  }

  #changeDirectory(process, kind, entries) {
    return this.#mutate(process, kind, entries[0][0], () => {
      applyDirectoryChange(this.files, entries);
      this.#unsyncedChanges.push(entries);
    });
  }

  #syncDirectory(process, directory) {
    const changes = this.#unsyncedChanges.filter(([[path]]) => getDirectory(path) === directory);
    return this.#mutate(process, 'syncFolder', directory, undefined, () => {
      for (const change of changes) {
        if (this.#unsyncedChanges.includes(change)) applyDirectoryChange(this.durableFiles, change);
      }
      this.#unsyncedChanges = this.#unsyncedChanges.filter((change) => !changes.includes(change));
    });
  }

  /** Runs `updateCache` immediately and `sync` after the disk's latency. If the mutation fails, `sync` does not run. */
  #mutate(process, kind, path, updateCache, sync) {
    if (!process.isAlive) return new Promise(() => {});
    this.writeCount++;
    updateCache?.();
    return this.#runAfterLatency(process, () => {
      const error = this.intercept?.({ kind, path, isDone: false });
      if (error) this.#throwError(error);
      if (!process.isAlive) return;
      if (sync) {
        sync();
        this.onDurableChange();
      }
      this.intercept?.({ kind, path, isDone: true });
    });
  }

  #runAfterLatency(process, task) {
    const { simulation } = this;
    const hangMs = Math.max(0, this.hangsUntilMs - simulation.nowMs);
    return process.runAfter(hangMs + simulation.randomFloat(0.1, 1) * this.latencyMs, task);
  }

  #getFile(path) {
    if (!this.files.has(path)) throw new Error(`ENOENT: ${path}`);
    return this.files.get(path);
  }

  #isFull(process) {
    return process.isAlive && this.simulation.nowMs < this.fullUntilMs;
  }

  #rejectAsFull(process, faultType) {
    return this.#runAfterLatency(process, () =>
      this.#throwError(new Error('ENOSPC: no space left on device'), faultType),
    );
  }

  #throwError(error, faultType) {
    if (faultType) this.simulation.countFault(faultType);
    this.interruptionCount++;
    this.onError();
    throw error;
  }

  #tearUnsyncedWrites(file) {
    const { simulation } = this;
    const survivingBytes = copyWithLength(
      file.durable,
      simulation.pickItem([file.cached, file.cached, file.durable]).length,
    );
    const survivalProbability = simulation.pickItem([0, 0.5, 0.5, 0.8, 1]);
    // Independent draws for each block would rarely keep just a prefix, which is the most common result on real disks.
    const isPrefixOnly = simulation.randomBoolean(0.5);
    /** One character for each dirty block: `+` if it survived, `-` if it was lost. */
    let outcomes = '';
    for (let offset = 0; offset < Math.min(survivingBytes.length, file.cached.length); offset += BLOCK_BYTES) {
      const block = file.cached.subarray(offset, Math.min(offset + BLOCK_BYTES, survivingBytes.length));
      if (block.equals(survivingBytes.subarray(offset, offset + block.length))) continue;
      const survives = !(isPrefixOnly && outcomes.endsWith('-')) && simulation.randomBoolean(survivalProbability);
      outcomes += survives ? '+' : '-';
      if (survives) block.copy(survivingBytes, offset);
    }
    if (outcomes.includes('-+')) simulation.countFault('unsynced write reordered');
    else if (outcomes.includes('+-')) simulation.countFault('unsynced write torn');
    else if (!outcomes.includes('+')) simulation.countFault('unsynced write lost');
    file.cached = file.durable = survivingBytes;
  }
}

/** An open file. A change is durable once its promise resolves. After a rejection, its outcome is unknown. */
export interface DiskFile {
  /** Reads `length` bytes, or fewer at the end of the file. Without `length`, reads to the end. */
  read(offset: number, length?: number): Promise<Buffer>;
  /** Writes `buffers` contiguously at `offset`, and syncs them. A crash during the write may persist any subset of the bytes. */
  write(offset: number, buffers: readonly Uint8Array[]): Promise<void>;
  /** Truncates the file to `length` bytes, and syncs it. */
  truncate(length: number): Promise<void>;
  /** Closes the file descriptor. */
  close(): Promise<void>;
}

/** An exclusive lock on a directory. It is released automatically when the process exits, even by a crash. */
export interface FolderLock {
  /** Releases the lock. */
  release(): Promise<void>;
}

/** The file system. A file's creation, renaming or removal is durable only after `syncFolder`. */
export interface Disk {
  /** Creates a directory and any missing parents, durably. */
  makeFolder(path: string): Promise<void>;
  /** Returns the entry names in `directory`, or an empty array if it does not exist. */
  list(directory: string): Promise<string[]>;
  /** Opens a file. `create` creates or truncates it. The other modes require it to exist. */
  open(path: string, mode: 'read' | 'update' | 'create'): Promise<DiskFile>;
  /** Renames a file within its directory, and atomically replaces any existing file at `to`. */
  rename(from: string, to: string): Promise<void>;
  /** Removes a file, if it exists. */
  remove(path: string): Promise<void>;
  /** Makes the directory's entries durable, with fsync. */
  syncFolder(path: string): Promise<void>;
  /**
   * Locks `directory`. Returns undefined if this or another process already holds the lock. An implementation may
   * ignore `getStatus`, whose result Node's disk reports to `quorate backup`.
   */
  lock(directory: string, getStatus?: () => string): Promise<FolderLock | undefined>;
  /**
   * Returns an id that a file keeps through writes, renames, reboots and remounts, and that a copy of it does not have.
   * Returns undefined if the file does not exist. Without this method, a copied data directory is not detected.
   */
  getFileId?(path: string): Promise<string | undefined>;
}

import adler from 'adler-32';
import { OPEN_ACL, type Acl } from '../../model/acl.ts';
import { MalformedDataError } from '../../model/error-base.ts';
import { ROOT_PATH } from '../../model/path.ts';
import { compareZxids, splitZxid, CommitStamp, type Zxid } from '../../model/zxid.ts';
import { ByteReader } from '../../codec/byte-reader.ts';
import { readAcl } from '../../protocol/records.ts';
import type { ByteWindow } from './byte-window.ts';
import { createStoredNode, SYSTEM_PATH_PREFIX, UNKNOWN_ACL, ZooKeeperState } from './zookeeper-state.ts';

/** The only version of ZooKeeper's tree digest. */
export const DIGEST_VERSION = 2;

const MAGIC = 0x5a4b534e;
const FILE_VERSION = 2;
const OPEN_ACL_KEY = -1;
// Records have no length prefix, so this many bytes are buffered before each is read.
const LOOK_AHEAD_BYTES = 8 * 1024 * 1024;
// An 8-byte Adler-32 checksum, then the length-prefixed string "/".
const CHECKSUM_BYTES = 13;
const DIGEST_BYTES = 20 + CHECKSUM_BYTES;
const LAST_ZXID_BYTES = 8 + CHECKSUM_BYTES;

/** Reads and validates the `FileHeader` of a snapshot or a log. */
export function readFileHeader(reader: ByteReader, magic: number): void {
  if (reader.remaining < 16 || reader.readInt32() !== magic)
    throw new MalformedDataError('invalid ZooKeeper file header');
  const version = reader.readInt32();
  if (version !== FILE_VERSION)
    throw new MalformedDataError(`file format version is ${version}, expected ${FILE_VERSION}`);
  reader.readInt64();
}

class SnapshotParser {
  readonly state = new ZooKeeperState();
  readonly #window: ByteWindow;
  readonly #acls = new Map<number, Acl>([[OPEN_ACL_KEY, OPEN_ACL]]);
  #reader = new ByteReader(Buffer.alloc(0));
  #checksum = 1;

  constructor(window: ByteWindow) {
    this.#window = window;
  }

  async parse(): Promise<void> {
    await this.#refill();
    readFileHeader(this.#reader, MAGIC);
    await this.#readTable((reader) => this.state.sessions.set(reader.readInt64(), reader.readInt32()));
    await this.#readTable((reader) => this.#acls.set(reader.readSafeInt64(), readAcl(reader)));
    do if (this.#needsRefill) await this.#refill();
    while (this.#readNode(this.#reader));
    await this.#refill();
    this.#verifyChecksum();
    this.#readTrailers(this.#reader);
  }

  get #needsRefill(): boolean {
    return this.#reader.remaining < LOOK_AHEAD_BYTES && !this.#window.isAtEnd;
  }

  async #refill(): Promise<void> {
    this.#updateChecksum();
    await this.#window.fill(3 * LOOK_AHEAD_BYTES);
    this.#reader = new ByteReader(this.#window.bytes, this.#window.offset);
  }

  /** Advances the checksum and the window to the reader's position, and returns the checksum. */
  #updateChecksum(): number {
    const window = this.#window;
    const end = window.bytes.length - this.#reader.remaining;
    this.#checksum = adler.buf(window.bytes.subarray(window.offset, end), this.#checksum);
    window.offset = end;
    return this.#checksum >>> 0;
  }

  async #readTable(readRow: (reader: ByteReader) => unknown): Promise<void> {
    for (let count = this.#reader.readInt32(); count > 0; count--) {
      if (this.#needsRefill) await this.#refill();
      readRow(this.#reader);
    }
  }

  /** Returns false at the terminator, which is the path `/`. The root is stored with an empty path. */
  #readNode(reader: ByteReader): boolean {
    const path = reader.readString();
    if (path === ROOT_PATH) return false;
    if (path === '' && this.state.nodes.size > 0)
      throw new MalformedDataError('a znode other than the root has an empty path');
    const data = reader.readByteString();
    const acl = this.#acls.get(reader.readSafeInt64()) ?? UNKNOWN_ACL;
    const [cEpoch, cCounter, mEpoch, mCounter] = [
      reader.readUint32(),
      reader.readUint32(),
      reader.readUint32(),
      reader.readUint32(),
    ];
    const created = new CommitStamp(cEpoch, cCounter, reader.readSafeInt64());
    const mtimeMs = reader.readSafeInt64();
    const modified = mCounter === cCounter && mEpoch === cEpoch ? created : new CommitStamp(mEpoch, mCounter, mtimeMs);
    const [version, childrenCreated, aversion] = [reader.readInt32(), reader.readInt32(), reader.readInt32()];
    const node = createStoredNode(data, acl, created, reader.readInt64());
    const [pEpoch, pCounter] = [reader.readUint32(), reader.readUint32()];
    const childrenChanged = pCounter === cCounter && pEpoch === cEpoch ? created : new CommitStamp(pEpoch, pCounter, 0);
    Object.assign(node, { modified, childrenChanged, version, aversion, childrenCreated });
    this.state.putNode(path || ROOT_PATH, node);
    if (path.startsWith(SYSTEM_PATH_PREFIX)) return true;
    this.#recordSeenZxid(modified);
    this.#recordSeenZxid(childrenChanged);
    return true;
  }

  #recordSeenZxid(zxid: Zxid): void {
    if (compareZxids(zxid, this.state.fuzzyEndZxid) > 0) this.state.fuzzyEndZxid = zxid;
  }

  #verifyChecksum(): void {
    const checksum = this.#updateChecksum();
    if (this.#reader.readSafeInt64() !== checksum || this.#reader.readString() !== ROOT_PATH) {
      throw new MalformedDataError('snapshot checksum mismatch');
    }
  }

  /** Reads the digest and the last zxid. Either can be disabled, and only their lengths distinguish them. */
  #readTrailers(reader: ByteReader): void {
    const { state } = this;
    if (reader.remaining >= DIGEST_BYTES) {
      const [zxid, version, digest] = [splitZxid(reader.readInt64()), reader.readInt32(), reader.readInt64()];
      this.#verifyChecksum();
      this.#recordSeenZxid(zxid);
      // The digest is 0 until the server's first write.
      if (version === DIGEST_VERSION && digest !== 0n && compareZxids(zxid, state.stamp) === 0) {
        state.recordedDigest = digest;
      }
    }
    if (reader.remaining !== LAST_ZXID_BYTES) return;
    const lastZxid = splitZxid(reader.readInt64());
    this.#verifyChecksum();
    this.#recordSeenZxid(lastZxid);
  }
}

/** Reads a snapshot that started after `zxid`. Throws a `MalformedDataError` if it is incomplete or corrupt. */
export async function readZooKeeperSnapshot(window: ByteWindow, zxid: Zxid): Promise<ZooKeeperState> {
  const parser = new SnapshotParser(window);
  parser.state.stamp = new CommitStamp(zxid.epoch, zxid.counter, 0);
  await parser.parse();
  return parser.state;
}

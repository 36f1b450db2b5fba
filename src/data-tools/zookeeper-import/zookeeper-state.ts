import { crc32 } from 'node:zlib';
import type { Acl } from '../../model/acl.ts';
import { getParentPath, ROOT_PATH } from '../../model/path.ts';
import type { NodeData } from '../../model/stat.ts';
import { compareZxids, INITIAL_STAMP, type CommitStamp, type Zxid } from '../../model/zxid.ts';
import { StringSet } from '../../collections/string-set.ts';
import { RESERVED_NODES } from '../../tree/initial-tree.ts';
import { createZnode, NODE_OVERHEAD_BYTES, type Mutable, type Znode } from '../../tree/znode.ts';
import { ByteWriter } from '../../codec/byte-writer.ts';
import { writeZxid } from '../../protocol/records.ts';
import { validateTreeSize } from '../trees.ts';

/**
 * A znode as ZooKeeper stores it. Its `children`, `owner` and `expiryPolicy` are set only after the log is replayed.
 */
export interface StoredNode extends Mutable<Znode> {
  /** 0, a session id, or the special value of a container or TTL znode. */
  readonly ephemeralOwner: bigint;
}

/** Creates a znode as of its create transaction. */
export function createStoredNode(data: NodeData, acl: Acl, stamp: CommitStamp, ephemeralOwner: bigint): StoredNode {
  return Object.assign(createZnode(data, acl, stamp, null, null), { ephemeralOwner });
}

/** The `ephemeralOwner` of every container znode. */
export const CONTAINER_OWNER = -(2n ** 63n);
/** A TTL znode's `ephemeralOwner` is this plus its TTL in milliseconds, which has 40 bits. */
export const TTL_OWNER = -(2n ** 56n);
/** Placeholder for an ACL that is missing from a fuzzy snapshot, until the log supplies it. */
export const UNKNOWN_ACL: Acl = [];
/** ZooKeeper modifies the znodes under this prefix without logging a transaction. */
export const SYSTEM_PATH_PREFIX = '/zookeeper/';

const NON_ASCII_PATTERN = /[^\0-~]/gu;

const estimateNodeBytes = (path: string, node: StoredNode | undefined): number =>
  node ? NODE_OVERHEAD_BYTES + 2 * path.length + (node.data?.length ?? 0) : 0;

/**
 * ZooKeeper's state while its log is replayed over a snapshot. The snapshot is fuzzy: it was taken during writes, so
 * any znode may already reflect some of them. Each change is therefore idempotent, and znodes are not linked to their
 * children. They form a consistent tree only once the replay has passed `fuzzyEndZxid`.
 */
export class ZooKeeperState {
  readonly nodes = new Map<string, StoredNode>();
  /** The timeout of each session, in milliseconds. */
  readonly sessions = new Map<bigint, number>();
  /** The last transaction replayed, or else the last one before the snapshot started. */
  stamp: CommitStamp = INITIAL_STAMP;
  /** The highest zxid that appears in the snapshot. */
  fuzzyEndZxid: Zxid = INITIAL_STAMP;
  /** The digest that ZooKeeper recorded for this state, if any. */
  recordedDigest: bigint | undefined;
  readonly #pathsByOwner = new Map<bigint, Set<string>>();
  #bytes = 0;

  /** Adds, replaces or removes a znode, without updating its parent. */
  putNode(path: string, node: StoredNode | undefined): void {
    const previous = this.nodes.get(path);
    validateTreeSize((this.#bytes += estimateNodeBytes(path, node) - estimateNodeBytes(path, previous)));
    if (previous?.ephemeralOwner) this.#pathsByOwner.get(previous.ephemeralOwner)?.delete(path);
    const owner = node?.ephemeralOwner;
    if (owner) this.#pathsByOwner.getOrInsertComputed(owner, () => new Set()).add(path);
    if (node) this.nodes.set(path, node);
    else this.nodes.delete(path);
  }

  /** Adds the root and the `/zookeeper` znodes, where they are missing. */
  addReservedNodes(): void {
    for (const [path, node] of RESERVED_NODES)
      if (!this.nodes.has(path)) this.putNode(path, { ...node, children: StringSet.EMPTY, ephemeralOwner: 0n });
  }

  create(path: string, data: NodeData, acl: Acl, owner: bigint, parentCversion: number): void {
    const { stamp } = this;
    this.putNode(path, createStoredNode(data, acl, stamp, owner));
    const parent = this.nodes.get(getParentPath(path));
    if (!parent || parentCversion <= parent.childrenCreated) return;
    parent.childrenCreated = parentCversion;
    parent.childrenChanged = stamp;
  }

  delete(path: string): void {
    this.putNode(path, undefined);
    const parent = this.nodes.get(getParentPath(path));
    if (parent && compareZxids(this.stamp, parent.childrenChanged) > 0) parent.childrenChanged = this.stamp;
  }

  setData(path: string, data: NodeData, version: number): void {
    const node = this.nodes.get(path);
    if (!node) return;
    validateTreeSize((this.#bytes += (data?.length ?? 0) - (node.data?.length ?? 0)));
    node.data = data;
    node.version = version;
    node.modified = this.stamp;
  }

  setAcl(path: string, acl: Acl, aversion: number): void {
    const node = this.nodes.get(path);
    if (node) Object.assign(node, { acl, aversion });
  }

  closeSession(id: bigint, listedPaths: readonly string[]): void {
    for (const path of [...listedPaths, ...(this.#pathsByOwner.get(id) ?? [])]) this.delete(path);
    this.#pathsByOwner.delete(id);
    this.sessions.delete(id);
  }
}

/** ZooKeeper's digest of a tree: the sum of a CRC-32 of each znode's path, data and Stat. */
export class TreeDigest {
  utf8 = 0n;
  /** Java encodes the paths in its default charset, which is ASCII where no locale is set. */
  ascii = 0n;
  readonly #writer = new ByteWriter();

  add(path: string, node: StoredNode): void {
    if (path.startsWith(SYSTEM_PATH_PREFIX)) return;
    const writer = this.#writer;
    writer.writeByteString(node.data);
    for (const zxid of [node.created, node.modified, node.childrenChanged]) writeZxid(writer, zxid);
    writer.writeSafeInt64(node.created.timeMs);
    writer.writeSafeInt64(node.modified.timeMs);
    for (const count of [node.version, node.childrenCreated, node.aversion]) writer.writeInt32(count);
    writer.writeInt64(node.ephemeralOwner);
    // The digest excludes the data's length prefix.
    const bytes = writer.take().subarray(4);
    const name = path === ROOT_PATH ? '' : path;
    const asciiName = name.replace(NON_ASCII_PATTERN, '?');
    const sum = BigInt(crc32(bytes, crc32(name)));
    this.utf8 += sum;
    this.ascii += asciiName === name ? sum : BigInt(crc32(bytes, crc32(asciiName)));
  }
}

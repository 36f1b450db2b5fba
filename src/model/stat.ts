import { joinZxid, type CommitStamp } from './zxid.ts';

/** A znode's metadata, with ZooKeeper's field names. */
export interface Stat {
  /** The zxid of its creation. */
  readonly czxid: bigint;
  /** The zxid of the last change to its data. */
  readonly mzxid: bigint;
  /** The zxid of the last creation or deletion of a child. */
  readonly pzxid: bigint;
  /** The creation time, in milliseconds since the Unix epoch. */
  readonly ctime: number;
  /** The time of the last change to its data, in milliseconds since the Unix epoch. */
  readonly mtime: number;
  /** The number of changes to its data. */
  readonly version: number;
  /** The number of creations and deletions of its children. */
  readonly cversion: number;
  /** The number of changes to its ACL. */
  readonly aversion: number;
  /** The id of the owning session if the znode is ephemeral, otherwise 0. */
  readonly ephemeralOwner: bigint;
  /** The length of its data in bytes. */
  readonly dataLength: number;
  /** The number of children. */
  readonly numChildren: number;
}

/** Bytes as a latin1 string, one character per byte: immutable, compact, and never a view of a larger buffer. */
export type ByteString = string;

/** A znode's data. ZooKeeper distinguishes null from empty. */
export type NodeData = ByteString | null;

/** A session id issued by quorate, which is a safe integer. Apache ZooKeeper's are not, so clients use `bigint`. */
export type SessionId = number;

/** The fields that a {@link Stat} is derived from. A znode has this shape, so the server never allocates a Stat. */
export interface StatSource {
  readonly data: NodeData;
  readonly created: CommitStamp;
  readonly modified: CommitStamp;
  readonly childrenChanged: CommitStamp;
  readonly version: number;
  readonly aversion: number;
  /** The total number of children ever created, which is the next sequence number. */
  readonly childrenCreated: number;
  readonly children: { readonly size: number };
  readonly owner: SessionId | null;
}

/** Returns the number of child creations plus deletions, wrapped to 32 bits. */
export function getCversion(node: StatSource): number {
  return (2 * node.childrenCreated - node.children.size) | 0;
}

export function toStat(node: StatSource): Stat {
  const { created, modified, childrenChanged } = node;
  return {
    czxid: joinZxid(created.epoch, created.counter),
    mzxid: joinZxid(modified.epoch, modified.counter),
    pzxid: joinZxid(childrenChanged.epoch, childrenChanged.counter),
    ctime: created.timeMs,
    mtime: modified.timeMs,
    version: node.version,
    cversion: getCversion(node),
    aversion: node.aversion,
    ephemeralOwner: BigInt(node.owner ?? 0),
    dataLength: node.data?.length ?? 0,
    numChildren: node.children.size,
  };
}

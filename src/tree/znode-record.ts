// The binary encoding of a znode, used by both packed pages and snapshots. Changing it changes the snapshot format.
import type { ByteReader } from '../codec/byte-reader.ts';
import type { ByteWriter } from '../codec/byte-writer.ts';
import type { PackingPolicy } from '../collections/packed-pages.ts';
import { MAX_UNPACKED_ENTRIES } from '../collections/string-set.ts';
import { OPEN_ACL } from '../model/acl.ts';
import { CommitStamp, compareZxids } from '../model/zxid.ts';
import { readAcl, writeAcl, writeZxid } from '../protocol/records.ts';
import { createZnode, getNodeFootprint, type Mutable, type Znode } from './znode.ts';

const RecordFlag = {
  ephemeral: 1,
  container: 2,
  customAcl: 4,
  modified: 8,
  childrenChanged: 16,
  ttl: 32,
  parent: 64,
} as const;
const MAX_PACKED_FOOTPRINT = 1024;

export const ZNODE_PACKING: PackingPolicy<Znode> = {
  maxUnpackedEntries: MAX_UNPACKED_ENTRIES,
  canPack: (path, node) => node.children.size === 0 && getNodeFootprint(path, node) <= MAX_PACKED_FOOTPRINT,
  write: writeZnode,
  read: readZnode,
};

export function writeStamp(writer: ByteWriter, stamp: CommitStamp): void {
  writeZxid(writer, stamp);
  writer.writeSafeInt64(stamp.timeMs);
}

export function readStamp(reader: ByteReader): CommitStamp {
  return new CommitStamp(reader.readUint32(), reader.readUint32(), reader.readSafeInt64());
}

function writeZnode(writer: ByteWriter, node: Znode): void {
  const flags =
    (node.owner === null ? 0 : RecordFlag.ephemeral) |
    (node.expiryPolicy === null ? 0 : node.expiryPolicy === 'container' ? RecordFlag.container : RecordFlag.ttl) |
    (node.acl === OPEN_ACL ? 0 : RecordFlag.customAcl) |
    (node.children.size === 0 ? 0 : RecordFlag.parent) |
    (compareZxids(node.modified, node.created) === 0 ? 0 : RecordFlag.modified) |
    (compareZxids(node.childrenChanged, node.created) === 0 ? 0 : RecordFlag.childrenChanged);
  writer.writeUint8(flags);
  writer.writeByteString(node.data);
  if (flags & RecordFlag.customAcl) writeAcl(writer, node.acl);
  writeStamp(writer, node.created);
  if (node.owner !== null) writer.writeSafeInt64(node.owner);
  if (typeof node.expiryPolicy === 'number') writer.writeSafeInt64(node.expiryPolicy);
  if (flags & RecordFlag.modified) writeStamp(writer, node.modified);
  if (flags & RecordFlag.childrenChanged) writeStamp(writer, node.childrenChanged);
  writer.writeInt32(node.version);
  writer.writeInt32(node.aversion);
  writer.writeInt32(node.childrenCreated);
  if (flags & RecordFlag.parent) writer.writeInt32(node.children.size);
}

/** Decodes a znode without its children. If it has any, `onChildCount` is called with their number. */
export function readZnode(reader: ByteReader, onChildCount?: (count: number) => void): Mutable<Znode> {
  const flags = reader.readUint8();
  const node: Mutable<Znode> = createZnode(
    reader.readByteString(),
    flags & RecordFlag.customAcl ? readAcl(reader) : OPEN_ACL,
    readStamp(reader),
    flags & RecordFlag.ephemeral ? reader.readSafeInt64() : null,
    flags & RecordFlag.ttl ? reader.readSafeInt64() : flags & RecordFlag.container ? 'container' : null,
  );
  if (flags & RecordFlag.modified) node.modified = readStamp(reader);
  if (flags & RecordFlag.childrenChanged) node.childrenChanged = readStamp(reader);
  node.version = reader.readInt32();
  node.aversion = reader.readInt32();
  node.childrenCreated = reader.readInt32();
  if (flags & RecordFlag.parent) onChildCount?.(reader.readInt32());
  return node;
}

// ZooKeeper's jute records. Log entries and snapshots reuse the encoders for strings, zxids, identities, ACLs and multi
// headers, so those are also stored formats, which the fixtures in test/fixtures/stored guard.
import type { ByteReader } from '../codec/byte-reader.ts';
import type { ByteWriter } from '../codec/byte-writer.ts';
import { canonicalizeAcl, type Acl, type AclEntry, type Identity } from '../model/acl.ts';
import { getCversion, type Stat, type StatSource } from '../model/stat.ts';
import type { Zxid } from '../model/zxid.ts';
import { Opcode } from './opcodes.ts';

export function writeString(writer: ByteWriter, text: string): void {
  writer.writeString(text);
}

export function readString(reader: ByteReader): string {
  return reader.readString();
}

/** Writes an undefined zxid as -1. */
export function writeZxid(writer: ByteWriter, zxid: Zxid | undefined): void {
  writer.writeInt32(zxid === undefined ? -1 : zxid.epoch);
  writer.writeInt32(zxid === undefined ? -1 : zxid.counter);
}

export function readZxid(reader: ByteReader): Zxid | undefined {
  const epoch = reader.readInt32();
  const counter = reader.readUint32();
  return epoch < 0 ? undefined : { epoch, counter };
}

export function writeIdentity(writer: ByteWriter, { scheme, id }: Identity): void {
  writer.writeString(scheme);
  writer.writeString(id);
}

export function readIdentity(reader: ByteReader): Identity {
  return { scheme: reader.readString(), id: reader.readString() };
}

function writeAclEntry(writer: ByteWriter, entry: AclEntry): void {
  writer.writeInt32(entry.perms);
  writeIdentity(writer, entry);
}

function readAclEntry(reader: ByteReader): AclEntry {
  return { perms: reader.readInt32(), scheme: reader.readString(), id: reader.readString() };
}

export function writeAcl(writer: ByteWriter, acl: Acl): void {
  writer.writeList(acl, writeAclEntry);
}

export function readAcl(reader: ByteReader): Acl {
  return canonicalizeAcl(reader.readList(readAclEntry));
}

export function writeStat(writer: ByteWriter, node: StatSource): void {
  writeZxid(writer, node.created);
  writeZxid(writer, node.modified);
  writer.writeSafeInt64(node.created.timeMs);
  writer.writeSafeInt64(node.modified.timeMs);
  writer.writeInt32(node.version);
  writer.writeInt32(getCversion(node));
  writer.writeInt32(node.aversion);
  writer.writeSafeInt64(node.owner ?? 0);
  writer.writeInt32(node.data === null ? 0 : node.data.length);
  writer.writeInt32(node.children.size);
  writeZxid(writer, node.childrenChanged);
}

export function readStat(reader: ByteReader): Stat {
  return {
    czxid: reader.readInt64(),
    mzxid: reader.readInt64(),
    ctime: reader.readSafeInt64(),
    mtime: reader.readSafeInt64(),
    version: reader.readInt32(),
    cversion: reader.readInt32(),
    aversion: reader.readInt32(),
    ephemeralOwner: reader.readInt64(),
    dataLength: reader.readInt32(),
    numChildren: reader.readInt32(),
    pzxid: reader.readInt64(),
  };
}

/** Writes the rest of a multi entry's header, after its opcode. In a request, `error` is -1. */
export function writeMultiHeader(writer: ByteWriter, error: number): void {
  writer.writeBool(false);
  writer.writeInt32(error);
}

export function writeMultiEnd(writer: ByteWriter): void {
  writer.writeInt32(Opcode.error);
  writer.writeBool(true);
  writer.writeInt32(-1);
}

/** Returns the opcode of a multi's next entry, or undefined at its end. */
export function readMultiHeader(reader: ByteReader): number | undefined {
  const opcode = reader.readInt32();
  const done = reader.readBool();
  reader.readInt32();
  return done ? undefined : opcode;
}

import { ByteReader } from '../codec/byte-reader.ts';
import { ByteWriter } from '../codec/byte-writer.ts';
import type { PersistentStringMap } from '../collections/persistent-string-map.ts';
import { StringMapBuilder } from '../collections/string-map-builder.ts';
import { KEY_ONLY_PACKING, StringSet } from '../collections/string-set.ts';
import { MalformedDataError } from '../model/error-base.ts';
import { formatHex, formatZxid, joinZxid, type CommitStamp } from '../model/zxid.ts';
import { readIdentity, writeIdentity } from '../protocol/records.ts';
import type { Snapshot } from '../replication/adapter.ts';
import { TreeTransaction } from '../tree/tree-transaction.ts';
import { EMPTY_TREE, type SessionRecord, type Tree } from '../tree/tree.ts';
import { readStamp, readZnode, writeStamp, ZNODE_PACKING } from '../tree/znode-record.ts';
import type { Mutable, Znode } from '../tree/znode.ts';
import { invariant } from '../util/invariant.ts';

// A snapshot is a header, the sessions, then the znodes in any order: for each its path, its record, and the names of
// its children. No session, record or name spans two chunks.
const SNAPSHOT_FORMAT = 1;
const CHUNK_BYTES = 128 * 1024;

/** Creates a snapshot whose chunks are encoded lazily. `tree` is immutable, so writes continue meanwhile. */
export function createSnapshot(tree: Tree): Snapshot {
  return { zxid: joinZxid(tree.stamp.epoch, tree.stamp.counter), chunks: encodeTree(tree) };
}

function* encodeTree(tree: Tree): Generator<Uint8Array> {
  const writer = new ByteWriter();
  writer.writeInt32(SNAPSHOT_FORMAT);
  writeStamp(writer, tree.stamp);
  writer.writeSafeInt64(tree.lastSessionId);
  writer.writeSafeInt64(tree.maxBytes);
  writer.writeInt32(tree.sessions.size);
  writer.writeInt32(tree.nodes.size);
  for (const session of tree.sessions.values()) {
    writeSession(writer, session, tree.lastRenewals.get(session.id));
    if (writer.length >= CHUNK_BYTES) yield writer.take();
  }
  yield* encodeMapEntries(writer, tree.nodes, ({ children }) => children.map);
  yield writer.take();
}

function* encodeMapEntries<V>(
  writer: ByteWriter,
  map: PersistentStringMap<V>,
  getChildren?: (value: V) => PersistentStringMap<true>,
): Generator<Uint8Array> {
  for (const segment of map.iterateSegments()) {
    if (writer.length >= CHUNK_BYTES) yield writer.take();
    if (typeof segment === 'string') {
      writer.writeRawByteString(segment);
      continue;
    }
    writer.writeString(segment[0]);
    map.policy.write(writer, segment[1]);
    const children = getChildren?.(segment[1]);
    if (children?.size) yield* encodeMapEntries(writer, children);
  }
}

/** A znode whose child names are still being decoded. */
interface PendingParent {
  readonly path: string;
  readonly node: Mutable<Znode>;
  readonly names: StringMapBuilder<true>;
}

/** Decodes a snapshot into a tree, one chunk at a time. */
export class SnapshotReader {
  readonly #transaction = new TreeTransaction(EMPTY_TREE);
  #remainingSessions = 0;
  #nodes: StringMapBuilder<Znode> | undefined;
  #pendingParent: PendingParent | undefined;
  #childNameCount = 0;

  write(chunk: Uint8Array): void {
    const reader = new ByteReader(chunk);
    const nodes = (this.#nodes ??= this.#readHeader(reader));
    for (; this.#remainingSessions > 0 && reader.remaining > 0; this.#remainingSessions--) this.#readSession(reader);
    while (reader.remaining > 0) {
      if (nodes.isFull) {
        throw new MalformedDataError(`The snapshot has ${reader.remaining} unexpected bytes after its last znode`);
      }
      if (this.#pendingParent === undefined) this.#readNode(reader, nodes);
      else this.#readChildName(reader, nodes, this.#pendingParent);
    }
  }

  finish(zxid: bigint): Tree {
    const { stamp } = this.#transaction;
    if (!this.#nodes?.isFull) throw new MalformedDataError('The snapshot is truncated: it ends before its last znode');
    if (joinZxid(stamp.epoch, stamp.counter) !== zxid) {
      throw new MalformedDataError(`The snapshot has zxid ${formatZxid(stamp)}, expected ${formatHex(zxid)}`);
    }
    const nodes = this.#nodes.finish();
    if (nodes.size !== this.#childNameCount + 1) {
      throw new MalformedDataError(
        `The snapshot is not a valid tree: it has ${nodes.size} znodes but ${this.#childNameCount} child names`,
      );
    }
    return { ...this.#transaction.commit(), nodes };
  }

  #readHeader(reader: ByteReader): StringMapBuilder<Znode> {
    const format = reader.readInt32();
    if (format !== SNAPSHOT_FORMAT) {
      throw new MalformedDataError(
        `The snapshot has format ${format}, but this version supports only format ${SNAPSHOT_FORMAT}. Upgrade quorate.`,
      );
    }
    this.#transaction.stamp = readStamp(reader);
    this.#transaction.lastSessionId = reader.readSafeInt64();
    this.#transaction.maxBytes = reader.readSafeInt64();
    this.#remainingSessions = reader.readInt32();
    return new StringMapBuilder(ZNODE_PACKING, reader.readInt32());
  }

  #readSession(reader: ByteReader): void {
    const id = reader.readSafeInt64();
    const session = {
      id,
      timeoutMs: reader.readInt32(),
      passwordHash: reader.readByteString() ?? '',
      connectionEpoch: reader.readInt32(),
      identities: reader.readList(readIdentity),
    };
    this.#transaction.sessions.set(id, session);
    this.#transaction.lastRenewals.set(id, readStamp(reader));
  }

  #readNode(reader: ByteReader, nodes: StringMapBuilder<Znode>): void {
    const path = reader.readString();
    let childCount = 0;
    const node = readZnode(reader, (count) => (childCount = count));
    if (childCount > 0) this.#pendingParent = { path, node, names: new StringMapBuilder(KEY_ONLY_PACKING, childCount) };
    else this.#addNode(nodes, path, node);
  }

  #readChildName(reader: ByteReader, nodes: StringMapBuilder<Znode>, { path, node, names }: PendingParent): void {
    names.add(reader.readString(), true);
    if (!names.isFull) return;
    node.children = new StringSet(names.finish());
    this.#childNameCount += node.children.size;
    this.#pendingParent = undefined;
    this.#addNode(nodes, path, node);
  }

  #addNode(nodes: StringMapBuilder<Znode>, path: string, node: Znode): void {
    nodes.add(path, node);
    this.#transaction.updateDerivedState(path, undefined, node);
  }
}

function writeSession(writer: ByteWriter, session: SessionRecord, lastRenewal: CommitStamp | undefined): void {
  invariant(lastRenewal !== undefined, 'every session has a last renewal');
  writer.writeSafeInt64(session.id);
  writer.writeInt32(session.timeoutMs);
  writer.writeByteString(session.passwordHash);
  writer.writeInt32(session.connectionEpoch);
  writer.writeList(session.identities, writeIdentity);
  writeStamp(writer, lastRenewal);
}

import { ByteReader } from '../codec/byte-reader.ts';
import { ByteWriter } from '../codec/byte-writer.ts';
import {
  EMPTY_PAGE_TABLE,
  findEntryBytes,
  listPages,
  SHARD_BITS,
  updatePageTable,
  type PageTable,
} from './page-table.ts';
import { getEntryBytes } from './page.ts';

export const SHARD_COUNT = 2 ** SHARD_BITS;

export const getShard = (hash: number): number => hash & (SHARD_COUNT - 1);

/** Decides when the entries of a map are packed, and encodes their values. */
export interface PackingPolicy<V> {
  /** Packing starts when the number of unpacked entries exceeds this. */
  readonly maxUnpackedEntries: number;
  /** Whether `write` encodes `value` losslessly, and the entry is small enough to copy on every update of its page. */
  canPack(key: string, value: V): boolean;
  write(writer: ByteWriter, value: V): void;
  read(reader: ByteReader): V;
}

/** An entry of one shard. A null value deletes the key. */
export interface ShardEntry<V> {
  readonly hash: number;
  readonly key: string;
  readonly value: V | null;
}

const EMPTY_SHARDS = Array<PageTable>(SHARD_COUNT).fill(EMPTY_PAGE_TABLE);

/** The packed entries of a map. It is immutable. `get` decodes a new value that shares no memory with its page. */
export class PackedPages<V> {
  private readonly policy: PackingPolicy<V>;
  private readonly shards: readonly PageTable[];

  constructor(policy: PackingPolicy<V>, shards: readonly PageTable[] = EMPTY_SHARDS) {
    this.policy = policy;
    this.shards = shards;
  }

  has(hash: number, key: string): boolean {
    return this.#findEntryBytes(hash, key) !== undefined;
  }

  get(hash: number, key: string): V | undefined {
    const bytes = this.#findEntryBytes(hash, key);
    if (bytes === undefined) return undefined;
    const reader = createByteStringReader(bytes);
    reader.skipBytes();
    return this.policy.read(reader);
  }

  /** Returns a copy in which `entries`, which all belong to `shard`, replace any entries with the same keys. */
  updateShard(shard: number, entries: readonly ShardEntry<V>[]): PackedPages<V> {
    return new PackedPages(this.policy, this.shards.with(shard, this.#getUpdatedShard(shard, entries)));
  }

  /** Yields the encoded entries of each page. */
  *iteratePageBytes(): Generator<string, undefined> {
    for (const table of this.shards) yield* listPages(table).map(getEntryBytes);
  }

  /** Returns the encoded entries of each page of `shard`, as they would be after `updateShard`. */
  getUpdatedPageBytes(shard: number, entries: readonly ShardEntry<V>[]): string[] {
    return listPages(this.#getUpdatedShard(shard, entries)).map(getEntryBytes);
  }

  #findEntryBytes(hash: number, key: string): string | undefined {
    return findEntryBytes(this.shards[getShard(hash)] as PageTable, hash, key);
  }

  #getUpdatedShard(shard: number, entries: readonly ShardEntry<V>[]): PageTable {
    const writer = new ByteWriter();
    const endOffsets = entries.map(({ key, value }) => {
      if (value === null) return writer.length;
      writer.writeString(key);
      this.policy.write(writer, value);
      return writer.length;
    });
    const encoded = writer.take().toString('latin1');
    const updates = entries.map(({ hash, key }, index) => ({
      hash,
      key,
      bytes: encoded.slice(index === 0 ? 0 : endOffsets[index - 1], endOffsets[index]),
    }));
    return updatePageTable(this.shards[shard] as PageTable, updates);
  }
}

export function createByteStringReader(bytes: string): ByteReader {
  return new ByteReader(Buffer.from(bytes, 'latin1'));
}

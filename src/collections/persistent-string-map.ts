// A persistent map with two layers. New entries are unpacked: objects in a hash trie. A small map has only those. In a
// large map, incremental compaction moves them into packed pages, at a rate that leaves about 1/16 unpacked. A trie
// entry shadows a packed entry with the same key, and a null value is a tombstone. An entry's layer is not observable,
// so it may differ between replicas.
import {
  EditToken,
  EMPTY_TRIE,
  insertTrieEntry,
  findTrieValue,
  removeTrieEntry,
  visitShard,
  iterateTrie,
  type TrieNode,
} from './hash-trie.ts';
import {
  PackedPages,
  createByteStringReader,
  getShard,
  SHARD_COUNT,
  type ShardEntry,
  type PackingPolicy,
} from './packed-pages.ts';
import { SHARD_BITS } from './page-table.ts';
import { hashString } from './string-hash.ts';

/** Compaction visits every shard once while this fraction of the map's size is added to the trie. */
const COMPACTION_CYCLE_RATIO = 1 / 8;
/** A map is fully unpacked again when its size falls below this fraction of `maxUnpackedEntries`. */
const UNPACK_RATIO = 1 / 4;

/** The packed layer and the compaction progress. Only a large map has them. */
interface PackedState<V> {
  readonly packed: PackedPages<V>;
  /** The number of entries in the trie, including tombstones. */
  readonly unpackedCount: number;
  readonly nextShard: number;
  /** The number of shards that are due for compaction. It may be fractional. */
  readonly pendingShards: number;
}

/** One entry, or several encoded entries: for each, its key as a string and then its value from `policy.write`. */
export type MapSegment<V> = readonly [string, V] | string;

function findValue<V>(root: TrieNode<V | null>, packed: PackedPages<V> | undefined, key: string): V | undefined {
  const hash = hashString(key);
  const trieValue = findTrieValue(root, hash, key);
  return trieValue === undefined ? packed?.get(hash, key) : (trieValue ?? undefined);
}

/** Splits the trie entries of `shard` into packable and unpackable ones, and lists the updates for its pages. */
function partitionShard<V>(
  root: TrieNode<V | null>,
  shard: number,
  policy: PackingPolicy<V>,
): { updates: ShardEntry<V>[]; packable: ShardEntry<V>[]; unpackable: [string, V][] } {
  const [updates, packable, unpackable]: [ShardEntry<V>[], ShardEntry<V>[], [string, V][]] = [[], [], []];
  visitShard(root, shard, SHARD_BITS, (hash, key, value) => {
    const isUnpackable = value !== null && !policy.canPack(key, value);
    const update = { hash, key, value: isUnpackable ? null : value };
    updates.push(update);
    if (isUnpackable) unpackable.push([key, value]);
    else packable.push(update);
  });
  return { updates, packable, unpackable };
}

/** An immutable map with string keys. */
export class PersistentStringMap<V> {
  readonly policy: PackingPolicy<V>;
  private readonly root: TrieNode<V | null>;
  readonly size: number;
  private readonly packedState: PackedState<V> | undefined;

  constructor(policy: PackingPolicy<V>, root: TrieNode<V | null> = EMPTY_TRIE, size = 0, packedState?: PackedState<V>) {
    this.policy = policy;
    this.root = root;
    this.size = size;
    this.packedState = packedState;
  }

  get(key: string): V | undefined {
    return findValue(this.root, this.packedState?.packed, key);
  }

  has(key: string): boolean {
    return this.get(key) !== undefined;
  }

  /** Creates a draft of the next version. This version is not modified. */
  edit(): StringMapDraft<V> {
    return new StringMapDraft(this.policy, this.root, this.size, this.packedState);
  }

  /** Returns this map, so that a reader can treat a map and a draft alike. */
  snapshot(): this {
    return this;
  }

  keys(): IterableIterator<string> {
    return this.#mapEntries((key) => key);
  }

  [Symbol.iterator](): Generator<[string, V], undefined> {
    return this.#mapEntries((key, value): [string, V] => [key, value]);
  }

  /** The number of entries that `iterateUnpacked` yields. */
  get unpackedCount(): number {
    return this.packedState?.unpackedCount ?? this.size;
  }

  /** Yields the trie's entries, which include all that cannot be packed. A null value is a tombstone. */
  iterateUnpacked(): Generator<[string, V | null], undefined> {
    return iterateTrie(this.root, (...entry) => entry);
  }

  /** Yields every entry once, without decoding packed ones, in the order that is fastest for `StringMapBuilder`. */
  *iterateSegments(): Generator<MapSegment<V>, undefined> {
    if (this.packedState === undefined) return yield* this;
    for (let shard = 0; shard < SHARD_COUNT; shard++) {
      const { updates, unpackable } = partitionShard(this.root, shard, this.policy);
      yield* this.packedState.packed.getUpdatedPageBytes(shard, updates);
      yield* unpackable;
    }
  }

  #mapEntries<T>(mapEntry: (key: string, value: V) => T): Generator<T, undefined> {
    const { packedState } = this;
    return packedState === undefined
      ? iterateTrie(this.root as TrieNode<V>, mapEntry)
      : this.#mapPackedEntries(packedState.packed, mapEntry);
  }

  *#mapPackedEntries<T>(packed: PackedPages<V>, mapEntry: (key: string, value: V) => T): Generator<T, undefined> {
    const shadowedKeys = new Set<string>();
    for (const [key, value] of this.iterateUnpacked()) {
      shadowedKeys.add(key);
      if (value !== null) yield mapEntry(key, value);
    }
    for (const bytes of packed.iteratePageBytes()) {
      for (const reader = createByteStringReader(bytes); reader.remaining > 0;) {
        const [key, value] = [reader.readString(), this.policy.read(reader)];
        if (!shadowedKeys.has(key)) yield mapEntry(key, value);
      }
    }
  }
}

/** A mutable draft of a map's next version. It copies each trie node at most once, for any number of changes. */
export class StringMapDraft<V> {
  readonly #policy: PackingPolicy<V>;
  #root: TrieNode<V | null>;
  #size: number;
  #packed: PackedPages<V> | undefined;
  #unpackedCount: number;
  #nextShard: number;
  #pendingShards: number;
  #edit = new EditToken();

  constructor(
    policy: PackingPolicy<V>,
    root: TrieNode<V | null>,
    size: number,
    packedState: PackedState<V> | undefined,
  ) {
    this.#policy = policy;
    this.#root = root;
    this.#size = size;
    this.#packed = packedState?.packed;
    this.#unpackedCount = packedState?.unpackedCount ?? size;
    this.#nextShard = packedState?.nextShard ?? 0;
    this.#pendingShards = packedState?.pendingShards ?? 0;
  }

  get(key: string): V | undefined {
    return findValue(this.#root, this.#packed, key);
  }

  set(key: string, value: V): void {
    this.#updateEntry(key, value);
  }

  delete(key: string): void {
    this.#updateEntry(key, null);
    if (this.#packed !== undefined && this.#size < this.#policy.maxUnpackedEntries * UNPACK_RATIO) this.#unpack();
  }

  /** Returns the current state as an immutable map. Later changes to the draft copy the nodes that they modify. */
  snapshot(): PersistentStringMap<V> {
    this.#edit = new EditToken();
    return this.finish();
  }

  /** Returns the new version. The draft must not be modified afterwards. */
  finish(): PersistentStringMap<V> {
    const packed = this.#packed;
    const packedState = packed && {
      packed,
      unpackedCount: this.#unpackedCount,
      nextShard: this.#nextShard,
      pendingShards: this.#pendingShards,
    };
    return new PersistentStringMap(this.#policy, this.#root, this.#size, packedState);
  }

  #updateEntry(key: string, value: V | null): void {
    const hash = hashString(key);
    const packed = this.#packed;
    if (packed === undefined) {
      const sizeDelta = this.#setTrieEntry(hash, key, value ?? undefined);
      this.#size += sizeDelta;
      return this.#compact(sizeDelta);
    }
    const trieValue = findTrieValue(this.#root, hash, key);
    const isPacked = (trieValue === undefined || value === null) && packed.has(hash, key);
    const existed = trieValue === undefined ? isPacked : trieValue !== null;
    this.#size += Number(value !== null) - Number(existed);
    this.#compact(this.#setTrieEntry(hash, key, value ?? (isPacked ? null : undefined)));
  }

  /** Sets the trie entry, or removes it if `value` is undefined. Returns the change in the trie's size. */
  #setTrieEntry(hash: number, key: string, value: V | null | undefined): number {
    const edit = this.#edit;
    edit.sizeDelta = 0;
    this.#root =
      value === undefined
        ? removeTrieEntry(this.#root, 0, hash, key, edit)
        : insertTrieEntry(this.#root, 0, hash, key, value, edit);
    this.#unpackedCount += edit.sizeDelta;
    return edit.sizeDelta;
  }

  /** Compaction is driven only by trie growth, so frequently updated entries tend to stay unpacked. */
  #compact(sizeDelta: number): void {
    const { maxUnpackedEntries } = this.#policy;
    if (this.#unpackedCount <= maxUnpackedEntries) return;
    let packed = this.#packed ?? new PackedPages(this.#policy);
    const entriesPerCycle = Math.max(maxUnpackedEntries, this.#size * COMPACTION_CYCLE_RATIO);
    this.#pendingShards = Math.max(-1, this.#pendingShards + (sizeDelta * SHARD_COUNT) / entriesPerCycle);
    for (; this.#pendingShards >= 1; this.#pendingShards--) {
      const { updates, packable } = partitionShard(this.#root, this.#nextShard, this.#policy);
      packed = packed.updateShard(this.#nextShard, updates);
      for (const { hash, key } of packable) this.#setTrieEntry(hash, key, undefined);
      this.#nextShard = getShard(this.#nextShard + 1);
    }
    this.#packed = packed;
  }

  #unpack(): void {
    const entries = this.snapshot();
    [this.#root, this.#unpackedCount, this.#packed] = [EMPTY_TRIE, 0, undefined];
    for (const [key, value] of entries) this.#setTrieEntry(hashString(key), key, value);
  }
}

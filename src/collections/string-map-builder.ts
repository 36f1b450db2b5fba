import { EditToken, EMPTY_TRIE, insertTrieEntry, type TrieNode } from './hash-trie.ts';
import { getShard, PackedPages, type PackingPolicy, type ShardEntry } from './packed-pages.ts';
import { PersistentStringMap } from './persistent-string-map.ts';
import { hashString } from './string-hash.ts';

/** Builds a map from entries with distinct keys. It packs them as they are added, so no compaction is needed. */
export class StringMapBuilder<V> {
  readonly #policy: PackingPolicy<V>;
  readonly #expectedSize: number;
  readonly #edit = new EditToken();
  #root: TrieNode<V | null> = EMPTY_TRIE;
  #packed: PackedPages<V> | undefined;
  #pendingEntries: ShardEntry<V>[] = [];
  #size = 0;

  constructor(policy: PackingPolicy<V>, expectedSize: number) {
    this.#policy = policy;
    this.#expectedSize = expectedSize;
    if (expectedSize > policy.maxUnpackedEntries) this.#packed = new PackedPages(policy);
  }

  get isFull(): boolean {
    return this.#size >= this.#expectedSize;
  }

  add(key: string, value: V): void {
    const hash = hashString(key);
    this.#size++;
    if (this.#packed === undefined || !this.#policy.canPack(key, value)) {
      this.#root = insertTrieEntry(this.#root, 0, hash, key, value, this.#edit);
      return;
    }
    if (getShard(hash) !== getShard(this.#pendingEntries[0]?.hash ?? hash)) this.#packPendingEntries();
    this.#pendingEntries.push({ hash, key, value });
  }

  finish(): PersistentStringMap<V> {
    this.#packPendingEntries();
    const packedState = this.#packed && {
      packed: this.#packed,
      unpackedCount: this.#edit.sizeDelta,
      nextShard: 0,
      pendingShards: 0,
    };
    return new PersistentStringMap(this.#policy, this.#root, this.#size, packedState);
  }

  #packPendingEntries(): void {
    const [first] = this.#pendingEntries;
    if (first !== undefined) this.#packed = this.#packed?.updateShard(getShard(first.hash), this.#pendingEntries);
    this.#pendingEntries = [];
  }
}

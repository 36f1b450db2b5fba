import { mergeIncrementally, sortIncrementally } from './incremental-sort.ts';
import { runToCompletion, shareTask, type IncrementalTask } from './incremental-task.ts';
import type { PackingPolicy } from './packed-pages.ts';
import { PersistentStringMap } from './persistent-string-map.ts';

/** A map or set of up to this size stores all entries as objects, which are the fastest to read and update. */
export const MAX_UNPACKED_ENTRIES = 32_768;
const MAX_PACKED_KEY_LENGTH = 256;

export const KEY_ONLY_PACKING: PackingPolicy<true> = {
  maxUnpackedEntries: MAX_UNPACKED_ENTRIES,
  canPack: (key) => key.length <= MAX_PACKED_KEY_LENGTH,
  write: () => undefined,
  read: () => true,
};

/** A smaller set is sorted on every call. */
const MIN_CACHED_KEYS = 32;
/** The cache is dropped once the number of changes since the sort exceeds this fraction of its keys. */
const MAX_CHANGED_RATIO = 1 / 4;

/** One version's sorted keys, a sort in progress, or the previous version's cache plus the key added or deleted. */
interface SortedKeysCache {
  source:
    | { readonly keys: readonly string[] }
    | { readonly sort: () => IncrementalTask<readonly string[]> }
    | { readonly previous: SortedKeysCache; readonly key: string };
  remainingChanges: number;
}

function recordChange(previous: SortedKeysCache | undefined, key: string): SortedKeysCache | undefined {
  if (previous === undefined || previous.remainingChanges < 1) return undefined;
  return { source: { previous, key }, remainingChanges: previous.remainingChanges - 1 };
}

function* resolveSortedKeys(cache: SortedKeysCache): IncrementalTask<readonly string[]> {
  const toggledKeys = new Set<string>();
  let { source } = cache;
  for (; 'previous' in source; source = source.previous.source) {
    if (!toggledKeys.delete(source.key)) toggledKeys.add(source.key);
    yield 1;
  }
  let keys = 'keys' in source ? source.keys : yield* source.sort();
  if (toggledKeys.size > 0) keys = yield* mergeIncrementally(keys, yield* sortIncrementally(toggledKeys));
  cache.source = { keys };
  cache.remainingChanges = keys.length * MAX_CHANGED_RATIO;
  return keys;
}

/** An immutable set of strings. */
export class StringSet {
  static readonly EMPTY = new StringSet(new PersistentStringMap(KEY_ONLY_PACKING));

  readonly map: PersistentStringMap<true>;
  /** An optimisation: the waiters of a lock and the watchers of a parent repeatedly list almost the same children. */
  #sortedKeysCache: SortedKeysCache | undefined;

  constructor(map: PersistentStringMap<true>, cache?: SortedKeysCache) {
    this.map = map;
    this.#sortedKeysCache = cache;
  }

  get size(): number {
    return this.map.size;
  }

  add(key: string): StringSet {
    const draft = this.map.edit();
    draft.set(key, true);
    return this.createNextVersion(draft.finish(), key);
  }

  delete(key: string): StringSet {
    const draft = this.map.edit();
    draft.delete(key);
    return this.createNextVersion(draft.finish(), key);
  }

  /** `keys` must be distinct, and all members of the set. */
  deleteAll(keys: readonly string[]): StringSet {
    if (keys.length === this.size) return StringSet.EMPTY;
    const draft = this.map.edit();
    for (const key of keys) draft.delete(key);
    return new StringSet(draft.finish());
  }

  /** Returns the keys in sorted order. Unlike the iteration order, it is identical on every replica. */
  toSortedArray(): string[] {
    return runToCompletion(this.sortIncrementally()).slice();
  }

  /** Sorts the keys incrementally. Later sorts of this version, or of versions derived from it, share the work. */
  sortIncrementally(): IncrementalTask<readonly string[]> {
    if (this.size < MIN_CACHED_KEYS) return sortIncrementally(this);
    this.#sortedKeysCache ??= {
      source: { sort: shareTask(sortIncrementally(this)) },
      remainingChanges: this.size * MAX_CHANGED_RATIO,
    };
    return resolveSortedKeys(this.#sortedKeysCache);
  }

  [Symbol.iterator](): IterableIterator<string> {
    return this.map.keys();
  }

  private createNextVersion(map: PersistentStringMap<true>, key: string): StringSet {
    return map.size === this.size ? this : new StringSet(map, recordChange(this.#sortedKeysCache, key));
  }
}

import {
  EMPTY_PAGE,
  findEntryOffsets,
  getEntryCount,
  unpackPage,
  updatePage,
  type Page,
  type PageUpdate,
} from './page.ts';
import { hashString, rehashString } from './string-hash.ts';

/** A map is packed one shard at a time. A shard holds the keys whose hashes have the same low `SHARD_BITS` bits. */
export const SHARD_BITS = 10;

/**
 * The pages of one shard. Their count is a power of two, and the hash bits above `SHARD_BITS` select one. A page that
 * colliding keys overfill is replaced by a nested table, in which `rehashString` selects the page.
 */
export type PageTable = readonly (Page | PageTable)[];

export const EMPTY_PAGE_TABLE: PageTable = [EMPTY_PAGE];
const MAX_MEAN_ENTRIES = 64;
// Well below the maximum, so that a shard does not alternate between growing and shrinking.
const MIN_MEAN_ENTRIES = MAX_MEAN_ENTRIES / 4;
/** Bounds the cost of a lookup. Keys with random hashes do not reach it. */
const MAX_PAGE_ENTRIES = 2 * MAX_MEAN_ENTRIES;

const getPageIndex = (table: PageTable, hash: number): number => (hash >>> SHARD_BITS) & (table.length - 1);

/** Returns the encoded entry of `key`. `hash` is its hash at `depth`, the nesting level of `table`. */
export function findEntryBytes(table: PageTable, hash: number, key: string, depth = 0): string | undefined {
  const slot = table[getPageIndex(table, hash)] as Page | PageTable;
  if (typeof slot !== 'string') return findEntryBytes(slot, rehashString(key, depth + 1), key, depth + 1);
  const offsets = findEntryOffsets(slot, hash, key);
  return offsets && slot.slice(offsets.start, offsets.end);
}

/** Returns the pages of `table` and of its nested tables. */
export function listPages(table: PageTable): Page[] {
  return table.flatMap((slot) => (typeof slot === 'string' ? slot : listPages(slot)));
}

/** Returns `table` with `updates` applied. Their keys must be distinct, and their hashes those at `depth`. */
export function updatePageTable(table: PageTable, updates: readonly PageUpdate[], depth = 0): PageTable {
  if (table[0] === EMPTY_PAGE && table.length === 1) {
    return createPageTable(
      updates.filter(({ bytes }) => bytes !== ''),
      depth,
    );
  }
  const updatedTable = distributeUpdates(table, updates, depth);
  const meanEntries = countEntries(updatedTable) / updatedTable.length;
  if (meanEntries <= MAX_MEAN_ENTRIES && (meanEntries >= MIN_MEAN_ENTRIES || updatedTable.length === 1)) {
    return updatedTable;
  }
  return rebuildPageTable(updatedTable, depth);
}

function countEntries(table: PageTable): number {
  return table.reduce((sum, slot) => sum + (typeof slot === 'string' ? getEntryCount(slot) : countEntries(slot)), 0);
}

function createPageTable(entries: readonly PageUpdate[], depth: number): PageTable {
  const pageCount = 2 ** Math.ceil(Math.log2(Math.max(1, entries.length / MAX_MEAN_ENTRIES)));
  return distributeUpdates(Array<Page>(pageCount).fill(EMPTY_PAGE), entries, depth);
}

function rebuildPageTable(table: PageTable, depth: number): PageTable {
  const entries = listPages(table)
    .flatMap(unpackPage)
    .map(([key, bytes]) => ({ hash: depth === 0 ? hashString(key) : rehashString(key, depth), key, bytes }));
  return createPageTable(entries, depth);
}

function distributeUpdates(table: PageTable, updates: readonly PageUpdate[], depth: number): PageTable {
  const updatesBySlot = table.map((): PageUpdate[] => []);
  for (const update of updates) updatesBySlot[getPageIndex(table, update.hash)]?.push(update);
  return table.map((slot, index) => updateSlot(slot, updatesBySlot[index] as PageUpdate[], depth));
}

function updateSlot(slot: Page | PageTable, updates: readonly PageUpdate[], depth: number): Page | PageTable {
  if (updates.length === 0) return slot;
  if (typeof slot !== 'string') {
    const rehashedUpdates = updates.map(({ key, bytes }) => ({ hash: rehashString(key, depth + 1), key, bytes }));
    return updatePageTable(slot, rehashedUpdates, depth + 1);
  }
  const page = updatePage(slot, updates);
  return getEntryCount(page) > MAX_PAGE_ENTRIES ? rebuildPageTable([page], depth + 1) : page;
}

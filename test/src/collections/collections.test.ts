import * as fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { getEntryCount } from '../../../src/collections/page.ts';
import { hashString, rehashString } from '../../../src/collections/string-hash.ts';
import { runToCompletion } from '../../../src/collections/incremental-task.ts';
import { getShard } from '../../../src/collections/packed-pages.ts';
import { PersistentStringMap } from '../../../src/collections/persistent-string-map.ts';
import { StringMapBuilder } from '../../../src/collections/string-map-builder.ts';
import { KEY_ONLY_PACKING, StringSet } from '../../../src/collections/string-set.ts';

/** Returns `2 ** roundCount` keys with equal hashes. The hash is iterative, so consecutive collisions can be combined. */
function findCollidingKeys(roundCount) {
  let prefixes = [''];
  for (let round = 0; round < roundCount; round++) {
    const seen = new Map();
    for (let count = 0; ; count++) {
      const suffix = (Math.imul(count, 2654435761) >>> 0).toString(36);
      const hash = hashString(prefixes[0] + suffix);
      const collidingSuffix = seen.get(hash);
      seen.set(hash, suffix);
      if (collidingSuffix === undefined) continue;
      prefixes = prefixes.flatMap((prefix) => [prefix + collidingSuffix, prefix + suffix]);
      break;
    }
  }
  return prefixes;
}

const MANY_COLLIDING_KEYS = findCollidingKeys(10);
const COLLIDING_KEYS = MANY_COLLIDING_KEYS.slice(0, 4);
const key = fc.oneof(
  fc.nat(300).map(String),
  fc.nat(300).map(String),
  fc.constantFrom('', '__proto__', 'é', 'Ã©', '\u{1f512}', ...COLLIDING_KEYS),
);
const change = fc.record({ key, value: fc.option(fc.nat(), { nil: undefined, freq: 3 }) });
const edits = fc.array(fc.array(change, { maxLength: 60, size: 'max' }), { maxLength: 20, size: 'max' });

test('the colliding keys are distinct and have equal hashes', () => {
  expect([new Set(MANY_COLLIDING_KEYS).size, new Set(MANY_COLLIDING_KEYS.map(hashString)).size]).toEqual([1024, 1]);
});

/** Creates a policy that packs only even values. */
const createPackingPolicy = (maxUnpackedEntries) => ({
  maxUnpackedEntries,
  canPack: (key, value) => value % 2 === 0,
  write: (writer, value) => writer.writeInt32(value),
  read: (reader) => reader.readInt32(),
});

function rebuildMap(map, entries = map) {
  const builder = new StringMapBuilder(map.policy, map.size);
  for (const [key, value] of entries) builder.add(key, value);
  return builder.finish();
}

function expectSameEntries(map, native, extraKeys = []) {
  const keys = [...native.keys()].sort();
  expect([map.size, [...map.keys()].sort()]).toEqual([keys.length, keys]);
  expect([...map].filter(([key, value]) => value !== native.get(key))).toEqual([]);
  expect([...keys, ...extraKeys].filter((key) => map.get(key) !== native.get(key))).toEqual([]);
}

test.each([
  ['fully unpacked', 1000, 100],
  ['packed', 24, 12],
])('every version of a %s map and set keeps matching a native Map', async (_, maxUnpackedEntries, numRuns) => {
  const property = fc.property(edits, (runs) => {
    const set = new StringSet(new PersistentStringMap({ ...KEY_ONLY_PACKING, maxUnpackedEntries }));
    const versions = [
      { map: new PersistentStringMap(createPackingPolicy(maxUnpackedEntries)), set, native: new Map() },
    ];
    for (const run of runs) {
      let { map, set } = versions.at(-1);
      if (run.length % 5 === 0) map = rebuildMap(map);
      const [draft, native] = [map.edit(), new Map(versions.at(-1).native)];
      for (const { key, value } of run) {
        if (draft.get(key) !== native.get(key))
          throw new Error(`The draft and the native Map have different values for key ${key}`);
        for (const map of [draft, native]) void (value === undefined ? map.delete(key) : map.set(key, value));
        set = value === undefined ? set.delete(key) : set.add(key);
        if (value % 100 === 1) versions.push({ map: draft.snapshot(), set, native: new Map(native) });
      }
      versions.push({ map: draft.finish(), set, native });
    }
    const touched = runs.flat().map(({ key }) => key);
    for (const { map, set, native } of versions) {
      expectSameEntries(map, native, touched);
      expect([set.size, set.toSortedArray()]).toEqual([native.size, [...native.keys()].sort()]);
    }
  });
  await fc.assert(property, { seed: 2181, numRuns });
});

test('pages split and merge as a shard grows and shrinks, for any insertion order', () => {
  const keys = [];
  for (let count = 0; keys.length < 600; count++) if (getShard(hashString(`é${count}`)) === 7) keys.push(`é${count}`);
  const draft = new PersistentStringMap(createPackingPolicy(8)).edit();
  const native = new Map();
  const getPageCount = () => draft.snapshot().packedState.packed.shards[7].length;
  for (const [index, key] of keys.entries()) for (const map of [draft, native]) map.set(key, 2 * index);
  expectSameEntries(draft.snapshot(), native);
  expect(getPageCount()).toBeGreaterThan(4);
  for (const key of keys.slice(20)) for (const map of [draft, native]) map.delete(key);
  for (let count = 0; count < 100; count++) for (const map of [draft, native]) map.set(`other${count}`, count);
  expectSameEntries(draft.snapshot(), native, keys);
  expect(getPageCount()).toBe(1);
  expectSameEntries(rebuildMap(draft.snapshot(), native), native, keys);
});

/** Returns the most entries that a lookup scans or an update copies in one trie node. */
const getMaxNodeEntries = (node) =>
  node?.slots ? Math.max(node.slots.length / 2, ...node.slots.map(getMaxNodeEntries)) : 0;

test.each([
  ['fully unpacked', 10_000],
  ['packed', 24],
])('keys with equal hashes keep every trie node and page of a %s map small', (_, maxUnpackedEntries) => {
  const draft = new PersistentStringMap(createPackingPolicy(maxUnpackedEntries)).edit();
  const native = new Map();
  const expectBoundedLayout = () => {
    for (const map of [draft.snapshot(), rebuildMap(draft.snapshot())]) {
      expectSameEntries(map, native, MANY_COLLIDING_KEYS);
      expect(getMaxNodeEntries(map.root)).toBeLessThanOrEqual(32);
      const pages = map.packedState?.packed.shards.flat(Infinity) ?? [];
      expect(Math.max(...pages.map(getEntryCount))).toBeLessThanOrEqual(128);
    }
  };
  for (const [index, key] of MANY_COLLIDING_KEYS.entries()) for (const map of [draft, native]) map.set(key, 2 * index);
  expectBoundedLayout();
  for (const key of MANY_COLLIDING_KEYS.slice(0, 300)) for (const map of [draft, native]) map.set(key, key.length);
  for (const key of MANY_COLLIDING_KEYS.slice(100)) for (const map of [draft, native]) map.delete(key);
  expectBoundedLayout();
});

test('the fallback hash differs by depth, and separates keys that have the same UTF-8 encoding', () => {
  const hashes = ['\ud800', '\ud801', '\ufffd'].flatMap((key) => [rehashString(key, 1), rehashString(key, 2)]);
  expect(new Set(hashes).size).toBe(6);
});

test('a large map keeps only a small fraction of its entries unpacked under scattered writes', () => {
  const draft = new PersistentStringMap(createPackingPolicy(512)).edit();
  for (let count = 0; count < 24_000; count++) draft.set(String((count * 7919) % 12_000), 2 * count);
  const map = draft.finish();
  expect(map.size).toBe(12_000);
  expect(map.packedState.unpackedCount).toBeLessThan(map.size / 8);
});

test.each([32_768, 500])('an emptied set retains no storage (maxUnpackedEntries %i)', (maxUnpackedEntries) => {
  const keys = [...COLLIDING_KEYS, ...Array.from({ length: 2000 }, (_, index) => `/${index}`)];
  const empty = new StringSet(new PersistentStringMap({ ...KEY_ONLY_PACKING, maxUnpackedEntries }));
  const full = keys.reduce((set, each) => set.add(each), empty);
  const { map } = keys.reduce((set, each) => set.delete(each), full);
  expect([map.root.slots, map.packedState]).toEqual([[], undefined]);
});

test('a repeatedly sorted set iterates over its keys again only after many changes', async () => {
  const native = new Set(Array.from({ length: 400 }, (_, index) => String(index)));
  let set = [...native].reduce((each, key) => each.add(key), StringSet.EMPTY);
  const keysSpy = vi.spyOn(PersistentStringMap.prototype, 'keys');
  const changeAndList = async (count, seed) => {
    for (const key of await fc.sample(fc.nat(800).map(String), { numRuns: count, seed })) {
      set = native.delete(key) ? set.delete(key) : native.add(key) && set.add(key);
    }
    // Mutating the returned array must not corrupt the cache.
    set.toSortedArray().fill('overwritten');
    expect(set.toSortedArray()).toEqual([...native].sort());
  };
  for (let round = 0; round < 30; round++) await changeAndList(round, round);
  expect(keysSpy).toHaveBeenCalledTimes(1);
  await changeAndList(400, 0);
  expect(keysSpy).toHaveBeenCalledTimes(2);
  keysSpy.mockRestore();
});

test('concurrent incremental sorts of successive versions share one sort', async () => {
  const native = new Set(Array.from({ length: 7000 }, (_, index) => String(index)));
  let set = [...native].reduce((each, key) => each.add(key), StringSet.EMPTY);
  const keysSpy = vi.spyOn(PersistentStringMap.prototype, 'keys');
  const pendingSorts = (await fc.sample(fc.nat(14_000).map(String), { numRuns: 8, seed: 1 })).map((key) => {
    const pendingSort = { task: set.sortIncrementally(), expected: [...native].sort() };
    set = native.delete(key) ? set.delete(key) : native.add(key) && set.add(key);
    return pendingSort;
  });
  // The first task is abandoned after one step.
  expect(pendingSorts[0].task.next().done).toBe(false);
  for (const { task, expected } of pendingSorts.slice(1)) expect(runToCompletion(task).join()).toBe(expected.join());
  expect(keysSpy).toHaveBeenCalledTimes(1);
  keysSpy.mockRestore();
});

test('iterating over a packed map encodes no entries', () => {
  const packing = createPackingPolicy(24);
  const draft = new PersistentStringMap(packing).edit();
  for (let count = 0; count < 200; count++) draft.set(String(count), 2 * count);
  const writeSpy = vi.spyOn(packing, 'write');
  expect([...draft.finish()]).toHaveLength(200);
  expect(writeSpy).not.toHaveBeenCalled();
});

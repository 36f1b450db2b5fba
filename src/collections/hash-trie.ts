// A compressed hash-array mapped prefix tree (CHAMP) with string keys: each node stores its entries and its child nodes
// in one array. An entry takes about 30 bytes; in Immutable.js it takes 140, and two more cache misses per lookup.
import { hashString, rehashString } from './string-hash.ts';

const BITS_PER_LEVEL = 5;
/** Seven levels consume one 32-bit hash. Keys that still collide continue with a new hash. */
const SHIFT_PER_HASH = 7 * BITS_PER_LEVEL;

/**
 * The owner token of a batch of changes. Nodes created with it belong to no older trie, so they are mutated in place.
 */
export class EditToken {
  /** Incremented for each inserted entry, and decremented for each removed entry. */
  sizeDelta = 0;
}

export class TrieNode<V> {
  readonly edit: EditToken | undefined;
  /** A bitmap of the 32 positions that hold an entry. */
  entryBits: number;
  branchBits: number;
  /** Alternating keys and values from the start, and child nodes from the end. */
  slots: (string | V | TrieNode<V>)[];

  constructor(edit: EditToken | undefined, entryBits: number, branchBits: number, slots: (string | V | TrieNode<V>)[]) {
    this.edit = edit;
    this.entryBits = entryBits;
    this.branchBits = branchBits;
    this.slots = slots;
  }
}

export const EMPTY_TRIE = new TrieNode<never>(undefined, 0, 0, []);

/** Returns the hash that selects the slot of `key` at `shift`. */
function hashKeyAtShift(key: string, shift: number): number {
  return shift < SHIFT_PER_HASH ? hashString(key) : rehashString(key, Math.floor(shift / SHIFT_PER_HASH));
}

/** Like `hashKeyAtShift`, but reuses `parentHash`, the hash of the level above, where it still applies. */
function getChildHash(parentHash: number, key: string, childShift: number): number {
  return childShift < SHIFT_PER_HASH || childShift % SHIFT_PER_HASH !== 0
    ? parentHash
    : hashKeyAtShift(key, childShift);
}

function getSlotBit(hash: number, shift: number): number {
  return 1 << ((hash >>> (shift < SHIFT_PER_HASH ? shift : shift % SHIFT_PER_HASH)) & 31);
}

function countBits(bits: number): number {
  const pairs = (bits - ((bits >>> 1) & 0x55555555)) | 0;
  const nibbles = (pairs & 0x33333333) + ((pairs >>> 2) & 0x33333333);
  return Math.imul((nibbles + (nibbles >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
}

function getEntryIndex<V>(node: TrieNode<V>, bit: number): number {
  return 2 * countBits(node.entryBits & ((bit - 1) | 0));
}

function getBranchIndex<V>(node: TrieNode<V>, bit: number): number {
  return node.slots.length - 1 - countBits(node.branchBits & ((bit - 1) | 0));
}

export function findTrieValue<V>(root: TrieNode<V>, rootHash: number, key: string): V | undefined {
  for (let node = root, hash = rootHash, shift = 0; ;) {
    const bit = getSlotBit(hash, shift);
    if (node.entryBits & bit) {
      const index = getEntryIndex(node, bit);
      return node.slots[index] === key ? (node.slots[index + 1] as V) : undefined;
    }
    if (!(node.branchBits & bit)) return undefined;
    node = node.slots[getBranchIndex(node, bit)] as TrieNode<V>;
    shift += BITS_PER_LEVEL;
    hash = getChildHash(hash, key, shift);
  }
}

function setSlot<V>(node: TrieNode<V>, index: number, content: V | TrieNode<V>, edit: EditToken): TrieNode<V> {
  if (node.slots[index] === content) return node;
  const editableNode =
    node.edit === edit ? node : new TrieNode(edit, node.entryBits, node.branchBits, node.slots.slice());
  editableNode.slots[index] = content;
  return editableNode;
}

export function insertTrieEntry<V>(
  node: TrieNode<V>,
  shift: number,
  hash: number,
  key: string,
  value: V,
  edit: EditToken,
): TrieNode<V> {
  const { entryBits, branchBits, slots } = node;
  const bit = getSlotBit(hash, shift);
  const childShift = shift + BITS_PER_LEVEL;
  if (branchBits & bit) {
    const index = getBranchIndex(node, bit);
    const branch = insertTrieEntry(
      slots[index] as TrieNode<V>,
      childShift,
      getChildHash(hash, key, childShift),
      key,
      value,
      edit,
    );
    return setSlot(node, index, branch, edit);
  }
  const index = getEntryIndex(node, bit);
  if (!(entryBits & bit)) {
    edit.sizeDelta++;
    return new TrieNode(edit, entryBits | bit, branchBits, slots.toSpliced(index, 0, key, value));
  }
  const existingKey = slots[index] as string;
  if (existingKey === key) return setSlot(node, index + 1, value, edit);

  const childNode = new TrieNode<V>(
    edit,
    getSlotBit(hashKeyAtShift(existingKey, childShift), childShift),
    0,
    slots.slice(index, index + 2),
  );
  const branch = insertTrieEntry(childNode, childShift, getChildHash(hash, key, childShift), key, value, edit);
  const newSlots = slots.toSpliced(index, 2).toSpliced(getBranchIndex(node, bit) - 1, 0, branch);
  return new TrieNode(edit, entryBits ^ bit, branchBits | bit, newSlots);
}

export function removeTrieEntry<V>(
  node: TrieNode<V>,
  shift: number,
  hash: number,
  key: string,
  edit: EditToken,
): TrieNode<V> {
  const { entryBits, branchBits, slots } = node;
  const bit = getSlotBit(hash, shift);
  const childShift = shift + BITS_PER_LEVEL;
  if (branchBits & bit) {
    const index = getBranchIndex(node, bit);
    const branch = removeTrieEntry(
      slots[index] as TrieNode<V>,
      childShift,
      getChildHash(hash, key, childShift),
      key,
      edit,
    );
    if (branch.branchBits !== 0 || branch.slots.length > 2) return setSlot(node, index, branch, edit);
    // Inline a child node's last entry, so that a shrinking trie releases memory.
    const newSlots = slots.toSpliced(index, 1).toSpliced(getEntryIndex(node, bit), 0, ...branch.slots);
    return new TrieNode(edit, entryBits | bit, branchBits ^ bit, newSlots);
  }
  const index = getEntryIndex(node, bit);
  if (!(entryBits & bit) || slots[index] !== key) return node;
  edit.sizeDelta--;
  return new TrieNode(edit, entryBits ^ bit, branchBits, slots.toSpliced(index, 2));
}

/** Yields `mapEntry` of each entry, in unspecified order. */
export function* iterateTrie<V, T>(root: TrieNode<V>, mapEntry: (key: string, value: V) => T): Generator<T, undefined> {
  const unvisited = [root];
  for (let node = unvisited.pop(); node !== undefined; node = unvisited.pop()) {
    const { slots } = node;
    const entriesEnd = slots.length - countBits(node.branchBits);
    for (let index = 0; index < entriesEnd; index += 2) yield mapEntry(slots[index] as string, slots[index + 1] as V);
    for (let index = entriesEnd; index < slots.length; index++) unvisited.push(slots[index] as TrieNode<V>);
  }
}

/** Visits the entries whose low `bits` hash bits equal `shard`. `bits` must be a multiple of `BITS_PER_LEVEL`. */
export function visitShard<V>(
  root: TrieNode<V>,
  shard: number,
  bits: number,
  visit: (hash: number, key: string, value: V) => void,
): void {
  let node = root;
  for (let shift = 0; shift < bits; shift += BITS_PER_LEVEL) {
    const bit = getSlotBit(shard, shift);
    if (node.entryBits & bit) {
      const index = getEntryIndex(node, bit);
      const hash = hashString(node.slots[index] as string);
      if ((hash & (2 ** bits - 1)) === shard) visit(hash, node.slots[index] as string, node.slots[index + 1] as V);
    }
    if (!(node.branchBits & bit)) return;
    node = node.slots[getBranchIndex(node, bit)] as TrieNode<V>;
  }
  for (const [key, value] of iterateTrie(node, (...entry) => entry)) visit(hashString(key), key, value);
}

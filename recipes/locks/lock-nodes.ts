// The names of lock nodes, their order, and which of them block which. Curator has this in `StandardLockInternalsDriver`.
import { HoldLostError, type Client, type Data } from 'quorate';
import { joinPath } from '../../src/model/path.ts';
import { findPartitionPoint } from '../../src/util/binary-search.ts';
import { mapConcurrently } from '../../src/util/concurrency.ts';

/** The limit on one caller's concurrent reads of individual lock nodes. */
export const MAX_CONCURRENT_READS = 256;

// A parent's sequence counter stops here. Apache ZooKeeper assigns negative numbers to concurrent creates that overflow it.
const MAX_SEQUENCE = 2 ** 31 - 1;
const SEQUENCE_DIGITS = 10;

// Curator matches a marker anywhere in a name, so the `v1` prefix is compatible and distinguishes our writers from its own.
const MARKERS = {
  curator: { mutex: 'lock-', read: '__READ__', write: 'v1__WRIT__' },
  kazoo: { mutex: '__lock__', read: '__rlock__', write: '__lock__' },
};
// Matches Curator's markers, kazoo's, and a semaphore's with its size. `lock-` must start a word, so `block-` doesn't match.
const LOCK_NODE_NAME = /(?:(?:^|-)lock-|__WRIT__|__lock__|(__READ__|__rlock__)|-v1-of([1-9]\d*)-permit-)(-?\d{10})$/;

/** The parameters with which a contender creates its lock node. */
export interface LockNodeSpec {
  /** The lock path, which is the parent of the lock nodes. */
  readonly path: string;
  /** The part of the name before the sequence number. It determines which nodes block this one. */
  readonly marker: string;
  readonly data: Data;
  /** How missing ancestors are created: as persistent znodes if true, otherwise as containers. */
  readonly parents: true | 'container';
}

/** A contender's znode, parsed from its name. */
export interface LockNode {
  readonly name: string;
  readonly sequence: number;
  readonly isReader: boolean;
  /** Undefined unless the contender requests a semaphore permit. */
  readonly semaphoreSize: number | undefined;
  /** The tie-breaker. Always set if `sequence` is `MAX_SEQUENCE`. */
  readonly czxid: bigint | undefined;
}

export function createLockNodeSpec(
  path: string,
  lockType: 'mutex' | 'read' | 'write',
  {
    data = '',
    dialect = 'curator',
  }: { readonly data?: Data | undefined; readonly dialect?: keyof typeof MARKERS | undefined },
): LockNodeSpec {
  // kazoo creates the parent only once, and fails if it is later deleted, as a container would be.
  return { path, marker: MARKERS[dialect][lockType], data, parents: dialect === 'kazoo' || 'container' };
}

export function createPermitNodeSpec(path: string, semaphoreSize: number, data: Data): LockNodeSpec {
  return { path, marker: `v1-of${semaphoreSize}-permit-`, data, parents: 'container' };
}

/** Returns undefined if `name` is not the name of a lock node. */
export function parseLockNode(name: string, czxid?: bigint): LockNode | undefined {
  const [, readMarker, sizeDigits, sequenceDigits] = LOCK_NODE_NAME.exec(name) ?? [];
  if (sequenceDigits === undefined) return undefined;
  return {
    name,
    sequence: sequenceDigits.startsWith('-') ? MAX_SEQUENCE : Number(sequenceDigits),
    isReader: readMarker !== undefined,
    semaphoreSize: sizeDigits === undefined ? undefined : Number(sizeDigits),
    czxid,
  };
}

/** Orders nodes by creation: by sequence number, and by `czxid` once the counter has reached `MAX_SEQUENCE`. */
export function compareLockNodes(a: LockNode, b: LockNode): number {
  return a.sequence - b.sequence || Number((a.czxid ?? 0n) - (b.czxid ?? 0n));
}

/** Filters out the `names` that sort after all of `ownNames`. This is much cheaper than parsing them. */
export function dropLaterNames(names: readonly string[], ownNames: Iterable<string>): readonly string[] {
  let lastSequence = 0;
  for (const name of ownNames) lastSequence = Math.max(lastSequence, (parseLockNode(name) as LockNode).sequence);
  if (lastSequence >= MAX_SEQUENCE) return names;
  return names.filter((name) => !(Number(name.slice(-SEQUENCE_DIGITS)) > lastSequence));
}

/** Returns the index of `name` in the sorted `nodes`, by binary search, or -1. */
export function findLockNodeIndex(nodes: readonly LockNode[], name: string): number {
  const sequence = parseLockNode(name)?.sequence ?? Infinity;
  let index = findPartitionPoint(nodes, (node) => node.sequence < sequence);
  for (; nodes[index]?.sequence === sequence; index++) if (nodes[index]?.name === name) return index;
  return -1;
}

/**
 * Parses and sorts the lock nodes among `names`, the children of `lockPath`. It reads the `czxid` of each node at
 * `MAX_SEQUENCE`, unless `knownNodes` has it.
 */
export async function getSortedLockNodes(
  client: Client,
  lockPath: string,
  names: readonly string[],
  signal: AbortSignal,
  knownNodes: readonly LockNode[] = [],
): Promise<LockNode[]> {
  const nodes: LockNode[] = [];
  const tiedNames: string[] = [];
  for (const name of names) {
    const node = parseLockNode(name);
    if (node?.sequence === MAX_SEQUENCE) tiedNames.push(name);
    else if (node !== undefined) nodes.push(node);
  }
  if (tiedNames.length === 0) return nodes.sort(compareLockNodes);
  const knownCzxids = new Map(knownNodes.map(({ name, czxid }) => [name, czxid]));
  const tiedNodes = await mapConcurrently(tiedNames, MAX_CONCURRENT_READS, async (name) => {
    const czxid = knownCzxids.get(name) ?? (await client.exists(joinPath(lockPath, name), { signal }))?.czxid;
    return czxid === undefined ? undefined : parseLockNode(name, czxid);
  });
  return [...nodes, ...tiedNodes.filter((node) => node !== undefined)].sort(compareLockNodes);
}

/**
 * Returns the node that the contender at `ownIndex` must watch, or undefined if it holds the lock. Curator calls this
 * `getsTheLock`.
 */
export function findNodeToWatch(nodes: readonly LockNode[], ownIndex: number): LockNode | undefined {
  const { isReader, semaphoreSize } = nodes[ownIndex] as LockNode;
  // A writer, or a semaphore contender for which no permit is left, watches its predecessor.
  if (semaphoreSize === undefined ? !isReader : ownIndex >= semaphoreSize) return nodes[ownIndex - 1];
  // Any other contender shares with nodes of its own type, so it watches the nearest preceding node of another type.
  for (let index = ownIndex - 1; index >= 0; index--) {
    const node = nodes[index] as LockNode;
    if (node.isReader !== isReader || node.semaphoreSize !== semaphoreSize) return node;
  }
  return undefined;
}

/** Returns every node before `ownIndex` that can block that contender, or undefined if there are more than `maxCount`. */
export function findBlockers(nodes: readonly LockNode[], ownIndex: number, maxCount: number): LockNode[] | undefined {
  const { isReader } = nodes[ownIndex] as LockNode;
  const blockers: LockNode[] = [];
  for (let index = 0; index < ownIndex && blockers.length <= maxCount; index++) {
    const node = nodes[index] as LockNode;
    if (!(isReader && node.isReader)) blockers.push(node);
  }
  return blockers.length <= maxCount ? blockers : undefined;
}

export function createLockNodeDeletedError(lockPath: string, name: string): HoldLostError {
  const message = `Lock node ${joinPath(lockPath, name)} was deleted before the lock was acquired. Retry the call.`;
  return new HoldLostError(message, { path: lockPath });
}

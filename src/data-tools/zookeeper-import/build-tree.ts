import { getNodeName, getParentPath, ROOT_PATH } from '../../model/path.ts';
import type { SessionId } from '../../model/stat.ts';
import type { CommitStamp } from '../../model/zxid.ts';
import { KEY_ONLY_PACKING, StringSet } from '../../collections/string-set.ts';
import { getShard } from '../../collections/packed-pages.ts';
import { StringMapBuilder } from '../../collections/string-map-builder.ts';
import { EMPTY_TREE, type Tree } from '../../tree/tree.ts';
import { hashString } from '../../collections/string-hash.ts';
import { TreeTransaction } from '../../tree/tree-transaction.ts';
import { ZNODE_PACKING } from '../../tree/znode-record.ts';
import type { Mutable, Znode } from '../../tree/znode.ts';
import { UNMATCHABLE_PASSWORD_HASH } from '../trees.ts';
import type { ProgressTracker } from '../progress-tracker.ts';

/** A tree whose znodes do not list their children yet. The parent of every znode is in `nodes`. */
export interface UnlinkedTree {
  readonly stamp: CommitStamp;
  /** `buildTree` empties this map as it proceeds, so that memory use does not double. */
  readonly nodes: Map<string, Mutable<Znode>>;
  /** The timeout of each session, in milliseconds. */
  readonly sessions: ReadonlyMap<SessionId, number>;
}

/** Orders keys by shard, so that a `StringMapBuilder` packs each shard only once. */
function sortByShard(keys: Iterable<string>): string[] {
  const shards: string[][] = [];
  for (const key of keys) (shards[getShard(hashString(key))] ??= []).push(key);
  return shards.flat();
}

function buildStringSet(names: readonly string[]): StringSet {
  const builder = new StringMapBuilder(KEY_ONLY_PACKING, names.length);
  const orderedNames = names.length > KEY_ONLY_PACKING.maxUnpackedEntries ? sortByShard(names) : names;
  for (const name of orderedNames) builder.add(name, true);
  return new StringSet(builder.finish());
}

/** Links each znode to its children, and builds the persistent tree. */
export async function buildTree({ stamp, nodes, sessions }: UnlinkedTree, tracker: ProgressTracker): Promise<Tree> {
  const transaction = new TreeTransaction(EMPTY_TREE);
  transaction.stamp = stamp;
  for (const [id, timeoutMs] of sessions) {
    transaction.sessions.set(id, {
      id,
      timeoutMs,
      passwordHash: UNMATCHABLE_PASSWORD_HASH,
      connectionEpoch: 0,
      identities: [],
    });
    transaction.lastRenewals.set(id, stamp);
    transaction.lastSessionId = Math.max(transaction.lastSessionId, id);
  }
  const childNames = new Map<string, string[]>();
  await tracker.forEach('Linking znodes', nodes.size, nodes.keys(), (path) => {
    if (path === ROOT_PATH) return;
    childNames.getOrInsertComputed(getParentPath(path), () => []).push(getNodeName(path));
  });
  for (const [path, names] of childNames) (nodes.get(path) as Mutable<Znode>).children = buildStringSet(names);
  childNames.clear();
  const builder = new StringMapBuilder(ZNODE_PACKING, nodes.size);
  await tracker.forEach('Building tree', nodes.size, sortByShard(nodes.keys()), (path) => {
    const node = nodes.get(path) as Znode;
    builder.add(path, node);
    transaction.updateDerivedState(path, undefined, node);
    nodes.delete(path);
  });
  return { ...transaction.commit(), nodes: builder.finish() };
}

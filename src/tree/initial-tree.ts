import { StringSet } from '../collections/string-set.ts';
import { OPEN_ACL, Permission } from '../model/acl.ts';
import { CONFIG_PATH } from '../model/path.ts';
import { INITIAL_STAMP } from '../model/zxid.ts';
import { TreeTransaction } from './tree-transaction.ts';
import { EMPTY_TREE, type Tree } from './tree.ts';
import { createZnode, type Znode } from './znode.ts';

const emptyNode = createZnode('', OPEN_ACL, INITIAL_STAMP, null, null);

/** The znodes of a new ZooKeeper tree. They cannot be deleted. */
export const RESERVED_NODES: ReadonlyMap<string, Znode> = new Map([
  ['/', { ...emptyNode, children: StringSet.EMPTY.add('zookeeper') }],
  ['/zookeeper', { ...emptyNode, children: StringSet.EMPTY.add('config').add('quota') }],
  [CONFIG_PATH, { ...emptyNode, aversion: -1, acl: [{ perms: Permission.READ, scheme: 'world', id: 'anyone' }] }],
  ['/zookeeper/quota', emptyNode],
]);

/** Creates the state before the first command. */
export function createInitialTree(): Tree {
  const transaction = new TreeTransaction(EMPTY_TREE);
  for (const [path, node] of RESERVED_NODES) transaction.replaceNode(path, undefined, node);
  return transaction.commit();
}

import type { Client } from '../client/client.ts';
import type { Acl } from '../model/acl.ts';
import { NoAuthError, NoNodeError } from '../model/errors.ts';
import { joinPath } from '../model/path.ts';
import { forEachConcurrently } from '../util/concurrency.ts';

const MAX_CONCURRENT_REQUESTS = 512;

/** A znode and its descendants. */
export interface SubtreeNode {
  readonly path: string;
  data: Buffer | undefined;
  /** Sorted by name. */
  children: SubtreeNode[];
  /** Whether the ACL denies reading the data and the children. */
  isForbidden: boolean;
}

/** Options of {@link readSubtree}. */
export interface SubtreeOptions {
  /** The number of levels to read below the root. The default is unlimited. */
  readonly depth?: number | undefined;
  readonly withData?: boolean | undefined;
  readonly signal: AbortSignal;
}

function createSubtreeNode(path: string): SubtreeNode {
  return { path, data: undefined, children: [], isForbidden: false };
}

/** Reads a subtree breadth-first, so not atomically. Rejects if the root does not exist or is not readable. */
export async function readSubtree(client: Client, path: string, options: SubtreeOptions): Promise<SubtreeNode> {
  const { depth = Infinity, withData = false, signal } = options;
  const root = createSubtreeNode(path);
  const deleted = new Set<SubtreeNode>();
  const readNode = async (node: SubtreeNode, isAtMaxDepth: boolean): Promise<void> => {
    try {
      const znode = withData ? await client.get(node.path) : undefined;
      node.data = znode?.data;
      if (node !== root && (isAtMaxDepth || znode?.stat.numChildren === 0)) return;
      const names = await client.children(node.path);
      if (!isAtMaxDepth) node.children = names.map((name) => createSubtreeNode(joinPath(node.path, name)));
    } catch (error) {
      if (node !== root && error instanceof NoAuthError) node.isForbidden = true;
      else if (node !== root && error instanceof NoNodeError) deleted.add(node);
      else throw error;
    }
  };
  let parents: SubtreeNode[] = [];
  for (let level = [root], currentDepth = 0; level.length > 0; currentDepth++) {
    await forEachConcurrently(level, MAX_CONCURRENT_REQUESTS, (node) => readNode(node, currentDepth === depth), signal);
    for (const parent of parents) parent.children = parent.children.filter((child) => !deleted.has(child));
    parents = level.filter(({ children }) => children.length > 0);
    level = parents.flatMap(({ children }) => children);
  }
  return root;
}

/** Lists the nodes of a subtree in pre-order. */
export function flattenPreOrder(root: SubtreeNode, nodes: SubtreeNode[] = []): SubtreeNode[] {
  nodes.push(root);
  for (const child of root.children) flattenPreOrder(child, nodes);
  return nodes;
}

/** Sets the ACL of every descendant of `path`. It lists them all first, because the new ACL may deny reading. */
export async function setDescendantAcls(client: Client, path: string, acl: Acl, signal: AbortSignal): Promise<void> {
  const descendants = flattenPreOrder(await readSubtree(client, path, { signal })).slice(1);
  const forbiddenPath = descendants.find(({ isForbidden }) => isForbidden)?.path;
  if (forbiddenPath) {
    const message = `No ACL was changed: no permission to list the children of ${forbiddenPath}.`;
    throw new NoAuthError(message, { path: forbiddenPath });
  }
  const setAcl = (node: SubtreeNode): Promise<unknown> =>
    client.setAcl(node.path, acl).catch((error: unknown) => {
      if (!(error instanceof NoNodeError)) throw error;
    });
  await forEachConcurrently(descendants, MAX_CONCURRENT_REQUESTS, setAcl, signal);
}

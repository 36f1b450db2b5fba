import { runToCompletion, type IncrementalTask } from '../collections/incremental-task.ts';
import { StringSet } from '../collections/string-set.ts';
import { Permission } from '../model/acl.ts';
import { MAX_MULTI_OPERATIONS, MAX_MULTI_READ_BYTES } from '../model/limits.ts';
import { CONFIG_PATH, joinPath, ROOT_PATH } from '../model/path.ts';
import type { ReadOperation, SetWatchesRequest, TreeQuery } from '../model/request.ts';
import { createErrorResult, DONE, type ErrorResult, type ReadResult, type Result } from '../model/result.ts';
import type { ChangeType, WatchEvent } from '../model/watch.ts';
import { compareZxids, type CommitStamp } from '../model/zxid.ts';
import { authorizeAccess, hasPermission, isErrorResult, redactAcl, toPrincipal } from './access-control.ts';
import type { Caller, IncrementalRead, QueryResult, WatchRestoreResult } from './command.ts';
import type { Tree } from './tree.ts';
import type { Znode } from './znode.ts';

type NodeReader = Pick<Tree['nodes'], 'get' | 'snapshot'>;

/** A `Tree` or a `TreeTransaction`. */
interface ReadableTree {
  readonly nodes: NodeReader;
  readonly ephemerals: Tree['ephemerals'];
}

const LISTED_CHILD_BYTES = 64;
/** A read that lists more names than this runs incrementally. */
const MAX_SYNCHRONOUS_NAMES = 512;
const COST_PER_ZNODE = 8;

/** Evaluates `request` against the tree, without changing it. */
export function executeQuery({ nodes, ephemerals }: ReadableTree, request: TreeQuery, caller: Caller): QueryResult {
  switch (request.op) {
    case 'get':
    case 'children': {
      const node = findAuthorizedNode(nodes, request.path, caller);
      if (isErrorResult(node)) return node;
      if (request.op === 'get') return createDataResult(node);
      const listTask = listChildren(node, node.children.sortIncrementally(), request.withStat);
      return runOrDeferListing(node.children.size, listTask);
    }
    case 'exists': {
      const node = findAuthorizedNode(nodes, request.path, caller);
      if (!isErrorResult(node)) return { kind: 'stat', stat: node };
      return request.path.includes('\0') ? createErrorResult('BAD_ARGUMENTS') : node;
    }
    case 'getAcl': {
      const node = findAuthorizedNode(nodes, request.path, caller, Permission.READ | Permission.ADMIN);
      return isErrorResult(node) ? node : { kind: 'acl', acl: redactAcl(node.acl, caller.identities), stat: node };
    }
    case 'multiRead':
      return executeMultiRead(nodes, request.operations, caller);
    case 'readChanges': {
      const snapshot = nodes.snapshot();
      return { kind: 'changeReader', readZnodes: (paths) => readChangedZnodes(snapshot, paths, caller) };
    }
    case 'countDescendants':
      return countDescendants(nodes, request.path || ROOT_PATH, caller);
    case 'ephemerals': {
      const ownedPaths = ephemerals.get(caller.id) ?? StringSet.EMPTY;
      return runOrDeferListing(ownedPaths.size, listEphemerals(ownedPaths, request.path));
    }
    case 'whoAmI':
      return { kind: 'principals', principals: caller.identities.map(toPrincipal) };
    case 'setWatches':
      return findMissedEvents(nodes, request, caller);
    case 'reconfig': {
      // Only the permission is checked here. The server performs the change.
      const config = findAuthorizedNode(nodes, CONFIG_PATH, caller, Permission.WRITE);
      return isErrorResult(config) ? config : DONE;
    }
  }
}

/** As in ZooKeeper, a malformed path gives NO_NODE, and the empty path is the root. */
function findAuthorizedNode(
  nodes: NodeReader,
  path: string,
  caller: Caller,
  permissions: number = Permission.READ,
): Znode | ErrorResult {
  return authorizeAccess(nodes.get(path || ROOT_PATH), caller.identities, permissions);
}

function runOrDeferListing(nameCount: number, task: IncrementalRead['task']): Result<Znode> | IncrementalRead {
  return nameCount > MAX_SYNCHRONOUS_NAMES
    ? { kind: 'incrementalRead', task, replyCost: nameCount }
    : runToCompletion(task);
}

function createDataResult(node: Znode): ReadResult<Znode> {
  return { kind: 'data', data: node.data, stat: node };
}

function* listChildren(
  node: Znode,
  sortTask: IncrementalTask<readonly string[]>,
  withStat: boolean,
): IncrementalTask<Extract<ReadResult<Znode>, { kind: 'children' }>> {
  const names = yield* sortTask;
  return { kind: 'children', names: () => names.slice(), stat: withStat ? node : undefined };
}

/** The result size is limited, because a small request could otherwise read one large znode 10,000 times. */
function executeMultiRead(
  nodes: NodeReader,
  operations: readonly ReadOperation[],
  caller: Caller,
): Result<Znode> | IncrementalRead {
  const lookups = operations.map((operation) => ({
    operation,
    node: findAuthorizedNode(nodes, operation.path, caller),
  }));
  let [dataBytes, nameCount] = [0, 0];
  for (const { operation, node } of lookups) {
    if (isErrorResult(node)) continue;
    if (operation.op === 'get') dataBytes += node.data?.length ?? 0;
    else nameCount += node.children.size;
  }
  const maxNameBytes = MAX_MULTI_READ_BYTES - dataBytes - nameCount * LISTED_CHILD_BYTES;
  return maxNameBytes < 0
    ? createErrorResult('QUOTA_EXCEEDED')
    : runOrDeferListing(nameCount, collectReadResults(lookups, maxNameBytes));
}

function* collectReadResults(
  lookups: readonly { readonly operation: ReadOperation; readonly node: Znode | ErrorResult }[],
  maxNameBytes: number,
): IncrementalTask<Result<Znode>> {
  const results: ReadResult<Znode>[] = [];
  let nameBytes = 0;
  for (const { operation, node } of lookups) {
    if (isErrorResult(node)) results.push(node);
    else if (operation.op === 'get') results.push(createDataResult(node));
    else {
      const listing = yield* listChildren(node, node.children.sortIncrementally(), operation.withStat);
      for (const name of listing.names()) nameBytes += name.length;
      if (nameBytes > maxNameBytes) return createErrorResult('QUOTA_EXCEEDED');
      results.push(listing);
      yield node.children.size;
    }
  }
  return { kind: 'multiRead', results };
}

/** Has the limits of a multiRead, with the paths counted in the result size. */
function readChangedZnodes(nodes: NodeReader, paths: readonly string[], caller: Caller): Result<Znode> {
  if (paths.length > MAX_MULTI_OPERATIONS) return createErrorResult('QUOTA_EXCEEDED');
  let resultBytes = 0;
  const results = paths.map((path) => {
    const node = findAuthorizedNode(nodes, path, caller);
    resultBytes += Buffer.byteLength(path);
    if (isErrorResult(node)) return node;
    resultBytes += node.data?.length ?? 0;
    return createDataResult(node);
  });
  return resultBytes > MAX_MULTI_READ_BYTES ? createErrorResult('QUOTA_EXCEEDED') : { kind: 'changes', paths, results };
}

function* listEphemerals(ownedPaths: StringSet, prefix: string): IncrementalTask<Result<Znode>> {
  const matchesAll = ['', ROOT_PATH].includes(prefix.trim());
  const paths = yield* ownedPaths.sortIncrementally();
  const names = (): string[] => paths.filter((path) => matchesAll || path.startsWith(prefix));
  return { kind: 'children', names, stat: undefined };
}

/** Traverses the subtree. A stored count per znode would make every create and delete update all ancestors. */
function countDescendants(nodes: NodeReader, path: string, caller: Caller): Result<Znode> | IncrementalRead {
  const node = findAuthorizedNode(nodes, path, caller);
  if (isErrorResult(node)) return node;
  if (node.children.size === 0) return { kind: 'count', count: 0 };
  const snapshot = nodes.snapshot();
  if (path === ROOT_PATH) return { kind: 'count', count: snapshot.size - 1 };
  return { kind: 'incrementalRead', task: countSubtreeNodes(snapshot, path, node), replyCost: 0 };
}

function* countSubtreeNodes(nodes: Tree['nodes'], rootPath: string, rootNode: Znode): IncrementalTask<Result<never>> {
  let count = 0;
  const parents = [{ path: rootPath, node: rootNode }];
  for (let parent = parents.pop(); parent !== undefined; parent = parents.pop()) {
    count += parent.node.children.size;
    if (count > nodes.unpackedCount) return yield* sumSubtreeChildCounts(nodes, rootPath);
    for (const name of parent.node.children) {
      const path = joinPath(parent.path, name);
      const node = nodes.get(path);
      if (node !== undefined && node.children.size > 0) parents.push({ path, node });
      yield COST_PER_ZNODE;
    }
  }
  return { kind: 'count', count };
}

/** Scans the unpacked znodes, which include every parent. This is faster for a subtree that is most of a large tree. */
function* sumSubtreeChildCounts(nodes: Tree['nodes'], rootPath: string): IncrementalTask<Result<never>> {
  const prefix = joinPath(rootPath, '');
  let count = 0;
  for (const [path, node] of nodes.iterateUnpacked()) {
    if (node !== null && (path === rootPath || path.startsWith(prefix))) count += node.children.size;
    yield 1;
  }
  return { kind: 'count', count };
}

function findMissedEvents(nodes: NodeReader, request: SetWatchesRequest, { identities }: Caller): WatchRestoreResult {
  const missed: WatchEvent[] = [];
  const filterUntriggered = (
    paths: readonly string[],
    getMissedChange: (node?: Znode) => ChangeType | undefined,
  ): string[] =>
    paths.filter((path) => {
      const node = nodes.get(path);
      // Without this check, any client could find a znode's last modification by trying different `since` zxids.
      if (node !== undefined && !hasPermission(node.acl, identities, Permission.READ)) return true;
      const type = getMissedChange(node);
      if (type !== undefined) missed.push({ type, path });
      return type === undefined;
    });
  const getChangeIfNewer = (stamp: CommitStamp, type: ChangeType): ChangeType | undefined =>
    compareZxids(stamp, request.since) > 0 ? type : undefined;

  const data = [
    ...filterUntriggered(request.data, (node) => (node ? getChangeIfNewer(node.modified, 'dataChanged') : 'deleted')),
    ...filterUntriggered(request.absent, (node) => (node ? 'created' : undefined)),
  ];
  const children = filterUntriggered(request.children, (node) =>
    node ? getChangeIfNewer(node.childrenChanged, 'childrenChanged') : 'deleted',
  );
  return { kind: 'watchRestore', missed, data, children };
}

import { Permission, type Identity } from '../model/acl.ts';
import { MAX_EPHEMERALS, MAX_TTL_MS } from '../model/limits.ts';
import { CONFIG_PATH, createSequentialPath, findPathError, getNodeName, getParentPath } from '../model/path.ts';
import {
  ANY_VERSION,
  type CreateRequest,
  type CzxidCheck,
  type MultiOperation,
  type SetAclRequest,
  type SetRequest,
  type VersionRequest,
} from '../model/request.ts';
import { createErrorResult, DONE, type ErrorResult, type OperationResult, type Result } from '../model/result.ts';
import type { ByteString } from '../model/stat.ts';
import { compareZxids } from '../model/zxid.ts';
import { invariant } from '../util/invariant.ts';
import { authorizeAccess, isErrorResult, resolveAcl } from './access-control.ts';
import type { Caller } from './command.ts';
import { RESERVED_NODES } from './initial-tree.ts';
import type { TreeTransaction } from './tree-transaction.ts';
import { createZnode, isExpired, MAX_SEQUENCE, updateZnode, type Znode } from './znode.ts';

// Each operation validates in the same order as ZooKeeper, because clients depend on which error code they receive.

type WriteResult = OperationResult<Znode> | ErrorResult;

export function applyOperation(transaction: TreeTransaction, operation: MultiOperation, caller: Caller): WriteResult {
  switch (operation.op) {
    case 'set':
      return setData(transaction, operation, caller);
    case 'create':
      return createNode(transaction, operation, caller);
    case 'delete':
      return deleteNode(transaction, operation, caller);
    case 'check': {
      const node = findTargetNode(transaction, operation.path, caller.identities, Permission.READ);
      if (isErrorResult(node)) return node;
      return matchesVersion(operation.version, node.version) ? DONE : createErrorResult('BAD_VERSION');
    }
    case 'checkCzxid':
      return checkCzxid(transaction, operation, caller);
  }
}

/** The owner needs no READ permission, so that a changed ACL can't prevent it from releasing its znode. */
function checkCzxid(transaction: TreeTransaction, { path, czxid }: CzxidCheck, caller: Caller): WriteResult {
  const node = transaction.nodes.get(path);
  if (node === undefined || compareZxids(node.created, czxid) !== 0) return createErrorResult('NO_NODE');
  if (node.owner === caller.id) return DONE;
  const authorized = authorizeAccess(node, caller.identities, Permission.READ);
  return isErrorResult(authorized) ? authorized : DONE;
}

export function applyMulti(
  transaction: TreeTransaction,
  operations: readonly MultiOperation[],
  caller: Caller,
): Result<Znode> {
  const applyOperations = (): Result<Znode> => {
    const results: OperationResult<Znode>[] = [];
    for (const operation of operations) {
      const result = applyOperation(transaction, operation, caller);
      if (result.kind === 'error') return { kind: 'multiError', index: results.length, code: result.code };
      results.push(result);
    }
    return { kind: 'multi', results };
  };
  return transaction.runAtomically(applyOperations, (result) => result.kind === 'multi');
}

function createNode(transaction: TreeTransaction, request: CreateRequest, { id, identities }: Caller): WriteResult {
  const { lifetime } = request;
  if (typeof lifetime === 'number' && (lifetime < 1 || lifetime > MAX_TTL_MS))
    return createErrorResult('BAD_ARGUMENTS');
  if (!hasParent(request.path)) return createErrorResult('BAD_ARGUMENTS');
  const acl = resolveAcl(request.acl, identities);
  if (acl === undefined) return createErrorResult('INVALID_ACL');
  const parentPath = getParentPath(request.path);
  const parent = authorizeAccess(transaction.nodes.get(parentPath), identities, Permission.CREATE);
  if (isErrorResult(parent)) return parent;
  const path = request.sequential ? createSequentialPath(request.path, parent.childrenCreated) : request.path;
  if (findPathError(path) !== undefined) return createErrorResult('BAD_ARGUMENTS');
  if (transaction.nodes.get(path) !== undefined) return createErrorResult('NODE_EXISTS');
  if (parent.owner !== null) return createErrorResult('NO_CHILDREN_FOR_EPHEMERALS');
  if (lifetime === 'ephemeral' && (transaction.ephemerals.get(id)?.size ?? 0) >= MAX_EPHEMERALS) {
    return createErrorResult('QUOTA_EXCEEDED');
  }

  const expiryPolicy = lifetime === 'persistent' || lifetime === 'ephemeral' ? null : lifetime;
  const node = createZnode(request.data, acl, transaction.stamp, lifetime === 'ephemeral' ? id : null, expiryPolicy);
  if (!transaction.isWithinQuota(path, undefined, node)) return createErrorResult('QUOTA_EXCEEDED');
  transaction.replaceNode(path, undefined, node);
  transaction.emitChange('created', path, node);
  updateChildren(transaction, parentPath, parent, parent.children.add(getNodeName(path)));
  transaction.emitChange('childrenChanged', parentPath, parent);
  return { kind: 'created', path, stat: request.withStat ? node : undefined };
}

function deleteNode(
  transaction: TreeTransaction,
  { path, version }: VersionRequest<'delete'>,
  caller: Caller,
): WriteResult {
  if (!hasParent(path) || RESERVED_NODES.has(path)) return createErrorResult('BAD_ARGUMENTS');
  const parentPath = getParentPath(path);
  const parent = authorizeAccess(transaction.nodes.get(parentPath), caller.identities, Permission.DELETE);
  if (isErrorResult(parent)) return parent;
  const node = transaction.nodes.get(path);
  if (node === undefined) return createErrorResult('NO_NODE');
  if (!matchesVersion(version, node.version)) return createErrorResult('BAD_VERSION');
  if (node.children.size > 0) return createErrorResult('NOT_EMPTY');
  unlinkNode(transaction, path, node, parentPath, parent);
  updateChildren(transaction, parentPath, parent, parent.children.delete(getNodeName(path)));
  return DONE;
}

/** Deletes existing leaf znodes without ACL checks. Each parent is updated once. */
export function forceDeleteNodes(transaction: TreeTransaction, paths: readonly string[]): void {
  const namesByParent = new Map<string, string[]>();
  for (const path of paths) {
    const parentPath = getParentPath(path);
    const [node, parent] = [transaction.nodes.get(path), transaction.nodes.get(parentPath)];
    invariant(
      node?.children.size === 0 && parent !== undefined,
      'a force-deleted znode exists, has a parent and has no children',
    );
    unlinkNode(transaction, path, node, parentPath, parent);
    const names = namesByParent.get(parentPath);
    if (names === undefined) namesByParent.set(parentPath, [getNodeName(path)]);
    else names.push(getNodeName(path));
  }
  for (const [path, names] of namesByParent) {
    const parent = transaction.nodes.get(path) as Znode;
    updateChildren(transaction, path, parent, parent.children.deleteAll(names));
  }
}

export function deleteExpiredNodes(transaction: TreeTransaction, paths: readonly string[]): void {
  for (const path of paths)
    if (isExpired(transaction.nodes.get(path), transaction.stamp.timeMs)) forceDeleteNodes(transaction, [path]);
}

/** Removes the znode and emits its changes. The caller must then update the parent's children. */
function unlinkNode(transaction: TreeTransaction, path: string, node: Znode, parentPath: string, parent: Znode): void {
  transaction.replaceNode(path, node, undefined);
  transaction.emitChange('deleted', path, node);
  transaction.emitChange('childrenChanged', parentPath, parent);
}

function updateChildren(transaction: TreeTransaction, path: string, parent: Znode, children: Znode['children']): void {
  const incrementsSequence = children.size > parent.children.size && parent.childrenCreated < MAX_SEQUENCE;
  const updated = updateZnode(parent, (draft) => {
    draft.children = children;
    draft.childrenChanged = transaction.stamp;
    if (incrementsSequence) draft.childrenCreated = parent.childrenCreated + 1;
  });
  transaction.replaceNode(path, parent, updated);
}

function setData(transaction: TreeTransaction, { path, data, version }: SetRequest, caller: Caller): WriteResult {
  const node = findTargetNode(transaction, path, caller.identities, Permission.WRITE);
  if (isErrorResult(node)) return node;
  if (!matchesVersion(version, node.version)) return createErrorResult('BAD_VERSION');
  const updated = updateZnode(node, (draft) => {
    draft.data = data;
    draft.version = incrementVersion(transaction, node.version);
    draft.modified = transaction.stamp;
  });
  if (!transaction.isWithinQuota(path, node, updated)) return createErrorResult('QUOTA_EXCEEDED');
  transaction.replaceNode(path, node, updated);
  transaction.emitChange('dataChanged', path, updated);
  return { kind: 'stat', stat: updated };
}

/** Sets the data of the config znode. As in ZooKeeper, its version becomes -1. */
export function setConfigData(transaction: TreeTransaction, data: ByteString): void {
  const node = transaction.nodes.get(CONFIG_PATH);
  invariant(node !== undefined, 'the config znode is never deleted');
  const updated = updateZnode(node, (draft) => {
    draft.data = data;
    draft.version = -1;
    draft.modified = transaction.stamp;
  });
  transaction.replaceNode(CONFIG_PATH, node, updated);
  transaction.emitChange('dataChanged', CONFIG_PATH, updated);
}

export function setAcl(transaction: TreeTransaction, request: SetAclRequest, { identities }: Caller): WriteResult {
  const { path } = request;
  if (findPathError(path) !== undefined) return createErrorResult('BAD_ARGUMENTS');
  const acl = resolveAcl(request.acl, identities);
  if (acl === undefined) return createErrorResult('INVALID_ACL');
  const node = findTargetNode(transaction, path, identities, Permission.ADMIN);
  if (isErrorResult(node)) return node;
  if (!matchesVersion(request.version, node.aversion)) return createErrorResult('BAD_VERSION');
  const updated = updateZnode(node, (draft) => {
    draft.acl = acl;
    draft.aversion = incrementVersion(transaction, node.aversion);
  });
  if (!transaction.isWithinQuota(path, node, updated)) return createErrorResult('QUOTA_EXCEEDED');
  transaction.replaceNode(path, node, updated);
  return { kind: 'stat', stat: updated };
}

/** Looks up and authorises an operation's znode. An existing path is valid, so only a miss validates `path`. */
function findTargetNode(
  transaction: TreeTransaction,
  path: string,
  identities: readonly Identity[],
  permissions: number,
): Znode | ErrorResult {
  const node = transaction.nodes.get(path);
  if (node === undefined && findPathError(path) !== undefined) return createErrorResult('BAD_ARGUMENTS');
  return authorizeAccess(node, identities, permissions);
}

function hasParent(path: string): boolean {
  return path.includes('/') && !path.includes('\0');
}

/** Skips -1, as ZooKeeper does: a write that expects that version would be unconditional. */
function incrementVersion({ skipsAnyVersion }: TreeTransaction, version: number): number {
  const nextVersion = (version + 1) | 0;
  return nextVersion === ANY_VERSION && skipsAnyVersion ? 0 : nextVersion;
}

function matchesVersion(expected: number, actual: number): boolean {
  return expected === ANY_VERSION || expected === actual;
}

import type { Acl } from './acl.ts';
import type { ErrorCode } from './result.ts';
import type { ByteString, NodeData } from './stat.ts';
import type { WatchKind } from './watch.ts';
import type { Zxid } from './zxid.ts';

/** The expected version that matches any version. */
export const ANY_VERSION = -1;

/**
 * When a znode is deleted automatically: never (`persistent`), when its session ends (`ephemeral`), or after its last
 * child is deleted (`container`). A number is a TTL in milliseconds: the znode is deleted once it has no children and
 * its data has not been set for that long.
 */
export type Lifetime = 'persistent' | 'ephemeral' | 'container' | number;

export interface CreateRequest {
  readonly op: 'create';
  readonly path: string;
  readonly data: NodeData;
  readonly acl: Acl;
  readonly lifetime: Lifetime;
  /** The create flags cannot express a sequential container, so a multi cannot create one. */
  readonly sequential: boolean;
  /** Requests the Stat in the reply. Inside a multi, Apache ZooKeeper before 3.8.2 omits it. */
  readonly withStat: boolean;
}

/** Deletes a znode, or (only inside a multi) checks that it exists with that version. */
export interface VersionRequest<Op extends 'delete' | 'check'> {
  readonly op: Op;
  readonly path: string;
  readonly version: number;
}

export interface SetRequest {
  readonly op: 'set';
  readonly path: string;
  readonly data: NodeData;
  readonly version: number;
}

export interface SetAclRequest {
  readonly op: 'setAcl';
  readonly path: string;
  readonly acl: Acl;
  /** Compared with `aversion`. */
  readonly version: number;
}

/**
 * Inside a multi, fails with `NO_NODE` unless the znode at `path` was created at `czxid`. It is quorate's extension, so
 * it may be sent only on a connection whose grant has an `extension`.
 */
export interface CzxidCheck {
  readonly op: 'checkCzxid';
  readonly path: string;
  readonly czxid: Zxid;
}

export type MultiOperation =
  CreateRequest | SetRequest | VersionRequest<'delete'> | VersionRequest<'check'> | CzxidCheck;

/** Requests that are committed through the log. */
export type LoggedRequest =
  | CreateRequest
  | SetRequest
  | SetAclRequest
  | VersionRequest<'delete'>
  | { readonly op: 'multi'; readonly operations: readonly MultiOperation[] }
  | { readonly op: 'sync'; readonly path: string }
  | { readonly op: 'closeSession' };

/** Restores the watches of a previous connection, and triggers one-shot watches for changes after `since`. */
export interface SetWatchesRequest {
  readonly op: 'setWatches';
  readonly since: Zxid;
  /** Data watches on znodes that existed. */
  readonly data: readonly string[];
  /** Data watches on znodes that did not exist. */
  readonly absent: readonly string[];
  readonly children: readonly string[];
  readonly persistent: readonly string[];
  readonly recursive: readonly string[];
}

/** A membership change. The replica only checks the caller's permission; the server then performs the change. */
export interface ReconfigRequest {
  readonly op: 'reconfig';
  /** Comma-separated server lines. */
  readonly joining: string;
  /** Comma-separated server ids. */
  readonly leaving: string;
  /** If not empty, the server lines of the complete new ensemble; `joining` and `leaving` are then ignored. */
  readonly newMembers: string;
  /** The expected membership version, or -1 for any. */
  readonly fromVersion: bigint;
}

/** The operations of a multiRead. Inside a multiRead they set no watch, and `children` returns no Stat. */
export type ReadOperation =
  | { readonly op: 'get'; readonly path: string; readonly watch: boolean }
  | { readonly op: 'children'; readonly path: string; readonly watch: boolean; readonly withStat: boolean };

/**
 * Atomically reads the znodes that the connection's recursive watch on `path` has reported since the zxid `since`, and
 * the parents of those created or deleted. A watch's first `readChanges` only starts the recording. It fails with
 * `BAD_ARGUMENTS`, as does one whose `since` precedes the previous one's reply or the replica's history. It is quorate's
 * extension, so it may be sent only on a connection whose grant has an `extension`.
 */
export interface ReadChangesRequest {
  readonly op: 'readChanges';
  readonly path: string;
  readonly since: Zxid;
}

/** Reads, which a replica serves from its local tree. */
export type ReadRequest =
  | ReadOperation
  | { readonly op: 'exists'; readonly path: string; readonly watch: boolean }
  | { readonly op: 'getAcl' | 'countDescendants'; readonly path: string }
  | { readonly op: 'multiRead'; readonly operations: readonly ReadOperation[] }
  /** Lists the session's ephemerals whose paths have the string prefix `path`. */
  | { readonly op: 'ephemerals'; readonly path: string }
  | { readonly op: 'whoAmI' }
  | ReadChangesRequest
  | SetWatchesRequest;

/** Requests that a replica evaluates against its local tree: reads, and the permission check of a `reconfig`. */
export type TreeQuery = ReadRequest | ReconfigRequest;

export interface AuthRequest {
  readonly op: 'auth';
  readonly scheme: string;
  readonly credentials: ByteString;
}

/** Requests that read or change only the state of the connection. */
export type ConnectionRequest =
  | { readonly op: 'ping' }
  /** The reply has a null token, as from a ZooKeeper server without SASL configured. */
  | { readonly op: 'sasl' }
  | AuthRequest
  | { readonly op: 'addWatch'; readonly path: string; readonly recursive: boolean }
  /** Apache ZooKeeper 3.8 supports only the kinds `data`, `children` and `any`. */
  | { readonly op: 'removeWatches' | 'checkWatches'; readonly path: string; readonly kind: WatchKind | 'any' };

export type Request = LoggedRequest | ReadRequest | ReconfigRequest | ConnectionRequest;

/** A placeholder for a rejected request, so that its error reply is sent in request order. */
export interface InvalidRequest {
  readonly op: 'invalid';
  readonly code: ErrorCode;
  readonly reason: string;
  /** The index of the rejected operation, if the request is a well-formed multi. */
  readonly index?: number;
  /** Whether the connection is closed after the error reply. */
  readonly closesConnection?: boolean;
}

export function isLoggedRequest(request: Request | InvalidRequest): request is LoggedRequest {
  switch (request.op) {
    case 'set':
    case 'create':
    case 'delete':
    case 'multi':
    case 'setAcl':
    case 'sync':
    case 'closeSession':
      return true;
    default:
      return false;
  }
}

/** Returns the {@link CzxidCheck} of `request`, if it has one. */
export function findCzxidCheck(request: Request): CzxidCheck | undefined {
  return request.op === 'multi' ? request.operations.find((operation) => operation.op === 'checkCzxid') : undefined;
}

export function isTreeQuery(request: Request | InvalidRequest): request is TreeQuery {
  switch (request.op) {
    case 'get':
    case 'exists':
    case 'children':
    case 'getAcl':
    case 'multiRead':
    case 'readChanges':
    case 'countDescendants':
    case 'ephemerals':
    case 'whoAmI':
    case 'setWatches':
    case 'reconfig':
      return true;
    default:
      return false;
  }
}

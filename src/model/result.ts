import type { Acl, Principal } from './acl.ts';
import type { NodeData } from './stat.ts';

/** The error codes of replies, with their numbers in ZooKeeper's protocol. */
export const ERROR_CODE_NUMBERS = {
  SYSTEM_ERROR: -1,
  /** The result of each operation after the failed one in a multi. */
  RUNTIME_INCONSISTENCY: -2,
  CONNECTION_LOSS: -4,
  MARSHALLING_ERROR: -5,
  UNIMPLEMENTED: -6,
  OPERATION_TIMEOUT: -7,
  BAD_ARGUMENTS: -8,
  NEW_CONFIG_NO_QUORUM: -13,
  RECONFIG_IN_PROGRESS: -14,
  NO_NODE: -101,
  NO_AUTH: -102,
  BAD_VERSION: -103,
  NO_CHILDREN_FOR_EPHEMERALS: -108,
  NODE_EXISTS: -110,
  NOT_EMPTY: -111,
  SESSION_EXPIRED: -112,
  INVALID_ACL: -114,
  AUTH_FAILED: -115,
  SESSION_MOVED: -118,
  NOT_READ_ONLY: -119,
  NO_WATCHER: -121,
  RECONFIG_DISABLED: -123,
  SESSION_CLOSED_REQUIRE_AUTH: -124,
  /** quorate also returns this when the tree or the watch table is full. */
  QUOTA_EXCEEDED: -125,
  THROTTLED: -127,
} as const;

export type ErrorCode = keyof typeof ERROR_CODE_NUMBERS;

export interface ErrorResult {
  readonly kind: 'error';
  readonly code: ErrorCode;
}

export function createErrorResult(code: ErrorCode): ErrorResult {
  return { kind: 'error', code };
}

export const DONE = { kind: 'done' } as const;

/** The successful result of a write operation, inside a multi or standalone. */
export type OperationResult<S> =
  | typeof DONE
  | { readonly kind: 'created'; readonly path: string; readonly stat: S | undefined }
  | { readonly kind: 'stat'; readonly stat: S };

/** The result of a read operation, inside a multiRead or standalone. */
export type ReadResult<S> =
  | ErrorResult
  | { readonly kind: 'data'; readonly data: NodeData; readonly stat: S }
  /** `names` is lazy, so that a queued reply does not retain a copy of a long list. */
  | { readonly kind: 'children'; readonly names: () => string[]; readonly stat: S | undefined };

/** The result of a request. `S` is `StatSource` in a replica, and `Stat` in a client. */
export type Result<S> =
  | OperationResult<S>
  | ReadResult<S>
  | { readonly kind: 'multiRead'; readonly results: readonly ReadResult<S>[] }
  /** `results[index]` is the result of a `get` of `paths[index]`. */
  | { readonly kind: 'changes'; readonly paths: readonly string[]; readonly results: readonly ReadResult<S>[] }
  | { readonly kind: 'count'; readonly count: number }
  | { readonly kind: 'principals'; readonly principals: readonly Principal[] }
  | { readonly kind: 'acl'; readonly acl: Acl; readonly stat: S }
  | { readonly kind: 'multi'; readonly results: readonly OperationResult<S>[] }
  | { readonly kind: 'multiError'; readonly index: number; readonly code: ErrorCode };

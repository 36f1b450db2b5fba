import type { Acl } from '../model/acl.ts';
import type { Stat } from '../model/stat.ts';
import type { WaitOptions } from '../util/wait-options.ts';

/** A znode's data. A string is stored as UTF-8, and bytes are copied before the method returns. */
export type Data = string | Uint8Array;

/** A held lock or any other hold, passed to a write to make it conditional on the hold's znode. */
export interface Guard {
  /** The znode that must still exist when the write is applied. */
  readonly path: string;
  /** For a guard over several znodes: all of them, `path` included. */
  readonly paths?: readonly string[] | undefined;
  /** The zxid that created the znode at `path`. It distinguishes that znode from a later one at the same path. */
  readonly token?: bigint | undefined;
  /** If false, the write is rejected without being sent. */
  readonly isHeld: boolean;
}

/** Options of a write. */
export interface WriteOptions extends WaitOptions {
  /** The write is rejected atomically, with a `HoldLostError`, if this hold has ended. An explicit undefined is an error. */
  readonly guard?: Guard | undefined;
}

/** The type and ACL of a new znode. */
export interface ZnodeOptions {
  /** It is deleted when the session ends, and can't have children. */
  readonly ephemeral?: boolean | undefined;
  /** A ten-digit sequence number is appended to the path. It increases with each child created under the parent. */
  readonly sequential?: boolean | undefined;
  /** It is deleted some time after its last child is deleted. It can be neither ephemeral nor sequential. */
  readonly container?: boolean | undefined;
  /**
   * It is deleted some time after it has no children and its data has not been set for this long. It can be neither
   * ephemeral nor a container. A server needs `extendedTypesEnabled=true` in its zoo.cfg.
   */
  readonly ttlMs?: number | undefined;
  /** Its access control list. The default is the `acl` option of `connect`. */
  readonly acl?: Acl | undefined;
}

/** Options of `create`. */
export interface CreateOptions extends ZnodeOptions, WriteOptions {
  /** Creates missing ancestors, empty and with the client's default ACL: persistent if true, or as containers. */
  readonly parents?: boolean | 'container' | undefined;
}

/** Makes a write conditional on the znode's version (compare-and-set). */
export interface VersionOptions {
  /** The expected `stat.version` (for `setAcl`, `stat.aversion`). A mismatch is a `BadVersionError`. */
  readonly version?: number | undefined;
}

/** Options of `delete`. */
export interface DeleteOptions extends VersionOptions, WriteOptions {
  /** Deletes the descendants first. That is not atomic: a failure may leave some of them. */
  readonly recursive?: boolean | undefined;
}

/** The fields common to all operations of a `multi` or `multiRead`. */
export interface OperationOn<Op extends string> {
  /** The operation type. */
  readonly op: Op;
  /** The znode's path. */
  readonly path: string;
}

/** Creates a znode in a `multi`. */
export interface CreateOperation extends OperationOn<'create'>, ZnodeOptions {
  /** Empty by default. */
  readonly data?: Data | undefined;
}

/** Replaces a znode's data in a `multi`. */
export interface SetOperation extends OperationOn<'set'>, VersionOptions {
  /** The new data. */
  readonly data: Data;
}

/** Deletes a znode in a `multi`, or checks that it exists. */
export interface VersionOperation extends OperationOn<'delete' | 'check'>, VersionOptions {}

/** One operation of a `multi`. */
export type Operation = CreateOperation | SetOperation | VersionOperation;

/** The result of one operation of a `multi`. */
export interface OperationOutcome {
  /** The znode's path, with its sequence number if it was created as sequential. */
  readonly path: string;
  /** The new metadata, after a `set`. */
  readonly stat?: Stat;
}

/** Options of `events`. */
export interface EventOptions {
  /** Reports the creation, change and deletion of every descendant too, instead of `childrenChanged`. */
  readonly recursive?: boolean | undefined;
}

/** Options of `hold`. */
export interface HoldOptions extends WaitOptions {
  /** The znode's metadata, if you have just created or read the znode. It saves a round trip. */
  readonly stat?: Stat | undefined;
  /** Keeps the znode until `release` even if the lease expires, so that contenders wait for work that is still stopping. */
  readonly keepUntilReleased?: boolean | undefined;
}

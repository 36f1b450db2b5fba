import { Immer } from 'immer';
import { StringSet } from '../collections/string-set.ts';
import { OPEN_ACL, type Acl } from '../model/acl.ts';
import { ANY_VERSION } from '../model/request.ts';
import type { NodeData, SessionId, StatSource } from '../model/stat.ts';
import type { CommitStamp } from '../model/zxid.ts';

/**
 * Updates znodes and sessions. It is a private instance, because the default instance's settings are global.
 * Auto-freezing would traverse the persistent collections, and the `readonly` types already prevent mutation.
 */
export const immer = new Immer({ autoFreeze: false });

/** A shallowly mutable `T`, for drafts whose fields are replaced and never mutated. */
export type Mutable<T> = { -readonly [Field in keyof T]: T[Field] };

/** When a childless znode expires: after it has had a child (`container`), after a TTL in milliseconds, or never. */
export type ExpiryPolicy = 'container' | number | null;

export interface Znode extends StatSource {
  readonly acl: Acl;
  /** One field for both containers and TTLs, to minimise the size of an ordinary znode. */
  readonly expiryPolicy: ExpiryPolicy;
  /** A persistent set, because immer would copy a native set on every change. Replace it; never mutate its draft. */
  readonly children: StringSet;
}

/** The sequence counter saturates at this value. */
export const MAX_SEQUENCE = 2 ** 31 - 1;

export function createZnode(
  data: NodeData,
  acl: Acl,
  stamp: CommitStamp,
  owner: SessionId | null,
  expiryPolicy: ExpiryPolicy,
): Znode {
  return {
    data,
    acl,
    created: stamp,
    modified: stamp,
    childrenChanged: stamp,
    version: 0,
    aversion: 0,
    childrenCreated: 0,
    children: StringSet.EMPTY,
    owner,
    expiryPolicy,
  };
}

/**
 * Copies `fields` into an object with the canonical hidden class. V8 gives each copy of a copy a new hidden class,
 * which makes immer's copying and all znode property access megamorphic and slow.
 */
export function normalizeZnode(fields: Znode): Znode {
  const node: Mutable<Znode> = createZnode(fields.data, fields.acl, fields.created, fields.owner, fields.expiryPolicy);
  node.modified = fields.modified;
  node.childrenChanged = fields.childrenChanged;
  node.version = fields.version;
  node.aversion = fields.aversion;
  node.childrenCreated = fields.childrenCreated;
  node.children = fields.children;
  return node;
}

/** Returns the next version of `node`, with `recipe` applied. */
export function updateZnode(node: Znode, recipe: (draft: Mutable<Znode>) => void): Znode {
  return normalizeZnode(immer.produce(node, recipe));
}

/** Far more writes to one znode than a replica can lag behind its log. */
const VERSION_WRAP_MARGIN = 2 ** 28;

const isNearAnyVersion = (version: number): boolean => version < ANY_VERSION && version >= -VERSION_WRAP_MARGIN;

/** Whether a version of `node` has overflowed and is approaching -1, which a request uses to mean any version. */
export function isNearVersionWrap(node: Znode | undefined): boolean {
  return node !== undefined && (isNearAnyVersion(node.version) || isNearAnyVersion(node.aversion));
}

/** Whether `node` is an emptied container or a childless TTL znode. */
export function isExpiryCandidate(node: Znode | undefined): node is Znode {
  if (node === undefined || node.expiryPolicy === null || node.children.size > 0) return false;
  return node.expiryPolicy !== 'container' || node.childrenCreated > 0;
}

/**
 * Whether `node` must be deleted at `timeMs`: it is an emptied container, or a childless znode whose TTL has elapsed.
 */
export function isExpired(node: Znode | undefined, timeMs: number): boolean {
  return (
    isExpiryCandidate(node) &&
    (typeof node.expiryPolicy !== 'number' || timeMs - node.modified.timeMs > node.expiryPolicy)
  );
}

/** The fixed footprint of a znode, excluding its path, data and ACL. */
export const NODE_OVERHEAD_BYTES = 500;
const ACL_ENTRY_OVERHEAD_BYTES = 150;

/** Estimates the memory usage of a znode in bytes. The result is identical on every replica. */
export function getNodeFootprint(path: string, node: Znode | undefined): number {
  if (node === undefined) return 0;
  return (
    NODE_OVERHEAD_BYTES + 2 * path.length + (node.data === null ? 0 : node.data.length) + getAclFootprint(node.acl)
  );
}

export function getAclFootprint(acl: Acl): number {
  let bytes = 0;
  if (acl !== OPEN_ACL) for (const { id } of acl) bytes += ACL_ENTRY_OVERHEAD_BYTES + 2 * id.length;
  return bytes;
}

import {
  canonicalizeAcl,
  OPEN_ACL,
  Permission,
  SUPER_USER,
  type Acl,
  type AclEntry,
  type Identity,
  type Principal,
} from '../model/acl.ts';
import { isInIpRange, isIpRange } from '../model/ip.ts';
import { MAX_ACL_ENTRIES, MAX_IDENTITY_LENGTH } from '../model/limits.ts';
import { createErrorResult, type ErrorResult } from '../model/result.ts';
import type { Znode } from './znode.ts';

function isSuperUser({ scheme }: Identity): boolean {
  return scheme === SUPER_USER.scheme;
}

function matchesIdentity({ scheme, id }: AclEntry, identity: Identity): boolean {
  return scheme === identity.scheme && (id === identity.id || (scheme === 'ip' && isInIpRange(identity.id, id)));
}

/** Whether `acl` grants any of the bits in `permissions` to a caller with `identities`. */
export function hasPermission(acl: Acl, identities: readonly Identity[], permissions: number): boolean {
  return (
    acl === OPEN_ACL ||
    identities.some(isSuperUser) ||
    acl.some(
      (entry) =>
        (entry.perms & permissions) !== 0 &&
        (entry.scheme === 'world' || identities.some((identity) => matchesIdentity(entry, identity))),
    )
  );
}

/** Returns `node` if it exists and its ACL grants any of `permissions`, and otherwise NO_NODE or NO_AUTH. */
export function authorizeAccess(
  node: Znode | undefined,
  identities: readonly Identity[],
  permissions: number,
): Znode | ErrorResult {
  if (node === undefined) return createErrorResult('NO_NODE');
  return hasPermission(node.acl, identities, permissions) ? node : createErrorResult('NO_AUTH');
}

export function isErrorResult(result: Znode | ErrorResult): result is ErrorResult {
  return 'kind' in result;
}

/** Whether an ACL entry may contain this identity. */
export function isValidGrantee({ scheme, id }: Identity): boolean {
  if (id.length > MAX_IDENTITY_LENGTH) return false;
  switch (scheme) {
    case 'world':
      return id === 'anyone';
    case 'digest':
      return /^[^:]*:[^:]+:*$/.test(id);
    case 'ip':
      return isIpRange(id);
    case 'x509':
      return /^[\w.]+=/.test(id);
    default:
      return false;
  }
}

/** Returns the ACL to store: `requested` with `auth` expanded and duplicates removed, or undefined if it is invalid. */
export function resolveAcl(requested: Acl, identities: readonly Identity[]): Acl | undefined {
  if (requested === OPEN_ACL) return OPEN_ACL;
  if (requested.length === 0 || requested.length > MAX_ACL_ENTRIES) return undefined;
  const authenticatedIdentities = identities.filter(({ scheme }) => scheme === 'digest' || scheme === 'x509');
  const entries = new Map<string, AclEntry>();
  for (const { perms, ...grantee } of requested) {
    const grantees = grantee.scheme === 'auth' ? authenticatedIdentities : isValidGrantee(grantee) ? [grantee] : [];
    if (grantees.length === 0) return undefined;
    for (const { scheme, id } of grantees) entries.set(`${perms} ${scheme} ${id}`, { perms, scheme, id });
  }
  return entries.size > MAX_ACL_ENTRIES ? undefined : canonicalizeAcl([...entries.values()]);
}

/** Returns `acl` with its password hashes masked, unless the caller has ADMIN permission. */
export function redactAcl(acl: Acl, identities: readonly Identity[]): Acl {
  if (hasPermission(acl, identities, Permission.ADMIN)) return acl;
  return acl.map((entry) => (entry.scheme === 'digest' ? { ...entry, id: entry.id.replace(/:.*/s, ':x') } : entry));
}

/** Converts an identity to its `whoAmI` form, which omits the password hash. */
export function toPrincipal({ scheme, id }: Identity): Principal {
  return { scheme, user: scheme === 'digest' ? id.replace(/:.*/s, '') : id };
}

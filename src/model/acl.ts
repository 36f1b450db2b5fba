/** The permission bits of an ACL entry. Combine them with `|`. */
export const Permission = {
  /** Read the data, the Stat and the list of children. */
  READ: 1,
  /** Set the data. */
  WRITE: 2,
  /** Create children. */
  CREATE: 4,
  /** Delete children. */
  DELETE: 8,
  /** Set the ACL. */
  ADMIN: 16,
  /** All five permissions. */
  ALL: 31,
} as const;

/** The identity of a caller, or the grantee of an ACL entry. */
export interface Identity {
  /** `world`, `digest`, `ip` or `x509`. In a request, `auth` expands to the caller's `digest` and `x509` identities. */
  readonly scheme: string;
  /**
   * For `world`, `anyone`. For `digest`, the user name, a colon and the base64 SHA-1 of `user:password`. For `ip`, an
   * address or a CIDR range such as `10.0.0.0/8`. For `x509`, a certificate subject such as `CN=billing,O=Example`.
   */
  readonly id: string;
}

/** One of a connection's identities, without its password hash. */
export interface Principal {
  /** `ip`, `digest`, `x509`, or `super` for the superuser, who bypasses ACL checks. */
  readonly scheme: string;
  /** The IP address, the user name or the certificate subject. */
  readonly user: string;
}

/** The identity that bypasses all ACL checks. It is not a valid grantee in an ACL. */
export const SUPER_USER: Identity = { scheme: 'super', id: '' };

/** Grants permissions on one znode to one identity. */
export interface AclEntry extends Identity {
  /** {@link Permission} bits. */
  readonly perms: number;
}

/** A znode's access control list. Any matching entry grants access. ACLs are not inherited from the parent. */
export type Acl = readonly AclEntry[];

/** The default ACL: grants all permissions to everyone. */
export const OPEN_ACL: Acl = Object.freeze([Object.freeze({ perms: Permission.ALL, scheme: 'world', id: 'anyone' })]);

/** Grants all permissions to the creator's `digest` and `x509` identities. The client must have at least one. */
export const CREATOR_ACL: Acl = Object.freeze([Object.freeze({ perms: Permission.ALL, scheme: 'auth', id: '' })]);

/** Returns the shared `OPEN_ACL` instance if `acl` equals it, which is the common case, and otherwise `acl`. */
export function canonicalizeAcl(acl: Acl): Acl {
  const singleEntry = acl.length === 1 ? acl[0] : undefined;
  return singleEntry?.perms === Permission.ALL && singleEntry.scheme === 'world' && singleEntry.id === 'anyone'
    ? OPEN_ACL
    : acl;
}

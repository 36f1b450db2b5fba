import { Permission, type AclEntry } from '../model/acl.ts';
import { createDigestIdentity } from '../model/digest.ts';
import { BadArgumentsError } from '../model/error-base.ts';
import { MAX_IDENTITIES, MAX_IDENTITY_LENGTH } from '../model/limits.ts';
import type { AuthRequest } from '../model/request.ts';
import { toByteString } from './request-builder.ts';

/** Credentials for ZooKeeper's `digest` scheme. Without TLS, they are sent unencrypted. */
export interface Credentials {
  /** The user name, without a colon. */
  readonly user: string;
  /** The password. */
  readonly password: string;
}

/** Validates `credentials`, and returns `user:password`. */
function formatCredentials(credentials: Credentials): string {
  const { user, password } = { ...credentials };
  if (typeof user !== 'string' || typeof password !== 'string' || user === '' || user.includes(':')) {
    throw new BadArgumentsError('Credentials require a user without a colon and a password, both strings.');
  }
  const text = `${user}:${password}`;
  if (Buffer.byteLength(text) > MAX_IDENTITY_LENGTH) {
    throw new BadArgumentsError(`Credentials (user:password) must not exceed ${MAX_IDENTITY_LENGTH} bytes.`);
  }
  return text;
}

/** Creates an ACL entry that grants `perms` to clients that authenticate with `credentials`. */
export function digestAclEntry(credentials: Credentials, perms: number = Permission.ALL): AclEntry {
  return { perms, ...createDigestIdentity(formatCredentials(credentials)) };
}

/** Creates the `auth` requests that are sent first on every connection. */
export function createAuthRequests(auth: Credentials | readonly Credentials[]): AuthRequest[] {
  const credentialsList = [auth].flat();
  if (credentialsList.length > MAX_IDENTITIES) {
    throw new BadArgumentsError(`auth must have at most ${MAX_IDENTITIES} entries, got ${credentialsList.length}.`);
  }
  return credentialsList.map((credentials) => ({
    op: 'auth',
    scheme: 'digest',
    credentials: toByteString(formatCredentials(credentials)),
  }));
}

import { createHash } from 'node:crypto';
import { SUPER_USER, type Identity } from '../model/acl.ts';
import { createDigestIdentity } from '../model/digest.ts';
import { MAX_IDENTITIES, MAX_IDENTITY_LENGTH } from '../model/limits.ts';
import type { ByteString } from '../model/stat.ts';

/** Returns the hash that the log stores instead of the session password. */
export function hashSessionPassword(password: Uint8Array): ByteString {
  return createHash('sha256').update(password).digest().toString('latin1');
}

/** Returns the identities that an `auth` request adds to `identities`, or undefined if authentication fails. */
export function authenticate(
  identities: readonly Identity[],
  scheme: string,
  credentials: ByteString,
  superDigest: string | undefined,
): readonly Identity[] | undefined {
  // These identities come from the socket, so `credentials` is ignored.
  if (scheme === 'ip' || scheme === 'x509')
    return identities.some((existing) => existing.scheme === scheme) ? [] : undefined;
  if (scheme !== 'digest' || credentials.length > MAX_IDENTITY_LENGTH) return undefined;
  const identity = createDigestIdentity(Buffer.from(credentials, 'latin1'));
  const digestIdentities = identities.filter((existing) => existing.scheme === scheme);
  if (digestIdentities.some(({ id }) => id === identity.id)) return [];
  if (digestIdentities.length >= MAX_IDENTITIES) return undefined;
  return identity.id === superDigest ? [identity, SUPER_USER] : [identity];
}

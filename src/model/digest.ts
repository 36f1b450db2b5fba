import { createHash, hash } from 'node:crypto';
import type { Identity } from './acl.ts';

/** Returns the `digest` identity of `user:password`: the user name, a colon and the base64 SHA-1 of `credentials`. */
export function createDigestIdentity(credentials: string | Buffer): Identity {
  const [user = ''] = credentials.toString().split(':', 1);
  return { scheme: 'digest', id: `${user}:${createHash('sha1').update(credentials).digest('base64')}` };
}

/** Returns the first 32 bits of the SHA-256 of `text`, as a signed integer. */
export function computeSha256Prefix(text: string): number {
  return Number.parseInt(hash('sha256', text).slice(0, 8), 16) | 0;
}

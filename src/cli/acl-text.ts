import { Permission, type Acl, type AclEntry } from '../model/acl.ts';
import { BadArgumentsError } from '../model/error-base.ts';

const PERMISSION_BY_LETTER = new Map<string, number>([
  ['c', Permission.CREATE],
  ['d', Permission.DELETE],
  ['r', Permission.READ],
  ['w', Permission.WRITE],
  ['a', Permission.ADMIN],
]);

function parseEntry(text: string): AclEntry {
  const [, scheme, id, letters] = /^([^:]+):(.*):([cdrwa]*)$/.exec(text.trim()) ?? [];
  if (scheme === undefined || id === undefined || letters === undefined) {
    // The message omits the text, which may contain a password.
    throw new BadArgumentsError(
      'Invalid ACL: expected comma-separated scheme:id:permissions entries, such as world:anyone:cdrwa. Quote data that contains spaces.',
    );
  }
  if (scheme === 'digest' && !/^[^:]*:[\w+/]{27,}={0,2}$/.test(id)) {
    throw new BadArgumentsError(
      'Invalid digest ACL: the id must be user:hash. A plaintext password would deny access to everyone. Authenticate, then use auth::cdrwa.',
    );
  }
  const perms = [...PERMISSION_BY_LETTER].reduce(
    (bits, [letter, bit]) => (letters.includes(letter) ? bits | bit : bits),
    0,
  );
  return { scheme, id, perms };
}

/** Parses an ACL in zkCli's syntax: comma-separated `scheme:id:cdrwa` entries. */
export function parseAcl(text: string): Acl {
  return text.split(',').map(parseEntry);
}

/** Formats permission bits as letters, in `cdrwa` order. */
export function formatPermissions(perms: number): string {
  return [...PERMISSION_BY_LETTER].flatMap(([letter, bit]) => (perms & bit ? [letter] : [])).join('');
}

import { parseAddress, type Address } from '../../model/address.ts';
import { BadArgumentsError } from '../../model/error-base.ts';
import { ROOT_PATH } from '../../model/path.ts';

const DEFAULT_CLIENT_PORT = 2181;
const SCHEME = /(?:^|[\s,;])([a-z][\w+.-]*:\/\/)/i;
// An @ in the host list, or after a password that contains a slash.
const CREDENTIALS = /^[^/]*@|^[^/:[]*:(?!\d+\s*[,/])[^@]*@/;
// Valid in a znode name, but in a connection string they start another host, a query or a comment.
const AMBIGUOUS_CHROOT_CHARACTER = /[\s;|?#]/;

/** The parts of a connection string. */
export interface ConnectionString {
  /** The servers, in the order given. */
  readonly addresses: Address[];
  /** The chroot, or `/` if there is none. It is not validated as a path. */
  readonly chroot: string;
}

/** One comma-separated entry. `host` is empty for a chroot after a trailing comma. */
interface HostEntry {
  readonly host: string;
  readonly chroot: string | undefined;
}

function createConnectionStringError(cause: string): BadArgumentsError {
  return new BadArgumentsError(`Invalid connection string: ${cause}. Write host:port,host:port/chroot.`);
}

function parseHostEntry(entry: string): HostEntry {
  const slashIndex = entry.indexOf('/');
  const host = (slashIndex < 0 ? entry : entry.slice(0, slashIndex)).trim();
  if (/[\s;|]/.test(host)) throw createConnectionStringError(`the hosts in "${host}" must be separated by commas`);
  if (slashIndex < 0) return { host, chroot: undefined };
  const chroot = entry.slice(slashIndex).replace(/\/$/, '') || ROOT_PATH;
  const ambiguousMatch = AMBIGUOUS_CHROOT_CHARACTER.exec(chroot);
  if (ambiguousMatch !== null) {
    // The rest is omitted, because a query may contain a password.
    const prefix = JSON.stringify(chroot.slice(0, ambiguousMatch.index));
    throw createConnectionStringError(
      `the chroot ${prefix} is followed by ${JSON.stringify(ambiguousMatch[0])}, but only a comma may separate hosts, and there are no parameters`,
    );
  }
  if (/:\d+$/.test(chroot) && !/:\d+$/.test(host)) {
    throw createConnectionStringError(`the port in "${entry}" must precede the chroot`);
  }
  return { host, chroot };
}

/**
 * Parses `host:port,host:port/chroot`. The chroot may be repeated after each host. Throws a `BadArgumentsError` for
 * anything ambiguous, because clients that read different chroots would not exclude each other.
 */
export function parseConnectionString(text: string): ConnectionString {
  const scheme = SCHEME.exec(text)?.[1];
  if (scheme !== undefined) throw createConnectionStringError(`it must not have a scheme, got "${scheme}"`);
  if (CREDENTIALS.test(text)) {
    throw createConnectionStringError('credentials belong in the auth option or QUORATE_AUTH, not before an "@"');
  }
  const entries = text
    .split(',')
    .map((entry) => entry.trim())
    .filter((entry) => entry !== '')
    .map(parseHostEntry);
  const hosts = entries.map(({ host }) => host).filter((host) => host !== '');
  if (hosts.length === 0) throw createConnectionStringError('it has no host');
  const lastEntry = entries.at(-1) as HostEntry;
  const chroot = lastEntry.chroot ?? ROOT_PATH;
  const conflictingChroot = entries.find((entry) => (entry.chroot ?? chroot) !== chroot)?.chroot;
  if (conflictingChroot !== undefined) {
    throw createConnectionStringError(
      lastEntry.chroot === undefined
        ? `the chroot "${conflictingChroot}" must follow the last host, "${lastEntry.host}", and cannot contain a comma`
        : `it has two different chroots, "${conflictingChroot}" and "${chroot}"`,
    );
  }
  return { addresses: hosts.map((host) => parseAddress(host, DEFAULT_CLIENT_PORT)), chroot };
}

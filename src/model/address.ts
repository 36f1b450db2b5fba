import { BadArgumentsError } from './error-base.ts';

/** A host name or IP address, and a TCP port. */
export interface Address {
  /** A host name or an IP address, without brackets. */
  readonly host: string;
  /** The TCP port. */
  readonly port: number;
}

/** Parses `host:port` or `[ipv6]:port`. The port is optional only if `defaultPort` is given. */
export function parseAddress(text: string, defaultPort?: number): Address {
  const match = /^(?:\[([\w:.%-]+)\]|([\w.-]+))(?::(\d+))?$/.exec(text.trim());
  const host = match?.[1] ?? match?.[2];
  const port = match?.[3] === undefined ? defaultPort : Number(match[3]);
  if (host === undefined || port === undefined || port < 1 || port > 65_535) {
    // The text before an @ may contain a password.
    const redactedText = text.replace(/^.*@/s, '…@');
    throw new BadArgumentsError(
      `${JSON.stringify(redactedText)} is not an address. Write host:port, with a port from 1 to 65535 and an IPv6 host in brackets.`,
    );
  }
  return { host, port };
}

/** The inverse of {@link parseAddress}. */
export function formatAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

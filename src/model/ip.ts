import ipaddr from 'ipaddr.js';
import type { Identity } from './acl.ts';

type IpRange = [address: ipaddr.IPv4 | ipaddr.IPv6, bits: number];

const MAX_CACHED_RANGES = 4096;
/** Caches parsed ranges, because parsing costs more than the rest of a read request. */
const rangeCache = new Map<string, IpRange | undefined>();

function parseRange(text: string): IpRange | undefined {
  const [, host = '', bits] = /^([\da-f.:]+)(?:\/(\d{1,3}))?$/i.exec(text) ?? [];
  // ipaddr.js also accepts ambiguous forms such as 010.1 (octal or decimal), which are rejected here.
  if (!ipaddr.IPv4.isValidFourPartDecimal(host) && !ipaddr.IPv6.isValid(host)) return undefined;
  const address = ipaddr.parse(host);
  const addressBits = address.kind() === 'ipv4' ? 32 : 128;
  const prefixBits = Number(bits ?? addressBits);
  return prefixBits <= addressBits ? [address, prefixBits] : undefined;
}

function getCachedRange(text: string): IpRange | undefined {
  if (!rangeCache.has(text)) {
    if (rangeCache.size >= MAX_CACHED_RANGES) rangeCache.clear();
    rangeCache.set(text, parseRange(text));
  }
  return rangeCache.get(text);
}

/** Whether `text` is an IPv4 or IPv6 address, with or without `/bits`. */
export function isIpRange(text: string): boolean {
  return getCachedRange(text) !== undefined;
}

/** Whether `addressText` is in the CIDR range `rangeText`. IPv4 and IPv6 never match each other. */
export function isInIpRange(addressText: string, rangeText: string): boolean {
  const address = getCachedRange(addressText)?.[0];
  const range = getCachedRange(rangeText);
  return address !== undefined && address.kind() === range?.[0].kind() && address.match(range);
}

/** Creates the `ip` identity of a socket's remote address. An IPv4-mapped IPv6 address is converted to IPv4. */
export function createIpIdentity(host: string): Identity {
  const hostWithoutZone = host.replace(/%.*/s, '');
  return {
    scheme: 'ip',
    id: ipaddr.isValid(hostWithoutZone) ? ipaddr.process(hostWithoutZone).toNormalizedString() : host,
  };
}

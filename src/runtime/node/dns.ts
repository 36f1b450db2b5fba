import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { BlockList, type LookupFunction } from 'node:net';
import { NetworkError, toError } from '../../model/error-base.ts';
import { raceWithSignal } from '../../util/abort.ts';

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

/** Whether listening on `host` binds every interface. */
export function isWildcardHost(host: string): boolean {
  return /^(0\.0\.0\.0|[0:]*:[0:]*)$/.test(host);
}

type LookupResult = [LookupAddress, ...LookupAddress[]];

const pendingLookups = new Map<string, Promise<LookupResult>>();

/**
 * Results are not cached, but concurrent callers share one lookup. Node runs only two lookups at a time and cannot
 * cancel them, so retries of a host whose lookup hangs would otherwise block all other hosts.
 */
function resolveHost(host: string): Promise<LookupResult> {
  return pendingLookups.getOrInsertComputed(host, () =>
    (lookup(host, { all: true }) as Promise<LookupResult>).finally(() => pendingLookups.delete(host)),
  );
}

/**
 * Node connects to the first address that accepts. If one host name covers a whole ensemble, a client would keep
 * reconnecting to the same server, even one without a quorum. The resolver's preference for IPv4 or IPv6 is kept.
 */
function rotateRandomly(addresses: LookupResult): LookupAddress[] {
  const getPriority = ({ family }: LookupAddress): number => Number(family === addresses[0].family);
  const start = Math.floor(Math.random() * addresses.length);
  return [...addresses.slice(start), ...addresses.slice(0, start)].sort((a, b) => getPriority(b) - getPriority(a));
}

/** The `lookup` option for a socket with `autoSelectFamily`, which requests all addresses. */
export const lookupHost: LookupFunction = (host, _options, callback) => {
  resolveHost(host).then(
    (addresses) => callback(null, rotateRandomly(addresses)),
    (error: unknown) => callback(toError(error), []),
  );
};

/** Resolves `host` without caching. Returns its IP address if that is a loopback address, and otherwise undefined. */
export async function resolveLoopback(host: string, signal?: AbortSignal): Promise<string | undefined> {
  try {
    signal?.throwIfAborted();
    const pendingLookup = resolveHost(host);
    const [{ address, family }] = await (signal ? raceWithSignal(pendingLookup, signal) : pendingLookup);
    return LOOPBACK.check(address, family === 6 ? 'ipv6' : 'ipv4') ? address : undefined;
  } catch (cause) {
    throw new NetworkError(`Cannot resolve the host name ${host}: ${toError(cause).message}`, { cause });
  }
}

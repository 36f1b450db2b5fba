import { networkInterfaces } from 'node:os';
import { tcp, type TcpTlsOptions, type Transport } from '../../../adapters/zab/index.ts';
import { formatAddress, parseAddress } from '../../model/address.ts';
import { BadArgumentsError } from '../../model/error-base.ts';
import { hasCommonRoot } from '../../runtime/node/tls/certificates.ts';
import type { ServeOptions } from '../options.ts';
import { readTextFile, type Properties } from './properties.ts';

/** The security settings of the connections between servers. */
export interface PeerSecurity {
  readonly peerSecret: string | undefined;
  readonly peerTls: TcpTlsOptions | undefined;
  /** Whether plaintext peer connections are forbidden, even on loopback. */
  readonly sslQuorum: boolean;
  /** Whether the peer port listens on every interface. It has no effect on plaintext, which is limited to loopback. */
  readonly listensOnAllAddresses?: boolean | undefined;
}

const SECRET_KEY = 'quorate.peerSecretFile';
const getTlsKeyName = (part: keyof TcpTlsOptions): string => `quorate.peerTls.${part}File`;
const TLS_KEYS = 'quorate.peerTls.keyFile, certFile and caFile';

/** Reads the peer security settings, and the secret or PEM files that they name. */
export async function readPeerSecurity(properties: Properties): Promise<PeerSecurity> {
  const secretFile = properties.getString(SECRET_KEY);
  const hasTls = (['key', 'cert', 'ca'] as const).some(
    (part) => properties.getString(getTlsKeyName(part)) !== undefined,
  );
  if (hasTls && secretFile !== undefined) throw new BadArgumentsError(`Set ${SECRET_KEY} or ${TLS_KEYS}, not both.`);
  const readPemFile = (part: keyof TcpTlsOptions): Promise<string> => {
    const file = properties.getString(getTlsKeyName(part));
    if (file === undefined) {
      throw new BadArgumentsError(`${getTlsKeyName(part)} is missing. Mutual TLS requires ${TLS_KEYS}.`);
    }
    return readTextFile(file, getTlsKeyName(part));
  };
  return {
    peerSecret: secretFile === undefined ? undefined : (await readTextFile(secretFile, SECRET_KEY)).trim(),
    peerTls: hasTls
      ? { key: await readPemFile('key'), cert: await readPemFile('cert'), ca: await readPemFile('ca') }
      : undefined,
    sslQuorum: properties.getBoolean('sslQuorum') ?? false,
    listensOnAllAddresses: properties.getBoolean('quorumListenOnAllIPs'),
  };
}

/** Peers bypass ACLs, so a CA that is trusted for clients must not also be trusted for peers. */
export function rejectSharedRootCertificate({ peerTls }: PeerSecurity, { tls }: ServeOptions): void {
  if (!peerTls || tls?.ca === undefined || !hasCommonRoot(String(peerTls.ca), String(tls.ca))) return;
  throw new BadArgumentsError(
    `${getTlsKeyName('ca')} and the clients' trust store share a root certificate, so a client could join as a server ` +
      `and bypass every ACL. Use a separate CA for the servers, or a shared secret in ${SECRET_KEY}.`,
  );
}

/** Wraps `transport` so that it listens on every interface, at the requested port. */
export function withWildcardListener(transport: Transport): Transport {
  const hasIpv6 = Object.values(networkInterfaces()).some((addresses) =>
    addresses?.some(({ family }) => family === 'IPv6'),
  );
  const toWildcardAddress = (address: string): string =>
    formatAddress({ ...parseAddress(address), host: hasIpv6 ? '::' : '0.0.0.0' });
  return {
    ...transport,
    listen: (address, accept, runtime) => transport.listen(toWildcardAddress(address), accept, runtime),
  };
}

/** Creates the peer transport. `peerSecret` may come from the environment; `peerTls` takes precedence over it. */
export function createPeerTransport({
  peerSecret,
  peerTls,
  sslQuorum,
  listensOnAllAddresses,
}: PeerSecurity): Transport {
  if (peerTls !== undefined || peerSecret !== undefined) {
    const transport = tcp(peerTls ? { tls: peerTls } : { secret: peerSecret });
    return listensOnAllAddresses ? withWildcardListener(transport) : transport;
  }
  if (sslQuorum) {
    throw new BadArgumentsError(
      `sslQuorum requires TLS between servers, and quorate does not read Java key stores. Set ${TLS_KEYS} to PEM files, ` +
        `or give every server the same secret in ${SECRET_KEY} or QUORATE_PEER_SECRET.`,
    );
  }
  return tcp();
}

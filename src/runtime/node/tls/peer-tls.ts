import { hkdfSync, type X509Certificate } from 'node:crypto';
import * as tls from 'node:tls';
import type { Network } from '../../network.ts';
import { isWildcardHost } from '../dns.ts';
import {
  allowsPeerUsage,
  validateCertificateHost,
  validatePeerCredentials,
  type PeerCredentials,
} from './certificates.ts';
import { dialTls, listenTls, type TlsListenerConfig, type TlsRuntime } from './tls-sockets.ts';

/** Returns a network on which both ends of every socket are authenticated. */
export type SecureNetworkFactory = (runtime: TlsRuntime) => Network;

interface PeerTlsConfig {
  readonly serverOptions: tls.TlsOptions;
  readonly clientOptions: tls.ConnectionOptions;
  /** The most likely fix for a failed handshake, for error messages and logs. */
  readonly failureHint: string;
  readonly validateListenHost?: (host: string) => void;
}

const PSK_IDENTITY = 'quorate-peer-1';
const MAX_PENDING_HANDSHAKES = 256;
// Explicit, so that NODE_TLS_REJECT_UNAUTHORIZED and Node's flags cannot weaken them.
const STRICT_OPTIONS = { minVersion: 'TLSv1.3', maxVersion: 'TLSv1.3', rejectUnauthorized: true } as const;

/** TLS with a pre-shared key derived from `secret`, and no certificates. */
export function createSharedSecretNetwork(secret: string | Uint8Array): SecureNetworkFactory {
  const psk = Buffer.from(hkdfSync('sha256', secret, '', PSK_IDENTITY, 32));
  // OpenSSL allows a PSK from a callback only with the SHA-256 suites.
  const ciphers = 'TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256';
  return createNetworkFactory({
    // The server has no certificate, so it can complete a handshake only with the PSK.
    serverOptions: { ciphers, pskCallback: () => psk },
    clientOptions: {
      ciphers,
      pskCallback: () => ({ psk, identity: PSK_IDENTITY }),
      // Node calls this only if the server authenticated with a certificate.
      checkServerIdentity: () => new Error('the peer presented a certificate instead of the secret'),
    },
    failureHint: 'Every server needs the same peer secret',
  });
}

/** Mutual TLS: both ends present a certificate from `ca`, and the listener's must be valid for the dialled host. */
export function createMutualTlsNetwork(credentials: PeerCredentials): SecureNetworkFactory {
  validatePeerCredentials(credentials);
  return createNetworkFactory({
    serverOptions: { ...credentials, requestCert: true },
    clientOptions: { secureContext: tls.createSecureContext({ ...credentials, ...STRICT_OPTIONS }) },
    failureHint: 'Every server needs a certificate from the same CA that is valid for its own host',
    validateListenHost: (host) => validateCertificateHost(credentials, host),
  });
}

/** Without this check, any client of a service that shares the CA could connect as a server. */
function getRejectionReason(certificate: X509Certificate): string | undefined {
  return allowsPeerUsage(certificate) ? undefined : 'The certificate does not allow serverAuth';
}

function createNetworkFactory(config: PeerTlsConfig): SecureNetworkFactory {
  const { serverOptions, clientOptions, failureHint, validateListenHost } = config;
  const listenerConfig: TlsListenerConfig = {
    portName: 'peer port',
    failureHint,
    getRejectionReason,
    maxPendingHandshakes: MAX_PENDING_HANDSHAKES,
    options: { ...serverOptions, ...STRICT_OPTIONS },
  };
  return (runtime) => ({
    async listen(address, accept) {
      if (!isWildcardHost(address.host)) validateListenHost?.(address.host);
      return listenTls(listenerConfig, runtime, address, accept);
    },
    dial: (address, signal) => dialTls({ ...clientOptions, ...STRICT_OPTIONS }, failureHint, address, signal),
  });
}

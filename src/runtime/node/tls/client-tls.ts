import { constants } from 'node:crypto';
import { isIP } from 'node:net';
import * as tls from 'node:tls';
import { BadArgumentsError } from '../../../model/error-base.ts';
import { createEnumRule, createPredicateRule, createStringRule } from '../../../util/option-rules.ts';
import { createOptionsValidator, makeNullable } from '../../../util/validate-options.ts';
import type { Network } from '../../network.ts';
import type { Runtime } from '../../runtime.ts';
import type { ClientTlsOptions, Pem, ServerTlsOptions } from '../../tls-options.ts';
import { CLIENT_PORT_TLS_LABEL, hasCommonRoot, validateCredentials } from './certificates.ts';
import { dialTls, listenTls, type TlsListenerConfig } from './tls-sockets.ts';

// After an election, all of a server's clients reconnect at once.
const MAX_PENDING_HANDSHAKES = 4096;

const PEM_RULE = createPredicateRule<Pem>(
  (value) => typeof value === 'string' || value instanceof Uint8Array,
  'the content of a PEM file, as a string or bytes',
);
const CREDENTIAL_RULES = { key: PEM_RULE, cert: PEM_RULE, ca: PEM_RULE, passphrase: createStringRule() };
const validateClientOptions = createOptionsValidator<ClientTlsOptions>('connect: tls', {
  ...CREDENTIAL_RULES,
  servername: makeNullable(createStringRule()),
});
const validateServerOptions = createOptionsValidator<ServerTlsOptions>('serve: tls', {
  ...CREDENTIAL_RULES,
  clientAuth: createEnumRule('need', 'want', 'none'),
  minVersion: createEnumRule('TLSv1.2', 'TLSv1.3'),
  ciphers: makeNullable(createStringRule()),
});

/**
 * Returns a `listen` function for TLS client ports. Throws a `BadArgumentsError` if no client could connect, or if
 * `peerCa` would accept a client as a server.
 */
export function createTlsListenFunction(
  options: ServerTlsOptions,
  runtime: Runtime,
  peerCa?: string,
): Network['listen'] {
  validateServerOptions(options);
  const { clientAuth = 'need', minVersion = 'TLSv1.2', ciphers } = options;
  // Node keeps its default TLS 1.3 suites unless `ciphers` lists some, so a list without any must disable TLS 1.3.
  const maxVersion = ciphers && minVersion === 'TLSv1.2' && !ciphers.includes('TLS_') ? minVersion : 'TLSv1.3';
  const baseOptions: tls.SecureContextOptions = { minVersion, maxVersion, ...(ciphers && { ciphers }) };
  const contextOptions = validateCredentials(CLIENT_PORT_TLS_LABEL, options, baseOptions);
  if (contextOptions.key === undefined)
    throw new BadArgumentsError(`${CLIENT_PORT_TLS_LABEL}: key and cert are missing.`);
  // Without `ca`, Node would accept any certificate from a public CA.
  if (clientAuth !== 'none' && contextOptions.ca === undefined) {
    throw new BadArgumentsError(
      `${CLIENT_PORT_TLS_LABEL}: ca is missing. Set it to the root CAs of the client certificates, or set clientAuth to 'none'.`,
    );
  }
  if (clientAuth !== 'none' && peerCa !== undefined && hasCommonRoot(peerCa, String(contextOptions.ca))) {
    throw new BadArgumentsError(
      `${CLIENT_PORT_TLS_LABEL}: ca and the transport's tls.ca share a root certificate, so a client could join as a ` +
        'server and bypass every ACL. Use a separate CA for the servers, or tcp({ secret }).',
    );
  }
  const config: TlsListenerConfig = {
    portName: 'secure client port',
    failureHint: `Clients need TLS${clientAuth === 'need' ? ' and a certificate from a trusted CA' : ''}`,
    maxPendingHandshakes: MAX_PENDING_HANDSHAKES,
    options: {
      ...contextOptions,
      requestCert: clientAuth !== 'none',
      rejectUnauthorized: clientAuth === 'need',
      // No session resumption and no renegotiation, so each connection authenticates exactly once.
      secureOptions: constants.SSL_OP_NO_TICKET | constants.SSL_OP_NO_RENEGOTIATION,
    },
  };
  return (address, accept) => listenTls(config, runtime, address, accept);
}

/** Returns a `dial` function for TLS client ports. Throws a `BadArgumentsError` if `options` are unusable. */
export function createTlsDialFunction(options: ClientTlsOptions): Network['dial'] {
  validateClientOptions(options);
  const secureContext = tls.createSecureContext(
    validateCredentials('connect: tls', options, { minVersion: 'TLSv1.2' }),
  );
  const failureHint =
    "Check that this is the TLS port, and that the server's certificate chains to tls.ca and is valid for its host";
  return (address, signal) => {
    const serverName = options.servername || address.host;
    const connectionOptions: tls.ConnectionOptions = {
      secureContext,
      // Explicit, so that NODE_TLS_REJECT_UNAUTHORIZED cannot disable verification.
      rejectUnauthorized: true,
      checkServerIdentity: (_host, certificate) => tls.checkServerIdentity(serverName, certificate),
      ...(isIP(serverName) === 0 && { servername: serverName }),
    };
    return dialTls(connectionOptions, failureHint, address, signal);
  };
}

import { BadArgumentsError } from '../../model/error-base.ts';
import type { Properties } from './properties.ts';

const PEER_SECRET_HINT =
  'Set quorate.peerSecretFile instead, which authenticates and encrypts the connections between servers.';
const CLIENT_CERTIFICATE_HINT =
  'To accept only known clients, use secureClientPort with ssl.clientAuth=need and no clientPort. ' +
  'Digest and x509 ACLs protect individual znodes.';
const ADMIN_TLS_HINT = 'The admin port supports only plain HTTP: keep it on loopback, behind a TLS proxy.';
const PEER_TLS_HINT =
  'Set quorate.peerTls.keyFile, certFile and caFile instead, or quorate.peerSecretFile. Both use TLS 1.3 between servers.';
const DISABLED_VALUE = /^(false|no|)$/i;
const ANY_VALUE = /^/;
const SASL_PROVIDER_SUFFIX = '.SASLAuthenticationProvider';

const STORE_KEY = /^ssl\.((client\.)?keyStore|(server\.)?trustStore)\.(location|type|password|passwordPath)$/;
const CLIENT_PORT_TLS_KEY = /^ssl\.(clientAuth|protocol|enabledProtocols|ciphersuites)$/;
/** Keys that tune Java's TLS, or that apply only to the connections that a Java client opens. */
const JAVA_TLS_KEY =
  /^ssl\.(hostnameVerification|client\.enable|(quorum\.)?(handshakeDetectionTimeoutMillis|sslProvider|allowReverseDnsLookup))$/;

/**
 * Keys that enable a safety feature that quorate lacks, so ignoring them would be unsafe. Each has a hint that names an
 * alternative, and a pattern of the values that are allowed because they request nothing unsupported.
 * The first matching pattern applies.
 */
const UNSUPPORTED_KEYS: readonly (readonly [key: RegExp, hint: string, allowedValue?: RegExp])[] = [
  [/^(sessionRequireClientSASLAuth|requireClientAuthScheme|enforce\.auth\.enabled)$/, CLIENT_CERTIFICATE_HINT],
  [/^quorum\.auth\.\w+RequireSasl$/, PEER_SECRET_HINT],
  [/^client\.portUnification$/, 'Use secureClientPort for a separate TLS port instead.'],
  [
    /^(ssl\.(quorum\.)?(crl|ocsp)|ocsp\.enable|com\.sun\.net\.ssl\.checkRevocation)$/,
    'Revocation is not checked: issue short-lived certificates, or replace the CA.',
  ],
  [/^ssl\.clientHostnameVerification$/, 'Restrict znodes to client addresses with ip ACLs instead.'],
  [/^ssl\.authProvider$/, "A trusted certificate's subject is always the client's x509 identity.", /^(x509|)$/],
  [/^ssl\.context\.supplier\.class$/, 'Set ssl.keyStore.location and ssl.trustStore.location to PEM files instead.'],
  ...[STORE_KEY, CLIENT_PORT_TLS_KEY, JAVA_TLS_KEY].map((key) => [key, '', ANY_VALUE] as const),
  [/^ssl\.quorum\./, PEER_TLS_HINT],
  // An unknown TLS key may be misspelt, or a restriction that a later ZooKeeper added.
  [
    /^ssl\./,
    'The supported keys are ssl.keyStore.*, ssl.trustStore.*, ssl.server.trustStore.*, ssl.clientAuth, ssl.protocol, ssl.enabledProtocols and ssl.ciphersuites.',
  ],
  [
    /^(client\.certReload|sslQuorumReloadCertFiles)$/,
    'Certificates are read at start-up: restart the servers one at a time to replace them.',
  ],
  [/^audit\.enable$/, 'quorate writes no audit log.'],
  [/^(admin\.(forceHttps|needClientAuth|portUnification)|metricsProvider\.ssl\..+)$/, ADMIN_TLS_HINT],
  [/^DigestAuthenticationProvider\.enabled$/, 'Digest auth is always on; use only x509 ACLs instead.', /^(true|)$/i],
  [/^DigestAuthenticationProvider\.digestAlg$/, 'Digest ACLs use SHA-1; use x509 ACLs instead.', /^(SHA-?1|)$/i],
  [/^enforceQuota$/, 'Set quorate.maxTreeBytes to limit the whole tree instead.'],
  [/^(group|weight)\.\d+$/, 'A quorum is always a majority of the voters; make the others observers instead.'],
];

/** Throws a `BadArgumentsError` for the first unsupported key that is enabled. */
export function rejectUnsupportedKeys(properties: Properties): void {
  for (const key of properties.keys) {
    const [, hint, allowedValue = DISABLED_VALUE] =
      UNSUPPORTED_KEYS.find(([pattern]) => new RegExp(pattern, 'i').test(key)) ?? [];
    if (hint === undefined || allowedValue === ANY_VALUE || allowedValue.test(properties.getString(key) ?? ''))
      continue;
    throw new BadArgumentsError(`${key} is not supported, and ignoring it could be unsafe. Remove it. ${hint}`);
  }
}

/** Warns about ZooKeeper's SASL provider. It is safe to ignore, because a `sasl` ACL is invalid and matches no client. */
export function warnAboutSaslProvider(properties: Properties): void {
  for (const key of properties.keys.filter((candidate) => candidate.startsWith('authProvider.'))) {
    if (properties.getRawString(key)?.endsWith(SASL_PROVIDER_SUFFIX)) {
      properties.warnings.push(
        `${key} enables SASL, which is not supported: no client is authenticated by it. ${CLIENT_CERTIFICATE_HINT}`,
      );
    } else properties.markUnused(key);
  }
}

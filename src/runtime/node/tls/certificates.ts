import { createPrivateKey, X509Certificate } from 'node:crypto';
import { checkServerIdentity, createSecureContext, type SecureContextOptions } from 'node:tls';
import { BadArgumentsError, toError } from '../../../model/error-base.ts';
import type { ClientTlsOptions } from '../../tls-options.ts';

/** One server's private key, certificate chain and trusted roots, as PEM text. */
export interface PeerCredentials {
  readonly key: string;
  readonly cert: string;
  readonly ca: string;
}

// The prefixes of error messages, which functions here take as `label`.
const PEER_TLS_LABEL = 'Peer TLS';
export const CLIENT_PORT_TLS_LABEL = 'Client port TLS';

const SERVER_AUTH_OID = '1.3.6.1.5.5.7.3.1';
const CLIENT_AUTH_OID = '1.3.6.1.5.5.7.3.2';
const PEM_CERTIFICATE_PATTERN = /-----BEGIN CERTIFICATE-----[^-]*(-----END CERTIFICATE-----)?/g;

function throwBadArguments(label: string, message: string): never {
  throw new BadArgumentsError(`${label}: ${message}.`);
}

/** Runs `action`, and rethrows its error as a `BadArgumentsError` with `message`. */
function withErrorMessage<T>(label: string, message: string, action: () => T): T {
  try {
    return action();
  } catch (error) {
    return throwBadArguments(label, `${message} (${toError(error).message})`);
  }
}

/** This is strict because OpenSSL silently skips a malformed certificate, and Node trusts the public CAs if given none. */
function parseCertificates(label: string, optionName: string, pem: string): [X509Certificate, ...X509Certificate[]] {
  const [first, ...rest] = (pem.match(PEM_CERTIFICATE_PATTERN) ?? []).map((block) =>
    withErrorMessage(label, `${optionName} contains a malformed certificate`, () => new X509Certificate(block)),
  );
  if (first) return [first, ...rest];
  return throwBadArguments(label, `${optionName} contains no PEM certificate. Pass the file's content, not its path`);
}

function validateKeyPair(label: string, key: string, cert: string, passphrase: string | undefined): void {
  const expected = passphrase ? 'a PEM private key that passphrase decrypts' : 'an unencrypted PEM private key';
  const privateKey = withErrorMessage(label, `key is not ${expected}`, () => createPrivateKey({ key, passphrase }));
  const [leaf] = parseCertificates(label, 'cert', cert);
  if (!leaf.checkPrivateKey(privateKey)) throwBadArguments(label, 'key does not match the first certificate in cert');
  const nowMs = Date.now();
  if (!(leaf.validFromDate.getTime() <= nowMs && nowMs <= leaf.validToDate.getTime())) {
    throwBadArguments(label, `cert is valid only from ${leaf.validFrom} to ${leaf.validTo}`);
  }
}

/** Returns `baseOptions` with `credentials` added. Throws a `BadArgumentsError` if the credentials are unusable. */
export function validateCredentials(
  label: string,
  credentials: Omit<ClientTlsOptions, 'servername'>,
  baseOptions: SecureContextOptions = {},
): SecureContextOptions {
  const [key, cert, ca] = [credentials.key, credentials.cert, credentials.ca].map((pem) =>
    pem === undefined ? undefined : Buffer.from(pem).toString(),
  );
  const { passphrase } = credentials;
  if (key !== undefined && cert !== undefined) validateKeyPair(label, key, cert, passphrase);
  else if (key !== cert) throwBadArguments(label, 'key and cert must be set together');
  if (ca !== undefined) parseCertificates(label, 'ca', ca);
  const options = { ...baseOptions, key, cert, ca, passphrase };
  withErrorMessage(label, 'cannot create a TLS context from these options', () => createSecureContext(options));
  return options;
}

const isIssuedBy = (certificate: X509Certificate, issuer: X509Certificate): boolean =>
  certificate.checkIssued(issuer) && certificate.verify(issuer.publicKey);

/** Whether `certificate` allows both serverAuth and clientAuth. Node's `keyUsage` lists the extended key usages. */
export function allowsPeerUsage(certificate: X509Certificate): boolean {
  const usages = certificate.keyUsage as readonly string[] | undefined;
  return !usages || (usages.includes(SERVER_AUTH_OID) && usages.includes(CLIENT_AUTH_OID));
}

/** Whether the two lists of trusted roots share a public key. */
export function hasCommonRoot(peerCa: string, clientCa: string): boolean {
  const clientRoots = parseCertificates(CLIENT_PORT_TLS_LABEL, 'ca', clientCa);
  return parseCertificates(PEER_TLS_LABEL, 'ca', peerCa).some((peerRoot) =>
    clientRoots.some(({ publicKey }) => publicKey.equals(peerRoot.publicKey)),
  );
}

/** Throws a `BadArgumentsError` if no peer handshake could succeed. This is an early check: handshakes do the verification. */
export function validatePeerCredentials(credentials: PeerCredentials): void {
  validateCredentials(PEER_TLS_LABEL, credentials);
  const [leaf, ...intermediates] = parseCertificates(PEER_TLS_LABEL, 'cert', credentials.cert);
  const authorities = parseCertificates(PEER_TLS_LABEL, 'ca', credentials.ca);

  // Iterating a Set also visits the items that are added during the loop.
  const chain = new Set([leaf]);
  for (const certificate of chain) {
    for (const issuer of [...intermediates, ...authorities]) if (isIssuedBy(certificate, issuer)) chain.add(issuer);
  }
  if (!authorities.some((root) => chain.has(root) && isIssuedBy(root, root))) {
    throwBadArguments(
      PEER_TLS_LABEL,
      'cert does not chain to a root certificate in ca. Append any intermediate certificates to cert',
    );
  }
  if (!allowsPeerUsage(leaf)) {
    throwBadArguments(
      PEER_TLS_LABEL,
      'cert must allow both serverAuth and clientAuth, because every server both accepts and opens peer connections',
    );
  }
}

/** Throws a `BadArgumentsError` if peers that connect to `host` would reject `cert`. */
export function validateCertificateHost({ cert }: PeerCredentials, host: string): void {
  const mismatch = checkServerIdentity(host, new X509Certificate(cert).toLegacyObject());
  if (mismatch)
    throwBadArguments(PEER_TLS_LABEL, `cert is not valid for ${host}, this server's host (${mismatch.message})`);
}

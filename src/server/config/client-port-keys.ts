import { BadArgumentsError } from '../../model/error-base.ts';
import { MAX_REQUEST_BYTES } from '../../model/limits.ts';
import type { ServerTlsOptions } from '../../runtime/tls-options.ts';
import { isFourLetterCommand } from '../monitoring/four-letter-commands.ts';
import type { ServeOptions } from '../options.ts';
import type { ServerLine } from '../../protocol/server-lines.ts';
import { readTextFile, type Properties } from './properties.ts';

/** Matches the Java names of the cipher suites that have forward secrecy and authenticated encryption. */
const CIPHER_SUITE_PATTERN =
  /^TLS_(?:ECDHE_(?<key>RSA|ECDSA)_WITH_)?(?<cipher>AES_128_GCM_SHA256|AES_256_GCM_SHA384|CHACHA20_POLY1305_SHA256)$/;

/** Reads the client port settings. `ownLine` is this server's `server.N` line, which may give the client address. */
export async function readServeOptions(properties: Properties, ownLine: ServerLine | undefined): Promise<ServeOptions> {
  const maxRequestBytes = properties.getInteger('jute.maxbuffer', 1024);
  if (maxRequestBytes !== undefined && maxRequestBytes > MAX_REQUEST_BYTES + 1) {
    properties.warnings.push(
      `jute.maxbuffer is ${maxRequestBytes}, but quorate accepts requests of at most ${MAX_REQUEST_BYTES} bytes`,
    );
  }
  // As in ZooKeeper, 0 disables a connection limit.
  return {
    ...(await readPorts(properties, ownLine)),
    maxConnections: properties.getInteger('maxCnxns', 0) || undefined,
    maxConnectionsPerAddress: (properties.getInteger('maxClientCnxns', 0) ?? 60) || undefined,
    maxRequestBytes: maxRequestBytes && Math.min(maxRequestBytes, MAX_REQUEST_BYTES),
    reconfig: properties.getBoolean('reconfigEnabled'),
    fourLetterWords: readWhitelist(properties),
  };
}

function readWhitelist(properties: Properties): string[] {
  const commands = properties.getList('4lw.commands.whitelist') ?? [];
  const unknown = commands.filter((command) => command !== '' && command !== '*' && !isFourLetterCommand(command));
  if (unknown.length > 0) {
    properties.warnings.push(`4lw.commands.whitelist has unsupported commands: ${JSON.stringify(unknown)}`);
  }
  return commands;
}

/** Returns a setting that both `key` and the server line can give. Throws if they conflict. */
function reconcileSetting<T>(key: string, keyValue: T | undefined, lineValue: T | undefined): T | undefined {
  if (keyValue === undefined || lineValue === undefined || keyValue === lineValue) return keyValue ?? lineValue;
  throw new BadArgumentsError(
    `${key} is ${String(keyValue)}, but this server's server.N line has ${String(lineValue)}`,
  );
}

async function readPorts(properties: Properties, ownLine: ServerLine | undefined): Promise<ServeOptions> {
  const port = reconcileSetting('clientPort', properties.getInteger('clientPort', 0, 65_535), ownLine?.client.port);
  const securePort = properties.getInteger('secureClientPort', 0, 65_535);
  // With a secure port, clientPort=0 conventionally disables the plaintext port.
  const hasPlaintextPort = securePort === undefined ? port !== undefined : Boolean(port);
  const plaintext = hasPlaintextPort
    ? {
        port: port ?? 0,
        host: reconcileSetting('clientPortAddress', properties.getHost('clientPortAddress'), ownLine?.client.host),
      }
    : undefined;
  if (securePort !== undefined) {
    const host = properties.getHost('secureClientPortAddress');
    return { port: securePort, host, tls: await readTls(properties), plaintext };
  }
  rejectTlsKeys(properties);
  if (plaintext) return plaintext;
  throw new BadArgumentsError('clientPort is missing. Set it to the port for clients, usually 2181.');
}

/** Without a secure port, these keys would leave every client unauthenticated and unencrypted. */
function rejectTlsKeys(properties: Properties): void {
  const key = [
    'ssl.keyStore.location',
    'ssl.trustStore.location',
    'ssl.server.trustStore.location',
    'ssl.clientAuth',
  ].find((candidate) => (properties.getString(candidate) ?? 'none').toLowerCase() !== 'none');
  if (key === undefined) return;
  throw new BadArgumentsError(`${key} has no effect without secureClientPort. Set secureClientPort, or remove ${key}.`);
}

async function readTls(properties: Properties): Promise<ServerTlsOptions> {
  const clientAuth = properties.getEnum('ssl.clientAuth', ['need', 'want', 'none']) ?? 'need';
  const keyStorePem = await readPemStore(
    properties,
    'ssl.keyStore',
    "a PEM file with this server's key and certificate",
  );
  // As in ZooKeeper 3.10, the server role's trust store replaces the shared one.
  const trustStore =
    properties.getString('ssl.server.trustStore.location') === undefined ? 'ssl.trustStore' : 'ssl.server.trustStore';
  const trustStoreDescription = "a PEM file with the clients' CA certificates, or set ssl.clientAuth=none";
  const passwordFile = properties.getString('ssl.keyStore.passwordPath');
  const protocols = properties.getList('ssl.enabledProtocols') ?? properties.getList('ssl.protocol') ?? [];
  // Ignoring a misspelt TLSv1.3 would allow TLS 1.2.
  const unknown = protocols.find((name) => !/^(TLS(v1(\.[123])?)?|SSL(v3|v2Hello)?|)$/.test(name));
  if (unknown !== undefined) {
    throw new BadArgumentsError(`${JSON.stringify(unknown)} is not a TLS protocol. Use TLSv1.2 or TLSv1.3.`);
  }
  return {
    key: keyStorePem,
    cert: keyStorePem,
    passphrase:
      passwordFile === undefined
        ? properties.getRawString('ssl.keyStore.password')
        : (await readTextFile(passwordFile, 'ssl.keyStore.passwordPath')).replace(/\r?\n$/, ''),
    ca: clientAuth === 'none' ? undefined : await readPemStore(properties, trustStore, trustStoreDescription),
    clientAuth,
    minVersion: protocols.includes('TLSv1.3') && !protocols.includes('TLSv1.2') ? 'TLSv1.3' : 'TLSv1.2',
    ciphers: readCiphers(properties),
  };
}

async function readPemStore(properties: Properties, store: string, description: string): Promise<string> {
  const key = `${store}.location`;
  const file = properties.getString(key);
  if (file === undefined) throw new BadArgumentsError(`secureClientPort requires ${key}. Set it to ${description}.`);
  const type =
    properties.getString(`${store}.type`) ?? /\.(jks|p12|pfx|bcfks|keystore|truststore)$/i.exec(file)?.[1] ?? 'PEM';
  if (type.toUpperCase() === 'PEM') return readTextFile(file, `${key}, which must be a PEM file,`);
  throw new BadArgumentsError(
    `${key} is a Java key store (${JSON.stringify(type)}), and quorate reads only PEM. Convert it with ` +
      '`keytool -importkeystore -srckeystore OLD -destkeystore store.p12 -deststoretype PKCS12` and ' +
      `\`openssl pkcs12 -in store.p12 -nodes -out store.pem\`, then set ${key} to that file and ${store}.type=PEM.`,
  );
}

/** Translates `ssl.ciphersuites` to an OpenSSL cipher list, and drops the weak suites. */
function readCiphers(properties: Properties): string | undefined {
  const names = properties.getList('ssl.ciphersuites')?.flatMap((suite) => {
    const { key: keyType, cipher } = CIPHER_SUITE_PATTERN.exec(suite)?.groups ?? {};
    if (cipher === undefined) return [];
    if (keyType === undefined) return [suite];
    return [`ECDHE-${keyType}-${cipher.replace('AES_', 'AES').replace('1305_SHA256', '1305').replaceAll('_', '-')}`];
  });
  if (names?.length !== 0) return names?.join(':');
  throw new BadArgumentsError('ssl.ciphersuites must have a TLS 1.3 suite, or an ECDHE one with GCM or CHACHA20.');
}

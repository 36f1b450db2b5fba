import { createPrivateKey, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect as dialTcp } from 'node:net';
import { Duplex, PassThrough } from 'node:stream';
import { connect as dialTls } from 'node:tls';
import { connect, Permission, startReplica } from 'quorate';
import { tcp, zab } from 'quorate/adapters/zab';
import { serve } from 'quorate/server';
import { generate } from 'selfsigned';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { formatX509Subject } from '../../../src/runtime/node/tls/x509-subject.ts';
import { createCertificateAuthority } from '../../adapters/zab/transport/support.ts';
import { createTempDirectory } from '../../support/temp-directory.ts';
import { encodeHandshake, startServer } from './raw-client.ts';

const IP_IDENTITY = { scheme: 'ip', user: '127.0.0.1' };

let trustedCa, serverCredentials, clientCredentials, untrustedCredentials;
beforeAll(async () => {
  trustedCa = await createCertificateAuthority('trusted');
  [serverCredentials, clientCredentials] = [await trustedCa.issue(), await trustedCa.issue()];
  untrustedCredentials = { ...(await (await createCertificateAuthority('other')).issue()), ca: serverCredentials.ca };
});

async function startTlsServer(tls = {}, options = {}) {
  const started = await startServer({ tls: { ...serverCredentials, ...tls }, ...options });
  const target = `127.0.0.1:${started.server.address.port}`;
  /** Rejects with the reason of the first failed connection attempt. */
  const connectWith = (tls) => {
    const failed = new AbortController();
    const abortOnFailure = ({ reason }) => reason && failed.abort(new Error(reason));
    const logger = { debug: abortOnFailure, info: abortOnFailure, warn: abortOnFailure, error: abortOnFailure };
    return connect(target, { tls, logger, signal: failed.signal }).catch(() => Promise.reject(failed.signal.reason));
  };
  return { ...started, target, connectWith };
}

test('a TLS client has ip and x509 identities, and a plaintext client only the ip identity', async () => {
  const { server, connectWith } = await startTlsServer({}, { plaintext: { port: 0 } });
  await using client = await connectWith(clientCredentials);
  await using plain = await connect(`127.0.0.1:${server.plaintextAddress.port}`);
  expect(await client.whoAmI()).toEqual([IP_IDENTITY, { scheme: 'x509', user: 'CN=server' }]);
  expect(await plain.whoAmI()).toEqual([IP_IDENTITY]);

  const data = Buffer.alloc(500_000, 'x');
  await client.create('/mine', data, { acl: [{ scheme: 'x509', id: 'CN=server', perms: Permission.ALL }] });
  expect(data.equals((await client.get('/mine')).data)).toBe(true);
  await expect(plain.get('/mine')).rejects.toMatchObject({ name: 'NoAuthError' });
});

test('pipelined large replies cross a TLS connection complete and in order', async () => {
  const { connectWith, warnings } = await startTlsServer();
  await using client = await connectWith(clientCredentials);
  const data = Buffer.from(Uint8Array.from({ length: 700_000 }, (_, index) => index % 251));
  await client.create('/big', data);
  const results = await Promise.all(
    Array.from({ length: 10 }, () => [client.set('/big', data), client.get('/big')]).flat(),
  );
  const reads = results.filter((result) => 'data' in result);
  expect(reads.map((read) => [read.stat.version, data.equals(read.data)])).toEqual(
    Array.from({ length: 10 }, (_, index) => [index + 1, true]),
  );
  expect(warnings).toEqual([]);
});

test('by default a client needs a trusted certificate, and a plaintext client gets no session', async () => {
  const { connectWith, dial, warnings, replica } = await startTlsServer();
  await expect(connectWith({ ca: serverCredentials.ca })).rejects.toThrow(/certificate required/);
  await expect(connectWith(untrustedCredentials)).rejects.toThrow();
  await (
    await dial(encodeHandshake())
  ).closed;
  await expect.poll(() => warnings).toHaveLength(3);
  expect(warnings[0]).toContain('Clients need TLS and a certificate from a trusted CA');
  expect(replica.tree.sessions.size).toBe(0);
});

test('clientAuth want accepts a missing certificate but not an untrusted one, and none gives no x509 identity', async () => {
  const optionalAuthServer = await startTlsServer({ clientAuth: 'want' });
  await using anonymous = await optionalAuthServer.connectWith({ ca: serverCredentials.ca });
  expect(await anonymous.whoAmI()).toEqual([IP_IDENTITY]);
  await expect(optionalAuthServer.connectWith(untrustedCredentials)).rejects.toThrow();
  expect(optionalAuthServer.replica.tree.sessions.size).toBe(1);

  await using noAuthClient = await (
    await startTlsServer({ clientAuth: 'none', ca: undefined })
  ).connectWith(clientCredentials);
  expect(await noAuthClient.whoAmI()).toEqual([IP_IDENTITY]);
});

test("a client verifies the server's CA and host name, even with NODE_TLS_REJECT_UNAUTHORIZED=0", async () => {
  vi.stubEnv('NODE_TLS_REJECT_UNAUTHORIZED', '0');
  onTestFinished(() => void vi.unstubAllEnvs());
  const { connectWith } = await startTlsServer(await trustedCa.issue({ hosts: ['zk.example'] }));
  await expect(connectWith(true)).rejects.toThrow(/TLS handshake failed.*certificate/);
  await expect(connectWith(clientCredentials)).rejects.toThrow(/127\.0\.0\.1 is not in the cert's list/);
  await expect(connectWith({ ...clientCredentials, servername: 'other.example' })).rejects.toThrow(/other\.example/);
  await using client = await connectWith({ ...clientCredentials, servername: 'zk.example' });
  expect(await client.children('/')).toEqual(['zookeeper']);
});

test('a session and its identity survive a restart of the port with an encrypted key', async () => {
  const { replica, server, target } = await startTlsServer();
  await using client = await connect(target, { tls: clientCredentials });
  await client.create('/mine', 'x', { ephemeral: true, acl: [{ scheme: 'auth', id: '', perms: Permission.ALL }] });
  await server.close();
  const passphrase = 'open sesame';
  const key = createPrivateKey(serverCredentials.key).export({
    format: 'pem',
    type: 'pkcs8',
    cipher: 'aes-128-cbc',
    passphrase,
  });
  const restarted = await serve(replica, { port: server.address.port, tls: { ...serverCredentials, key, passphrase } });
  onTestFinished(() => restarted.close());
  expect((await client.get('/mine')).stat.ephemeralOwner).toBe(client.session.id);
});

test('a list of only TLS 1.2 suites cannot be bypassed by negotiating TLS 1.3', async () => {
  const { server } = await startTlsServer({ ciphers: 'ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256' });
  const socket = dialTls({ ...clientCredentials, ...server.address });
  onTestFinished(() => socket.destroy());
  await once(socket, 'secureConnect');
  expect(socket.getCipher().name).toMatch(/^ECDHE-\w+-AES128-GCM-SHA256$/);
});

test('invalid TLS options are rejected before any socket is opened', async () => {
  const { replica, target } = await startTlsServer();
  const serveWithTls = (tls) => serve(replica, { port: 0, tls: { ...serverCredentials, ...tls } });
  await expect(serveWithTls({ ca: undefined })).rejects.toThrow('ca is missing');
  await expect(serveWithTls({ key: clientCredentials.key })).rejects.toThrow('key does not match');
  await expect(serveWithTls({ clientAuth: true })).rejects.toThrow('clientAuth must be');
  await expect(serve(replica, { plaintext: { port: 0 } })).rejects.toThrow('plaintext requires tls');
  await expect(connect(target, { tls: { ca: 'ca.pem' } })).rejects.toThrow("the file's content, not its path");
  await expect(connect(target, { tls: { key: serverCredentials.key } })).rejects.toThrow(
    'key and cert must be set together',
  );
  await expect(connect(target, { tls: { rejectUnauthorized: false } })).rejects.toThrow('has no option');
  await expect(connect(replica, { tls: true })).rejects.toThrow('tls requires a connection string');
});

test('an embedded server rejects a client CA that its transport trusts for peers', async () => {
  const transport = tcp({ tls: serverCredentials });
  await using replica = await startReplica(zab({ dataDir: await createTempDirectory(), transport }));
  const serveWithTls = (tls) => serve(replica, { port: 0, tls: { ...serverCredentials, ...tls } });
  const { ca: otherCa } = await (await createCertificateAuthority('clients')).issue();
  await expect(serveWithTls({})).rejects.toThrow('share a root certificate');
  await expect(
    serveWithTls({ ca: Buffer.from(`${otherCa}\n${serverCredentials.ca}`), clientAuth: 'want' }),
  ).rejects.toThrow('share a root certificate');
  await using server = await serveWithTls({ ca: otherCa });
  expect(server.address.port).toBeGreaterThan(0);
});

test('an X.509 subject is formatted in reverse RDN order, with separators escaped', async () => {
  const subject = [
    { name: 'countryName', value: 'DE' },
    { name: 'organizationName', value: 'Example\\, Inc.' },
    { name: 'commonName', value: 'billing' },
  ];
  const { cert } = await generate(subject, { keyType: 'ec', algorithm: 'sha256' });
  expect(formatX509Subject(new X509Certificate(cert).raw)).toBe('CN=billing,O=Example\\, Inc.,C=DE');
});

test('a corrupt TLS record after the handshake closes the connection before the session times out', async () => {
  const { server, replica } = await startTlsServer();
  const plain = dialTcp(server.address.port, '127.0.0.1');
  // The client's TLS layer would close on the server's alert, so a relay discards the server's bytes from then on.
  const relay = new PassThrough();
  const secure = dialTls({
    ...clientCredentials,
    host: '127.0.0.1',
    socket: Duplex.from({ readable: relay, writable: plain }),
  });
  secure.on('error', () => {});
  onTestFinished(() => void secure.destroy());
  plain.pipe(relay);
  secure.write(encodeHandshake({ timeoutMs: 120_000 }));
  await once(secure, 'data');
  expect(replica.tree.sessions.size).toBe(1);

  plain.unpipe(relay).resume();
  plain.write(Buffer.concat([Buffer.from([23, 3, 3, 0, 32]), Buffer.alloc(32)]));
  await expect.poll(() => plain.readableEnded || plain.destroyed, { timeout: 15_000 }).toBe(true);
});

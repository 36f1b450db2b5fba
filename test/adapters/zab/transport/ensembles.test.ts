import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect, startReplica } from 'quorate';
import { inProcess, tcp, zab } from 'quorate/adapters/zab';
import { expect, onTestFinished, test } from 'vitest';
import { startEnsemble } from '../../../../docs/examples/tour/ensemble.ts';
import { webSocketTransport } from '../../../../docs/examples/websocket-transport.ts';
import { createPeerTransport } from '../../../../src/server/config/peer-security.ts';
import { loadZooCfg } from '../../../../src/server/config/zoo-cfg.ts';
import { createEnsembleOptions, createTempDirectory } from '../support.ts';
import { createCertificateAuthority, requestEcho, startEchoListener, SECRET } from './support.ts';

const ca = await createCertificateAuthority('trusted');
const tls = await ca.issue();
const network = inProcess();

test.each([
  ['mutual TLS', '', async () => tcp({ tls: await ca.issue() })],
  ['inProcess', 'no-host/', () => network],
  ['WebSockets', 'wss://', async () => webSocketTransport(await ca.issue())],
])('three servers over %s keep their data when the leader stops and restarts', async (_, prefix, transport) => {
  const allOptions = await createEnsembleOptions(3);
  const members = Object.fromEntries(
    Object.entries(allOptions[0].members).map(([id, address]) => [id, prefix + address]),
  );
  const statuses = [];
  const startServer = async (options, index) => {
    const replica = await startReplica(zab({ ...options, members, transport: await transport() }));
    onTestFinished(() => replica.close());
    replica.status$.subscribe((status) => (statuses[index] = status));
    return replica;
  };
  const waitForLeader = async (except) => {
    const find = () => statuses.findIndex((status, index) => status === 'leading' && index !== except);
    await expect.poll(find).not.toBe(-1);
    return find();
  };
  const createZnode = async (replica, path) => {
    await using client = await connect(replica, { sessionTimeoutMs: 40_000 });
    await client.create(path, Buffer.alloc(500_000, path));
  };

  const replicas = await Promise.all(allOptions.map(startServer));
  const oldLeader = await waitForLeader();
  await expect.poll(() => statuses).not.toContain('unavailable');
  await createZnode(replicas[oldLeader], '/before');
  await replicas[oldLeader].close();
  await createZnode(replicas[await waitForLeader(oldLeader)], '/after');

  await using client = await connect(await startServer(allOptions[oldLeader], oldLeader), { sessionTimeoutMs: 40_000 });
  for (const path of ['/before', '/after']) {
    expect((await client.get(path)).data.equals(Buffer.alloc(500_000, path))).toBe(true);
  }
});

test('the WebSocket example requires a CA and TLS', async () => {
  expect(() => webSocketTransport({ ...tls, ca: '' })).toThrow('needs key, cert and ca');
  await expect(webSocketTransport(tls).check('ws://127.0.0.1:2888')).rejects.toThrow('must begin with wss://');
});

function writeTempFile(content) {
  const file = join(createTempDirectory(), 'file');
  writeFileSync(file, content);
  return file.replaceAll('\\', '/');
}

const createTlsLines = () =>
  Object.entries(tls).map(([part, pem]) => `quorate.peerTls.${part}File=${writeTempFile(pem)}`);
const loadConfig = (...lines) => loadZooCfg(writeTempFile(['dataDir=unused', 'clientPort=2181', ...lines].join('\n')));

test('the quorate command runs an ensemble over mutual TLS', async () => {
  const ensemble = await startEnsemble({ settings: ['sslQuorum=true', ...createTlsLines()].join('\n') });
  onTestFinished(() => ensemble.close());
  await using client = await connect(ensemble.hosts);
  expect(await client.create('/secure')).toBe('/secure');
  const [server] = ensemble.servers;
  const [, address] = /^server\.1=([^:]+:\d+)/m.exec(readFileSync(server.configPath, 'utf8'));
  await expect(requestEcho(tcp(), address)).rejects.toThrow();
  await expect.poll(() => server.output).toContain('needs a certificate from the same CA');
});

test('sslQuorum needs a secret or certificates, and certificates take precedence over a secret from the environment', async () => {
  const bare = await loadConfig('sslQuorum=true');
  expect(() => createPeerTransport(bare)).toThrow('sslQuorum requires TLS');
  const withSecret = await startEchoListener(createPeerTransport({ ...bare, peerSecret: SECRET }));
  expect(await requestEcho(tcp({ secret: SECRET }), withSecret.address)).toBe('hello');
  const config = await loadConfig('sslQuorum=true', ...createTlsLines());
  expect(config.unusedKeys).toEqual([]);
  const withTls = await startEchoListener(createPeerTransport({ ...config, peerSecret: SECRET }));
  expect(await requestEcho(tcp({ tls }), withTls.address)).toBe('hello');
});

test('peers and clients must not share a root CA', async () => {
  const other = (await createCertificateAuthority('clients')).own.cert;
  const secure = [
    ...createTlsLines(),
    'secureClientPort=2281',
    `ssl.keyStore.location=${writeTempFile(tls.key + tls.cert)}`,
  ];
  const loadWithTrustStore = (roots, ...lines) =>
    loadConfig(...secure, `ssl.trustStore.location=${writeTempFile(roots)}`, ...lines);
  await expect(loadWithTrustStore(`${other}\n${tls.ca}`)).rejects.toThrow('share a root');
  expect((await loadWithTrustStore(other)).serve.tls.ca).toBe(other);
  expect((await loadWithTrustStore(tls.ca, 'ssl.clientAuth=none')).peerTls).toEqual(tls);
});

test('incomplete or conflicting keys are rejected', async () => {
  await expect(loadConfig(...createTlsLines().slice(0, 2))).rejects.toThrow('quorate.peerTls.caFile is missing');
  await expect(loadConfig(...createTlsLines(), `quorate.peerSecretFile=${writeTempFile(SECRET)}`)).rejects.toThrow(
    'not both',
  );
  await expect(loadConfig(...createTlsLines(), `quorate.peerTls.keyFile=${writeTempFile('')}.none`)).rejects.toThrow(
    'Cannot read quorate.peerTls.keyFile',
  );
});

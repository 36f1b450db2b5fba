import { execFile } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { connect, Permission } from 'quorate';
import { generate } from 'selfsigned';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startEnsemble } from '../../docs/examples/tour/ensemble.ts';
import { allocatePort } from '../../docs/examples/tour/ports.ts';
import { createCertificateAuthority } from '../adapters/zab/transport/support.ts';
import { startApacheZooKeeper } from './apache-zookeeper.ts';

const execFileAsync = promisify(execFile);
// selfsigned requires commas to be escaped. Java has no keyword for emailAddress, and prints its DER bytes.
const SUBJECT = { C: 'DE', O: 'Müller\\, Inc.', E: 'a@b', CN: 'billing' };
const PRINCIPAL = 'CN=billing,1.2.840.113549.1.9.1=#1603614062,O=Müller\\, Inc.,C=DE';
const KAZOO = `
import sys
from kazoo.client import KazooClient
hosts, ca, own = sys.argv[1:]
client = KazooClient(hosts, use_ssl=True, ca=ca, certfile=own, keyfile=own)
client.start(30)
print(client.get('/billing')[0].decode())
client.stop()
`;

const SERVERS = {
  async quorate(settings) {
    const lines = Object.entries(settings).map(([key, value]) => `${key}=${value}`);
    const ensemble = await startEnsemble({ size: 1, settings: lines.join('\n') });
    return { targets: [ensemble.hosts], stop: ensemble.close };
  },
  'Apache ZooKeeper': (overrides) => startApacheZooKeeper({ overrides }),
};

let directory, tls;
const getPemPath = (name) => join(directory, `${name}.pem`);
beforeAll(async () => {
  directory = await mkdtemp(join(tmpdir(), 'quorate-tls-'));
  const { own: ca, issue } = await createCertificateAuthority('root');
  const server = await issue({ hosts: ['127.0.0.1', 'localhost'] });
  const subject = Object.entries(SUBJECT).map(([shortName, value]) => ({ shortName, value }));
  const { private: key, cert } = await generate(subject, { ca, keyType: 'ec', algorithm: 'sha256' });
  tls = { key, cert, ca: ca.cert };
  await writeFile(getPemPath('ca'), ca.cert);
  await writeFile(getPemPath('server'), `${server.key}\n${server.cert}`);
  await writeFile(getPemPath('client'), `${key}\n${cert}`);
});
afterAll(() => rm(directory, { recursive: true }));

describe.each(Object.keys(SERVERS))('the secure port of %s, from the same settings', (kind) => {
  let server, target, client;
  beforeAll(async () => {
    const secureClientPort = await allocatePort();
    target = `127.0.0.1:${secureClientPort}`;
    server = await SERVERS[kind]({
      secureClientPort,
      secureClientPortAddress: '127.0.0.1',
      serverCnxnFactory: 'org.apache.zookeeper.server.NettyServerCnxnFactory',
      'admin.enableServer': false,
      'ssl.keyStore.location': getPemPath('server'),
      'ssl.trustStore.location': getPemPath('ca'),
    });
    client = await connect(target, { tls, sessionTimeoutMs: 30_000, timeoutMs: 30_000 });
    await client.create('/billing', 'for billing', { acl: [{ scheme: 'x509', id: PRINCIPAL, perms: Permission.ALL }] });
  });
  afterAll(async () => {
    await client?.close();
    await server?.stop();
  });

  test('authenticates our client by its subject, and denies a plaintext client access to its znode', async () => {
    expect(await client.whoAmI()).toContainEqual({ scheme: 'x509', user: PRINCIPAL });
    await using plain = await connect(server.targets[0]);
    await expect(plain.get('/billing')).rejects.toMatchObject({ name: 'NoAuthError' });
  });

  test('lets kazoo read that znode', async () => {
    const { stdout } = await execFileAsync('/usr/bin/python3', [
      '-c',
      KAZOO,
      target,
      getPemPath('ca'),
      getPemPath('client'),
    ]);
    expect(stdout).toBe('for billing\n');
  });

  test('lets the Java client read that znode', async () => {
    const { stdout } = await execFileAsync('java', [
      ...[
        '-cp',
        ['zookeeper', 'slf4j-nop', 'netty-codec', 'netty-resolver']
          .map((jar) => `/usr/share/java/${jar}.jar`)
          .join(':'),
      ],
      '-Dzookeeper.clientCnxnSocket=org.apache.zookeeper.ClientCnxnSocketNetty',
      '-Dzookeeper.client.secure=true',
      `-Dzookeeper.ssl.keyStore.location=${getPemPath('client')}`,
      `-Dzookeeper.ssl.trustStore.location=${getPemPath('ca')}`,
      ...['org.apache.zookeeper.ZooKeeperMain', '-server', target, 'get', '/billing'],
    ]);
    expect(stdout).toContain('for billing');
  });
});

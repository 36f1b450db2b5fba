import { writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { beforeEach, expect, test, vi } from 'vitest';
import { withWildcardListener } from '../../../../src/server/config/peer-security.ts';
import { loadZooCfg } from '../../../../src/server/config/zoo-cfg.ts';
import { createTempDirectory } from '../../../support/temp-directory.ts';

let directory;
beforeEach(async () => void (directory = await createTempDirectory()));

const BASE_CONFIG = `tickTime=2000
initLimit=10
syncLimit=5
dataDir=DATA
clientPort=2181
server.1=zk1:2888:3888
server.2=[::1]:2888:3888:participant
server.3=zk3:2888:3888:observer
`;

async function loadConfig(text, files = {}) {
  for (const [name, content] of Object.entries({ myid: '2\n', ...files })) {
    if (content !== null) await writeFile(join(directory, name), content);
  }
  await writeFile(join(directory, 'zoo.cfg'), typeof text === 'string' ? text.replaceAll('DATA', directory) : text);
  return loadZooCfg(join(directory, 'zoo.cfg'));
}

test("a typical file gives the members, the timeouts from ticks, and ZooKeeper's defaults", async () => {
  expect(await loadConfig(BASE_CONFIG)).toMatchObject({
    id: 2,
    dataDir: directory,
    members: {
      1: { address: 'zk1:2888', role: 'voter', electionPort: 3888 },
      2: { address: '[::1]:2888', role: 'voter' },
      3: { address: 'zk3:2888', role: 'observer' },
    },
    silenceTimeoutMs: 10_000,
    syncTimeoutMs: 20_000,
    replica: { minSessionTimeoutMs: 4000, maxSessionTimeoutMs: 40_000 },
    serve: { port: 2181, host: undefined, maxConnectionsPerAddress: 60, reconfig: undefined },
    unusedKeys: [],
  });
});

test.each([
  ['CRLF line endings', (text) => text.replaceAll('\n', '\r\n')],
  ['a byte order mark', (text) => `\ufeff${text}`],
  ['extra whitespace', (text) => text.replaceAll('=', ' \t= ').replaceAll('\n', '  \n  ')],
  ['comments and blank lines', (text) => text.replaceAll('\n', '\n\n# clientPort=1\n! é\n')],
  ['colons for equals signs', (text) => text.replaceAll('=', ': ')],
  ['no final newline', (text) => text.trimEnd()],
  ['-1 for the default timeouts', (text) => `${text}minSessionTimeout=-1\nmaxSessionTimeout=-1\n`],
])('a file with %s gives the same configuration', async (_name, transform) => {
  const expected = await loadConfig(BASE_CONFIG);
  expect(await loadConfig(transform(BASE_CONFIG), { myid: '\ufeff 2 \r\n' })).toEqual(expected);
});

test('reconfig and the super user are enabled by their ZooKeeper keys', async () => {
  const superDigest = 'super:D/InIHSb7yEEbrWz8b9l71RjZJU=';
  expect(
    await loadConfig(`${BASE_CONFIG}reconfigEnabled=TRUE\nDigestAuthenticationProvider.superDigest=${superDigest}`),
  ).toMatchObject({
    serve: { reconfig: true },
    replica: { superDigest },
    unusedKeys: [],
  });
});

test('a file without server lines configures a standalone server, which needs no myid', async () => {
  expect(await loadConfig('dataDir=DATA\nclientPort=2181', { myid: null })).toMatchObject({
    id: undefined,
    members: undefined,
  });
});

test('the client address may come from a server line in the dynamic configuration file', async () => {
  const dynamic = 'server.1=a:2888:3888;2181\nserver.2=b:2888:3888:participant;127.0.0.2:2182\n';
  const { serve } = await loadConfig('dataDir=DATA\ndynamicConfigFile=DATA/dynamic', { dynamic });
  expect(serve).toMatchObject({ host: '127.0.0.2', port: 2182 });
});

test('optional keys are applied, and unused keys are listed', async () => {
  const extra =
    'maxClientCnxns=0\n4lw.commands.whitelist=ruok, envi\nquorate.peerSecretFile=DATA/secret\nsslQuorum=false\nsnapCount=5';
  expect(await loadConfig(BASE_CONFIG + extra, { secret: 'correct horse battery staple\r\n' })).toMatchObject({
    peerSecret: 'correct horse battery staple',
    serve: { maxConnectionsPerAddress: undefined, fourLetterWords: ['ruok', 'envi'] },
    unusedKeys: ['snapCount'],
  });
});

test.each(['', 'zookeeper.', '-Dzookeeper.'])('JVM flags may be written with the prefix %j', async (prefix) => {
  const lines = ['extendedTypesEnabled=true', '4lw.commands.whitelist=*', 'admin.serverPort=9000', 'forceSync=no'];
  expect(await loadConfig(BASE_CONFIG + lines.map((line) => prefix + line).join('\n'))).toMatchObject({
    replica: { extendedTypesEnabled: true },
    serve: { fourLetterWords: ['*'] },
    admin: [{ port: 9000 }],
    unusedKeys: [`${prefix}forceSync`],
  });
});

test('jute.maxbuffer can lower the request size limit, and gives a warning if it would raise it', async () => {
  expect(await loadConfig(`${BASE_CONFIG}-Djute.maxbuffer=0x1000`)).toMatchObject({
    serve: { maxRequestBytes: 4096 },
    warnings: [],
  });
  expect(await loadConfig(`${BASE_CONFIG}jute.maxbuffer=4194304`)).toMatchObject({
    serve: { maxRequestBytes: 1_048_575 },
    warnings: [expect.stringContaining('at most 1048575 bytes')],
  });
});

test('an unsupported command in the whitelist gives a warning', async () => {
  const { warnings } = await loadConfig(`${BASE_CONFIG}4lw.commands.whitelist=stat, ruok mntr, *,`);
  expect(warnings).toEqual([expect.stringContaining('unsupported commands: ["ruok mntr"]')]);
});

test('disabled unsupported features and auth providers are accepted', async () => {
  const lines = ['enforceQuota=false', 'quorum.auth.serverRequireSasl=FALSE', 'authProvider.1=org.example.Provider'];
  expect((await loadConfig(BASE_CONFIG + lines.join('\n'))).unusedKeys).toEqual(['authProvider.1']);
});

test("the admin server can be disabled, and ZooKeeper's Prometheus provider has a separate port", async () => {
  const provider = 'metricsProvider.className=org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider';
  expect((await loadConfig(`${BASE_CONFIG}admin.enableServer=false`)).admin).toEqual([]);
  expect((await loadConfig(`${BASE_CONFIG}${provider}\nmetricsProvider.httpHost=[::1]`)).admin).toMatchObject([
    { host: undefined, port: 8080, isDefault: true },
    { host: '::1', port: 7000, isDefault: true },
  ]);
});

test('quorumListenOnAllIPs binds the peer port on every interface', async () => {
  expect(await loadConfig(`${BASE_CONFIG}quorumListenOnAllIPs=true`)).toMatchObject({ listensOnAllAddresses: true });
  const listen = vi.fn();
  withWildcardListener({ listen }).listen('zk1:2888');
  expect(listen.mock.calls[0][0]).toMatch(/^(0\.0\.0\.0|\[::\]):2888$/);
});

test("0.0.0.0 on a server's own line binds every interface, and advertises the host name", async () => {
  expect(await loadConfig(`${BASE_CONFIG}server.2=0.0.0.0:2888:3888`)).toMatchObject({
    members: { 1: { address: 'zk1:2888' }, 2: { address: `${hostname()}:2888` } },
    listensOnAllAddresses: true,
  });
});

test('with standaloneEnabled=false, a server whose line is missing is rejected', async () => {
  const text = 'dataDir=DATA\nclientPort=2181\nstandaloneEnabled=false\n';
  await expect(loadConfig(text)).rejects.toThrow('there are no server.N lines');
  await expect(loadConfig(`${text}server.1=zk1:2888:3888`)).rejects.toThrow('there is no line server.2');
});

const TLS_CONFIG = 'secureClientPort=2281\nssl.keyStore.location=DATA/server\nssl.trustStore.location=DATA/roots\n';
const TLS_FILES = { server: 'key and certificate', roots: 'roots', password: ' pass word \r\n' };

test('the ssl keys configure a TLS port, and a plaintext port unless clientPort is 0', async () => {
  const suites = 'TLS_AES_128_GCM_SHA256, TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,TLS_RSA_WITH_AES_128_CBC_SHA';
  const extra = `ssl.clientAuth=WANT\nssl.keyStore.passwordPath=DATA/password\nssl.ciphersuites=${suites}`;
  expect((await loadConfig(BASE_CONFIG + TLS_CONFIG + extra, TLS_FILES)).serve).toMatchObject({
    port: 2281,
    plaintext: { port: 2181 },
    tls: {
      key: TLS_FILES.server,
      ca: 'roots',
      passphrase: ' pass word ',
      clientAuth: 'want',
      minVersion: 'TLSv1.2',
      ciphers: 'TLS_AES_128_GCM_SHA256:ECDHE-RSA-AES256-GCM-SHA384',
    },
  });
  const tlsOnly = 'clientPort=0\nssl.enabledProtocols=TLSv1.3\nssl.keyStore.password="a #b"';
  expect((await loadConfig(BASE_CONFIG + TLS_CONFIG + tlsOnly, TLS_FILES)).serve).toMatchObject({
    plaintext: undefined,
    tls: { clientAuth: 'need', minVersion: 'TLSv1.3', passphrase: '"a #b"' },
  });
});

test('ssl.server.trustStore replaces ssl.trustStore, and the keys of the client role are ignored', async () => {
  const lines = [
    'ssl.trustStore.type=JKS',
    'ssl.server.trustStore.location=DATA/clients',
    'ssl.server.trustStore.type=PEM',
    'ssl.client.keyStore.location=DATA/client.jks',
    'ssl.hostnameVerification=true',
    'audit.enable=false',
  ];
  const config = await loadConfig(BASE_CONFIG + TLS_CONFIG + lines.join('\n'), {
    ...TLS_FILES,
    clients: 'client roots',
  });
  expect(config.serve.tls.ca).toBe('client roots');
});

test("ZooKeeper's SASL provider gives a warning", async () => {
  const line = 'authProvider.sasl=org.apache.zookeeper.server.auth.SASLAuthenticationProvider';
  expect(await loadConfig(BASE_CONFIG + line)).toMatchObject({
    warnings: [expect.stringContaining('authProvider.sasl enables SASL, which is not supported')],
    unusedKeys: [],
  });
});

test.each([
  [`${TLS_CONFIG}ssl.server.trustStore.location=DATA/roots.p12`, TLS_FILES, 'ssl.server.trustStore.location is a Java'],
  [`${TLS_CONFIG}ssl.server.truststore.location=DATA/roots`, TLS_FILES, 'should be ssl.server.trustStore.location'],
  [`${TLS_CONFIG}ssl.server.trustStore.path=DATA/roots`, TLS_FILES, 'ssl.server.trustStore.path is not supported'],
  ['ssl.clientAuth=need', {}, 'ssl.clientAuth has no effect without secureClientPort'],
  ['ssl.quorum.server.trustStore.location=DATA/roots', {}, 'Set quorate.peerTls.keyFile'],
  ['client.certReload=true', {}, 'Certificates are read at start-up'],
  ['audit.enable=true', {}, 'quorate writes no audit log'],
  ['metricsProvider.ssl.need.client.auth=true', {}, 'behind a TLS proxy'],
  ['secureClientPort=2281', {}, 'secureClientPort requires ssl.keyStore.location'],
  [`${TLS_CONFIG}ssl.trustStore.location=`, TLS_FILES, 'or set ssl.clientAuth=none'],
  [
    `${TLS_CONFIG}ssl.keyStore.location=DATA/server.jks`,
    TLS_FILES,
    'is a Java key store ("jks"), and quorate reads only PEM',
  ],
  [`${TLS_CONFIG}ssl.trustStore.type=PKCS12`, TLS_FILES, 'openssl pkcs12'],
  [`${TLS_CONFIG}ssl.clientAuth=true`, TLS_FILES, 'ssl.clientAuth must be need or want or none'],
  [`${TLS_CONFIG}ssl.ciphersuites=TLS_RSA_WITH_AES_128_CBC_SHA`, TLS_FILES, 'must have a TLS 1.3 suite'],
  ['ssl.crl=true', {}, 'Revocation is not checked'],
  ['-Dzookeeper.enforce.auth.enabled=true', {}, 'use secureClientPort with ssl.clientAuth=need'],
  ['enforceQuota=true', {}, 'Set quorate.maxTreeBytes'],
  ['admin.forceHttps=true', {}, 'behind a TLS proxy'],
  ['zookeeper.tickTime=500', {}, 'tickTime and zookeeper.tickTime are the same setting, but have different values'],
  ['server.1=0.0.0.0:2888:3888', {}, "Only a server's own line"],
  ['sessionRequireClientSaslAuth=true', {}, 'is not supported'],
  [`${TLS_CONFIG}ssl.enabledProtocols=TLS1.3`, TLS_FILES, '"TLS1.3" is not a TLS protocol'],
  ['dataDir=', {}, 'dataDir is missing'],
  ['datalogdir=DATA', {}, 'datalogdir should be dataLogDir'],
  ['Server.4=zk4:2888:3888', {}, '"Server.4" should be server.N'],
  ['clientPort=', {}, 'clientPort is missing'],
  ['clientPort=99999', {}, 'clientPort must be an integer from 0 to 65535, got 99999'],
  ['tickTime=2s', {}, 'tickTime must be an integer from 1 to 3600000, got "2s"'],
  ['dataDir=DATA # on the fast disk', {}, 'dataDir has a comment after its value'],
  ['dataDir="DATA"', {}, 'dataDir has quotes'],
  ['server.3=zk3', {}, 'server.3: "zk3" should be host:port:port'],
  ['server.3=zk3:70000:3888', {}, 'server.3: "zk3:70000" is not an address'],
  ['server.3=zk3:2888:3888:watcher', {}, 'should be host:port:port'],
  ['server.x=zk3:2888:3888', {}, 'The number in server.x must be an integer'],
  ['server.03=zk4:2888:3888', {}, 'Two server lines have the number 3'],
  ['server.2=b:2888:3888;2182', {}, "clientPort is 2181, but this server's server.N line has 2182"],
  ['minSessionTimeout=50000', {}, 'minSessionTimeout (50000) exceeds maxSessionTimeout (40000)'],
  ['quorum.auth.serverRequireSasl=true', {}, 'Set quorate.peerSecretFile instead'],
  ['sessionRequireClientSASLAuth=true', {}, 'sessionRequireClientSASLAuth is not supported'],
  ['quorate.peerSecretFile=DATA/none', {}, 'Cannot read quorate.peerSecretFile'],
  ['reconfigEnabled=yes', {}, 'reconfigEnabled must be true or false'],
  ['', { myid: null }, 'myid: ENOENT'],
  ['', { myid: 'two' }, 'myid must be an integer'],
  ['', { myid: '7' }, 'contains id 7, but there is no line server.7'],
])('%j with %j is rejected: %s', async (line, files, cause) => {
  const loading = loadConfig(BASE_CONFIG + line, files);
  await expect(loading).rejects.toThrow(cause);
  await expect(loading).rejects.toThrow('zoo.cfg');
});

test('a missing or non-UTF-8 file is reported as such', async () => {
  await expect(loadZooCfg(join(directory, 'none.cfg'))).rejects.toThrow(
    /Cannot read the configuration file .*none.cfg: ENOENT/,
  );
  await expect(loadConfig(Buffer.from(`\ufeff${BASE_CONFIG}`, 'utf16le'))).rejects.toThrow(
    'not valid for encoding utf-8',
  );
});

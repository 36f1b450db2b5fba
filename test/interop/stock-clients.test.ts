// Clients written for Apache ZooKeeper keep their sessions, ephemerals and watches when quorate's leader is killed.
import { once } from 'node:events';
import { promisify } from 'node:util';
import zookeeper from 'node-zookeeper-client';
import { connect } from 'quorate';
import { afterEach, beforeEach, expect, onTestFinished, test } from 'vitest';
import { startEnsemble } from '../../docs/examples/tour/ensemble.ts';
import { getText } from '../support/observe.ts';
import { buildCuratorCommand, requireFile, PeerProcess } from './peer-process.ts';

let ensemble, quorateClient;
beforeEach(async () => {
  ensemble = await startEnsemble({ settings: 'extendedTypesEnabled=true' });
  quorateClient = await connect(ensemble.hosts, { sessionTimeoutMs: 40_000 });
});
afterEach(async () => {
  await quorateClient?.close();
  await ensemble?.close();
});

/** Every client has to reconnect, since followers close their connections when they lose the leader. */
async function killLeader() {
  const leader = await ensemble.waitForLeader();
  await leader.stop('SIGKILL');
  await expect.poll(() => quorateClient.sync('/').then(() => 'synced', String)).toBe('synced');
}

async function getEphemeralOwner(path) {
  await quorateClient.sync('/');
  return (await quorateClient.exists(path))?.ephemeralOwner;
}

test('zkCli.sh', async () => {
  const cli = new PeerProcess(requireFile('/usr/share/zookeeper/bin/zkCli.sh'), '-server', ensemble.hosts);
  await cli.waitForOutput('state:SyncConnected');
  await cli.sendCommand('create /app one', 'Created /app');
  await cli.sendCommand('create -s /app/job- x', 'Created /app/job-0000000000');
  await cli.sendCommand('create -e /app/me', 'Created /app/me');
  await cli.sendCommand('create -c /app/box', 'Created /app/box');
  await cli.sendCommand('create -t 600000 /app/ttl', 'Created /app/ttl');
  await cli.sendCommand('addauth digest ann:1\nwhoami', 'digest: ann');
  await cli.sendCommand('create /secret hidden auth::cdrwa', 'Created /secret');
  await cli.sendCommand('addWatch -m PERSISTENT_RECURSIVE /tree\nget -w /app', '^one$');
  const owner = await getEphemeralOwner('/app/me');
  expect(owner).toBeTruthy();

  const reconnected = cli.waitForOutput('state:Disconnected[^]*state:SyncConnected', cli.lines.length);
  await killLeader();
  await reconnected;
  // The client has restored its watches, and then resent its credentials.
  await cli.sendCommand('get /secret', '^hidden$');
  await quorateClient.set('/app', 'two');
  await cli.waitForOutput('type:NodeDataChanged path:/app$');
  await quorateClient.create('/tree/leaf', '', { parents: true });
  await cli.waitForOutput('type:NodeCreated path:/tree/leaf$');
  await cli.sendCommand('ls /app', '^\\[box, job-0000000000, me, ttl\\]$');
  await cli.sendCommand('getAllChildrenNumber /app', '^4$');
  await cli.sendCommand('getEphemerals /app', '^\\[/app/me\\]$');
  await cli.sendCommand('set -v 0 /app stale', 'version No is not valid');
  await cli.sendCommand('set -s -v 1 /app three', '^dataVersion = 2$');
  await cli.sendCommand('deleteall /tree\nstat /tree', 'Node does not exist: /tree');
  await cli.sendCommand('config', '^server.3=.*:participant');
  expect(await getEphemeralOwner('/app/me')).toBe(owner);

  await cli.sendCommand('quit', 'state:Closed');
  expect(await getEphemeralOwner('/app/me')).toBeUndefined();
});

test('the C client', async () => {
  const cli = new PeerProcess('stdbuf', '-oL', requireFile('/usr/lib/zookeeper/bin/cli_mt'), '-h', ensemble.hosts);
  const session = BigInt((await cli.waitForOutput('Got a new session id: (0x\\w+)'))[1]);
  await cli.sendCommand('create /app', 'name = /app$');
  await cli.sendCommand('create +s /app/job-', 'name = /app/job-0000000000$');
  await cli.sendCommand('create2 +e /app/me', `ephemeralOwner = ${session.toString(16)}$`);
  await cli.sendCommand('aset /app one', '\\tversion=1');
  // Its `get` always sets a watch.
  await cli.sendCommand('get /app', '^one$');

  const reconnected = cli.waitForOutput('state = CONNECTING_STATE[^]*state = CONNECTED_STATE', cli.lines.length);
  await killLeader();
  await reconnected;
  await quorateClient.set('/app', 'two');
  await cli.waitForOutput('Watcher CHANGED_EVENT state = CONNECTED_STATE for path /app$');
  await cli.sendCommand('get /app', '^two$[^]*\\tversion=2');
  await cli.sendCommand('delete /app/job-0000000000\nls /app', '/app: rc = 0\\n\\tme\\ntime');
  expect(await getEphemeralOwner('/app/me')).toBe(session);

  await cli.sendCommand('quit', 'Quitting');
  await cli.exited;
  await expect.poll(() => getEphemeralOwner('/app/me')).toBeUndefined();
});

test('node-zookeeper-client', async () => {
  const client = zookeeper.createClient(ensemble.hosts, { sessionTimeout: 40_000, spinDelay: 100 });
  onTestFinished(() => client.close());
  const call = (method, ...parameters) => promisify(client[method]).call(client, ...parameters);
  const events = [];
  const watcher = (event) => events.push(`${event.getName()} ${event.getPath()}`);
  client.connect();
  await once(client, 'connected');
  await call('mkdirp', '/app/jobs');
  await call('create', '/app/me', Buffer.from('one'), zookeeper.CreateMode.EPHEMERAL);
  await call('getData', '/app/me', watcher);
  await call('getChildren', '/app/jobs', watcher);
  await call('exists', '/app/later', watcher);

  const reconnected = once(client, 'disconnected').then(() => once(client, 'connected'));
  await killLeader();
  await reconnected;
  const transaction = client.transaction().check('/app', 0).setData('/app/me', Buffer.from('two'), 0);
  await promisify(transaction.commit).call(transaction.create('/app/later').create('/app/jobs/1'));
  await expect
    .poll(() => events)
    .toEqual(['NODE_DATA_CHANGED /app/me', 'NODE_CREATED /app/later', 'NODE_CHILDREN_CHANGED /app/jobs']);
  await expect(call('remove', '/app', -1)).rejects.toMatchObject({ name: 'NOT_EMPTY' });
  expect(await getEphemeralOwner('/app/me')).toBe(client.getSessionId().readBigInt64BE());
  expect(getText(await quorateClient.get('/app/me'))).toBe('two');

  client.close();
  await expect.poll(() => getEphemeralOwner('/app/me')).toBeUndefined();
});

test("Curator's lock, latch, cache and queue", { timeout: 120_000 }, async () => {
  const start = (name) => new PeerProcess(...buildCuratorCommand('CuratorRecipes.java'), ensemble.hosts, name);
  const [first, second] = [start('first'), start('second')];
  const findLines = (peer, prefix) => peer.lines.filter((line) => line.startsWith(prefix));
  const countChildren = (path) => quorateClient.children(path).then(({ length }) => length, String);
  await quorateClient.create('/cache/old', 'one', { parents: true });
  await first.sendCommand('acquire', 'done acquire');
  await first.sendCommand('join', '^leading');
  await first.sendCommand('cache', 'NODE_CREATED /cache/old=one');
  for (const item of ['a', 'b']) await first.sendCommand(`put ${item}`, 'done put');
  await second.sendCommand('join', 'done join');
  await second.sendCommand('consume', 'consumed b');
  const acquired = second.sendCommand('acquire', 'done acquire');
  for (const [path, count] of Object.entries({ '/lock': 2, '/latch': 2, '/queue': 0, '/claims': 0 })) {
    await expect.poll(() => countChildren(path)).toBe(count);
  }
  const contenders = await quorateClient.children('/lock');

  const from = first.lines.length;
  await killLeader();
  // Curator's cache must receive these changes, whether or not it has reconnected yet.
  await quorateClient.delete('/cache/old');
  await quorateClient.create('/cache/new', 'two');
  await Promise.all([first, second].map((peer) => peer.waitForOutput('^SUSPENDED[^]*^RECONNECTED')));
  await first.waitForOutput('NODE_DELETED /cache/old');
  await first.waitForOutput('NODE_CREATED /cache/new=two');
  await quorateClient.set('/cache/new', 'three');
  await first.waitForOutput('NODE_CHANGED /cache/new=three');

  for (const item of ['c', 'd']) await first.sendCommand(`put ${item}`, 'done put');
  await second.waitForOutput('consumed d');
  expect(findLines(second, 'consumed')).toEqual(['a', 'b', 'c', 'd'].map((item) => `consumed ${item}`));

  expect(await quorateClient.children('/lock')).toEqual(contenders);
  expect(findLines(second, 'done acquire')).toEqual([]);
  await first.sendCommand('release', 'done release');
  await acquired;

  // A LeaderLatch gives up leadership while suspended, and rejoins the election on reconnection.
  await first.waitForOutput('^not leading', from);
  const isLeading = (peer) => peer.lines.findLast((line) => line.endsWith('leading')) === 'leading';
  await expect.poll(() => [first, second].filter(isLeading)).toHaveLength(1);
  await first.sendCommand('resign', 'done resign');
  await expect.poll(() => isLeading(second)).toBe(true);
  await second.sendCommand('leader', 'leader is second');
  expect([...findLines(first, 'LOST'), ...findLines(second, 'LOST')]).toEqual([]);
});

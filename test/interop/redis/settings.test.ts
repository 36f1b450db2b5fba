import { once } from 'node:events';
import { createServer } from 'node:net';
import { inspect } from 'node:util';
import { connect } from 'quorate';
import { redis } from 'quorate/adapters/redis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { allocatePort } from '../../../docs/examples/tour/ports.ts';
import { startRedisReplica, getLogKey } from '../../adapters/redis/fixture.ts';
import { captureError } from '../../support/observe.ts';
import { startCluster, startSentinel } from '../../support/redis-servers.ts';
import { createTestClient, startTestRedis, HAS_WAITAOF, IOREDIS_VERSIONS } from './clients.ts';

const createExpectedError = (text) => ({ code: 'BAD_ARGUMENTS', message: expect.stringContaining(text) });

/** Sentinel lists each replica's host, and also its primary's host once the replica has replied. */
const isLoopback = (field) => field === '127.0.0.1';

const PERMISSIONS =
  '~quorate:* &quorate:* +eval +evalsha +info +config|get +time +wait +ping +select +subscribe +publish +@string +@hash +@list +del +exists +rename +pexpire +pubsub|numsub';
const CREDENTIALS = { username: 'app', password: 'secret' };

describe.each(IOREDIS_VERSIONS)('%s', (_name, ioredis) => {
  test.each([
    [{ appendonly: 'no' }, 'set appendonly to yes (it is no)'],
    [{ appendfsync: 'everysec' }, 'set appendfsync to always'],
    [{ 'no-appendfsync-on-rewrite': 'yes' }, 'set no-appendfsync-on-rewrite to no'],
    [{ 'maxmemory-policy': 'allkeys-lru' }, 'set maxmemory-policy to noeviction'],
    [{ user: `default on nopass ~* &* +@all -config ${HAS_WAITAOF ? '-waitaof' : ''}` }, 'allow CONFIG GET'],
    [{ 'rename-command': 'CONFIG ""', appendonly: 'no' }, 'set appendonly to yes'],
    [{ 'rename-command': 'CONFIG ""', 'maxmemory-policy': 'allkeys-lru' }, 'set maxmemory-policy to noeviction'],
  ])('a Redis with %j is rejected without a write, unless it is volatile', async (settings, change) => {
    const admin = createTestClient(await startTestRedis(settings), {}, ioredis);
    expect(await captureError(connect(redis(admin)))).toMatchObject(createExpectedError(change));
    expect(await admin.dbsize()).toBe(0);
    const { client } = await startRedisReplica(admin, { durability: 'volatile' });
    expect(await client.create('/a')).toBe('/a');
  });

  test('Sentinel is rejected without replicas', async () => {
    const { options, stop } = await startSentinel();
    onTestFinished(stop);
    const adapter = redis(createTestClient({}, options, ioredis));
    expect(await captureError(connect(adapter))).toMatchObject(createExpectedError('pass replicas: 1'));
  });

  test('a replica that only Sentinel still lists is counted, until Sentinel is reset', async () => {
    const { primary, sentinel, options, stop } = await startSentinel();
    onTestFinished(stop);
    const { client, replica } = await startRedisReplica(createTestClient({}, options, ioredis), { replicas: 1 });
    const extra = await startTestRedis({ replicaof: `${primary.host} ${primary.port}` });
    await primary.waitForReplicas(2);
    await sentinel.call('SENTINEL', 'RESET', 'main');
    const listKnownHosts = async () => (await sentinel.call('SENTINEL', 'REPLICAS', 'main')).flat().filter(isLoopback);
    await expect.poll(listKnownHosts, { timeout: 40_000 }).toHaveLength(4);
    await extra.kill();
    await primary.call('CLIENT', 'KILL', 'TYPE', 'pubsub');

    const newAdapter = redis(createTestClient({}, options, ioredis), { replicas: 1 });
    expect(await captureError(connect(newAdapter))).toMatchObject(createExpectedError('pass replicas: 2'));
    const getUnavailableReason = async () => (await captureError(connect(replica, { timeoutMs: 100 }))).message;
    await expect.poll(getUnavailableReason).toMatch(/Only 1 of 2 Redis replicas.*SENTINEL RESET/);
    await sentinel.call('SENTINEL', 'RESET', 'main');
    await expect.poll(() => client.create('/n-', '', { sequential: true })).toContain('/n-');
  });

  test('a replica that only its cluster still lists is counted', async () => {
    const { nodes, primaries, replicas, stop } = await startCluster();
    const cluster = new ioredis.Cluster(nodes);
    onTestFinished(stop);
    onTestFinished(() => cluster.disconnect());
    const ownerIndex = (await primaries[0].call('CLUSTER', 'KEYSLOT', getLogKey('meta'))) < 8192 ? 0 : 1;
    const [primary, extra] = [primaries[ownerIndex], replicas[1 - ownerIndex]];
    for (const server of replicas) await server.call('CONFIG', 'SET', 'cluster-allow-replica-migration', 'no');
    const id = await primary.call('CLUSTER', 'MYID');
    await extra.call('CLUSTER', 'REPLICATE', id);
    await expect.poll(() => primary.call('CLUSTER', 'REPLICAS', id)).toHaveLength(2);
    await extra.kill();
    await primary.waitForReplicas(1);
    expect(await captureError(connect(redis(cluster, { replicas: 1 })))).toMatchObject(
      createExpectedError('pass replicas: 2'),
    );
  });

  test('an unresponsive sentinel is skipped, and its connection is closed', async () => {
    const { options, stop } = await startSentinel();
    onTestFinished(stop);
    const unresponsive = createServer((socket) => socket.on('error', () => undefined).resume());
    await once(unresponsive.listen(0, '127.0.0.1'), 'listening');
    const sentinels = [{ host: '127.0.0.1', port: unresponsive.address().port }, ...options.sentinels];
    const { client } = await startRedisReplica(createTestClient({}, { ...options, sentinels }, ioredis), {
      replicas: 1,
    });
    expect(await client.create('/a')).toBe('/a');
    await once(unresponsive.close(), 'close');
  });

  test('the adapter follows a cluster failover from an unresponsive primary, with the documented permissions', async () => {
    const { nodes, primaries, replicas, stop } = await startCluster();
    onTestFinished(stop);
    const rules = `on >secret ${PERMISSIONS} +cluster|info +cluster|slots +cluster|keyslot +cluster|nodes`.split(' ');
    await Promise.all([...primaries, ...replicas].map((server) => server.call('ACL', 'SETUSER', 'app', ...rules)));
    const cluster = new ioredis.Cluster(nodes, { redisOptions: CREDENTIALS });
    onTestFinished(() => cluster.disconnect());
    const { client } = await startRedisReplica(cluster, { durability: 'volatile' });
    const ownerIndex = (await primaries[0].call('DBSIZE')) > 0 ? 0 : 1;
    primaries[ownerIndex].process.kill('SIGSTOP');
    await replicas[ownerIndex].call('CLUSTER', 'FAILOVER', 'TAKEOVER');
    await expect.poll(() => client.create('/n-', '', { sequential: true }), { timeout: 40_000 }).toContain('/n-');
  });

  test('a cluster is rejected without replicas, and with them the adapter follows a failover', async () => {
    const { nodes, primaries, replicas, stop } = await startCluster();
    const cluster = new ioredis.Cluster(nodes);
    onTestFinished(stop);
    onTestFinished(() => cluster.disconnect());
    expect(await captureError(connect(redis(cluster)))).toMatchObject(createExpectedError('pass replicas: 1'));
    const { client } = await startRedisReplica(cluster, { replicas: 1 });
    await client.create('/kept');
    const ownerIndex = (await primaries[0].call('DBSIZE')) > 0 ? 0 : 1;
    await replicas[ownerIndex].call('CLUSTER', 'FAILOVER');
    await replicas[ownerIndex].waitForReplicas(1);
    await expect.poll(() => client.set('/kept', 'after')).toMatchObject({ ephemeralOwner: 0n });
  });

  test.each([
    [{ requirepass: 'right' }, { password: 'a-wrong-one' }, 'WRONGPASS'],
    [{ requirepass: 'right' }, {}, 'NOAUTH'],
    [{ user: 'default on nopass ~other:* &* +@all' }, {}, 'NOPERM'],
    [{ user: 'default on nopass ~* resetchannels +@all' }, {}, 'NOPERM'],
    [{}, { db: 99 }, 'DB index'],
  ])('a Redis with %j rejects %j immediately', async (settings, options, cause) => {
    const adapter = redis(createTestClient(await startTestRedis(settings), options, ioredis), { fresh: true });
    const error = await captureError(connect(adapter));
    expect(error).toMatchObject(createExpectedError(cause));
    expect(inspect(error, { depth: 9 })).not.toContain('a-wrong-one');
  });

  test('the documented permissions are sufficient', async () => {
    const server = await startTestRedis({ user: `app on >secret ${PERMISSIONS}` });
    const restrictedClient = createTestClient(server, { ...CREDENTIALS, db: 3 }, ioredis);
    const { client } = await startRedisReplica(restrictedClient, { snapshotAfterBytes: 1 });
    while ((await restrictedClient.exists(getLogKey('snapshot'))) === 0)
      await client.create('/n-', '', { sequential: true });
    expect(await (await startRedisReplica(restrictedClient)).client.exists('/')).toEqual(await client.exists('/'));
  });

  test('each missing permission is rejected when the log opens', async () => {
    const server = await startTestRedis();
    const commands =
      'eval evalsha info time ping select subscribe publish del exists rename pexpire set hget rpush ltrim';
    for (const command of commands.split(' ')) {
      await server.call('ACL', 'SETUSER', 'app', ...`reset on >secret ${PERMISSIONS} -${command}`.split(' '));
      const restrictedClient = createTestClient(server, { ...CREDENTIALS, db: 3 }, ioredis);
      const error = await captureError(connect(redis(restrictedClient, { fresh: true })));
      expect(error, command).toMatchObject(createExpectedError('ACL permissions'));
    }
  });

  test('keys use the db and keyPrefix of the ioredis client, which is not modified', async () => {
    const server = await startTestRedis();
    const userClient = createTestClient(server, { db: 3, keyPrefix: 'app:' }, ioredis);
    await (await startRedisReplica(userClient)).client.create('/a');
    expect(userClient.status).toBe('wait');
    expect(await server.call('DBSIZE')).toBe(0);
    const keys = (await userClient.keys('*')).map((key) => key.replace(/writer:.*/, 'writer'));
    expect(keys.sort()).toEqual(['lease', 'log', 'meta', 'used', 'writer'].map((key) => `app:${getLogKey(key)}`));
  });

  test('a Redis that is down is reported as the cause', async () => {
    const adapter = redis(createTestClient({ host: '127.0.0.1', port: await allocatePort() }, {}, ioredis));
    await expect(connect(adapter, { timeoutMs: 2000 })).rejects.toThrow('ECONNREFUSED');
  });
});

test('a permission that is first needed after the recovery delay is reported by connect', async () => {
  const server = await startTestRedis({ user: `app on >secret ${PERMISSIONS} -subscribe` });
  const adapter = redis(createTestClient(server, CREDENTIALS), { maxSessionTimeoutMs: 1000 });
  expect(await captureError(connect(adapter))).toMatchObject(createExpectedError('NOPERM'));
});

test('with default options, connect waits through the recovery delay of a new log', async () => {
  const admin = createTestClient(await startTestRedis());
  const startMs = performance.now();
  const client = await connect(redis(admin));
  onTestFinished(() => client.close());
  expect(performance.now() - startMs).toBeGreaterThanOrEqual(client.session.timeoutMs);
});

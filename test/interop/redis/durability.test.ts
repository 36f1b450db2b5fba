import { connect, startReplica } from 'quorate';
import { redis } from 'quorate/adapters/redis';
import { expect, onTestFinished, test } from 'vitest';
import { startRedisReplica } from '../../adapters/redis/fixture.ts';
import { captureError } from '../../support/observe.ts';
import { createTestClient, HAS_WAITAOF, startPrimaryAndReplica, startTestRedis } from './clients.ts';

/** A rewrite takes this many microseconds for each key, so it runs until the test ends it. */
const SLOW_REWRITE = { 'rdb-key-save-delay': 30_000_000 };
const HIDDEN_CONFIG = { 'rename-command': 'CONFIG ""' };

async function startTestReplica(server, options) {
  const replica = await startReplica(redis(createTestClient(server), { fresh: true, ...options }));
  onTestFinished(() => replica.close());
  return replica;
}

const getUnavailableReason = async (replica) => (await captureError(connect(replica, { timeoutMs: 100 }))).message;

/** Disabling the AOF also ends a rewrite's child process, which would outlive its killed server. */
function stopRewriteOnFinish(server) {
  onTestFinished(() => server.call('CONFIG', 'SET', 'appendonly', 'no'));
}

/** Starts a new first rewrite. No check of the adapter sees the AOF disabled. */
function restartAof(server) {
  return createTestClient(server).multi().config('SET', 'appendonly', 'no').config('SET', 'appendonly', 'yes').exec();
}

test('no session opens until the first AOF rewrite has completed', async () => {
  const server = await startTestRedis({ appendonly: 'no', ...SLOW_REWRITE });
  stopRewriteOnFinish(server);
  await server.call('SET', 'other', 'data');
  await server.call('CONFIG', 'SET', 'appendonly', 'yes');
  const replica = await startTestReplica(server);
  expect(await getUnavailableReason(replica)).toContain('first AOF rewrite');
  await server.call('CONFIG', 'SET', 'rdb-key-save-delay', 0);
  await restartAof(server);
  await using client = await connect(replica);
  expect(await client.create('/a')).toBe('/a');
});

test('a running log stops if the AOF is disabled and enabled between two checks', async () => {
  const server = await startTestRedis(SLOW_REWRITE);
  stopRewriteOnFinish(server);
  const replica = await startTestReplica(server);
  await expect.poll(() => replica.status).toBe('leading');
  await restartAof(server);
  await expect.poll(() => replica.status).toBe('unavailable');
  expect(await getUnavailableReason(replica)).toContain('first AOF rewrite');
});

test.runIf(!HAS_WAITAOF)('a running log stops if the AOF is disabled and enabled during a check', async () => {
  const server = await startTestRedis(SLOW_REWRITE);
  stopRewriteOnFinish(server);
  const ioredis = createTestClient(server);
  const duplicate = ioredis.duplicate.bind(ioredis);
  let isRestartDue = false;
  ioredis.duplicate = (overrides) => {
    const connection = duplicate(overrides);
    const readInfo = connection.info.bind(connection);
    connection.info = async (...sections) => {
      const reply = await readInfo(...sections);
      if (isRestartDue && sections.length === 0) {
        isRestartDue = false;
        await restartAof(server);
      }
      return reply;
    };
    return connection;
  };
  const { replica } = await startRedisReplica(ioredis);
  isRestartDue = true;
  await expect.poll(() => replica.status).toBe('unavailable');
  expect(await getUnavailableReason(replica)).toContain('first AOF rewrite');
});

test('a routine AOF rewrite stops neither a running process nor a new one', async () => {
  const server = await startTestRedis(SLOW_REWRITE);
  stopRewriteOnFinish(server);
  const { client } = await startRedisReplica(createTestClient(server));
  await server.call('BGREWRITEAOF');
  await server.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
  await (await startRedisReplica(createTestClient(server))).client.create('/new');
  await expect.poll(() => client.set('/new', 'running')).toBeDefined();
  expect(await server.call('INFO', 'persistence')).toContain('aof_rewrite_in_progress:1');
});

test.each([{ appendonly: 'no' }, { appendfsync: 'no' }])('a Redis replica with %j does not count', async (settings) => {
  const { primary, standby } = await startPrimaryAndReplica(settings);
  const reason = await startTestReplica(primary, { replicas: 1 }).then(getUnavailableReason, ({ message }) => message);
  const [name] = Object.keys(settings);
  expect(reason).toContain(HAS_WAITAOF ? 'Only 0 of 1 Redis replicas synced' : `:${standby.port}, set ${name} to`);
});

test('a Redis that hides CONFIG is durable if it has WAITAOF', async () => {
  const admin = createTestClient(await startTestRedis(HIDDEN_CONFIG));
  const outcome = await startRedisReplica(admin).then(
    ({ client }) => client.create('/created'),
    ({ message }) => message,
  );
  expect(outcome).toContain(HAS_WAITAOF ? '/created' : 'allow CONFIG GET');
});

test.runIf(HAS_WAITAOF)('a Redis that hides CONFIG acknowledges no write that it has not synced', async () => {
  const server = await startTestRedis({ user: 'app on >secret ~* &* +@all -config' });
  const { client, replica } = await startRedisReplica(
    createTestClient(server, { username: 'app', password: 'secret' }),
  );
  await client.create('/n');
  await server.call('CONFIG', 'SET', 'appendfsync', 'no');
  await expect(client.set('/n', 'unsynced')).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  expect(await getUnavailableReason(replica)).toContain('did not sync');
  expect(replica.tree.nodes.get('/n').version).toBe(0);
});

test.runIf(HAS_WAITAOF)('a Redis that hides CONFIG and syncs once a second accepts writes', async () => {
  const admin = createTestClient(await startTestRedis({ ...HIDDEN_CONFIG, appendfsync: 'everysec' }));
  // The longest session timeout that still has the minimum command timeout.
  const { client } = await startRedisReplica(admin, { maxSessionTimeoutMs: 6000 });
  expect(await client.create('/created')).toBe('/created');
});

// Faults of a real Redis, observed by replicas in this process.
import { cp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { connect, startReplica } from 'quorate';
import { redis } from 'quorate/adapters/redis';
import { lock } from 'quorate/recipes';
import { serve } from 'quorate/server';
import { expect, onTestFinished, test } from 'vitest';
import { allocatePort } from '../../../docs/examples/tour/ports.ts';
import { startRedisReplica, getLogKey } from '../../adapters/redis/fixture.ts';
import { captureError, waitForState, recordEmissions, getText } from '../../support/observe.ts';
import { createTestClient, startPrimaryAndReplica, startTestRedis } from './clients.ts';

test('a primary that is replaced by a replica without its last writes ends the sessions that saw them', async () => {
  const { primary, standby } = await startPrimaryAndReplica();
  const { client } = await startRedisReplica(createTestClient(primary), { durability: 'volatile' });
  await client.create('/kept');
  await expect
    .poll(() => standby.call('LLEN', getLogKey('log')))
    .toBeGreaterThanOrEqual(await primary.call('LLEN', getLogKey('log')));
  await standby.call('REPLICAOF', 'NO', 'ONE');
  await client.create('/lost');
  const held = await lock(client, '/lock').acquire();
  const expired = waitForState(client, 'expired');
  // Resyncing from the replica keeps the address and the run_id, so only the log's contents reveal the loss.
  await primary.call('REPLICAOF', standby.host, standby.port);
  await expect.poll(() => primary.call('INFO', 'replication')).toContain('master_link_status:up');
  await primary.call('REPLICAOF', 'NO', 'ONE');
  await expired;
  expect([held.isHeld, await client.exists('/lost')]).toEqual([false, undefined]);
  expect(await client.exists('/kept')).toBeDefined();
  expect((await lock(client, '/lock').acquire()).token).toBeGreaterThan(held.token);
});

test('a write that a Redis replica has not acknowledged has an unknown outcome, and is not applied until it is acknowledged', async () => {
  const { primary, standby } = await startPrimaryAndReplica();
  const writer = await startRedisReplica(createTestClient(primary), { replicas: 1 });
  const reader = await startRedisReplica(createTestClient(primary), { replicas: 1 });
  await writer.client.create('/n');
  // Without a session, the reader appends no records of its own that would make WAIT block.
  await reader.client.close();
  const paused = new Promise((resolve) => {
    writer.interceptor.interceptAppend('unacknowledged', (send) => {
      resolve(standby.process.kill('SIGSTOP'));
      return send();
    });
  });
  const outcome = captureError(writer.client.set('/n', 'unacknowledged'));
  await paused;
  expect((await outcome).code).toBe('OUTCOME_UNKNOWN');
  await expect.poll(() => reader.replica.status).toBe('unavailable');
  await expect(connect(reader.replica, { timeoutMs: 100 })).rejects.toThrow('Only 0 of 1 Redis replicas acknowledged');
  for (const { replica } of [writer, reader]) expect(replica.tree.nodes.get('/n').version).toBe(0);
  standby.process.kill('SIGCONT');
  expect((await writer.client.get('/n')).stat.version).toBe(1);
});

test('a restart of a durable Redis loses nothing', async () => {
  const server = await startTestRedis();
  const { client } = await startRedisReplica(createTestClient(server), { snapshotAfterBytes: 5000 });
  for (let n = 0; n < 50; n++) await client.create(`/n${n}`, String(n));
  const root = await client.exists('/');
  await server.kill();
  await server.start();
  expect(await (await startRedisReplica(createTestClient(server))).client.exists('/')).toEqual(root);
  await expect.poll(() => client.get('/n49').then(getText)).toBe('49');
});

test.each(['stale', 'no'])('a Redis that restarts with %s data ends the earlier sessions', async (data) => {
  const server = await startTestRedis();
  const [aofDirectory, backupDirectory] = ['appendonlydir', 'backup'].map((name) => join(server.directory, name));
  const { client } = await startRedisReplica(createTestClient(server));
  await cp(aofDirectory, backupDirectory, { recursive: true });
  await client.create('/lost');
  const held = await lock(client, '/lock').acquire();
  const expired = waitForState(client, 'expired');
  await server.kill();
  await rm(aofDirectory, { recursive: true });
  if (data === 'stale') await cp(backupDirectory, aofDirectory, { recursive: true });
  await server.start();
  await expired;
  expect([held.isHeld, await client.exists('/lost')]).toEqual([false, undefined]);
  expect((await lock(client, '/lock').acquire()).token).toBeGreaterThan(held.token);
});

test('a remote client cannot resume its session on a rolled-back log, through a server that never saw the loss', async () => {
  const [server, port] = [await startTestRedis(), await allocatePort()];
  const [aofDirectory, backupDirectory] = ['appendonlydir', 'backup'].map((name) => join(server.directory, name));
  const startGateway = async () => {
    const { replica } = await startRedisReplica(createTestClient(server), { maxSessionTimeoutMs: 60_000 });
    const gateway = await serve(replica, { host: '127.0.0.1', port });
    onTestFinished(() => gateway.close());
    return () => gateway.close().then(() => replica.close());
  };
  const stopGateway = await startGateway();
  const client = await connect(`127.0.0.1:${port}`, { sessionTimeoutMs: 40_000 });
  onTestFinished(() => client.close());
  const { id } = client.session;
  await cp(aofDirectory, backupDirectory, { recursive: true });
  await client.create('/lost', '', { ephemeral: true });
  await stopGateway();
  await server.kill();
  await cp(backupDirectory, aofDirectory, { recursive: true });
  await server.start();
  await startGateway();
  await expect.poll(() => client.exists('/lost')).toBeUndefined();
  expect(client.session.id).not.toBe(id);
});

test('the lock of a process that crashed is freed even if only short-lived processes follow', async () => {
  const admin = createTestClient(await startTestRedis());
  const options = { fresh: true, maxSessionTimeoutMs: 3000 };
  const crashed = await startRedisReplica(admin, options);
  await lock(crashed.client, '/lock').acquire();
  await crashed.replica.close();
  const runShortLivedClient = async () => {
    const client = await connect(redis(admin, options));
    return lock(client, '/lock')
      .tryAcquire()
      .finally(() => client.close());
  };
  await expect.poll(runShortLivedClient, { interval: 200, timeout: 25_000 }).toBeDefined();
});

test('a Redis replica that is added to a running log must acknowledge writes', async () => {
  const { primary } = await startPrimaryAndReplica();
  const { replica } = await startRedisReplica(createTestClient(primary), { replicas: 1 });
  const added = await startTestRedis({ replicaof: `${primary.host} ${primary.port}` });
  await primary.waitForReplicas(2);
  added.process.kill('SIGSTOP');
  await expect.poll(() => replica.status).toBe('unavailable');
  await expect(connect(replica, { timeoutMs: 100 })).rejects.toThrow('Only 1 of 2 Redis replicas acknowledged');
});

test('an unsafe CONFIG SET stops a running log until it is reverted', async () => {
  const server = await startTestRedis();
  const { client, replica } = await startRedisReplica(createTestClient(server));
  await server.call('CONFIG', 'SET', 'appendfsync', 'no');
  await expect.poll(() => replica.status).toBe('unavailable');
  await expect(connect(replica, { timeoutMs: 100 })).rejects.toThrow('set appendfsync to always');
  await server.call('CONFIG', 'SET', 'appendfsync', 'always');
  expect(await client.create('/a')).toBe('/a');
});

test('a Redis that is loading its data is reported as the cause', async () => {
  const server = await startTestRedis({
    appendonly: 'no',
    rdbcompression: 'no',
    'key-load-delay': 50_000,
    'loading-process-events-interval-bytes': 1024,
  });
  await server.call('MSET', ...Array.from({ length: 1000 }, (_, n) => [n, 'x'.repeat(1024)]).flat());
  await server.call('SAVE');
  await server.kill();
  const started = server.start();
  await expect.poll(() => server.call('INFO', 'persistence')).toContain('\nloading:1');
  const replica = await startReplica(redis(createTestClient(server), { durability: 'volatile' }));
  onTestFinished(() => replica.close());
  const error = await captureError(connect(replica, { timeoutMs: 100 }));
  await server.call('CONFIG', 'SET', 'key-load-delay', 0);
  await started;
  expect(error.message).toContain('LOADING');
});

test('a process that connects to a restarted Redis reports the recovery delay', async () => {
  const server = await startTestRedis();
  const options = { maxSessionTimeoutMs: 60_000 };
  await (await startRedisReplica(createTestClient(server), options)).replica.close();
  await server.kill();
  await server.start();
  const replica = await startReplica(redis(createTestClient(server), options));
  onTestFinished(() => replica.close());
  await expect(connect(replica, { timeoutMs: 100 })).rejects.toThrow(/has restarted.*No session opens for 60000 ms/);
});

test('a watcher whose subscriber Redis has closed is suspended, and then catches up', async () => {
  const server = await startTestRedis();
  const { client } = await startRedisReplica(createTestClient(server));
  await client.create('/flag', 'old');
  const [states, values] = [recordEmissions(client.state$), recordEmissions(client.watchData('/flag'), getText)];
  await server.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
  await (await startRedisReplica(createTestClient(server))).client.set('/flag', 'new');
  await expect.poll(values.last).toBe('new');
  expect(states.values).toEqual(['connected', 'suspended', 'connected']);
});

test('writes succeed after SCRIPT FLUSH', async () => {
  const server = await startTestRedis();
  const { client } = await startRedisReplica(createTestClient(server));
  await server.call('SCRIPT', 'FLUSH');
  expect(await client.create('/a')).toBe('/a');
});

test('a new process loads a snapshot of many chunks completely', async () => {
  const server = await startTestRedis();
  const { client } = await startRedisReplica(createTestClient(server));
  const createData = (n) => Buffer.alloc(1_000_000, n);
  for (let n = 0; n < 20; n++) await client.create(`/n${n}`, createData(n));
  await expect.poll(() => server.call('LLEN', getLogKey('snapshot'))).toBeGreaterThan(1);
  const newReplica = await startRedisReplica(createTestClient(server));
  for (let n = 0; n < 20; n++) expect((await newReplica.client.get(`/n${n}`)).data.equals(createData(n))).toBe(true);
});

import { runInNewContext } from 'node:vm';
import { connect, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { service } from 'quorate/recipes';
import { serve } from 'quorate/server';
import { expect, test } from 'vitest';
import { createTestCluster } from '../../support/cluster.ts';
import { captureError, recordEmissions } from '../../support/observe.ts';

const matchBadArguments = (text) => ({ code: 'BAD_ARGUMENTS', message: expect.stringContaining(text) });

test.each([
  ['gaurd', (client, held) => client.set('/a', '', { gaurd: held })],
  ['token', (client, held) => client.multi([], { token: held.token })],
  ['path', (client, held) => client.set('/a', '', held)],
  ['must be an object', (client) => client.set('/a', '', 3)],
  ['must be an object', (client) => client.delete('/a', 3)],
  ['verison', (client) => client.delete('/a', { recursive: true, verison: 3 })],
  ['recursive must be', (client) => client.delete('/a', { recursive: 'false' })],
  ['ephemral', (client) => client.create('/b', '', { ephemral: true })],
  ['ephemral', (client) => client.createWithStat('/b', '', { parents: true, ephemral: true })],
  ['parents must be', (client) => client.create('/b/c', '', { parents: 'containers' })],
  ['aversion', (client) => client.setAcl('/a', [], { aversion: 3 })],
  ['verison', (client) => client.multi([{ op: 'check', path: '/a', verison: 3 }])],
  ['guard', (client, held) => client.multi([{ op: 'set', path: '/a', data: '', guard: held }])],
  ['ephemral', (client) => client.multi([{ op: 'create', path: '/b', ephemral: true }])],
  ['ttlMs must be', (client) => client.create('/b', '', { ttlMs: 0 })],
  ['ttlMs must be', (client) => client.create('/b', '', { ttlMs: 2 ** 40 })],
  ['neither ephemeral', (client) => client.create('/b', '', { ttlMs: 1, ephemeral: true })],
  ['op must be', (client) => client.multi([null])],
  ['op must be', (client) => client.multiRead([{ op: 'exists', path: '/a' }])],
  ['an array', (client) => client.multiRead('/a')],
  ['a user', (client) => client.addAuth('ada:secret')],
  ['a user', (client) => client.addAuth(null)],
  ['either members', (client) => client.reconfig({})],
  ['either members', (client) => client.reconfig({ leaving: [1], members: ['server.2=h:1:2'] })],
  ['as in zoo.cfg', (client) => client.reconfig({ joining: ['h:1:2'] })],
  ['bigint', (client) => client.reconfig({ leaving: [1], version: 3 })],
  ['watch', (client) => client.get('/a', { watch: true })],
  ['timeout', (client) => client.exists('/a', { timeout: 5 })],
  ['recursive', (client) => client.children('/a', { recursive: true })],
  ['timeout', (client) => client.sync('/', { timeout: 5 })],
  ['guard', (client, held) => client.multiRead([], { guard: held })],
  ['guard', (client, held) => client.setAcl('/a', [], { guard: held })],
  ['timeout', (client) => client.within('/a', { timeout: 5 }, (signal) => client.get('/a', { signal }))],
  ['keepUntilRelease', (client) => client.hold('/a', { keepUntilRelease: true })],
])('a call with an invalid option is rejected without being sent: %s (%#)', async (text, call) => {
  const { cluster, clients, run } = await createTestCluster(1);
  const [client] = clients;
  const held = await run(client.hold(await run(client.create('/a', '', { ephemeral: true }))));
  const requests = cluster.recordRequests(client);
  expect(await run(captureError(call(client, held)))).toMatchObject(matchBadArguments(text));
  expect(requests).toEqual([]);
});

test('null in place of options is rejected by every method', async () => {
  const { clients, run } = await createTestCluster(1);
  const [client] = clients;
  const pathMethods = 'get exists children delete getAcl sync hold countDescendants ephemerals hasWatch'.split(' ');
  const calls = [
    ...pathMethods.map((method) => client[method]('/a', null)),
    ...['create', 'createWithStat', 'set'].map((method) => client[method]('/a', '', null)),
    ...['multi', 'multiRead'].map((method) => client[method]([], null)),
    client.setAcl('/a', [], null),
    client.whoAmI(null),
    client.addAuth({ user: 'ada', password: '' }, null),
    client.reconfig(null),
    client.reconfig({ leaving: [1] }, null),
    client.within('/a', null, async () => {}),
    connect(memory(), null),
    startReplica(memory(), null),
  ];
  const errors = [
    ...(await run(Promise.all(calls.map(captureError)))),
    recordEmissions(client.events('/', null)).error,
  ];
  expect(errors).toMatchObject(errors.map(() => matchBadArguments('must be an object')));
});

test('events with an unknown option emits an error', async () => {
  const { clients } = await createTestCluster(1);
  expect(recordEmissions(clients[0].events('/', { recursively: true })).error).toMatchObject(
    matchBadArguments('recursively'),
  );
});

test('connect, startReplica and serve name an unknown option, and never quote its value', async () => {
  const error = await captureError(connect(memory(), { password: 'hunter2' }));
  expect(error).toMatchObject(matchBadArguments('password'));
  expect(error.message).not.toContain('hunter2');
  expect(await captureError(connect(memory(), { sesionTimeoutMs: 500 }))).toMatchObject(
    matchBadArguments('sessionTimeoutMs'),
  );
  expect(await captureError(startReplica(memory(), { maxTreeSize: 1 }))).toMatchObject(
    matchBadArguments('maxTreeSize'),
  );
  const replica = await startReplica(memory());
  expect(await captureError(serve(replica, { port: 0, maxConns: 1 }))).toMatchObject(matchBadArguments('maxConns'));
  expect(await captureError(serve(replica, { port: 0, fourLetterWords: true }))).toMatchObject(
    matchBadArguments('an array'),
  );
  await replica.close();
});

test.each([true, () => {}, { info() {}, warn() {}, error() {} }])(
  'a logger that lacks a method is rejected at start-up, not when it is first used (%#)',
  async (logger) => {
    expect(await captureError(connect(memory(), { logger, timeoutMs: 1000 }))).toMatchObject(
      matchBadArguments('logger must'),
    );
    expect(await captureError(startReplica(memory(), { logger }))).toMatchObject(matchBadArguments('logger must'));
  },
);

test('a write whose guard is undefined, as from a failed tryAcquire, is rejected', async () => {
  const { clients, run } = await createTestCluster(1);
  const [client] = clients;
  const guard = undefined;
  const calls = [
    client.set('/', '', { guard }),
    client.create('/a', '', { guard }),
    client.create('/b/c', '', { guard, parents: true }),
    client.delete('/a', { guard }),
    client.delete('/b', { guard, recursive: true }),
    client.multi([], { guard }),
  ];
  expect(await run(Promise.all(calls.map(captureError)))).toMatchObject(
    calls.map(() => matchBadArguments('guard is undefined')),
  );
});

test("bytes from another realm, as in a test runner's sandbox, are accepted as data", async () => {
  const { clients, run } = await createTestCluster(1);
  await run(clients[0].create('/a', runInNewContext('Uint8Array.of(1, 255)')));
  expect([...(await run(clients[0].get('/a'))).data]).toEqual([1, 255]);
});

test('a service rejects an instance that is not an object', async () => {
  const { clients } = await createTestCluster(1);
  expect(await captureError(service(clients[0], '/s').register())).toMatchObject(
    matchBadArguments('must be an object'),
  );
});

import { getEventListeners } from 'node:events';
import { lock } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { createTestCluster, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { captureError, waitForState, recordEmissions } from '../../support/observe.ts';

async function createSingleClient() {
  const { cluster, clients, run } = await createTestCluster(1);
  const [client] = clients;
  /** Drops the connection with all messages in flight, and allows the client to reconnect. */
  const resetConnection = () => {
    cluster.disconnect(client);
    cluster.heal(client);
  };
  return { cluster, client, run, resetConnection };
}

test('invalid arguments reject, and nothing is sent', async () => {
  const { cluster, client } = await createSingleClient();
  const requests = cluster.recordRequests(client);
  const calls = [
    ...['', 'a', '/a/', '/a//b', '/a/..', '/\0', '/🙂', `/${'x'.repeat(5000)}`, undefined, 5].flatMap((path) => [
      client.get(path),
      client.create(path, '', { parents: true }),
      client.delete(path, { recursive: true }),
      (async () => lock(client, path).acquire())(),
    ]),
    client.set('/', { a: 1 }),
    client.set('/'),
    client.set('/', '', { version: 1.5 }),
    client.set('/', '', { version: 2 ** 32 - 1 }),
    client.set('/', '', { guard: Promise.resolve() }),
    client.get('/', { timeoutMs: -1 }),
    client.get('/', { guard: { path: '/', isHeld: true } }),
    client.create('/a', '', { container: true, ephemeral: true }),
    client.setAcl('/', 'world:anyone'),
    client.multi({ op: 'check', path: '/' }),
    client.multi([{ op: 'get', path: '/' }]),
    lock(client, '/lock').run(),
  ];
  expect((await Promise.all(calls.map(captureError))).map(({ code }) => code)).toEqual(
    calls.map(() => 'BAD_ARGUMENTS'),
  );
  const oversizedCalls = [
    client.multi(Array(10_001).fill({ op: 'check', path: '/' })),
    client.multi(Array(2).fill({ op: 'set', path: '/', data: 'é'.repeat(300_000) })),
  ];
  for (const error of await Promise.all(oversizedCalls.map(captureError))) expect(error.code).toBe('REQUEST_TOO_LARGE');
  expect(requests).toEqual([]);
});

test('the request queue is bounded, and the accepted requests are still sent', async () => {
  const { cluster, client, run } = await createSingleClient();
  cluster.disconnect(client);
  await run(waitForState(client, 'suspended'));
  const data = 'x'.repeat(1_000_000);
  const failingCheck = { op: 'check', path: '/missing' };
  const calls = Array.from({ length: 268 }, () => client.multi([failingCheck, { op: 'set', path: '/', data }]));
  await expect(client.set('/', data)).rejects.toMatchObject({ code: 'THROTTLED' });
  cluster.heal();
  expect(new Set((await run(Promise.all(calls.map(captureError)))).map(({ code }) => code))).toEqual(
    new Set(['NO_NODE']),
  );
});

test('a write never overtakes one whose outcome is unknown', async () => {
  const { cluster, client, run, resetConnection } = await createSingleClient();
  cluster.partition(client);
  const writes = Array.from({ length: 1001 }, (_, index) => captureError(client.create(`/${index}`)));
  resetConnection();
  const codes = (await run(Promise.all(writes))).map(({ code }) => code);
  expect(codes).toEqual([...Array(1000).fill('OUTCOME_UNKNOWN'), 'CONNECTION_LOSS']);
  expect(await run(client.children('/'))).toEqual(['zookeeper']);
});

test('a read fails after repeated connection loss', async () => {
  const { cluster, client, run, resetConnection } = await createSingleClient();
  let read;
  recordEmissions(client.state$, (state) => {
    if (state !== 'connected') return;
    cluster.partition(client);
    read ??= captureError(client.get('/'));
    resetConnection();
  });
  expect(await run(read)).toMatchObject({ code: 'CONNECTION_LOSS' });
});

test('requests share one listener on a signal, and leak no listener or timer', async () => {
  const { cluster, client, run } = await createSingleClient();
  const { signal } = new AbortController();
  const timerCount = cluster.leftovers().timers;
  const calls = Array.from({ length: 50 }, () => client.set('/', '', { signal, timeoutMs: SESSION_TIMEOUT_MS }));
  expect(getEventListeners(signal, 'abort')).toHaveLength(1);
  await run(Promise.all(calls));
  expect([getEventListeners(signal, 'abort').length, cluster.leftovers().timers]).toEqual([0, timerCount]);
});

test.each(['heal', 'partition', 'disconnect', 'expire'])(
  'close finishes in bounded time and leaks no timer (%s)',
  async (fault) => {
    const { cluster, client, run } = await createSingleClient();
    await run(lock(client, '/lock').acquire());
    const pendingCalls = [lock(client, '/lock').acquire({ timeoutMs: 9 * SESSION_TIMEOUT_MS })].map(captureError);
    recordEmissions(client.watchTree('/'));
    await cluster[fault](client);
    await cluster.advance(100);
    pendingCalls.push(captureError(client.get('/', { timeoutMs: 9 * SESSION_TIMEOUT_MS })));
    await run(Promise.all([client.close(), ...pendingCalls]), 3000);
    expect(cluster.leftovers().timers).toBe(0);
  },
);

test.each(['suspended', 'expired'])(
  'a state listener may close the client when it becomes %s',
  async (closingState) => {
    const { cluster, client } = await createSingleClient();
    const states = recordEmissions(client.state$);
    recordEmissions(client.state$, (state) => (state === closingState || state === 'closed') && client.close());
    cluster.disconnect(client);
    await cluster.advance(2 * SESSION_TIMEOUT_MS);
    cluster.heal();
    await cluster.advance(SESSION_TIMEOUT_MS);
    expect(states.values.slice(-2)).toEqual([closingState, 'closed']);
    expect(cluster.leftovers().timers).toBe(0);
  },
);

test('an idle session does not expire', async () => {
  const { cluster, client } = await createSingleClient();
  const states = recordEmissions(client.state$);
  await cluster.advance(20 * SESSION_TIMEOUT_MS);
  expect(states.values).toEqual(['connected']);
});

test('a client whose servers have lost their data opens a new session', async () => {
  const { cluster, client, run } = await createSingleClient();
  await run(client.create('/old'));
  const emissions = recordEmissions(client.watchChildren('/'));
  await cluster.stop();
  await cluster.start({ empty: true });
  await run(waitForState(client, 'expired'));
  await run(waitForState(client, 'connected'));
  expect(emissions.last()).toEqual(['zookeeper']);
});

test('with allowOffline, requests time out while offline, and a session opens once a server is up', async () => {
  const { cluster, run } = await createSingleClient();
  await cluster.stop();
  const client = await cluster.connect({ allowOffline: true, timeoutMs: 500 });
  const [states, emissions] = [recordEmissions(client.state$), recordEmissions(client.watchChildren('/'))];
  expect(await run(captureError(client.get('/')), SESSION_TIMEOUT_MS)).toMatchObject({ code: 'CONNECTION_LOSS' });
  const holdPromise = lock(client, '/lock').acquire();
  await cluster.start();
  expect((await run(holdPromise)).isHeld).toBe(true);
  expect([states.values, emissions.values[0]]).toEqual([['suspended', 'connected'], ['zookeeper']]);
});

test('a read is never resent after a later write, whose effect it might see', async () => {
  const { cluster, client, run, resetConnection } = await createSingleClient();
  await run(client.create('/a', 'old'));
  cluster.partition(client, { oneWay: true });
  const calls = [client.get('/a'), client.sync(), client.set('/a', 'new'), client.get('/a')].map(captureError);
  await cluster.advance(10);
  resetConnection();
  const [earlierRead, sync, write, laterRead] = await run(Promise.all(calls));
  expect([earlierRead.code, sync.code, write.code]).toEqual(['CONNECTION_LOSS', 'DID_NOT_FAIL', 'OUTCOME_UNKNOWN']);
  expect(laterRead.value.data.toString()).toBe('new');
});

import { lock } from 'quorate/recipes';
import { testCluster } from 'quorate/testing';
import { expect, test } from 'vitest';
import { createTestCluster, expectNoLeaks, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { captureError, waitForState, recordEmissions, getText } from '../../support/observe.ts';
import { runWithFaults } from '../../support/random-faults.ts';

async function startTwoClients(options) {
  const { cluster, clients, run } = await createTestCluster(2, options);
  const [client, otherClient] = clients;
  return { cluster, run, client, otherClient, states: recordEmissions(client.state$).values };
}

test('a short partition delays a call and loses nothing', async () => {
  const { cluster, run, client, otherClient, states } = await startTwoClients();
  cluster.partition(client);
  const creating = client.create('/a');
  await cluster.advance(SESSION_TIMEOUT_MS / 3);
  expect(await run(otherClient.exists('/a'))).toBeUndefined();
  cluster.heal();
  expect([await run(creating), states]).toEqual(['/a', ['connected']]);
});

test.each([false, true])('a long partition is detected by timeout (oneWay: %s)', async (oneWay) => {
  const { cluster, run, client, otherClient } = await startTwoClients();
  cluster.partition(client, { oneWay });
  expect(await run(captureError(client.create('/a')))).toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  expect(cluster.clock.monotonicMs()).toBe((2 * SESSION_TIMEOUT_MS) / 3);
  cluster.heal(client);
  await run(waitForState(client, 'connected'));
  expect((await run(otherClient.exists('/a'))) !== undefined).toBe(oneWay);
});

test('a disconnection is detected immediately, and lasts until heal', async () => {
  const { cluster, client, states } = await startTwoClients();
  cluster.disconnect(client);
  await cluster.advance(SESSION_TIMEOUT_MS / 3);
  expect(states).toEqual(['connected', 'suspended']);
  cluster.heal(client);
  await cluster.advance(SESSION_TIMEOUT_MS / 3);
  expect(states).toEqual(['connected', 'suspended', 'connected']);
});

test('a resumed client runs its overdue timers before it reads its input', async () => {
  const { cluster, run, client, otherClient } = await startTwoClients();
  const log = [];
  client.watchData('/a').subscribe((znode) => znode && log.push(getText(znode)));
  await cluster.advance();
  cluster.pause(client);
  await run(otherClient.create('/a', 'input'));
  client.runtime.clock.after(100, () => log.push('timer'));
  await cluster.advance(SESSION_TIMEOUT_MS / 3);
  cluster.resume(client);
  log.push('statement');
  await cluster.advance();
  expect(log).toEqual(['statement', 'timer', 'input']);
});

test("expire deletes only that client's ephemerals, and the client gets a new session", async () => {
  const { cluster, run, client, otherClient } = await startTwoClients();
  await run(
    Promise.all([client.create('/a', '', { ephemeral: true }), otherClient.create('/b', '', { ephemeral: true })]),
  );
  const { session } = client;
  await cluster.expire(client);
  expect([session.signal.aborted, client.session.signal.aborted]).toEqual([true, false]);
  expect(cluster.leftovers()).toMatchObject({ znodes: ['/b'], sessions: 2 });
});

test('dropNextReply drops only the reply to the next call, or to the next matching request', async () => {
  const { cluster, run, client } = await startTwoClients();
  await run(lock(client, '/lock').acquire());
  const dropped = cluster.dropNextReply(client);
  await cluster.advance(SESSION_TIMEOUT_MS);
  const getCreateErrorCode = async (path) => (await run(captureError(client.create(path)))).code;
  expect(await getCreateErrorCode('/a')).toBe('OUTCOME_UNKNOWN');
  await dropped;
  void cluster.dropNextReply(client, ({ path }) => path === '/c');
  expect([await getCreateErrorCode('/b'), await getCreateErrorCode('/c'), await getCreateErrorCode('/c')]).toEqual([
    'DID_NOT_FAIL',
    'OUTCOME_UNKNOWN',
    'NODE_EXISTS',
  ]);
});

test('a stopped cluster keeps its data, and its clients reconnect after start', async () => {
  const { cluster, run, client, states } = await startTwoClients();
  await run(client.create('/a', 'kept'));
  await cluster.stop();
  await expect(cluster.connect({ timeoutMs: 3 * SESSION_TIMEOUT_MS })).rejects.toMatchObject({
    name: 'ConnectFailedError',
  });
  await expect(cluster.expire(client)).rejects.toMatchObject({ code: 'BAD_ARGUMENTS' });
  await cluster.start();
  await run(waitForState(client, 'connected'));
  expect(states).toEqual(['connected', 'suspended', 'expired', 'connected']);
  expect(getText(await run(client.get('/a')))).toBe('kept');
});

test.each([
  ['znode', (client) => client.create('/a', '', { ephemeral: true })],
  ['watch', (client) => client.watchData('/a').subscribe()],
  ['timer', (client) => client.runtime.clock.after(100 * SESSION_TIMEOUT_MS, () => {})],
])('a leaked %s is detected', async (_kind, leak) => {
  const { cluster, client } = await startTwoClients();
  leak(client);
  await expect(expectNoLeaks(cluster)).rejects.toMatchObject({ name: 'AssertionError' });
});

test('invalid arguments are rejected with a descriptive error', async () => {
  const { cluster, run } = await startTwoClients();
  const foreignClient = await (await testCluster()).connect();
  expect(() => cluster.pause(foreignClient)).toThrow('not created by this cluster');
  await expect(cluster.advance(NaN)).rejects.toMatchObject({ code: 'BAD_ARGUMENTS' });
  await expect(testCluster({ seed: 0.5 })).rejects.toMatchObject({ code: 'BAD_ARGUMENTS' });
  await expect(testCluster({ latencyMs: 5 })).rejects.toThrow('no option "latencyMs"');
  await expect(cluster.start({ wiped: true })).rejects.toThrow('no option "wiped"');
  expect(() => cluster.partition(cluster.clients[0], { oneway: true })).toThrow('no option "oneway"');
  await expect(run(new Promise(() => {}), SESSION_TIMEOUT_MS)).rejects.toThrow('did not settle within');
});

test('random faults take effect, leak nothing, and replay exactly for a seed', async () => {
  const recordHistory = async (seed) => {
    const { cluster } = await createTestCluster(3, { seed, maxLatencyMs: 20 });
    const log = [];
    const work = async (client, index) => {
      // Longer than a lease, so that a fault during the task can end the hold.
      const task = () => cluster.sleep(SESSION_TIMEOUT_MS, client);
      const { code } = await captureError(lock(client, '/a/lock').run(task));
      log.push([index, code, cluster.clock.monotonicMs()]);
    };
    await runWithFaults(cluster, { seed, work });
    await expectNoLeaks(cluster);
    return log;
  };
  const first = await recordHistory(1);
  expect(first.map(([, code]) => code)).toEqual(
    expect.arrayContaining(['DID_NOT_FAIL', 'HOLD_LOST', 'SESSION_EXPIRED']),
  );
  expect(await recordHistory(1)).toEqual(first);
  expect(await recordHistory(2)).not.toEqual(first);
});

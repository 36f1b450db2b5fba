import { lock } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { MAX_ENTRY_BYTES } from '../../../src/replication/adapter.ts';
import { SimulatedProcess } from '../simulation.ts';
import { connectThroughProxy } from '../../support/connect-through-proxy.ts';
import { captureError } from '../../support/observe.ts';
import { create, exists, get, set } from '../../support/requests.ts';
import {
  connectClient,
  createNumberedPaths,
  createZnodes,
  expectPathsOnAll,
  getCommittedCommands,
  getPaths,
  getZnode,
  restartAll,
  runUntilSettled,
  startEnsemble,
} from './support.ts';

const TIMEOUT_MS = 1000;
const HOUR_MS = 3_600_000;
const LONG_PEER_TIMEOUTS = { options: { silenceTimeoutMs: 10 * TIMEOUT_MS, syncTimeoutMs: 20 * TIMEOUT_MS } };
const getExpireCommands = (cluster) => getCommittedCommands(cluster).filter(({ kind }) => kind === 'expire');

async function connectEphemeralOwner(path, server) {
  const client = await server.cluster.connect(server, { timeoutMs: TIMEOUT_MS });
  await client.call(create(path, { lifetime: 'ephemeral' }));
  return client;
}

test('a leader that resumes from a long fsync with every timer overdue does not expire a session that moved', async () => {
  const { cluster, simulation, a, b, c } = await startEnsemble();
  const client = await connectEphemeralOwner('/mine', a);
  a.disk.hangsUntilMs = simulation.nowMs + 3 * TIMEOUT_MS;
  client.send(set('/mine', 'x'));
  await simulation.run(5);
  a.pause(3 * TIMEOUT_MS);
  await simulation.waitUntil('another server leads', () => b.isLeading || c.isLeading);
  await cluster.waitForConvergence([b, c]);
  expect(await client.moveTo(b)).toBe(true);
  expect(a.isLeading).toBe(true);

  await simulation.run(5 * TIMEOUT_MS);
  await cluster.waitForConvergence();
  expect([a.isLeading, client.isConnected, getExpireCommands(cluster)]).toEqual([false, true, []]);
  expectPathsOnAll([a, b, c], ['/mine']);
});

test('a leader whose fsync hangs applies no renewals, and its expire command for a session that moved is rejected', async () => {
  const { cluster, simulation, a, b, c } = await startEnsemble({ options: { silenceTimeoutMs: 2 * TIMEOUT_MS } });
  const client = await connectEphemeralOwner('/mine', a);
  a.disk.hangsUntilMs = simulation.nowMs + 4 * TIMEOUT_MS;
  expect(await client.moveTo(b)).toBe(true);
  await simulation.waitUntil('another server leads', () => b.isLeading || c.isLeading);
  await cluster.waitForConvergence([b, c]);
  expect(await client.moveTo(b)).toBe(true);

  await simulation.run(4 * TIMEOUT_MS);
  await cluster.waitForConvergence();
  expect(getExpireCommands(cluster)).toMatchObject([{ outcome: { kind: 'error' } }]);
  expectPathsOnAll([a, b, c], ['/mine']);
});

test('an ephemeral create that commits just after its session expires leaves no orphan znode', async () => {
  const { cluster, simulation, network, a, b, c } = await startEnsemble();
  const client = await connectEphemeralOwner('/mine', b);
  await cluster.waitForConvergence();
  client.isPingDisabled = true;
  // The client's server must be the last to apply the expiry.
  b.disk.latencyMs = 50;
  await simulation.waitUntil('the leader expires the session', () => !getZnode(a, '/mine'));
  network.block(a.id, b.id);
  const call = client.send(create('/orphan', { lifetime: 'ephemeral' }));
  await simulation.waitUntil('the create commits', () => call.logIndex !== undefined);
  expect(getCommittedCommands(cluster).slice(-2)).toMatchObject([
    { kind: 'expire' },
    { request: { path: '/orphan' }, outcome: { code: 'SESSION_EXPIRED' } },
  ]);

  network.heal();
  await cluster.waitForConvergence();
  expect(client.hasExpired).toBe(true);
  expectPathsOnAll([a, b, c], []);
});

test("a write from a session's previous server is rejected if it reaches the leader after the move", async () => {
  const { cluster, simulation, network, a, b, c } = await startEnsemble();
  const client = await connectClient(b);
  await client.call(create('/x'));
  network.block(b.id, a.id);
  const stale = client.send(set('/x', 'stale'));
  await simulation.run(5);
  expect(await client.moveTo(c)).toBe(true);
  await client.call(set('/x', 'fresh'));

  network.heal();
  await simulation.waitUntil('the first write commits', () => stale.logIndex !== undefined);
  await cluster.waitForConvergence();
  expect(getCommittedCommands(cluster).at(-1)).toMatchObject({
    request: { data: 'stale' },
    outcome: { code: 'SESSION_MOVED' },
  });
  expect([a, b, c].map((server) => getZnode(server, '/x').data)).toEqual(['fresh', 'fresh', 'fresh']);
});

test("a server does not serve a client until it has applied the client's last seen zxid", async () => {
  const { cluster, simulation, network, a, b } = await startEnsemble();
  const client = await connectClient(a);
  await cluster.waitForConvergence();
  network.block(a.id, b.id);
  await client.call(create('/seen'));
  client.attach(b);
  expect(await simulation.run(200, () => client.isConnected)).toBe(false);
  expect([b.isServing, getPaths(b)]).toEqual([true, []]);

  network.heal();
  await simulation.waitUntil('the client is connected', () => client.isConnected);
  expect(await client.call(get('/seen'))).toMatchObject({ kind: 'data' });
});

test('a session whose ephemeral paths exceed the entry limit expires with a small entry, and all servers can restart', async () => {
  const { cluster, simulation, a, b, c } = await startEnsemble({
    options: { snapshotAfterBytes: 1e9 },
    limits: { segmentBytes: 2048 },
  });
  const client = await connectEphemeralOwner('/mine', a);
  const paths = createNumberedPaths(530, `/${'x'.repeat(4000)}`);
  for (const path of paths) client.send(create(path, { lifetime: 'ephemeral' }));
  await client.call(exists('/'));
  expect(getPaths(a).join('').length).toBeGreaterThan(MAX_ENTRY_BYTES);

  client.isPingDisabled = true;
  await simulation.waitUntil('the session expires', () => client.hasExpired);
  expect(getExpireCommands(cluster).map(({ size }) => size < 100)).toEqual([true]);
  await restartAll(cluster);
  expectPathsOnAll([a, b, c], []);
});

test.each([
  ['forward', HOUR_MS],
  ['back', -HOUR_MS],
])("a leader's wall clock that jumps an hour %s expires no session early or late", async (_, skewMs) => {
  const { cluster, simulation, a, b, c } = await startEnsemble();
  const [live, idle] = [await connectEphemeralOwner('/live', b), await connectEphemeralOwner('/idle', c)];
  const startMs = simulation.nowMs;
  idle.isPingDisabled = true;
  await simulation.run(TIMEOUT_MS / 2);
  a.skewMs = skewMs;
  await createZnodes(b, ['/stamped']);
  await simulation.waitUntil('the idle session expires', () => idle.hasExpired);
  expect(simulation.nowMs - startMs).toBeGreaterThanOrEqual(TIMEOUT_MS);
  expect(simulation.nowMs - startMs).toBeLessThan(1.25 * TIMEOUT_MS);

  await simulation.run(3 * TIMEOUT_MS);
  await cluster.waitForConvergence();
  expect(live.isConnected).toBe(true);
  expectPathsOnAll([a, b, c], ['/live', '/stamped']);
  const [timeMs, ...others] = [a, b, c].map((server) => getZnode(server, '/stamped').created.timeMs);
  expect(others).toEqual([timeMs, timeMs]);
  expect(timeMs - getZnode(a, '/live').created.timeMs).toBeCloseTo(skewMs, -4);
});

test.each([
  ["the leader's event loop", ({ a }) => a.pause(5 * TIMEOUT_MS)],
  ['every event loop', ({ simulation }) => simulation.clock.stall(20 * TIMEOUT_MS)],
])('a stall of %s causes no session expiry and no election', async (_, stall) => {
  const ensemble = await startEnsemble(LONG_PEER_TIMEOUTS);
  const { cluster, simulation, a, b, c, getSent } = ensemble;
  const client = await connectEphemeralOwner('/mine', a);
  await simulation.run(TIMEOUT_MS / 2);
  stall(ensemble);
  await simulation.run(8 * TIMEOUT_MS);
  expect([client.isConnected, getExpireCommands(cluster), getSent('notification')]).toEqual([true, [], []]);
  expectPathsOnAll([a, b, c], ['/mine']);
});

test('when a lock holder and a waiter both pause past their session timeouts, neither holds the lock and the old fencing token is lower', async () => {
  const { simulation, a, b, c } = await startEnsemble();
  const connectProcess = async (server) => {
    const process = new SimulatedProcess(simulation);
    const runtime = { clock: process.createClock(() => 0), random: simulation.random };
    return {
      process,
      ...(await runUntilSettled(
        simulation,
        connectThroughProxy(server.replica, { sessionTimeoutMs: TIMEOUT_MS, runtime }),
      )),
    };
  };
  const [holder, waiter, contender] = [await connectProcess(a), await connectProcess(b), await connectProcess(c)];
  const held = await runUntilSettled(simulation, lock(holder.client, '/lock').acquire());
  const waiterError = captureError(lock(waiter.client, '/lock').acquire());
  await simulation.waitUntil('the waiter creates its lock node', () => getZnode(a, '/lock').children.size === 2);
  for (const { process, proxy } of [holder, waiter]) {
    process.pausedUntilMs = simulation.nowMs + 3 * TIMEOUT_MS;
    proxy.partition();
  }
  const next = await runUntilSettled(simulation, lock(contender.client, '/lock').acquire());
  expect([holder.process.isPaused, held.isHeld]).toEqual([true, false]);

  await simulation.waitUntil('both processes resume', () => !holder.process.isPaused);
  for (const { proxy } of [holder, waiter]) proxy.heal();
  const staleWrite = captureError(holder.client.set('/', 'stale', { guard: held }));
  expect(await runUntilSettled(simulation, staleWrite)).toMatchObject({ code: 'HOLD_LOST' });
  expect(await runUntilSettled(simulation, waiterError)).toMatchObject({ code: 'SESSION_EXPIRED' });
  expect([next.isHeld, next.token > held.token]).toEqual([true, true]);
});

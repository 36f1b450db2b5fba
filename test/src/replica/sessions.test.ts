import { expect, test } from 'vitest';
import { joinZxid } from '../../../src/model/zxid.ts';
import { create, exists, get, multi, remove, set } from '../../support/requests.ts';
import { startCluster } from './harness.ts';

const TIMEOUT_MS = 6000;
const createEphemeral = (path) => create(path, { lifetime: 'ephemeral' });

test('an idle session expires after its timeout, not before, and its ephemerals are deleted', async () => {
  const { clock, open, leader, follower } = await startCluster();
  const owner = await open(follower);
  await owner.send(createEphemeral('/e'));
  await clock.advance(TIMEOUT_MS - 1);
  expect(leader.tree.nodes.has('/e')).toBe(true);
  await clock.advance(TIMEOUT_MS / 8);
  expect(leader.tree.nodes.has('/e')).toBe(false);
  expect(owner.closed).toMatchObject({ expired: true });
  expect((await open(leader, owner.grant)).closed).toMatchObject({ expired: true });
});

test('a session that only reads from a follower stays alive, including across a leader change', async () => {
  const { log, open, follower } = await startCluster();
  const reader = await open(follower);
  await reader.send(createEphemeral('/e'));
  await reader.keepAlive(3 * TIMEOUT_MS, get('/e'));
  log.members[0].sink.onStatus('unavailable');
  log.members[1].sink.onStatus('leading');
  await reader.keepAlive(3 * TIMEOUT_MS, get('/e'));
  expect([reader.closed, follower.tree.nodes.has('/e')]).toEqual([undefined, true]);
});

test('the timeout runs from the last request, even one made just before the connection dropped', async () => {
  const { clock, open, leader } = await startCluster();
  const client = await open();
  await clock.advance(TIMEOUT_MS / 2);
  await client.send(get('/'));
  client.connection.close();
  await clock.advance(TIMEOUT_MS - 1);
  expect(leader.tree.sessions.size).toBe(1);
});

test('a new leader gives every session a full timeout', async () => {
  const { clock, log, open, follower } = await startCluster();
  (await open()).connection.close();
  await clock.advance(TIMEOUT_MS * 0.9);
  log.members[0].sink.onStatus('following');
  log.members[1].sink.onStatus('leading');
  await clock.advance(TIMEOUT_MS - 1);
  expect(follower.tree.sessions.size).toBe(1);
  await clock.advance(TIMEOUT_MS / 8);
  expect(follower.tree.sessions.size).toBe(0);
});

test('neither a stall nor a jump of the wall clock expires a session', async () => {
  const { clock, open } = await startCluster();
  const client = await open();
  await client.keepAlive(TIMEOUT_MS);
  clock.stall(10 * TIMEOUT_MS);
  clock.stepWallClock(3_600_000);
  await clock.advance();
  await client.keepAlive(2 * TIMEOUT_MS);
  expect(client.closed).toBeUndefined();
});

test('an expiry proposed by a leader that has not applied the latest renewals has no effect', async () => {
  const { log, open, flushLog, follower } = await startCluster();
  const client = await open(follower);
  Object.assign(log.members[0], { isDeliveryPaused: true, isCommitPaused: true });
  await client.keepAlive(2 * TIMEOUT_MS);
  expect(log.members[0].pendingEntries).toHaveLength(1);
  log.members[0].isCommitPaused = false;
  await flushLog();
  expect([client.closed, follower.tree.sessions.size]).toEqual([undefined, 1]);
});

test('a replica whose renewals do not commit closes the connection within two thirds of the timeout', async () => {
  const { clock, log, open, follower } = await startCluster();
  const client = await open(follower);
  await client.keepAlive(TIMEOUT_MS);
  await client.send(set('/', 'last write'));
  log.members[1].isDeliveryPaused = true;
  await clock.advance(TIMEOUT_MS / 3);
  await client.keepAlive(TIMEOUT_MS / 3);
  expect(client.closed).toEqual({
    reason: `No renewal of session 0x${client.grant.sessionId.toString(16)} committed for 3,600 ms (session timeout 6,000 ms)`,
    expired: false,
  });
});

test('a client that is idle for most of its timeout is not disconnected', async () => {
  const { clock, open } = await startCluster();
  const client = await open();
  for (let round = 0; round < 3; round++) {
    await clock.advance(TIMEOUT_MS * 0.9);
    expect(await client.send({ op: 'ping' })).toEqual(['ping: ok']);
  }
});

test('an in-flight write from the old connection is rejected once the session has moved', async () => {
  const { log, open, flushLog, leader, follower } = await startCluster();
  const oldConnection = await open(follower);
  await oldConnection.send(create('/a'));
  log.members[1].isCommitPaused = true;
  await oldConnection.send(set('/a', 'stale'));
  const newConnection = await open(leader, oldConnection.grant);
  await newConnection.send(set('/a', 'fresh'));
  log.members[1].isCommitPaused = false;
  await flushLog();
  expect(await newConnection.send(get('/a'))).toEqual(['get /a: fresh']);
  expect(oldConnection.closed).toMatchObject({ expired: false });
});

test('resuming with a wrong password or an unknown id fails, and leaves the owner connected', async () => {
  const { open, leader } = await startCluster();
  const owner = await open();
  for (const invalidFields of [
    { password: new Uint8Array(16) },
    { password: new Uint8Array(0) },
    { sessionId: -(2n ** 63n) },
  ]) {
    expect((await open(leader, { ...owner.grant, ...invalidFields })).closed).toMatchObject({ expired: true });
  }
  expect(await owner.send(set('/', 'x'))).toEqual(['set /: ok']);
});

test('the log never contains a password', async () => {
  const { log, open, follower } = await startCluster();
  const { grant } = await open();
  const resumed = await open(follower, grant);
  await resumed.send({ op: 'auth', scheme: 'digest', credentials: 'user:opensesame' }, set('/', 'x'));
  const logged = Buffer.concat(log.batches.flatMap(({ entries }) => entries));
  expect([logged.includes(grant.password), logged.includes('opensesame'), logged.includes('user:')]).toEqual([
    false,
    false,
    true,
  ]);
});

test('a replica that is behind serves a client only once it has caught up', async () => {
  const { log, open, flushLog, follower } = await startCluster();
  const first = await open();
  log.members[1].isDeliveryPaused = true;
  await first.send(create('/a'));
  const lastZxidSeen = joinZxid(first.zxid.epoch, first.zxid.counter);
  expect((await open(follower, { lastZxidSeen })).closed.reason).toContain('behind');
  const resumed = await open(follower, { ...first.grant, lastZxidSeen });
  expect(resumed.grant).toBeUndefined();
  log.members[1].isDeliveryPaused = false;
  await flushLog();
  expect(await resumed.send(exists('/a'))).toEqual(['exists /a: ok']);
});

test('the timeout is clamped again at each resume', async () => {
  const { open, leader } = await startCluster({ minSessionTimeoutMs: 1000, maxSessionTimeoutMs: 5000 });
  const { grant } = await open(leader, { timeoutMs: -1 });
  expect(grant.timeoutMs).toBe(1000);
  expect((await open(leader, { ...grant, timeoutMs: 60_000 })).grant.timeoutMs).toBe(5000);
});

test('a resume never shortens the timeout, which a client that misses the reply still relies on', async () => {
  const { open, leader } = await startCluster();
  const { grant } = await open(leader, { timeoutMs: 5000 });
  expect((await open(leader, { ...grant, timeoutMs: 1000 })).grant.timeoutMs).toBe(5000);
});

test('closing a session deletes its ephemerals, replies, and drops later requests', async () => {
  const { open, leader } = await startCluster();
  const client = await open();
  await client.send(createEphemeral('/e'), exists('/e', true));
  expect(await client.send({ op: 'closeSession' }, createEphemeral('/late'))).toEqual([
    'event deleted /e',
    'closeSession: ok',
  ]);
  expect(client.closed).toMatchObject({ expired: true });
  expect([...leader.tree.nodes.get('/').children]).toEqual(['zookeeper']);
});

test('failed authentication is reported in request order and closes the connection, but not the session', async () => {
  const { open, leader } = await startCluster();
  const client = await open();
  const received = await client.send(create('/a'), { op: 'auth', scheme: 'other', credentials: '' }, create('/b'));
  expect(received).toEqual(['create /a: /a', 'auth: AUTH_FAILED']);
  expect([client.closed.expired, leader.tree.nodes.has('/b')]).toEqual([false, false]);
});

test('a container is deleted after its last child, and one that never had a child is kept', async () => {
  const { open, follower } = await startCluster({ containerCheckIntervalMs: 1000 });
  const client = await open();
  const containers = ['/outer', '/outer/inner', '/unused', '/busy'].map((path) =>
    create(path, { lifetime: 'container' }),
  );
  await client.send(...containers, create('/outer/inner/x'), create('/busy/x'), remove('/outer/inner/x'));
  await client.keepAlive(4000);
  expect([...follower.tree.nodes.get('/').children].sort()).toEqual(['busy', 'unused', 'zookeeper']);
});

test('sessions with many ephemerals that time out together expire in separate batches, smallest first', async () => {
  const { clock, log, open, leader, follower, flushLog } = await startCluster();
  await follower.close();
  const [large, larger, small] = [await open(), await open(), await open()];
  const createManyEphemerals = (name) =>
    multi(...Array.from({ length: 10_000 }, (_, index) => createEphemeral(`/${name}${index}`)));
  large.sendWithoutFlush(createManyEphemerals('a'), createManyEphemerals('b'));
  larger.sendWithoutFlush(createManyEphemerals('c'), createManyEphemerals('d'), createEphemeral('/e'));
  await small.send(createEphemeral('/lock'));
  await clock.advance(TIMEOUT_MS / 2);
  log.members[0].isCommitPaused = true;
  await clock.advance(TIMEOUT_MS);
  log.members[0].isCommitPaused = false;
  await flushLog();
  expect(['/lock', '/a0', '/c0'].map((path) => leader.tree.nodes.has(path))).toEqual([false, false, true]);
  await clock.advance(TIMEOUT_MS / 10);
  expect(leader.tree.sessions.size).toBe(0);
});

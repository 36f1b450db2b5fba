import { expect, test } from 'vitest';
import { decodeMessage } from '../../../adapters/zab/format/messages.ts';
import { compareZxids } from '../../../src/model/zxid.ts';
import { create } from '../../support/requests.ts';
import {
  connectClient,
  createNumberedPaths,
  createZnodes,
  expectPathsOnAll,
  FULL_LOG_RETENTION,
  getCurrentEpoch,
  getEndpoint,
  getPaths,
  hasLogMessage,
  isInDurableLog,
  listFiles,
  logOnIsolatedLeader,
  LONG_WAIT_MS,
  restartAll,
  sendPartialFrame,
  SHORT_LOG_RETENTION,
  startEnsemble,
  toZxid,
} from './support.ts';

test('a write that only the leader logged before all servers crashed is truncated when that server rejoins', async () => {
  const { cluster, network, a, b, c, getSent } = await startEnsemble(FULL_LOG_RETENTION);
  await logOnIsolatedLeader(a, '/orphan');
  const commonPosition = a.diskView.records.at(-1).previous;
  for (const server of [a, b, c]) server.cutPower();
  network.heal();
  await cluster.waitForConvergence([b, c]);
  await createZnodes(b, ['/kept']);

  await cluster.waitForConvergence();
  expect(getSent('diff', undefined, a)).toMatchObject([{ from: commonPosition }]);
  expect([isInDurableLog(a, '/orphan'), isInDurableLog(a, '/kept')]).toEqual([false, true]);
  expectPathsOnAll([a, b, c], ['/kept']);
});

test('a deposed leader reports its last logged zxid, not its last applied zxid, so truncated records are never replayed', async () => {
  const { cluster, simulation, network, a, b, c, getSent } = await startEnsemble(FULL_LOG_RETENTION);
  await logOnIsolatedLeader(a, '/orphan');
  const { process } = a;
  await cluster.waitForConvergence([b, c]);
  await createZnodes(b, ['/kept']);
  await simulation.waitUntil('the old leader steps down', () => !a.isServing);
  const logEnd = toZxid(a.diskView.last);
  expect(compareZxids(a.replica.tree.stamp, logEnd)).toBeLessThan(0);

  network.heal();
  await cluster.waitForConvergence();
  expect(a.process).toBe(process);
  expect(getSent('ackEpoch', a)).toMatchObject([{ last: logEnd }]);
  await restartAll(cluster);
  expectPathsOnAll([a, b, c], ['/kept']);
});

test('history that a follower acknowledged during synchronisation survives a power failure of that follower and its leader', async () => {
  const { cluster, simulation, network, a, b, c, getSent } = await startEnsemble(FULL_LOG_RETENTION);
  await logOnIsolatedLeader(a, '/served');
  for (const server of [a, b, c]) server.cutPower();
  network.heal();
  b.disk.latencyMs = 20;
  for (const server of [a, b]) server.start();
  await simulation.waitUntil('the old leader leads again', () => a.isLeading);
  expect([getSent('diff', a, b).length, getSent('ackNewLeader', b).length, getPaths(a)]).toEqual([1, 1, ['/served']]);

  for (const server of [a, b]) server.cutPower();
  await cluster.waitForConvergence([b, c]);
  expectPathsOnAll([b, c], ['/served']);
});

test('a follower that crashes at any step of synchronisation never wins an election with a new epoch and a short log', async () => {
  const crashStates = new Set();
  for (let step = 0; !crashStates.has('entry, new epoch'); step++) {
    const { cluster, simulation, a, b, c, getSent } = await startEnsemble({ ...FULL_LOG_RETENTION, seed: step });
    const oldEpoch = getCurrentEpoch(b);
    b.kill();
    await createZnodes(a, ['/committed']);
    for (const server of [a, c]) server.kill();
    let remaining = step;
    b.interceptDiskStep(
      () => getSent('ackEpoch', b).length > 0 && remaining-- === 0,
      () => {
        for (const file of b.disk.files.values()) file.cached = file.durable;
        b.cutPower();
      },
    );
    for (const server of [a, b]) server.start();
    await simulation.waitUntil('the follower crashes', () => !b.isUp);
    crashStates.add(
      `${isInDurableLog(b, '/committed') ? 'entry' : 'no entry'}, ${getCurrentEpoch(b) > oldEpoch ? 'new' : 'old'} epoch`,
    );

    a.cutPower();
    await cluster.waitForConvergence([b, c]);
    expectPathsOnAll([b, c], ['/committed']);
  }
  expect([...crashStates].sort()).toEqual(['entry, new epoch', 'entry, old epoch', 'no entry, old epoch']);
});

test('a follower that joins under load logs each entry once, with proposals uncommitted at NEWLEADER and UPTODATE', async () => {
  const { cluster, simulation, a, b, c, getSent, clearSent } = await startEnsemble(FULL_LOG_RETENTION);
  c.kill();
  const client = await connectClient(a);
  const paths = [];
  const generateLoad = async (isDone) => {
    while (!isDone() && paths.length < 2000) {
      paths.push(`/n${1000 + paths.length}`);
      client.send(create(paths.at(-1)));
      await simulation.run(0.15);
    }
  };
  for (const { disk } of [a, b, c]) disk.latencyMs = 1.5;
  await generateLoad(() => paths.length === 20);
  clearSent();
  c.start();
  await generateLoad(() => c.isServing);
  await simulation.waitUntil('all requests have replies', () => client.connection.pendingCalls.length === 0);
  await createZnodes(a, ['/z']);
  await cluster.waitForConvergence();

  const stream = getSent(undefined, a, c);
  for (const step of ['newLeader', 'upToDate']) {
    const before = stream.slice(
      0,
      stream.findIndex(({ type }) => type === step),
    );
    const [proposal, commit] = ['proposal', 'commit'].map((type) =>
      before.findLast((message) => message.type === type),
    );
    expect(compareZxids(proposal.record.last, commit.upTo), `a proposal is uncommitted at ${step}`).toBeGreaterThan(0);
  }
  expect(c.diskView.records.map(({ last }) => last)).toEqual(a.diskView.records.map(({ last }) => last));
  expectPathsOnAll([a, b, c], [...paths, '/z']);
});

test('a follower that loses its leader with writes queued does not vote until they are durable, and never acknowledges them', async () => {
  const { cluster, simulation, a, b, c, getSent, clearSent } = await startEnsemble(FULL_LOG_RETENTION);
  const client = await connectClient(a);
  await cluster.waitForConvergence();
  await simulation.run(10);
  b.disk.hangsUntilMs = simulation.nowMs + 200;
  await client.call(create('/queued'));
  await simulation.run(10);
  clearSent();
  getEndpoint(a, b).close();
  await simulation.run(150);
  expect(isInDurableLog(b, '/queued')).toBe(false);
  expect(new Set(getSent(undefined, b).map(({ type, peerState }) => peerState ?? type))).toEqual(
    new Set(['draining', 'hello']),
  );
  await simulation.waitUntil('the write is durable', () => isInDurableLog(b, '/queued'));
  const durableZxid = toZxid(b.diskView.last);

  await simulation.waitUntil('the follower serves again', () => b.isServing);
  expect(getSent('notification', b).find(({ peerState }) => peerState === 'looking')).toMatchObject({
    last: durableZxid,
  });
  const types = getSent(undefined, b, a).map(({ type }) => type);
  expect(types.slice(0, types.indexOf('ackNewLeader'))).not.toContain('ack');
  await cluster.waitForConvergence();
  expectPathsOnAll([a, b, c], ['/queued']);
});

test.each([
  ['a snapshot sends a snapshot for records that it never logged', SHORT_LOG_RETENTION, 'snapshotPart', 'diff'],
  ['the log reads evicted records from its disk', FULL_LOG_RETENTION, 'diff', 'snapshotPart'],
])('a leader that caught up from %s', async (_, settings, expectedType, unexpectedType) => {
  const { cluster, a, b, c, getSent } = await startEnsemble({ ...settings, voters: 5 });
  for (const server of [b, c]) server.kill();
  await createZnodes(a, createNumberedPaths(40));
  await cluster.waitForConvergence(cluster.getOtherServers(c));
  a.kill();
  expect((await cluster.waitForConvergence(cluster.getOtherServers(a, c)))[0]).toBe(b);

  await cluster.waitForConvergence(cluster.getOtherServers(a));
  for (const [from, to] of [
    [a, b],
    [b, c],
  ]) {
    expect(getSent(expectedType, from, to)).not.toEqual([]);
    expect(getSent(unexpectedType, from, to)).toEqual([]);
  }
  await restartAll(cluster);
  expectPathsOnAll(cluster.servers, createNumberedPaths(40));
});

test('a follower whose leader dies just after SNAP gets a DIFF from the next leader, and restarts with no gap', async () => {
  const { cluster, simulation, a, b, c, getSent } = await startEnsemble(SHORT_LOG_RETENTION);
  b.kill();
  await createZnodes(a, createNumberedPaths(40));
  b.disk.latencyMs = 10;
  b.start();
  await simulation.waitUntil('the snapshot transfer starts', () => getSent('snapshotPart', a, b).length > 0);
  await createZnodes(a, ['/z']);
  await simulation.waitUntil('the snapshot is installed', () => b.diskView.state.generation === 1);
  a.cutPower();
  const installed = b.diskView.last;

  await cluster.waitForConvergence([b, c]);
  expect(getSent('newLeader', a, b)).toEqual([]);
  expect(getSent('diff', c, b)).toMatchObject([{ from: installed }]);
  await restartAll(cluster);
  expect(hasLogMessage(b, 'corrupt')).toBe(false);
  expectPathsOnAll([a, b, c], [...createNumberedPaths(40), '/z']);
});

test('a follower whose leader dies just after TRUNC gets a DIFF from the next leader, and restarts with no gap', async () => {
  const limits = { ...FULL_LOG_RETENTION.limits, windowBytes: 300 };
  const { cluster, simulation, network, a, b, c, getSent } = await startEnsemble({ ...FULL_LOG_RETENTION, limits });
  await logOnIsolatedLeader(a, '/orphan');
  const [secondLeader, follower] = await cluster.waitForConvergence([b, c]);
  await createZnodes(secondLeader, createNumberedPaths(20));
  network.heal();
  await simulation.waitUntil('the record is truncated', () => !isInDurableLog(a, '/orphan'));
  secondLeader.cutPower();

  await cluster.waitForConvergence([a, follower]);
  expect([getSent('diff', secondLeader, a).length, getSent('newLeader', secondLeader, a).length]).toEqual([1, 0]);
  expect(getSent('diff', follower, a)).toHaveLength(1);
  await restartAll(cluster);
  expect(hasLogMessage(a, 'corrupt')).toBe(false);
  expectPathsOnAll([a, b, c], createNumberedPaths(20));
});

test('no snapshot contains the uncommitted records that a server recovered at startup', async () => {
  const { cluster, simulation, network, a, b, c, getSent } = await startEnsemble();
  await logOnIsolatedLeader(a, '/orphan', 'x'.repeat(4 * cluster.options.snapshotAfterBytes));
  a.kill();
  a.start();
  await simulation.run(LONG_WAIT_MS);
  expect([isInDurableLog(a, '/orphan'), getPaths(a), listFiles(a, 'snapshot')]).toEqual([true, [], []]);

  await cluster.waitForConvergence([b, c]);
  await createZnodes(b, createNumberedPaths(20));
  network.heal();
  await cluster.waitForConvergence();
  await simulation.waitUntil('the server saves a snapshot', () => a.diskView.snapshot.epoch > 0);
  expect(getSent('snapshotPart')).toEqual([]);
  await restartAll(cluster);
  expectPathsOnAll([a, b, c], createNumberedPaths(20));
});

test("a link that breaks in the middle of a closeSession proposal leaves none of that session's ephemeral znodes", async () => {
  const { cluster, simulation, a, b, c, getSent } = await startEnsemble(FULL_LOG_RETENTION);
  const owner = await connectClient(a);
  await owner.call(create('/mine', { lifetime: 'ephemeral' }));
  await cluster.waitForConvergence();
  const [before, endpoint] = [toZxid(b.diskView.last), getEndpoint(a, b)];
  endpoint.send = (frames) => {
    delete endpoint.send;
    const proposal = frames.find((frame) => decodeMessage(frame).type === 'proposal');
    sendPartialFrame(endpoint, proposal);
  };
  await owner.call({ op: 'closeSession' });
  await simulation.waitUntil('the link breaks', () => !b.isServing);
  expect([getPaths(a), getPaths(b)]).toEqual([[], ['/mine']]);

  await cluster.waitForConvergence();
  expect(getSent('ackEpoch', b)).toMatchObject([{ last: before }]);
  expectPathsOnAll([a, b, c], []);
});

test('a follower that stops reading during a snapshot is disconnected, while the others commit with bounded memory', async () => {
  const { cluster, simulation, a, b, c, getSent } = await startEnsemble({
    ...SHORT_LOG_RETENTION,
    limits: { windowBytes: 100_000 },
  });
  await createZnodes(a, createNumberedPaths(6), 'x'.repeat(140_000));
  c.corruptDisk((disk) => disk.flipBit('/data/quorate/state', 20));
  c.start();
  await simulation.waitUntil('the snapshot transfer starts', () => getSent('snapshotPart', a, c).length > 0);
  c.pause(LONG_WAIT_MS);
  const endpoint = getEndpoint(a, c);
  await createZnodes(b, createNumberedPaths(20, '/z'));
  expect(endpoint.isClosed).toBe(false);
  await simulation.waitUntil('the follower is disconnected', () => endpoint.isClosed, LONG_WAIT_MS / 2);
  expect(endpoint.queuedBytes).toBeGreaterThan(100_000);
  expect(endpoint.queuedBytes).toBeLessThan(300_000);

  expect((await cluster.waitForConvergence())[0]).toBe(a);
  expectPathsOnAll([a, b, c], [...createNumberedPaths(6), ...createNumberedPaths(20, '/z')]);
});

import { expect, test } from 'vitest';
import { encodeMessage } from '../../../adapters/zab/format/messages.ts';
import { ByteWriter } from '../../../src/codec/byte-writer.ts';
import { SimulatedCluster } from '../simulated-cluster.ts';
import { create, exists } from '../../support/requests.ts';
import {
  connectClient,
  createNumberedPaths,
  createZnodes,
  expectPathsOnAll,
  FULL_LOG_RETENTION,
  getCurrentEpoch,
  getEndpoint,
  hasLogMessage,
  LONG_WAIT_MS,
  sendPartialFrame,
  SILENCE_TIMEOUT_MS,
  startEnsemble,
} from './support.ts';

test('a new epoch starts when one runs out of zxids, and no session is lost', async () => {
  const { cluster, a, b, c } = await startEnsemble({ limits: { maxCounter: 16 } });
  const firstEpoch = getCurrentEpoch(a);
  const client = await cluster.connect(b);
  await client.call(create('/mine', { lifetime: 'ephemeral' }));
  for (const path of createNumberedPaths(40)) {
    while ((await client.call(create(path))).kind === 'unknown') {
      await cluster.waitForConvergence();
      expect(await client.moveTo(b)).toBe(true);
    }
  }
  await cluster.waitForConvergence();
  const { entries } = cluster.referenceLog;
  expect(getCurrentEpoch(a)).toBeGreaterThan(firstEpoch + 1);
  expect(Math.max(...entries.map(({ counter }) => counter))).toBe(15);
  expect(new Set(entries.map(({ zxid }) => zxid)).size).toBe(entries.length);
  expectPathsOnAll([a, b, c], ['/mine', ...createNumberedPaths(40)]);
});

test.each([
  ['in both directions', true, true],
  ['from the leader', true, false],
  ['to the leader', false, true],
])('a follower whose link fails %s does not depose the leader', async (_, blocksInbound, blocksOutbound) => {
  const { simulation, network, a, b, c, getSent } = await startEnsemble();
  if (blocksInbound) network.block(a.id, c.id);
  if (blocksOutbound) network.block(c.id, a.id);
  for (const path of createNumberedPaths(10)) {
    expect(await simulation.run(SILENCE_TIMEOUT_MS, () => !a.isLeading || !b.isServing)).toBe(false);
    await createZnodes(b, [path]);
  }
  expect([c.isServing, getSent('notification', c, b).at(-1).peerState]).toEqual([false, 'looking']);
  expect(getSent('leaderInfo')).toEqual([]);
});

test('a truncated vote from a dead leader, and dials to it that hang, do not delay the election', async () => {
  const { cluster, simulation, a, b, c, getSent } = await startEnsemble();
  // Makes the lowest id the leader, by giving it the longer log, so that the higher ids dial it.
  b.kill();
  await createZnodes(c, ['/before']);
  a.kill();
  await cluster.waitForConvergence([b, c]);
  expect((await cluster.waitForConvergence())[0].id).toBe(1);

  const [dead, startMs, endpointBefore] = [c, simulation.nowMs, getEndpoint(a, b)];
  const vote = encodeMessage(getSent('notification', dead).at(-1), new ByteWriter());
  for (const peer of [a, b]) sendPartialFrame(getEndpoint(dead, peer), vote);
  dead.pause(100 * LONG_WAIT_MS);
  await simulation.waitUntil('another server leads', () => a.isLeading || b.isLeading);
  await cluster.waitForConvergence([a, b]);
  await createZnodes(a, ['/after']);
  expect(simulation.nowMs - startMs).toBeLessThan(SILENCE_TIMEOUT_MS / 10);

  await simulation.run(2 * SILENCE_TIMEOUT_MS);
  for (const server of [a, b]) {
    expect([hasLogMessage(server, 'malformed message'), hasLogMessage(server, 'attempt timed out')]).toEqual([
      true,
      true,
    ]);
  }
  expect(getEndpoint(a, b)).toBe(endpointBefore);
});

test("an observer does not count towards a candidate's quorum", async () => {
  const { cluster, simulation, a, b, c, getSent } = await startEnsemble({ observers: 1 });
  const observer = cluster.getServer(4);
  for (const server of cluster.servers) server.cutPower();
  for (const server of [a, b, observer]) server.start();
  await simulation.waitUntil('the candidate chooses an epoch', () => getSent('leaderInfo', a).length > 0);
  b.cutPower();
  expect(await simulation.run(LONG_WAIT_MS, () => a.isServing || observer.isServing)).toBe(false);
  expect(getSent('notification', observer, a)).not.toEqual([]);
  expect(getCurrentEpoch(a)).toBeLessThan(getSent('leaderInfo', a)[0].epoch);
  expect(getSent('diff')).toEqual([]);

  await cluster.waitForConvergence([a, c, observer]);
  await createZnodes(observer, ['/x']);
});

test('of two candidates that choose the same epoch, only one leads it', async () => {
  const { cluster, simulation, network, a, b, c, getSent } = await startEnsemble();
  for (const server of [a, b, c]) server.cutPower();
  for (const server of [a, c]) server.start();
  await simulation.waitUntil('the first candidate chooses an epoch', () => getSent('leaderInfo', a).length > 0);
  cluster.partition([a]);
  c.cutPower();
  await cluster.waitForConvergence([b, c]);
  await createZnodes(b, ['/x']);
  expect(getSent('notification', a).at(-1).peerState).toBe('candidate');
  expect([a, b].map((server) => getSent('leaderInfo', server)[0].epoch)).toEqual([
    getCurrentEpoch(b),
    getCurrentEpoch(b),
  ]);

  network.heal();
  expect((await cluster.waitForConvergence())[0]).toBe(b);
  expect([getSent('diff', a), getSent('ackEpoch', a)]).toMatchObject([[], [{ isRepeat: true }]]);
  expectPathsOnAll([a, b, c], ['/x']);
});

test('a deposed leader that is still leading returns no result for a read that follows a sync', async () => {
  const { cluster, a, b, c } = await startEnsemble();
  const client = await connectClient(a);
  cluster.partition([a]);
  for (const server of [b, c]) getEndpoint(server, a).close();
  await cluster.simulation.waitUntil('another server leads', () => b.isLeading || c.isLeading);
  await cluster.waitForConvergence([b, c]);
  await createZnodes(b, ['/x']);
  expect(a.isLeading).toBe(true);
  expect(await client.call(exists('/x'))).toMatchObject({ code: 'NO_NODE' });

  const sync = client.send({ op: 'sync', path: '/' });
  expect([await client.call(exists('/x')), sync.result]).toEqual([{ kind: 'unknown' }, { kind: 'unknown' }]);
});

const getEntryNames = (servers) => servers.map(({ sink }) => sink.names);
const isServing = (server) => server.isServing;

test.each([3, 5])('a killed leader of %i voters is replaced in a few round trips', async (voters) => {
  const cluster = new SimulatedCluster({ voters, options: { silenceTimeoutMs: 10_000 } });
  const [oldLeader, ...rest] = await cluster.waitForConvergence();
  const startMs = cluster.simulation.nowMs;
  oldLeader.kill();
  await cluster.write((await cluster.waitForConvergence(rest))[0], 'x');
  expect(cluster.simulation.nowMs - startMs).toBeLessThan(30);
});

test('a paused leader is replaced after silenceTimeoutMs', async () => {
  const cluster = new SimulatedCluster();
  const [oldLeader, ...rest] = await cluster.waitForConvergence();
  oldLeader.pause(LONG_WAIT_MS);
  const hasNewLeader = () => rest.some(({ isLeading }) => isLeading);
  expect(await cluster.simulation.run(SILENCE_TIMEOUT_MS * 0.75, hasNewLeader)).toBe(false);
  expect(await cluster.simulation.run(SILENCE_TIMEOUT_MS * 0.5, hasNewLeader)).toBe(true);
});

test('a leader whose disk hangs steps down', async () => {
  const cluster = new SimulatedCluster();
  const [oldLeader, ...rest] = await cluster.waitForConvergence();
  oldLeader.disk.hangsUntilMs = cluster.simulation.nowMs + 100 * SILENCE_TIMEOUT_MS;
  oldLeader.sink.append('x');
  expect(await cluster.simulation.run(LONG_WAIT_MS, () => rest.some(({ isLeading }) => isLeading))).toBe(true);
  expect(oldLeader.isServing).toBe(false);
});

test('an observer does not count towards a commit quorum', async () => {
  const cluster = new SimulatedCluster({ observers: 1 });
  const observer = cluster.getServer(4);
  const [leader] = await cluster.waitForConvergence();
  await cluster.write(observer, 'seen');
  for (const server of cluster.getOtherServers(leader, observer)) server.cutPower();
  observer.sink.append('never');
  await cluster.simulation.run(LONG_WAIT_MS);
  expect(getEntryNames([leader, observer])).toEqual([['seen'], ['seen']]);
  expect([leader, observer].some(isServing)).toBe(false);
});

test('a new ensemble waits for every voter, and then needs only a majority', async () => {
  const cluster = new SimulatedCluster();
  const [a, b] = cluster.servers;
  for (const server of [a, b]) server.start();
  expect(await cluster.simulation.run(LONG_WAIT_MS, () => a.isServing || b.isServing)).toBe(false);
  await cluster.waitForConvergence();
  for (const server of cluster.servers) server.cutPower();
  await cluster.waitForConvergence([a, b]);
  await cluster.write(a, 'x');
});

test('a wiped server is repaired only after a quorum that excludes it commits the barrier record', async () => {
  const cluster = new SimulatedCluster({ voters: 5 });
  const [leader, stopped, wiped, slow] = await cluster.waitForConvergence();
  stopped.kill();
  wiped.corruptDisk((disk) => disk.wipe());
  slow.disk.hangsUntilMs = cluster.simulation.nowMs + SILENCE_TIMEOUT_MS / 2;
  wiped.start();
  await cluster.simulation.run(SILENCE_TIMEOUT_MS / 3);
  expect(wiped.diskView.state).toMatchObject({ repairing: true, currentEpoch: getCurrentEpoch(leader) });
  await cluster.simulation.waitUntil('the server is repaired', () => !wiped.diskView.state.repairing);
});

test.each([
  ['the joint record reached only the new voters', 'joint', 'de', 'dropped'],
  ['the joint record reached one old voter and one new', 'joint', 'bd', 'completed'],
  ['the final record reached only the new voters', 'final', 'de', 'completed'],
  ['the final record reached only one new voter', 'final', 'd', 'completed'],
])(
  'a membership change never yields two leaders if its leader dies when %s',
  async (_, kind, receiverNames, outcome) => {
    const { cluster, simulation, network, a, b, c, getSent } = await startEnsemble(FULL_LOG_RETENTION);
    const [d, e] = [cluster.addServer(), cluster.addServer()];
    await cluster.waitForConvergence();
    await createZnodes(a, ['/before']);
    await cluster.waitForConvergence();
    const receivers = [...receiverNames].map((name) => ({ b, c, d, e })[name]);
    const hasRecord = ({ diskView }) => diskView.records.some((record) => record.kind === kind);
    a.replica.changeMembership({ add: { 4: '4', 5: '5' }, remove: [b.id, c.id] }).catch(() => {});
    await simulation.waitUntil('the record is proposed', () =>
      getSent('proposal').some(({ record }) => record.kind === kind),
    );
    cluster.partition([a]);
    for (const { id } of receivers) network.unblock(a.id, id);
    await simulation.waitUntil('the receivers log the record', () => receivers.every(hasRecord));
    a.cutPower();
    expect([b, c, d, e].filter(hasRecord)).toHaveLength(receivers.length);

    // Each partition is a majority of one of the two memberships.
    cluster.partition([b, c], [d, e]);
    expect(await simulation.run(LONG_WAIT_MS, () => [b, c, d, e].filter(({ isLeading }) => isLeading).length > 1)).toBe(
      false,
    );

    network.heal();
    const voters = outcome === 'completed' ? [d, e] : [b, c];
    const expectedIds = [a, ...voters]
      .map(({ id }) => id)
      .sort()
      .join();
    const getMemberIds = ({ replica }) => replica?.membership.members.map(({ id }) => id).join();
    await simulation.waitUntil(`the change is ${outcome}`, () =>
      voters.every((server) => server.isServing && getMemberIds(server) === expectedIds),
    );
    await cluster.waitForConvergence([a, ...voters]);
    await createZnodes(a, ['/after']);
    await cluster.waitForConvergence([a, ...voters]);
    expect(getMemberIds(a)).toBe(expectedIds);
    expectPathsOnAll([a, ...voters], ['/after', '/before']);
  },
);

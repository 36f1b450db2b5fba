import { expect, test } from 'vitest';
import { encodeVersion1State } from '../../adapters/zab/storage/version-1-state.ts';
import { parseMembers } from '../../../src/model/membership.ts';
import { SimulatedCluster } from '../simulated-cluster.ts';
import {
  createZnodes,
  expectPathsOnAll,
  getCurrentEpoch,
  hasLogMessage,
  LONG_WAIT_MS,
  runUntilSettled,
  startEnsemble,
} from './support.ts';

/** Commits `/acked` on `a` and `b` only, then stops every server and rolls `b` back to before that write. */
async function rollBackAcknowledgedWrite() {
  const ensemble = await startEnsemble();
  const { a, b, c } = ensemble;
  await createZnodes(a, ['/old']);
  const copy = b.disk.copyFiles();
  c.kill();
  await createZnodes(a, ['/acked']);
  a.cutPower();
  b.rollBack(copy);
  return ensemble;
}

async function expectNoLeader(simulation, servers) {
  for (const server of servers) server.start();
  expect(await simulation.run(2 * LONG_WAIT_MS, () => servers.some(({ isServing }) => isServing))).toBe(false);
}

test('a voter on an older copy elects no leader, even after a restart, until it has caught up', async () => {
  const { cluster, simulation, a, b, c } = await rollBackAcknowledgedWrite();
  await expectNoLeader(simulation, [b, c]);
  expect([hasLogMessage(b, 'is a copy'), hasLogMessage(c, 'are not copies')]).toEqual([true, true]);
  b.cutPower();
  await expectNoLeader(simulation, [b, c]);

  await cluster.waitForConvergence();
  a.kill();
  await cluster.waitForConvergence([b, c]);
  expectPathsOnAll([b, c], ['/acked', '/old']);
});

test('an ensemble that moves to new disks starts once every voter is present, with the most recent data', async () => {
  const { cluster, simulation, a, b, c } = await rollBackAcknowledgedWrite();
  for (const server of [a, c]) server.moveToNewDisk();
  await expectNoLeader(simulation, [b, c]);
  await cluster.waitForConvergence();
  expectPathsOnAll([a, b, c], ['/acked', '/old']);
  a.kill();
  await cluster.waitForConvergence([b, c]);
});

test('an empty voter does not count as present, because it may have had the only other copy of a write', async () => {
  const { simulation, a, b, c } = await rollBackAcknowledgedWrite();
  a.corruptDisk((disk) => disk.wipe());
  await expectNoLeader(simulation, [a, b, c]);
});

test('a copy that has forgotten its accepted epoch does not help to elect a leader for that epoch again', async () => {
  const { cluster, simulation, a, b, c } = await startEnsemble();
  const copy = b.disk.copyFiles();
  for (const server of [a, c]) server.kill();
  await cluster.waitForConvergence([a, b]);
  const forgottenEpoch = getCurrentEpoch(a);
  a.kill();
  b.rollBack(copy);
  await expectNoLeader(simulation, [b, c]);
  await cluster.waitForConvergence();
  expect(getCurrentEpoch(b)).toBeGreaterThan(forgottenEpoch);
});

test.each([1, 2, 3])(
  '%i voters on copies take an epoch from the clock, since later ones may be lost',
  async (voters) => {
    const { cluster, a } = await startEnsemble({ voters });
    await createZnodes(a, ['/kept']);
    const epoch = getCurrentEpoch(a);
    for (const server of cluster.servers) {
      server.moveToNewDisk();
      server.skewMs = 60_000;
    }
    await cluster.waitForConvergence();
    expectPathsOnAll(cluster.servers, ['/kept']);
    expect(getCurrentEpoch(a)).toBeGreaterThan(epoch + 50);
  },
);

test('a copy from when a server was the only voter waits for the voters that it is now configured with', async () => {
  const { simulation, a } = await startEnsemble({ voters: 1 });
  a.moveToNewDisk();
  a.members = { 1: '1', 2: '2', 3: '3' };
  await expectNoLeader(simulation, [a]);
});

const STATE_PATH = '/data/quorate/state';

/** Returns a copy of the files of `server`, with the state file in version 1. */
function copyAsVersion1(server) {
  const copy = server.disk.copyFiles();
  return copy.set(STATE_PATH, encodeVersion1State(copy.get(STATE_PATH)));
}

/** Stops `server`, and rewrites its state file in version 1, so that its next start is an upgrade. */
function prepareUpgrade(server) {
  server.cutPower();
  const file = server.disk.files.get(STATE_PATH);
  file.cached = file.durable = encodeVersion1State(file.durable);
}

test('a version 1 copy that is restored after the upgrade elects no leader until it has caught up', async () => {
  const { cluster, simulation, a, b, c } = await startEnsemble();
  await createZnodes(a, ['/old']);
  const copy = copyAsVersion1(b);
  cluster.servers.forEach(prepareUpgrade);
  await cluster.waitForConvergence();
  c.cutPower();
  await cluster.waitForConvergence([a, b]);
  await createZnodes(a, ['/acked']);
  a.cutPower();
  b.rollBack(copy);
  // It migrates the state file and restarts before it meets a peer.
  await expectNoLeader(simulation, [b]);
  b.cutPower();
  await expectNoLeader(simulation, [b, c]);
  expect(hasLogMessage(b, 'is a copy')).toBe(true);

  await cluster.waitForConvergence();
  for (const server of [a, b]) server.kill();
  await cluster.waitForConvergence([b, c]);
  expectPathsOnAll([b, c], ['/acked', '/old']);
});

test.each([3, 2])('%i voters of 3 that are upgraded at once, then restarted, are not copies', async (runningCount) => {
  const { cluster, a } = await startEnsemble();
  await createZnodes(a, ['/kept']);
  cluster.servers.forEach(prepareUpgrade);
  const running = cluster.servers.slice(-runningCount);
  await cluster.waitForConvergence(running);
  for (const server of running) server.cutPower();
  await cluster.waitForConvergence(running);
  await cluster.waitForConvergence();
  expectPathsOnAll(cluster.servers, ['/kept']);
  expect(cluster.servers.some((server) => hasLogMessage(server, 'is a copy'))).toBe(false);
});

test.each([
  ['version 2', (server) => server.disk.copyFiles()],
  ['version 1', copyAsVersion1],
])("a sole voter's %s copy with its old members does not lead after the ensemble has grown", async (_, copyFiles) => {
  const cluster = new SimulatedCluster({ voters: 1, observers: 2 });
  const { simulation, servers, members } = cluster;
  const [first, ...others] = servers;
  await cluster.waitForConvergence();
  await cluster.write(first, 'old');
  const copy = copyFiles(first);
  first.kill();
  first.members = { 1: '1', 2: '2', 3: '3' };
  await cluster.waitForConvergence();
  await runUntilSettled(simulation, first.sink.log.membership.change(parseMembers(first.members), 0n));
  await cluster.waitForConvergence();
  first.rollBack(copy);
  await cluster.waitForConvergence(others);
  await cluster.write(others[0], 'acked');

  first.members = { 1: members[1] };
  first.start();
  expect(await simulation.run(LONG_WAIT_MS, () => first.isLeading)).toBe(false);
  await cluster.waitForConvergence();
  expect(first.sink.names).toEqual(expect.arrayContaining(['old', 'acked']));
});

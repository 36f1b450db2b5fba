import { expect, test } from 'vitest';
import { SimulatedCluster } from '../simulated-cluster.ts';
import { appendEntries, getCurrentEpoch, SILENCE_TIMEOUT_MS } from './support.ts';

test.each([
  ['the log on disk', { snapshotAfterBytes: 1e6 }, undefined],
  ['a snapshot', { snapshotAfterBytes: 1024, retainSnapshots: 1 }, 1],
])('a lagging follower catches up from %s', async (_, options, expectedSnapshotCount) => {
  const cluster = new SimulatedCluster({ options, limits: { cacheBytes: 1000, windowBytes: 500 } });
  const [leader, lagging] = await cluster.waitForConvergence();
  lagging.kill();
  await appendEntries(cluster, leader, 200);
  await cluster.waitForConvergence();
  expect(lagging.sink.names).toHaveLength(200);
  expect(cluster.simulation.counts.SNAP).toBe(expectedSnapshotCount);
});

test.each([
  ['a TRUNC and a DIFF', 1e6],
  ['a snapshot', 1024],
])('a power failure at any disk step of %s loses no entry', async (_, snapshotAfterBytes) => {
  let stepCount = 0;
  for (let hasCrashed = true; hasCrashed; stepCount++) {
    const cluster = new SimulatedCluster({ seed: stepCount, options: { snapshotAfterBytes, retainSnapshots: 1 } });
    const [oldLeader, ...rest] = await cluster.waitForConvergence();
    cluster.partition([oldLeader]);
    oldLeader.sink.append('orphan');
    await cluster.simulation.waitUntil('another server leads', () => rest.some(({ isLeading }) => isLeading));
    await appendEntries(cluster, (await cluster.waitForConvergence(rest))[0], 40);
    let remaining = stepCount;
    oldLeader.interceptDiskStep(
      () => remaining-- === 0,
      () => oldLeader.cutPower(),
    );
    cluster.network.heal();
    await cluster.waitForConvergence();
    expect(oldLeader.sink.names).toHaveLength(40);
    hasCrashed = remaining < 0;
  }
  expect(stepCount).toBeGreaterThan(20);
});

test('a snapshot transfer that takes longer than every timeout happens once, while writes continue', async () => {
  const cluster = new SimulatedCluster({ options: { snapshotAfterBytes: 1e6 }, limits: { windowBytes: 500 } });
  const [leader, slow] = await cluster.waitForConvergence();
  await cluster.write(leader, ...Array.from({ length: 2000 }, (_, index) => `n${index}`));
  await cluster.simulation.run(SILENCE_TIMEOUT_MS);
  const epoch = getCurrentEpoch(leader);
  slow.corruptDisk((disk) => disk.flipBit('/data/quorate/state', 20));
  slow.disk.latencyMs = 80;
  slow.start();
  const startMs = cluster.simulation.nowMs;
  for (let index = 0; !slow.isServing && index < 100; index++) {
    await cluster.write(leader, `meanwhile ${index}`);
    await cluster.simulation.run(100);
  }
  expect(slow.isServing).toBe(true);
  expect(cluster.simulation.nowMs - startMs).toBeGreaterThan(4 * SILENCE_TIMEOUT_MS);
  expect(cluster.simulation.trace.filter((line) => line.includes('Sending a snapshot'))).toHaveLength(1);
  expect(getCurrentEpoch(slow)).toBe(epoch);
});

test('a follower that stops reading is sent no more than the flow-control window', async () => {
  const cluster = new SimulatedCluster({ options: { silenceTimeoutMs: 10_000 }, limits: { windowBytes: 1000 } });
  const [leader, paused] = await cluster.waitForConvergence();
  paused.pause(5000);
  await appendEntries(cluster, leader, 300);
  const endpoint = [...cluster.network.endpoints].find(({ id, other }) => id === leader.id && other.id === paused.id);
  expect(endpoint.queuedBytes).toBeLessThan(2000);
});

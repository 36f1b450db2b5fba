import { expect, test } from 'vitest';
import { SimulatedCluster, SILENCE_TIMEOUT_MS } from '../../../simulation/simulated-cluster.ts';

const getMemberIds = ({ replica }) => replica.membership.members.map(({ id }) => id);
const hasJointRecord = ({ diskView }) => diskView.records.some(({ kind }) => kind === 'joint');
const removeMember = ({ replica }, { id }) => replica.changeMembership({ remove: [id] }).catch(({ code }) => code);

test('a membership change that only a partitioned leader logged is rolled back', async () => {
  const cluster = new SimulatedCluster({ replicas: true });
  const [oldLeader, ...rest] = await cluster.waitForConvergence();
  cluster.partition([oldLeader]);
  const outcome = removeMember(oldLeader, rest[0]);
  await cluster.simulation.waitUntil('the others have a leader', () => rest.some(({ isLeading }) => isLeading));
  expect(hasJointRecord(oldLeader)).toBe(true);
  await cluster.simulation.run(2 * SILENCE_TIMEOUT_MS);
  cluster.network.heal();
  await cluster.waitForConvergence();
  expect(await outcome).toBe('OUTCOME_UNKNOWN');
  expect(hasJointRecord(oldLeader)).toBe(false);
  for (const server of cluster.servers) expect(getMemberIds(server)).toEqual([1, 2, 3]);
});

test('a new leader completes a membership change in its log, but only with a majority of the new voters', async () => {
  const cluster = new SimulatedCluster({ replicas: true });
  const [oldLeader, retained, removed] = await cluster.waitForConvergence();
  void removeMember(oldLeader, removed);
  await cluster.simulation.waitUntil('a follower logs the joint record', () => hasJointRecord(retained));
  oldLeader.cutPower();
  await cluster.simulation.run(10 * SILENCE_TIMEOUT_MS);
  expect([retained.isServing, removed.isServing]).toEqual([false, false]);
  oldLeader.start();
  await cluster.simulation.waitUntil('the removed server stops', () => removed.failure?.code === 'REMOVED');
  for (const server of await cluster.waitForConvergence([oldLeader, retained]))
    expect(getMemberIds(server)).toEqual([oldLeader.id, retained.id].sort());
});

test('a paused follower delays a leadership transfer only briefly, and no other server becomes unavailable', async () => {
  const cluster = new SimulatedCluster({ voters: 5, options: { silenceTimeoutMs: 60_000 } });
  const [oldLeader, paused, ...rest] = await cluster.waitForConvergence();
  paused.pause(30_000);
  void oldLeader.close();
  await cluster.simulation.run(500);
  rest[0].sink.append('buffered');
  expect(await cluster.simulation.run(1600, () => !oldLeader.isUp)).toBe(true);
  await cluster.simulation.waitUntil('the buffered entry commits', () => rest[1].sink.names.includes('buffered'), 1000);
  expect(cluster.simulation.trace.filter((line) => line.includes('is unavailable'))).toEqual([]);
});

test('a follower left without a quorum by a leadership transfer stops serving', async () => {
  const cluster = new SimulatedCluster();
  const [oldLeader, dead, survivor] = await cluster.waitForConvergence();
  dead.kill();
  void oldLeader.close();
  expect(await cluster.simulation.run(2 * SILENCE_TIMEOUT_MS, () => !survivor.isServing)).toBe(true);
});

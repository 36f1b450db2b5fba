import { expect, test } from 'vitest';
import { SimulatedCluster, SILENCE_TIMEOUT_MS } from '../../../simulation/simulated-cluster.ts';

/** Starts an ensemble and blocks all traffic to the leader, so that any progress is made without acknowledgements. */
async function startWithAcksBlocked(voters) {
  const cluster = new SimulatedCluster({ voters });
  const [leader, ...followers] = await cluster.waitForConvergence();
  for (const { id } of followers) cluster.network.block(id, leader.id);
  return { cluster, leader, followers };
}

test.each([
  [3, ['a']],
  [5, []],
])(
  'with %i voters, a follower that has a record in common with only its leader applies %j',
  async (voters, expectedEntries) => {
    const { cluster, leader, followers } = await startWithAcksBlocked(voters);
    leader.sink.append('a');
    await cluster.simulation.run(SILENCE_TIMEOUT_MS / 2);
    for (const follower of followers) expect(follower.sink.names).toEqual(expectedEntries);
    expect(leader.sink.names).toEqual([]);
  },
);

test('a follower does not apply a record that its leader has not synced', async () => {
  const { cluster, leader, followers } = await startWithAcksBlocked(3);
  leader.disk.latencyMs = 100 * SILENCE_TIMEOUT_MS;
  leader.sink.append('a');
  await cluster.simulation.run(SILENCE_TIMEOUT_MS / 2);
  for (const follower of followers) expect(follower.sink.names).toEqual([]);
});

test('a leader that has synced a batch proposes the next without waiting for the commit', async () => {
  const { cluster, leader, followers } = await startWithAcksBlocked(3);
  for (const name of ['a', 'b']) {
    leader.sink.append(name);
    await cluster.simulation.run(SILENCE_TIMEOUT_MS / 4);
  }
  expect(followers[0].sink.names).toEqual(['a', 'b']);
});

import { expect, test } from 'vitest';
import { SimulatedCluster, SILENCE_TIMEOUT_MS } from '../../../simulation/simulated-cluster.ts';

test('a quorum that needs a slow follower waits for as long as its synchronisation makes progress', async () => {
  const cluster = new SimulatedCluster({ voters: 5, limits: { windowBytes: 1024 } });
  const [leader, ready, slow, ...lost] = await cluster.waitForConvergence();
  slow.kill();
  for (let batch = 0; batch < 60; batch++) {
    await cluster.write(leader, ...Array.from({ length: 40 }, (_, index) => `${batch}-${index}`));
  }
  for (const server of lost) server.kill();
  await cluster.simulation.waitUntil('the leader steps down', () => !leader.isServing);

  slow.start();
  await cluster.simulation.waitUntil('the slow server has recovered', () => slow.sink.log);
  slow.disk.latencyMs = SILENCE_TIMEOUT_MS / 8;
  const startMs = cluster.simulation.nowMs;
  expect(await cluster.simulation.run(100 * SILENCE_TIMEOUT_MS, () => slow.isServing && ready.isServing)).toBe(true);
  // The test is only meaningful if synchronisation takes longer than syncTimeoutMs.
  expect(cluster.simulation.nowMs - startMs).toBeGreaterThan(3 * SILENCE_TIMEOUT_MS);
  expect(cluster.simulation.trace.filter((line) => line.includes('made no progress'))).toEqual([]);
});

import { expect, test } from 'vitest';
import { SimulatedCluster } from '../simulated-cluster.ts';
import { getCurrentEpoch } from './support.ts';

async function startAtClockOffset(voters, skewMs) {
  const cluster = new SimulatedCluster({ voters });
  for (const server of cluster.servers) server.skewMs = skewMs;
  const [leader] = await cluster.waitForConvergence();
  return { cluster, leader };
}

test.each([1, 3])('a new ensemble of %i starts above the epochs of one that ran a minute earlier', async (voters) => {
  const { cluster, leader } = await startAtClockOffset(voters, 0);
  const firstEpoch = getCurrentEpoch(leader);
  for (const server of cluster.servers) server.skewMs = 30_000;
  leader.kill();
  const [nextLeader] = await cluster.waitForConvergence();
  expect(getCurrentEpoch(nextLeader)).toBe(firstEpoch + 1);

  const successor = await startAtClockOffset(voters, 60_000);
  expect(getCurrentEpoch(successor.leader)).toBeGreaterThan(firstEpoch + 1);
});

test('an ensemble starts even if its clock was never set', async () => {
  const { leader } = await startAtClockOffset(3, -Date.UTC(2027, 0));
  expect(getCurrentEpoch(leader)).toBe(2 ** 16);
});

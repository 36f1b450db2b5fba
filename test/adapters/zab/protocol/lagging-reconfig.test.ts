import { expect, test } from 'vitest';
import { reconfigure } from '../../../../src/server/reconfig.ts';
import { SimulatedCluster } from '../../../simulation/simulated-cluster.ts';

test('a non-incremental reconfig through a server that missed a change results in exactly the listed members', async () => {
  const cluster = new SimulatedCluster({ replicas: true });
  const [leader, lagging] = await cluster.waitForConvergence();
  const getMemberIds = ({ replica }) => replica.membership.members.map(({ id }) => id);
  const { id } = cluster.addServer();
  cluster.network.block(leader.id, lagging.id);
  void leader.replica.changeMembership({ add: { [id]: { address: String(id), role: 'observer' } } });
  await cluster.simulation.waitUntil('the observer is added', () => getMemberIds(leader).includes(id));

  const newMembers = [1, 2, 3].map((serverId) => `server.${serverId}=127.0.0.${serverId}:2888:3888`).join();
  const request = { op: 'reconfig', joining: '', leaving: '', newMembers, fromVersion: -1n };
  let result;
  const host = { replica: lagging.replica, settings: { reconfig: true } };
  void reconfigure(host, request, { kind: 'done' }).then((outcome) => (result = outcome));
  cluster.network.heal();
  await cluster.simulation.waitUntil('the reconfig completes', () => result);
  expect(result.kind).toBe('data');
  expect(getMemberIds(lagging)).toEqual([1, 2, 3]);
});

import { expect, test } from 'vitest';
import { create, exists, get } from '../support/requests.ts';
import { Check } from './check-names.ts';
import { SimulatedCluster } from './simulated-cluster.ts';

test('a session keeps its ephemerals and watches across a leader crash, and expires when its pings stop', async () => {
  const cluster = new SimulatedCluster({ replicas: true });
  const [leader, b, c] = await cluster.waitForConvergence();
  const [owner, watcher] = [await cluster.connect(leader), await cluster.connect(leader)];
  await owner.call(create('/owned', { lifetime: 'ephemeral' }));
  await watcher.call(exists('/owned', true));
  leader.kill();
  await cluster.waitForConvergence([b, c]);
  expect([await owner.moveTo(b), await watcher.moveTo(c)]).toEqual([true, true]);
  await cluster.simulation.run(3 * owner.timeoutMs);
  expect(await watcher.call(get('/owned'))).toMatchObject({ kind: 'data' });

  owner.isPingDisabled = true;
  await cluster.simulation.waitUntil('the session expires', () => owner.hasExpired && watcher.events.length > 0);
  expect(watcher.events).toEqual([{ type: 'deleted', path: '/owned' }]);
});

test('a reply that differs from the reference model fails the run', async () => {
  const cluster = new SimulatedCluster({ voters: 1, replicas: true });
  const [server] = await cluster.waitForConvergence();
  const client = await cluster.connect(server);
  await client.call(create('/a', { data: 'original' }));
  server.replica.tree.nodes.get('/a').data = 'corrupted';
  await expect(client.call(get('/a'))).rejects.toMatchObject({ check: Check.linearizability });
});

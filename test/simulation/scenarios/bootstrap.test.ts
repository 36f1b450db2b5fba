// A second, empty ensemble must not be bootstrapped while the one with the data exists.
import { expect, test } from 'vitest';
import { createZnodes, expectPathsOnAll, LONG_WAIT_MS, runUntilSettled, startEnsemble } from './support.ts';

const THREE_MEMBERS = { 1: '1', 2: '2', 3: '3' };

test('a sole voter adds voters only once it is configured with them, so it does not bootstrap when wiped and partitioned', async () => {
  const { cluster, simulation, a } = await startEnsemble({ voters: 1 });
  const [b, c] = [cluster.addServer(), cluster.addServer()];
  const addVoters = (server) =>
    runUntilSettled(simulation, server.replica.changeMembership({ add: { 2: '2', 3: '3' } }));
  await createZnodes(a, ['/kept']);
  await cluster.waitForConvergence();
  const expectedError = { code: 'BAD_ARGUMENTS', message: expect.stringContaining('Restart it with the new voters') };
  for (const server of [a, b]) await expect(addVoters(server)).rejects.toMatchObject(expectedError);

  a.members = THREE_MEMBERS;
  a.kill();
  await cluster.waitForConvergence();
  await addVoters(b);
  await cluster.waitForConvergence();
  a.corruptDisk((disk) => disk.wipe());
  cluster.partition([a]);
  a.start();
  expect(await simulation.run(LONG_WAIT_MS, () => a.isServing)).toBe(false);
  cluster.network.heal();
  await cluster.waitForConvergence();
  expectPathsOnAll([a, b, c], ['/kept']);
});

test('a sole voter that is configured with only itself can be replaced by another server', async () => {
  const { cluster, simulation, a } = await startEnsemble({ voters: 1 });
  const b = cluster.addServer();
  await createZnodes(a, ['/kept']);
  await cluster.waitForConvergence();
  await runUntilSettled(simulation, b.replica.changeMembership({ add: { 2: '2' }, remove: [1] }));
  await cluster.waitForConvergence([b]);
  expectPathsOnAll([b], ['/kept']);
});

import { connect } from 'quorate';
import { service } from 'quorate/recipes';
import { serve } from 'quorate/server';
import { expect, onTestFinished, test } from 'vitest';
import { waitForState, recordEmissions } from '../../support/observe.ts';
import { ReplicaEnsemble } from '../../adapters/zab/replica-ensemble.ts';
import { allocatePort } from '../../../docs/examples/tour/ports.ts';

test('a rolling restart, leader first, expires no session and removes no instance', async () => {
  const ids = [1, 2, 3];
  const replicas = await ReplicaEnsemble.create(ids);
  const [ports, servers] = [{}, {}];
  for (const id of ids) servers[id] = await serve(replicas.running[id], { port: (ports[id] = await allocatePort()) });
  const target = ids.map((id) => `127.0.0.1:${ports[id]}`).join();
  const clients = await Promise.all([...'abcde'].map(() => connect(target, { sessionTimeoutMs: 30_000 })));
  onTestFinished(async () => {
    await Promise.all(clients.map((client) => client.close()));
    await Promise.all(ids.map((id) => servers[id].close()));
  });
  const getSessionIds = () => clients.map(({ session }) => session.id);
  const initialSessionIds = getSessionIds();
  await Promise.all(clients.map((client) => service(client, '/api').register({ address: 'h' })));
  await Promise.all(clients.map((client) => client.sync()));
  const sizes = clients.map((client) => recordEmissions(service(client, '/api').instances$, ({ length }) => length));

  const leader = await replicas.waitForLeader(ids);
  for (const id of new Set([leader, ...ids])) {
    await servers[id].close();
    await replicas.stop(id);
    servers[id] = await serve(await replicas.open(id, await replicas.allocateAddresses(ids)), { port: ports[id] });
    await replicas.waitForLeader(ids);
    await Promise.all(clients.map((client) => waitForState(client, 'connected')));
  }
  await service(clients[0], '/api').register({ address: 'h' });
  for (const emissions of sizes) await expect.poll(emissions.last).toBe(6);
  for (const emissions of sizes) expect(new Set(emissions.values)).toEqual(new Set([5, 6]));
  expect(getSessionIds()).toEqual(initialSessionIds);
});

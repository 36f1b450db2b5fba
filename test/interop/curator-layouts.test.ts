import { connect } from 'quorate';
import { counter, service } from 'quorate/recipes';
import { firstValueFrom } from 'rxjs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startEnsemble } from '../../docs/examples/tour/ensemble.ts';
import { buildCuratorCommand, PeerProcess } from './peer-process.ts';

let ensemble, client;
beforeAll(async () => {
  ensemble = await startEnsemble({ size: 1 });
  client = await connect(ensemble.hosts, { sessionTimeoutMs: 30_000 });
});
afterAll(async () => {
  await client?.close();
  await ensemble?.close();
});

const startCurator = () =>
  new PeerProcess(...buildCuratorCommand('CuratorLayouts.java', 'curator-x-discovery'), ensemble.hosts);

test('service lists the instances that Curator registers, of every type', async () => {
  const curator = startCurator();
  const types = ['DYNAMIC', 'DYNAMIC_SEQUENTIAL', 'PERMANENT', 'STATIC'];
  for (const type of types) await curator.sendCommand(`register theirs ${type}`, 'done register');
  const curatorService = service(client, '/services/theirs');
  const getInstances = () => firstValueFrom(curatorService.instances$);
  const payload = { '@class': 'CuratorLayouts$Details', zone: 'west' };
  expect(await getInstances()).toEqual(
    types.map((id) => ({ id, address: 'java.example', port: 80, sslPort: 443, payload })),
  );

  await curator.sendCommand('unregister theirs DYNAMIC', 'done unregister');
  await expect.poll(async () => (await getInstances()).map(({ id }) => id)).toEqual(types.slice(1));
});

test('Curator finds the instances that service registers, with their payloads', async () => {
  const curator = startCurator();
  const quorateRecipe = service(client, '/services/ours');
  const listInstances = async () => {
    const from = curator.lines.length;
    await curator.sendCommand('list ours', 'done list');
    return curator.lines
      .slice(from)
      .filter((line) => line.startsWith('instance '))
      .sort();
  };
  const payload = { '@class': 'CuratorLayouts$Details', zone: 'east' };
  await quorateRecipe.register({ id: 'a', address: 'a.example' });
  await quorateRecipe.register({ id: 'b', address: 'b.example', port: 80, payload: 'text' });
  await quorateRecipe.register({ id: 'c', address: 'c.example', sslPort: 443, payload });
  expect(await listInstances()).toEqual([
    'instance ours a a.example null null DYNAMIC true null',
    'instance ours b b.example 80 null DYNAMIC true text',
    'instance ours c c.example null 443 DYNAMIC true zone east',
  ]);

  await quorateRecipe.close();
  expect(await listInstances()).toEqual([]);
});

test("counter and Curator's DistributedAtomicLong share a value, and lose none of each other's changes", async () => {
  const curator = startCurator();
  const quorateRecipe = counter(client, '/count');
  const addWithCurator = async (amount) =>
    BigInt((await curator.sendCommand(`add /count ${amount}`, '^value (-?\\d+)$'))[1]);
  const start = -(2n ** 62n);
  expect(await addWithCurator(start)).toBe(start);

  const values = [];
  let isDone = false;
  const runCuratorAdds = async () => {
    for (let round = 0; round < 50; round++) values.push(await addWithCurator(1));
    isDone = true;
  };
  const runQuorateAdds = async () => {
    while (!isDone) values.push(await quorateRecipe.add());
  };
  await Promise.all([runCuratorAdds(), runQuorateAdds()]);
  const steps = values.map((value) => Number(value - start)).sort((a, b) => a - b);
  expect(steps).toEqual(values.map((_, index) => index + 1));
  expect(await quorateRecipe.get()).toBe(start + BigInt(values.length));
});

import { connect, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { firstValueFrom } from 'rxjs';
import { expect, onTestFinished, test, vi } from 'vitest';

test('a read loop on an in-process replica does not starve the event loop', async () => {
  const client = await connect(memory());
  const created = new Promise((resolve) => setImmediate(() => resolve(client.create('/ready'))));
  let readCount = 0;
  while (readCount < 50_000 && (await client.exists('/ready')) === undefined) readCount++;
  expect(readCount).toBeLessThan(50_000);
  await created;
  await client.close();
});

async function connectClientsToReplica(count) {
  const replica = await startReplica(memory());
  onTestFinished(() => replica.close());
  return Promise.all(Array.from({ length: count }, () => connect(replica)));
}

const waitForNextIteration = () => new Promise((resolve) => setImmediate(resolve));

test('the read loops of many clients share one delivery budget', async () => {
  const clients = await connectClientsToReplica(30);
  let readCount = 0;
  const readCountAfterOneIteration = waitForNextIteration().then(() => readCount);
  const runReadLoop = async (client) => {
    for (let round = 0; round < 300; round++, readCount++) await client.exists('/');
  };
  await Promise.all(clients.map(runReadLoop));
  expect(await readCountAfterOneIteration).toBeLessThan(5000);
});

test('loading a large subtree takes several event loop iterations', async () => {
  const [client] = await connectClientsToReplica(1);
  await client.multi(Array.from({ length: 6000 }, (_, index) => ({ op: 'create', path: `/${index}` })));
  await waitForNextIteration();
  const loaded = firstValueFrom(client.watchTree('/'));
  expect(await Promise.race([loaded, waitForNextIteration()])).toBeUndefined();
  expect((await loaded).children('/')).toHaveLength(6001);
});

test('an event at a deep path is not looked up at every level', async () => {
  const [client] = await connectClientsToReplica(1);
  const path = '/level'.repeat(200);
  await client.create(path, '', { parents: true });
  const firstEvent = firstValueFrom(client.events('/level', { recursive: true }));
  const getSpy = vi.spyOn(Map.prototype, 'get');
  await Promise.all([client.set(path, 'new'), firstEvent]);
  const keys = getSpy.mock.calls.map(([key]) => key);
  getSpy.mockRestore();
  expect(keys.filter((key) => typeof key === 'string' && key.startsWith('/level')).length).toBeLessThan(10);
});

import { mkdtempDisposable, readdir, readFile, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect, localFile } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { configCentre } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { createTestCluster, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { captureError, recordEmissions } from '../../support/observe.ts';

const openConfig = (client, copy, options) =>
  configCentre(client, '/config', { schema: z.number(), defaults: 0, copy, ...options });

function createMemoryFile(text) {
  const file = { text, read: async () => file.text, write: async (next) => void (file.text = next) };
  return file;
}

/** Creates a cache file that contains the value 1, and then publishes the value 2. */
async function createOutdatedCache() {
  const { cluster, clients, run } = await createTestCluster(1);
  const copy = createMemoryFile();
  const [service, operator] = [await run(openConfig(clients[0], copy)), await run(openConfig(clients[0]))];
  await run(service.publish(1));
  await run(service.close());
  await run(operator.publish(2));
  return { cluster, run, copy, client: clients[0] };
}

test('a service starts from its cache file while the servers are down, and is stale until it has caught up', async () => {
  const { cluster, run, copy } = await createOutdatedCache();
  await cluster.stop();
  const config = await run(openConfig(await cluster.connect({ allowOffline: true }), copy));
  const states = recordEmissions(config.stale$, (isStale) => [isStale, config.value, config.release]);
  await cluster.advance(5 * SESSION_TIMEOUT_MS);
  await cluster.start();
  await cluster.advance(SESSION_TIMEOUT_MS);
  expect(states.values).toEqual([
    [true, 1, 1],
    [false, 2, 2],
  ]);
  expect(JSON.parse(copy.text)).toEqual({ format: 1, znodes: { '/config': '{"format":1,"release":2,"value":2}' } });
});

test('the cache file is ignored while the servers respond, and used once they are unreachable', async () => {
  const { cluster, run, copy, client } = await createOutdatedCache();
  const { text } = copy;
  expect((await run(openConfig(client, copy))).value).toBe(2);
  const partitionedClient = await cluster.connect();
  cluster.partition(partitionedClient);
  expect((await run(openConfig(partitionedClient, createMemoryFile(text)))).value).toBe(1);
});

test('a rejected release never overwrites the cache file', async () => {
  const { cluster, run, copy, client } = await createOutdatedCache();
  const { text } = copy;
  await run(client.set('/config', 'corrupt'));
  const config = await run(openConfig(client, copy));
  await cluster.advance(SESSION_TIMEOUT_MS);
  expect([config.value, recordEmissions(config.stale$).last(), copy.text]).toEqual([1, true, text]);
});

test.each([
  ['missing', undefined],
  ['truncated', '{"format":1,"zno'],
  ['in a newer format', '{"format":2,"znodes":{"/config":""}}'],
  ['for another path', '{"format":1,"znodes":{"/other":""}}'],
  [
    'invalid for the schema',
    JSON.stringify({ format: 1, znodes: { '/config': '{"format":1,"release":1,"value":"x"}' } }),
  ],
])('with the servers down and a cache file that is %s, a service does not start on its defaults', async (_, text) => {
  const { cluster, run } = await createTestCluster(0);
  await cluster.stop();
  const client = await cluster.connect({ allowOffline: true });
  expect(await run(captureError(openConfig(client, createMemoryFile(text))), SESSION_TIMEOUT_MS)).toMatchObject({
    code: 'CONNECTION_LOSS',
  });
  await cluster.close();
  expect(cluster.leftovers().timers).toBe(0);
});

test('the cache file has mode 0600 and is replaced atomically, and an unwritable one fails start-up', async () => {
  await using tempDirectory = await mkdtempDisposable(join(tmpdir(), 'quorate-cache-'));
  const directory = tempDirectory.path;
  await using client = await connect(memory());
  const path = join(directory, 'config.json');
  await writeFile(path, 'corrupt', { mode: 0o644 });
  const config = await openConfig(client, localFile(path));
  for (let value = 1; value <= 20; value++) {
    await config.publish(value);
    expect(JSON.parse(await readFile(path, 'utf8')).format).toBe(1);
  }
  await config.close();
  expect(await readFile(path, 'utf8')).toContain('\\"value\\":20');
  expect([(await stat(path)).mode & 0o777, await readdir(directory)]).toEqual([0o600, ['config.json']]);
  await expect(openConfig(client, localFile(join(path, 'below-a-file')))).rejects.toThrow(
    'Failed to write the cache file',
  );
  await (await openConfig(client, localFile(join(directory, 'new/config.json')))).close();
  expect(await readdir(join(directory, 'new'))).toEqual(['config.json']);
});

test('close returns within its timeout when a cache write hangs', async () => {
  const { clients, run } = await createTestCluster(1);
  const copy = createMemoryFile();
  const service = await run(openConfig(clients[0], copy));
  copy.write = () => new Promise(() => {});
  await run(service.publish(1));
  await expect(run(service.close(), 3001)).resolves.toBeUndefined();
});

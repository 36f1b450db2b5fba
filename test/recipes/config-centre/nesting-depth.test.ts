import { connect } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { configCentre } from 'quorate/recipes';
import { describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { createTestCluster, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { captureError, recordEmissions } from '../../support/observe.ts';

const MAX_DEPTH = 500;
const DEPTH_ERROR = { code: 'INVALID_CONFIG', message: expect.stringContaining('maximum nesting depth of 500') };

// `z.json()` is a recursive schema.
const openConfig = (client, options) => configCentre(client, '/config', { schema: z.json(), defaults: 0, ...options });
const createHeadJson = (valueJson) => `{"format":1,"release":1,"value":${valueJson}}`;

async function connectToMemory() {
  const client = await connect(memory());
  onTestFinished(() => client.close());
  return client;
}

describe.each([
  ['objects', '{"a":', '}'],
  ['arrays', '[', ']'],
  // V8 serializes these keys recursively, and the escape triggers the search for a `__proto__` key.
  ['objects with an escaped integer key', '{"\\u0030":', '}'],
])('nested %s', (_kind, opening, closing) => {
  const createJson = (depth, leaf = 1) => opening.repeat(depth) + leaf + closing.repeat(depth);
  const createValue = (depth, leaf = 1) => JSON.parse(createJson(depth, leaf));

  test('at the limit can be published, merged, validated, selected, diffed and rolled back', async () => {
    const client = await connectToMemory();
    await client.create('/base', createHeadJson(createJson(MAX_DEPTH, 0)));
    const config = await openConfig(client, { layers: ['/base'], labels: { track: 'canary' } });
    const selected = recordEmissions(config.select((value) => value));
    await config.publish(createValue(MAX_DEPTH, 1));
    await config.publish(createValue(MAX_DEPTH, 2), { canary: { track: 'canary' } });
    await config.rollback(1);
    expect(await config.diff(1, 2)).toHaveLength(1);
    const expected = [0, 1, 2, 1].map((leaf) => JSON.stringify(createValue(MAX_DEPTH, leaf)));
    expect(selected.values.map((value) => JSON.stringify(value))).toEqual(expected);
  });

  test('at the limit are loaded from the cache file', async () => {
    const { cluster, run } = await createTestCluster(0);
    await cluster.stop();
    const text = JSON.stringify({ format: 1, znodes: { '/config': createHeadJson(createJson(MAX_DEPTH)) } });
    const copy = { read: async () => text, write: async () => {} };
    const config = await run(openConfig(await cluster.connect({ allowOffline: true }), { copy }));
    expect(JSON.stringify(config.value)).toBe(JSON.stringify(createValue(MAX_DEPTH)));
  });

  describe.each([MAX_DEPTH + 1, 40_000])('%i levels deep', (depth) => {
    test('are rejected on publish, and nothing is written', async () => {
      const client = await connectToMemory();
      const config = await openConfig(client);
      await expect(config.publish(createValue(depth))).rejects.toMatchObject(DEPTH_ERROR);
      await expect(config.publish({ toJSON: () => createValue(depth) })).rejects.toMatchObject(DEPTH_ERROR);
      expect(await client.exists('/config')).toBeUndefined();
    });

    test.each(['/base', '/config'])('in the layer %s are rejected by a reader, which keeps its value', async (path) => {
      const client = await connectToMemory();
      await client.create('/base');
      const config = await openConfig(client, { layers: ['/base'] });
      await config.publish(7);
      const rejected = recordEmissions(config.rejected$);
      await client.set(path, createHeadJson(createJson(depth)));
      await expect.poll(rejected.last).toMatchObject({ ...DEPTH_ERROR, path });
      expect(config.value).toBe(7);
      await expect(config.publish(8, { canary: { track: 'canary' } })).rejects.toMatchObject({ ...DEPTH_ERROR, path });
    });

    test('in the history are skipped at start-up, listed, and rejected by diff and rollback', async () => {
      const client = await connectToMemory();
      const publisher = await openConfig(client);
      for (const value of [7, 8]) await publisher.publish(value);
      await client.set('/config/_releases/2', `{"format":1,"kind":"publish","value":${createJson(depth)}}`);
      await client.set('/config', `{"format":1,"release":2,"value":${createJson(depth)}}`);
      const config = await openConfig(client);
      expect([config.value, config.release]).toEqual([7, 1]);
      expect((await config.history()).map(({ number }) => number)).toEqual([2, 1]);
      await expect(config.diff(1, 2)).rejects.toMatchObject(DEPTH_ERROR);
      await expect(config.rollback(2)).rejects.toMatchObject(DEPTH_ERROR);
      expect(await config.rollback(1)).toBe(3);
    });

    test('in the cache file are not loaded', async () => {
      const { cluster, run } = await createTestCluster(0);
      await cluster.stop();
      const text = JSON.stringify({ format: 1, znodes: { '/config': createHeadJson(createJson(depth)) } });
      const copy = { read: async () => text, write: async () => {} };
      const pendingOpen = openConfig(await cluster.connect({ allowOffline: true }), { copy, schema: z.any() });
      expect(await run(captureError(pendingOpen), SESSION_TIMEOUT_MS)).toMatchObject({ code: 'CONNECTION_LOSS' });
    });
  });
});

test('a circular reference is reported as such, and a repeated reference is allowed', async () => {
  const config = await openConfig(await connectToMemory());
  const circular = {};
  Object.assign(circular, { left: circular, right: circular });
  await expect(config.publish(circular)).rejects.toMatchObject({
    code: 'INVALID_CONFIG',
    cause: { message: expect.stringContaining('circular') },
  });
  const shared = { rate: 1 };
  expect(await config.publish([shared, shared])).toBe(1);
});

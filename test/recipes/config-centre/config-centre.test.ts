import { connect, digestAclEntry } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { configCentre, lock } from 'quorate/recipes';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { z as zod3 } from 'zod/v3';
import { recordEmissions } from '../../support/observe.ts';

async function openConfig(schema, defaults, options) {
  const client = await connect(memory());
  onTestFinished(() => client.close());
  return { client, config: await configCentre(client, '/config', { schema, defaults, ...options }) };
}

test('a schema and defaults that match it are required', async () => {
  await expect(openConfig(undefined, 1)).rejects.toMatchObject({ code: 'BAD_ARGUMENTS' });
  await expect(openConfig(z.object({ a: z.number() }), {})).rejects.toMatchObject({ issues: [{ field: 'a' }] });
});

test('the input is stored, so a transforming schema runs once for each reader', async () => {
  const schema = z.object({ hosts: z.string().transform((text) => text.split(',')) });
  const { client, config } = await openConfig(schema, { hosts: 'a' });
  await config.publish({ hosts: 'b,c' });
  const reader = await configCentre(client, '/config', { schema, defaults: { hosts: 'a' } });
  expect([config.value, reader.value]).toEqual([{ hosts: ['b', 'c'] }, { hosts: ['b', 'c'] }]);
});

test.each([NaN, Infinity, 1n, new Map([[1, 2]]), new Set([1]), () => {}])(
  '%s is rejected, since JSON would lose it',
  async (invalidValue) => {
    const { config } = await openConfig(z.any(), {});
    await expect(config.publish({ a: [{ b: invalidValue }] })).rejects.toMatchObject({
      code: 'INVALID_CONFIG',
      issues: [{ field: 'a.0.b' }],
    });
  },
);

test('data in a newer format is rejected, and not overwritten', async () => {
  const { client, config } = await openConfig(z.number(), 1);
  const rejected = recordEmissions(config.rejected$);
  await client.create('/config', '{"format":2,"value":5}');
  await expect.poll(() => rejected.last()?.code).toBe('INVALID_CONFIG');
  expect(config.value).toBe(1);
  await expect(config.publish(2)).rejects.toThrow('Upgrade quorate');
});

test('a slow asynchronous schema cannot apply an older release after a newer one', async () => {
  let unblock;
  const validate = async (value) => {
    if (value === 'slow') await new Promise((resolve) => (unblock = resolve));
    if (value === 'broken') throw new Error('a bug in the schema');
    return { value };
  };
  const { client, config } = await openConfig({ '~standard': { version: 1, vendor: 'test', validate } }, 'first');
  const emissions = recordEmissions(config.value$);
  await client.create('/config', '{"format":1,"release":1,"value":"slow"}');
  await expect.poll(() => unblock).toBeDefined();
  await client.set('/config', '{"format":1,"release":1,"value":"quick"}');
  await client.sync();
  unblock();
  await expect.poll(() => emissions.values).toEqual(['first', 'slow', 'quick']);
  await expect(config.publish('broken')).rejects.toMatchObject({
    code: 'INVALID_CONFIG',
    cause: { message: 'a bug in the schema' },
  });
});

test.each([
  { layers: '/base' },
  { layers: ['/config'] },
  { layers: ['base'] },
  { labels: { weight: 5 } },
  { instance: 7 },
  { copy: '/tmp/config.json' },
  { historyLimit: 0 },
  { historyLimit: 1001 },
])('the options %o are rejected', (options) =>
  expect(openConfig(z.number(), 1, options)).rejects.toMatchObject({ code: 'BAD_ARGUMENTS' }),
);

test('a release that has invalid options or is too large is rejected, and writes nothing', async () => {
  const { client, config } = await openConfig(z.any(), 1);
  for (const options of [{ canary: {} }, { canary: 'yes' }, { ifLatest: '1' }, { ifLatest: null }, { note: 5 }]) {
    await expect(config.publish(2, options)).rejects.toMatchObject({ code: 'BAD_ARGUMENTS' });
  }
  await expect(config.rollback('../x')).rejects.toMatchObject({ code: 'BAD_ARGUMENTS' });
  await expect(config.publish(2, { ifLatest: 3 })).rejects.toMatchObject({ code: 'RELEASE_CONFLICT', latest: 0 });
  for (const invalidValue of [undefined, [undefined], 'x'.repeat(256 * 1024)]) {
    await expect(config.publish(invalidValue)).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
  }
  expect(await client.exists('/config')).toBeUndefined();
});

test('a canary of the largest size fits beside a release of the largest size', async () => {
  const { config } = await openConfig(z.string(), '');
  await config.publish('x'.repeat(255 * 1024));
  expect(await config.publish('y'.repeat(255 * 1024), { canary: { track: 'canary' } })).toBe(2);
});

test('a __proto__ key is rejected on publish and in a layer, and other built-in names are plain data', async () => {
  const { client, config } = await openConfig(z.any(), {}, { layers: ['/base'] });
  const pollutingJson = '{"a":{"__proto__":{"polluted":true}}}';
  await expect(config.publish(JSON.parse(pollutingJson))).rejects.toMatchObject({ issues: [{ field: 'a.__proto__' }] });
  await client.create('/base', '{"format":1,"release":1,"value":{"a":{"toString":1}}}');
  await config.publish({ a: { constructor: { prototype: { polluted: true } } } });
  const rejected = recordEmissions(config.rejected$);
  await client.set('/base', `{"format":1,"release":2,"value":${pollutingJson}}`);
  await expect.poll(() => rejected.last()?.path).toBe('/base');
  expect(JSON.stringify(config.value)).toBe('{"a":{"toString":1,"constructor":{"prototype":{"polluted":true}}}}');
  expect([config.value.a.polluted, {}.polluted]).toEqual([undefined, undefined]);
});

test('layers merge objects, and replace arrays and anything else', async () => {
  const { client, config } = await openConfig(z.any(), { unused: 1 }, { layers: ['/base'] });
  const base = await configCentre(client, '/base', { schema: z.any(), defaults: {} });
  await base.publish({ db: { host: 'a', pool: 5 }, zones: [1, 2], proxy: { url: 'x' } });
  await config.publish({ db: { pool: 9, host: undefined }, zones: [3], proxy: null });
  expect(config.value).toEqual({ db: { host: 'a', pool: 9 }, zones: [3], proxy: null });
});

test('select emits only when its part changes, and diff names what was added, changed and removed', async () => {
  const { config } = await openConfig(z.any(), { db: { pool: 1 } });
  const emissions = recordEmissions(config.select(({ db }) => db));
  await config.publish({ db: { pool: 1 }, old: true, zones: [1] });
  await config.publish({ db: { pool: 2 }, zones: [1], added: null });
  expect(emissions.values).toEqual([{ pool: 1 }, { pool: 2 }]);
  expect(await config.diff(1, 2)).toEqual([
    { field: 'db.pool', before: 1, after: 2 },
    { field: 'old', before: true, after: undefined },
    { field: 'added', before: undefined, after: null },
  ]);
});

test("one handle's releases commit in call order, with the values as of each call", async () => {
  const { config } = await openConfig(z.object({ n: z.number() }), { n: 0 });
  const value = { n: 0 };
  const numbers = await Promise.all([1, 2, 3].map((n) => config.publish(Object.assign(value, { n }))));
  expect(numbers).toEqual([1, 2, 3]);
  expect((await config.history()).map((release) => release.value.n)).toEqual([3, 2, 1]);
});

test('a canary requires all of its labels, may be the first release, and ends with the next release', async () => {
  const { client, config } = await openConfig(z.number(), 1, { labels: { track: 'canary' } });
  await config.publish(2, { canary: { track: 'canary', zone: 'b' } });
  expect(config.value).toBe(1);
  await config.publish(3, { canary: { track: 'canary' } });
  expect(config.value).toBe(3);
  await config.withdraw();
  expect(config.value).toBe(1);
  await config.publish(4, { canary: { track: 'canary' } });
  await config.publish(5);
  expect(config.value).toBe(5);
  const strict = await configCentre(client, '/config', { schema: z.number().min(5), defaults: 5 });
  await expect(strict.rollback(1)).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
});

test('a release is rejected once its guard znode is deleted', async () => {
  const { client, config } = await openConfig(z.number(), 1);
  const held = await lock(client, '/lock').acquire();
  await config.publish(2, { guard: held });
  await client.delete(held.path);
  await expect(config.publish(3, { guard: held })).rejects.toMatchObject({ code: 'HOLD_LOST' });
  expect(await config.history()).toHaveLength(1);
});

test.each([
  ['an escaped __proto__ key', '{"\\u005f_proto__":{"polluted":true}}'],
  ['100,000 levels of nesting', '['.repeat(100_000) + ']'.repeat(100_000)],
])('a release with %s is rejected, and the next is accepted', async (_, value) => {
  const { client, config } = await openConfig(z.any(), 1);
  const rejected = recordEmissions(config.rejected$);
  await config.publish(0);
  await client.set('/config', `{"format":1,"release":1,"value":${value}}`);
  await expect.poll(() => rejected.last()?.code).toBe('INVALID_CONFIG');
  await config.publish(2);
  expect(config.value).toBe(2);
});

test('a foreign or unreadable znode under _instances does not hide the other instances', async () => {
  const { client, config } = await openConfig(z.number(), 1, { instance: 'web-1' });
  await config.publish(2);
  await client.create('/config/_instances/foreign', 'invalid');
  await client.create('/config/_instances/private', '', { acl: [digestAclEntry({ user: 'a', password: 'b' })] });
  await expect.poll(() => config.instances()).toMatchObject([{ instance: 'web-1', release: 1 }]);
});

test("the value is deeply frozen, and the caller's objects are not", async () => {
  const defaults = { limits: [{ rate: 1 }] };
  const { config } = await openConfig(z.any().readonly(), defaults);
  expect(() => (config.value.limits[0].rate = 9)).toThrow(TypeError);
  defaults.limits[0].rate = 2;
  expect(config.value).toEqual({ limits: [{ rate: 1 }] });
  await config.publish(defaults);
  expect(() => config.value.limits.push({})).toThrow(TypeError);
  expect(() => (config.value.limits[0].rate = 9)).toThrow(TypeError);
  expect(Object.isFrozen(defaults.limits[0])).toBe(false);
});

test("a transform's collections are frozen, and its other class instances still work", async () => {
  const schema = z.string().transform((text) => ({
    hosts: new Map([[text, { port: 1 }]]),
    zones: new Set([text]),
    pattern: new RegExp(text, 'g'),
    key: Buffer.from(text),
  }));
  const { config } = await openConfig(schema, 'a');
  await config.publish('b');
  const { hosts, zones, pattern, key } = config.value;
  for (const mutate of [() => hosts.clear(), () => zones.add('c'), () => (hosts.get('b').port = 2)]) {
    expect(mutate).toThrow();
  }
  expect([pattern.test('b'), String(key)]).toEqual([true, 'b']);
});

// Vitest fails the run on an unhandled rejection.
test.each([
  ['Zod 3', zod3],
  ['Zod 4', z],
])('an asynchronous check of %s that throws leaves no unhandled rejection', async (_name, zod) => {
  const checkedValues = [];
  const schema = zod.string().refine(async (value) => {
    checkedValues.push(value);
    if (value === 'broken') throw new Error('lookup failed');
    return true;
  });
  const { client, config } = await openConfig(schema, 'first');
  const expectedError = { code: 'INVALID_CONFIG', cause: { message: 'lookup failed' } };
  const rejected = recordEmissions(config.rejected$);
  await expect(config.publish('broken')).rejects.toMatchObject(expectedError);
  await client.create('/config', '{"format":1,"release":1,"value":"broken"}');
  await expect.poll(rejected.last).toMatchObject(expectedError);
  expect([config.value, checkedValues]).toEqual(['first', ['first', 'broken', 'broken']]);
});

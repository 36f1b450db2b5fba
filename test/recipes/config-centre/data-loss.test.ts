import { configCentre } from 'quorate/recipes';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { createTestCluster, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { recordEmissions } from '../../support/observe.ts';

const DEFAULTS = { isDefault: true };
const MERGED = { region: 'eu', payments: false };
const CANARY = { track: 'canary' };

/** Publishes one release in each of two layers, for a reader with a cache file. */
async function startLayeredReader() {
  const { cluster, clients, run } = await createTestCluster(1);
  const [client] = clients;
  const copy = { text: undefined, read: async () => copy.text, write: async (text) => void (copy.text = text) };
  const openConfig = (path, options) =>
    run(configCentre(client, path, { schema: z.any(), defaults: DEFAULTS, instance: false, ...options }));
  const openReader = (options) => openConfig('/top', { layers: ['/base'], copy, ...options });
  const publishers = { '/base': await openConfig('/base'), '/top': await openConfig('/top') };
  await run(publishers['/base'].publish({ region: 'eu' }));
  await run(publishers['/top'].publish({ payments: false }));
  const reader = await openReader();
  const savedText = copy.text;
  const getState = async (config = reader) => {
    await cluster.advance(3 * SESSION_TIMEOUT_MS);
    const error = recordEmissions(config.rejected$).last();
    const isStale = recordEmissions(config.stale$).last();
    return {
      value: config.value,
      isStale,
      error: error && [error.code, error.path],
      isFileUnchanged: copy.text === savedText,
    };
  };
  return { cluster, run, client, reader, publishers, openReader, getState };
}

const createLostState = (path, value = MERGED) => ({
  value,
  isStale: true,
  error: ['NO_NODE', path],
  isFileUnchanged: true,
});
const createLiveState = (value) => ({ value, isStale: false, error: undefined, isFileUnchanged: false });

describe.each(['/base', '/top'])('the layer %s', (path) => {
  test.each([
    ['deleted', (client) => client.delete(path, { recursive: true })],
    ['emptied', (client) => client.set(path, '')],
  ])('is %s: running and restarted readers keep their value until its next release', async (_name, loseData) => {
    const { run, client, reader, publishers, openReader, getState } = await startLayeredReader();
    const values = recordEmissions(reader.value$);
    await run(loseData(client));
    expect(await getState()).toEqual(createLostState(path));
    const restarted = await openReader();
    expect(await getState(restarted)).toEqual(createLostState(path));
    const repaired = { ...MERGED, isRepaired: true };
    await run(publishers[path].publish(repaired));
    for (const config of [reader, restarted]) expect(await getState(config)).toEqual(createLiveState(repaired));
    expect(values.values).toEqual([MERGED, repaired]);
  });
});

test('after the servers restart empty, a reader is stale until every layer has a release again', async () => {
  const { cluster, run, publishers, getState } = await startLayeredReader();
  await cluster.stop();
  await cluster.start({ empty: true });
  expect(await getState()).toEqual(createLostState('/base'));
  await run(publishers['/base'].publish({ region: 'us' }));
  expect(await getState()).toEqual(createLostState('/top'));
  await run(publishers['/top'].publish({ payments: false }));
  expect(await getState()).toEqual(createLiveState({ region: 'us', payments: false }));
});

test('neither a canary nor its withdrawal reverts a lost layer to nothing, and a promotion repairs it', async () => {
  const { run, client, publishers, openReader, getState } = await startLayeredReader();
  const publisher = publishers['/top'];
  await run(client.delete('/top', { recursive: true }));
  await run(publisher.publish({ payments: 'trial' }, { canary: CANARY }));
  expect(await getState()).toEqual(createLostState('/top'));
  expect(await getState(await openReader({ labels: CANARY }))).toEqual(createLostState('/top'));
  await run(publisher.withdraw());
  expect(await getState()).toEqual(createLostState('/top'));
  await run(publisher.publish({ payments: 'trial' }, { canary: CANARY }));
  await run(publisher.promote());
  expect(await getState()).toEqual(createLiveState({ region: 'eu', payments: 'trial' }));
});

test.each([
  ['rejects its cache file', { schema: z.object({ isDefault: z.boolean() }) }, DEFAULTS],
  ['has added a layer', { layers: ['/base', '/added'] }, MERGED],
])('a service that %s still detects the loss, and keeps the releases in the file', async (_name, options, value) => {
  const { run, client, reader, openReader, getState } = await startLayeredReader();
  await run(reader.close());
  for (const path of ['/base', '/top']) await run(client.delete(path, { recursive: true }));
  expect(await getState(await openReader(options))).toEqual(createLostState('/base', value));
});

test('a layer that never had a release, and a rollback to a release without a value, are not losses', async () => {
  const { clients, run } = await createTestCluster(1);
  const config = await run(configCentre(clients[0], '/top', { schema: z.number(), defaults: 0, layers: ['/unused'] }));
  const stale = recordEmissions(config.stale$);
  await run(config.publish(1, { canary: CANARY }));
  const withdrawal = await run(config.withdraw());
  await run(config.publish(2));
  await run(config.rollback(withdrawal));
  expect([config.value, stale.values]).toEqual([0, [false]]);
});

test('a reader whose only release was a canary keeps it after a loss, despite a new canary for others', async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  const openConfig = (options) =>
    run(configCentre(clients[0], '/top', { schema: z.number(), defaults: 0, ...options }));
  const [publisher, reader] = [
    await openConfig({ instance: false }),
    await openConfig({ instance: false, labels: CANARY }),
  ];
  const getState = async () => {
    await cluster.advance(SESSION_TIMEOUT_MS);
    return [reader.value, recordEmissions(reader.stale$).last()];
  };
  await run(publisher.publish(1, { canary: CANARY }));
  expect(await getState()).toEqual([1, false]);
  await run(clients[0].delete('/top', { recursive: true }));
  expect(await getState()).toEqual([1, true]);
  await run(publisher.publish(2, { canary: { track: 'other' } }));
  expect(await getState()).toEqual([1, true]);
  await run(publisher.promote());
  expect(await getState()).toEqual([2, false]);
});

test('a reader that was stopped during a loss, a canary and its withdrawal keeps its cached value', async () => {
  const { run, client, reader, publishers, openReader, getState } = await startLayeredReader();
  await run(reader.close());
  await run(client.delete('/top', { recursive: true }));
  await run(publishers['/top'].publish({ payments: 'trial' }, { canary: CANARY }));
  await run(publishers['/top'].withdraw());
  expect(await getState(await openReader())).toEqual(createLostState('/top'));
});

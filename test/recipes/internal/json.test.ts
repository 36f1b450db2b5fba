import { configCentre, group, queue, service } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { createTestCluster } from '../../support/cluster.ts';
import { captureError, recordEmissions } from '../../support/observe.ts';

test.each([
  ['NaN', NaN],
  ['a Map', new Map()],
  ['a Buffer', Buffer.from('secret')],
  ['an invalid Date', new Date(NaN)],
])('every recipe rejects %s inside a JSON value, and names the field', async (_name, lossyValue) => {
  const { clients, run } = await createTestCluster(1);
  const [client] = clients;
  const value = { a: [{ b: lossyValue }] };
  const config = await run(configCentre(client, '/c', { schema: z.any(), defaults: {} }));
  const calls = [
    config.publish(value),
    queue(client, '/q').put(value),
    group(client, '/g').join({ data: value }),
    service(client, '/s').register({ address: 'h', payload: value }),
  ];
  for (const { message } of await run(Promise.all(calls.map(captureError)))) expect(message).toContain('a.0.b');
});

const createNestedJson = (depth) => '{"a":'.repeat(depth) + 1 + '}'.repeat(depth);

function writeToEachRecipe(client, value) {
  return Promise.all(
    [
      queue(client, '/q').put(value),
      group(client, '/g').join({ id: 'm', data: value }),
      service(client, '/s').register({ id: 'i', address: 'h', payload: value }),
    ].map(captureError),
  );
}

test.each([501, 40_000])('put, join and register reject %i levels of nesting, and write nothing', async (depth) => {
  const { cluster, clients, run } = await createTestCluster(1);
  for (const error of await run(writeToEachRecipe(clients[0], JSON.parse(createNestedJson(depth))))) {
    expect(error).toMatchObject({ code: 'BAD_ARGUMENTS', message: expect.stringContaining('nesting depth of 500') });
  }
  expect(cluster.leftovers().znodes).toEqual([]);
});

test('put, join and register accept 500 levels, and deeper stored values are still read', async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  const [client] = clients;
  const [jsonAtLimit, deeperJson] = [500, 1500].map(createNestedJson);
  const outcomes = await run(writeToEachRecipe(client, JSON.parse(jsonAtLimit)));
  expect(outcomes.map(({ code }) => code)).toEqual(Array(3).fill('DID_NOT_FAIL'));
  for (const path of cluster.leftovers().znodes) {
    const text = String((await run(client.get(path))).data);
    if (!text.includes(jsonAtLimit)) continue;
    const deeperText = text.replace(jsonAtLimit, deeperJson);
    // A registration restores its own znode, so members are copied instead.
    if (path.startsWith('/q/')) await run(client.set(path, deeperText));
    else await run(client.create(`/old${path}`, deeperText, { ephemeral: true, parents: true }));
  }
  const members = recordEmissions(group(client, '/old/g').members$);
  const { payload } = await run(service(client, '/old/s').pick());
  const job = Promise.withResolvers();
  void queue(client, '/q').consume((value) => job.resolve(value));
  const values = [await run(job.promise), members.last()[0].data, payload];
  expect(values.map((value) => JSON.stringify(value) === deeperJson)).toEqual([true, true, true]);
});

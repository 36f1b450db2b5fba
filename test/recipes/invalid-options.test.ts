import { getEventListeners } from 'node:events';
import * as recipes from 'quorate/recipes';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { createTestCluster } from '../support/cluster.ts';
import { captureError } from '../support/observe.ts';

const { barrier, configCentre, counter, doubleBarrier, group, queue, service, uniqueIds } = recipes;
const CONFIG_OPTIONS = { schema: z.number(), defaults: 0, instance: false };
const DEAD_LETTER_KEY = '0'.repeat(20);
const openConfig = (client) => configCentre(client, '/c', CONFIG_OPTIONS);

const WAITING_CALLS = {
  put: (client, options) => queue(client, '/q').put('job', options),
  consume: (client, options) => queue(client, '/q').consume(() => {}, options),
  length: (client, options) => queue(client, '/q').length(options),
  purge: (client, options) => queue(client, '/q').purge(options),
  'deadLetters.list': (client, options) => queue(client, '/q').deadLetters.list(options),
  'deadLetters.retry': (client, options) => queue(client, '/q').deadLetters.retry(DEAD_LETTER_KEY, options),
  'deadLetters.retryAll': (client, options) => queue(client, '/q').deadLetters.retryAll(options),
  'deadLetters.purge': (client, options) => queue(client, '/q').deadLetters.purge(DEAD_LETTER_KEY, options),
  'deadLetters.purgeAll': (client, options) => queue(client, '/q').deadLetters.purgeAll(options),
  get: (client, options) => counter(client, '/n').get(options),
  add: (client, options) => counter(client, '/n').add(1, options),
  compareAndSet: (client, options) => counter(client, '/n').compareAndSet(0, 1, options),
  next: (client, options) => uniqueIds(client, '/n').next(options),
  configCentre: (client, options) => configCentre(client, '/c', { ...CONFIG_OPTIONS, ...options }),
  publish: async (client, options) => (await openConfig(client)).publish(1, options),
  promote: async (client, options) => (await openConfig(client)).promote(options),
  withdraw: async (client, options) => (await openConfig(client)).withdraw(options),
  rollback: async (client, options) => (await openConfig(client)).rollback(1, options),
  history: async (client, options) => (await openConfig(client)).history(options),
  diff: async (client, options) => (await openConfig(client)).diff(1, 2, options),
  instances: async (client, options) => (await openConfig(client)).instances(options),
  block: (client, options) => barrier(client, '/b').block(options),
  open: (client, options) => barrier(client, '/b').open(options),
  wait: (client, options) => barrier(client, '/b').wait(options),
  enter: (client, options) => doubleBarrier(client, '/b', { parties: 1 }).enter(options),
  async leave(client, options) {
    const party = doubleBarrier(client, '/b', { parties: 1 });
    await party.enter();
    await party.leave(options);
  },
  join: (client, options) => group(client, '/g').join({}, options),
  update: async (client, options) => (await group(client, '/g').join({})).update(1, options),
  register: (client, options) => service(client, '/s').register({ address: 'h' }, options),
  pick: (client, options) => service(client, '/s').pick(options),
};

async function captureCallError(call, options) {
  const { clients, run } = await createTestCluster(1);
  return run(captureError((async () => call(clients[0], options))()));
}

test.each(Object.keys(WAITING_CALLS))(
  '%s rejects wait options that are misspelt or of the wrong type',
  async (name) => {
    for (const options of [{ timeout: 5000 }, { timeoutMs: '5000' }, { signal: new AbortController() }]) {
      expect((await captureCallError(WAITING_CALLS[name], options)).code, Object.keys(options)[0]).toBe(
        'BAD_ARGUMENTS',
      );
    }
  },
);

test.each([
  ['delay', (client) => WAITING_CALLS.put(client, { delay: 5000 })],
  ['retries', (client) => WAITING_CALLS.consume(client, { retries: 3 })],
  ['maxSize', (client) => queue(client, '/q', { maxSize: 3 })],
  ['timeout', (client) => queue(client, '/q').close({ timeout: 1 })],
  ['timeout', async (client) => (await WAITING_CALLS.consume(client)).close({ timeout: 1 })],
  ['block', (client) => uniqueIds(client, '/n', { block: 3 })],
  ['label', (client) => WAITING_CALLS.configCentre(client, { label: { track: 'canary' } })],
  ['ifRelase', (client) => WAITING_CALLS.publish(client, { ifRelase: 3 })],
  ['canary', (client) => WAITING_CALLS.rollback(client, { canary: { track: 'canary' } })],
  ['guard', (client) => WAITING_CALLS.publish(client, { guard: undefined })],
  ['guard', (client) => WAITING_CALLS.add(client, { guard: {} })],
  ['timeoutMs', (client) => doubleBarrier(client, '/b', { parties: 2, timeoutMs: 1 })],
  ['grace', (client) => group(client, '/g', { grace: 1 })],
  ['grace', (client) => service(client, '/s', { grace: 1 })],
  ['name', (client) => group(client, '/g').join({ name: 'a' })],
  ['prot', (client) => service(client, '/s').register({ address: 'h', prot: 80 })],
])('the error names the invalid option %s (%#)', async (name, call) => {
  expect(await captureCallError(call)).toMatchObject({ code: 'BAD_ARGUMENTS', message: expect.stringContaining(name) });
});

const factoryNames = Object.keys(recipes).filter((name) => !name.endsWith('Error'));

test.each(factoryNames)('%s rejects a client that was not awaited, and a missing path', async (name) => {
  const createRecipe = async (client, path) => recipes[name](client, name === 'multiLock' ? [path] : path);
  const { clients } = await createTestCluster(1);
  await expect(createRecipe(Promise.resolve(clients[0]), '/a')).rejects.toThrow(`${name}: client must be a Client`);
  await expect(createRecipe(clients[0], null)).rejects.toThrow(`${name}: path must be a string`);
});

const runUntilFirstTask = (createRecipe) => async (client, options) => {
  const handle = createRecipe(client);
  await handle.run(() => void handle.close(), options);
};
const RUN_CALLS = {
  lock: (client, options) => recipes.lock(client, '/l').run(() => {}, options),
  semaphore: (client, options) => recipes.semaphore(client, '/l', { size: 2 }).run(() => {}, options),
  multiLock: (client, options) => recipes.multiLock(client, ['/l', '/m']).run(() => {}, options),
  election: runUntilFirstTask((client) => recipes.election(client, '/e')),
  singleton: runUntilFirstTask((client) => recipes.singleton(client, '/e', { everyMs: 100 })),
  partitioner: runUntilFirstTask((client) => recipes.partitioner(client, '/p', { shards: 12 })),
};

test.each(Object.entries({ ...WAITING_CALLS, ...RUN_CALLS }))(
  '%s removes its abort listeners from the signal',
  async (_name, call) => {
    const { cluster, clients, run } = await createTestCluster(1);
    const { signal } = new AbortController();
    const [{ reason }] = await run(Promise.allSettled([call(clients[0], { signal, timeoutMs: 1000 })]));
    expect([undefined, 'TIMEOUT', 'RELEASE_CONFLICT', 'NO_NODE']).toContain(reason && (reason.code ?? reason));
    await cluster.advance();
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  },
);

test('a publish that is aborted while its schema rejects the value causes no unhandled rejection', async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  const controller = new AbortController();
  const schema = z.number().refine((value) => value === 0 || void controller.abort('stopped'));
  const flags = await run(configCentre(clients[0], '/c', { ...CONFIG_OPTIONS, schema }));
  expect(await run(captureError(flags.publish(1, { signal: controller.signal })))).toBe('stopped');
  // The test runner fails on an unhandled rejection.
  await cluster.advance();
});

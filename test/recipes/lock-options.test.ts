import { election, lock, multiLock, partitioner, readWriteLock, semaphore, singleton } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { createTestCluster, expectNoLeaks } from '../support/cluster.ts';

const FACTORIES = {
  lock: (client, options) => lock(client, '/a', options),
  readWriteLock: (client, options) => readWriteLock(client, '/a', options),
  semaphore: (client, options) => semaphore(client, '/a', { size: 1, ...options }),
  multiLock: (client, options) => multiLock(client, ['/a'], options),
  election: (client, options) => election(client, '/a', options),
  singleton: (client, options) => singleton(client, '/a', { everyMs: 5, ...options }),
  partitioner: (client, options) => partitioner(client, '/a', { shards: 1, ...options }),
};
const BAD_ARGUMENTS_ERROR = { code: 'BAD_ARGUMENTS' };

test.each(Object.keys(FACTORIES))('%s rejects an unknown option', async (name) => {
  const { clients } = await createTestCluster(1);
  for (const options of [{ timeoutMs: 5 }, { timezone: 'Europe/Paris' }, { dialect: 'Kazoo' }]) {
    expect(() => FACTORIES[name](clients[0], options)).toThrow(expect.objectContaining(BAD_ARGUMENTS_ERROR));
  }
});

test.each([lock, readWriteLock, semaphore, election, singleton, partitioner])(
  '%o rejects options that are not an object',
  async (createRecipe) => {
    const { clients } = await createTestCluster(1);
    for (const options of [null, 3, 'kazoo']) {
      expect(() => createRecipe(clients[0], '/a', options)).toThrow(expect.objectContaining(BAD_ARGUMENTS_ERROR));
    }
  },
);

test.each(Object.keys(FACTORIES))('every waiting method of %s rejects invalid wait options', async (name) => {
  const { cluster, clients, run } = await createTestCluster(1);
  const recipe = FACTORIES[name](clients[0]);
  const waitingMethods = [recipe, recipe.read, recipe.write].flatMap((target) => [
    target?.acquire,
    target?.tryAcquire,
    target?.contenders,
    target?.run?.bind(target, () => {}),
  ]);
  for (const method of waitingMethods.filter(Boolean)) {
    for (const waitOptions of [{ timeout: 5 }, 5, null, AbortSignal.abort()]) {
      await expect(run(method(waitOptions), 1000)).rejects.toMatchObject(BAD_ARGUMENTS_ERROR);
    }
  }
  await expectNoLeaks(cluster);
});

test('an empty path, as from an unset variable, is not treated as the root', async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  const running = partitioner(clients[0], '', { shards: 1 }).run(() => {});
  await expect(run(running, 1000)).rejects.toMatchObject(BAD_ARGUMENTS_ERROR);
  await expectNoLeaks(cluster);
});

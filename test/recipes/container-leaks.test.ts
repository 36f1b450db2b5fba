import { barrier, doubleBarrier, election, group, lock, multiLock, readWriteLock, semaphore } from 'quorate/recipes';
import { describe, expect, test } from 'vitest';
import { createTestCluster, SESSION_TIMEOUT_MS } from '../support/cluster.ts';
import { captureError } from '../support/observe.ts';

const PATH = '/a/b/key';
const doNothing = () => {};

const CALLS = {
  lock: (client, options) => lock(client, PATH).run(doNothing, options),
  readWriteLock: (client, options) => readWriteLock(client, PATH).read.run(doNothing, options),
  semaphore: (client, options) => semaphore(client, PATH, { size: 2 }).run(doNothing, options),
  multiLock: (client, options) => multiLock(client, [PATH, '/a/c/key']).run(doNothing, options),
  election: (client, options) => election(client, PATH).run(doNothing, options),
  group: (client, options) => group(client, PATH).join({}, options),
  barrier: (client, options) => barrier(client, PATH).block(options),
  doubleBarrier: (client, options) => doubleBarrier(client, PATH, { parties: 2 }).enter(options),
};

const INTERRUPTIONS = {
  'is aborted': (cluster, client, controller) => controller.abort(),
  'loses its connection for good': (cluster, client) => cluster.disconnect(client),
};

describe.each(Object.keys(CALLS))('%s', (recipe) => {
  test.each(Object.keys(INTERRUPTIONS))('leaves no container if it %s after any request', async (interruption) => {
    for (let stepCount = 0; stepCount < 24; stepCount++) {
      const { cluster, clients, run } = await createTestCluster(2, { maxLatencyMs: 5 });
      const [client, observer] = clients;
      const controller = new AbortController();
      void captureError(CALLS[recipe](client, { signal: controller.signal }));
      await cluster.advance(stepCount * 2);
      INTERRUPTIONS[interruption](cluster, client, controller);
      await cluster.advance(100);
      await run(client.close());
      if (recipe === 'barrier') await run(barrier(observer, PATH).open());
      await cluster.advance(2 * SESSION_TIMEOUT_MS);
      expect(cluster.leftovers().znodes, `interrupted after ${stepCount * 2} ms`).toEqual([]);
      await cluster.close();
    }
  });
});

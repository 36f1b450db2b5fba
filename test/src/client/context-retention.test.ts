import { AsyncLocalStorage } from 'node:async_hooks';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { connect, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { configCentre, counter, group, lock, queue, uniqueIds } from 'quorate/recipes';
import { serve } from 'quorate/server';
import { firstValueFrom } from 'rxjs';
import { expect, test } from 'vitest';
import { z } from 'zod';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');
const storage = new AsyncLocalStorage();

test("nothing that a request leaves open retains the request's store", async () => {
  await using resources = new AsyncDisposableStack();
  const storeRefs = new Map();
  const runRequest = <T>(name: string, task: () => T): T => {
    const store = { name };
    storeRefs.set(name, new WeakRef(store));
    return storage.run(store, task);
  };
  const replica = resources.use(await runRequest('startReplica', () => startReplica(memory())));
  const server = resources.use(await runRequest('serve', () => serve(replica, { port: 0 })));
  for (const [kind, target] of Object.entries({ tcp: `127.0.0.1:${server.address.port}`, local: replica })) {
    const client = resources.use(await runRequest(`${kind} connect`, () => connect(target)));
    const members = resources.use(group(client, `/${kind}/group`));
    const firstSubscription = await runRequest(`${kind} members$`, async () => members.members$.subscribe());
    members.members$.subscribe();
    firstSubscription.unsubscribe();
    await runRequest(`${kind} join`, () => members.join({}));
    await runRequest(`${kind} lock`, () => lock(client, `/${kind}/lock`).acquire());
    await runRequest(`${kind} watch`, () => firstValueFrom(client.watchTree('/')));
    const [total, ids, jobs] = [
      counter(client, `/${kind}/total`),
      uniqueIds(client, `/${kind}/ids`),
      queue(client, `/${kind}/jobs`),
    ];
    await runRequest(`${kind} counter`, () => total.add(1));
    await runRequest(`${kind} uniqueIds`, () => ids.next());
    await runRequest(`${kind} queue`, () => jobs.put(1));
    const config = resources.use(
      await runRequest(`${kind} configCentre`, () =>
        configCentre(client, `/${kind}/config`, { schema: z.object({ limit: z.number() }), defaults: { limit: 0 } }),
      ),
    );
    await runRequest(`${kind} publish`, () => config.publish({ limit: 1 }));
  }
  const getRetainedNames = async () => {
    // A WeakRef keeps its target alive until the end of the task that last read it.
    await new Promise(setImmediate);
    collectGarbage();
    return [...storeRefs].filter(([, ref]) => ref.deref() !== undefined).map(([name]) => name);
  };
  await expect.poll(getRetainedNames).toEqual([]);
});

import { AsyncLocalStorage } from 'node:async_hooks';
import { barrier, configCentre, election, group, lock, queue } from 'quorate/recipes';
import { expect } from 'vitest';
import { z } from 'zod';

const storage = new AsyncLocalStorage();

export function defineAsyncContextTests(test) {
  test('every subscriber is notified in the context in which it subscribed', async ({ root, connectClient }) => {
    const { client, whileDisconnected } = await storage.run('connect', connectClient);
    const members = group(client, `${root}/group`);
    const candidate = election(client, `${root}/election`);
    const config = await configCentre(client, `${root}/config`, {
      schema: z.object({ limit: z.number() }),
      defaults: { limit: 0 },
    });
    const registration = await members.join({});
    const streams = {
      state: client.state$,
      data: client.watchData(root),
      sharedData: client.watchData(root),
      children: client.watchChildren(root),
      tree: client.watchTree(root),
      events: client.events(root),
      members: members.members$,
      sharedMembers: members.members$,
      stale: members.stale$,
      isRegistered: registration.isRegistered$,
      leader: candidate.leader$,
      isOpen: barrier(client, `${root}/barrier`).isOpen$,
      value: config.value$,
      configStale: config.stale$,
      select: config.select(({ limit }) => limit),
    };
    const contexts = {};
    const completedNames = [];
    for (const [name, stream] of Object.entries(streams)) {
      const recordContext = () => (contexts[name] ??= new Set()).add(storage.getStore());
      const complete = () => (recordContext(), completedNames.push(name));
      storage.run(name, () => stream.subscribe({ next: recordContext, complete }));
    }
    await storage.run('request', async () => {
      await client.set(root, 'new');
      await config.publish({ limit: 1 });
      await barrier(client, `${root}/barrier`).block();
      await whileDisconnected();
      await Promise.all([members.close(), candidate.close(), config.close()]);
      await client.close();
    });
    await expect.poll(() => completedNames.length).toBe(Object.keys(streams).length);
    expect(contexts).toEqual(Object.fromEntries(Object.keys(streams).map((name) => [name, new Set([name])])));
  });

  test("each job starts in the consumer's context, even if the previous one entered another", async ({
    client,
    root,
  }) => {
    const jobs = queue(client, `${root}/jobs`);
    const contexts = [];
    const handleJob = () => {
      contexts.push(storage.getStore());
      storage.enterWith('job');
    };
    await storage.run('request', () => Promise.all([1, 2, 3].map((job) => jobs.put(job))));
    await using consumer = await storage.run('consumer', () => jobs.consume(handleJob));
    await expect.poll(() => contexts).toEqual(['consumer', 'consumer', 'consumer']);
  });

  test("each term starts in the candidate's context", async ({ client, root }) => {
    await using candidate = election(client, root);
    const contexts = [];
    const runTerm = () => {
      contexts.push(storage.getStore());
      storage.enterWith('term');
    };
    void storage.run('candidate', () => candidate.run(runTerm));
    await expect.poll(() => contexts).toHaveLength(1);
    storage.run('request', () => candidate.resign());
    await expect.poll(() => contexts).toEqual(['candidate', 'candidate']);
  });

  test("a hold's abort listener runs in the holder's context", async ({ client, root }) => {
    const held = await lock(client, root).acquire();
    const contexts = [];
    storage.run('holder', () => held.signal.addEventListener('abort', () => contexts.push(storage.getStore())));
    await storage.run('request', () => client.close());
    expect(contexts).toEqual(['holder']);
  });
}

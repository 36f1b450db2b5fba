// Scaling workloads of the recipes. run-workload.ts describes their context.
import { setTimeout as delay } from 'node:timers/promises';
import * as recipes from 'quorate/recipes';
import { z } from 'zod';
import { range, runConcurrently, createEventCounter, waitForValue } from './helpers.ts';

const noop = () => undefined;

async function openClients(openClient, count) {
  const clients = [];
  await runConcurrently(count, async () => clients.push(await openClient()), 100);
  return clients;
}

/** Every client queues behind one holder, which then releases. */
async function measureHandOvers(
  { openClient, root, measure },
  name,
  clients,
  createLock,
  createBlockingLock = createLock,
) {
  // On an overloaded machine, a hold with the default timeout could be lost before all clients have queued.
  const client = await openClient({ sessionTimeoutMs: 40_000 });
  const path = `${root}/${name.replaceAll(' ', '-')}`;
  const held = await createBlockingLock(client, path).acquire();
  await measure(`${name}, per waiter`, clients.length, async () => {
    const acquisitions = Promise.all(clients.map((each) => createLock(each, path).run(noop)));
    while ((await client.exists(path)).numChildren <= clients.length) {
      await Promise.race([acquisitions, delay(10)]);
      held.signal.throwIfAborted();
    }
    await Promise.all([held.release(), acquisitions]);
  });
}

async function measureWaitQueues(context, clients) {
  const getLockFactory = (name) => (client, path) => recipes.readWriteLock(client, path)[name];
  await measureHandOvers(context, 'lock', clients, recipes.lock);
  await measureHandOvers(context, 'read lock', clients, getLockFactory('read'), getLockFactory('write'));
  await measureHandOvers(context, 'semaphore', clients, (client, path) => recipes.semaphore(client, path, { size: 1 }));
}

async function measureHolds({ client, root, size, measure }) {
  const paths = range(size).map((index) => `${root}/locks/${index}`);
  const few = paths.slice(0, Math.ceil(size / 100));
  await measure('multiLock, per path', few.length, () => recipes.multiLock(client, few).run(noop));
  const held = [];
  await measure('acquire', size, () =>
    runConcurrently(size, async (index) => held.push(await recipes.lock(client, paths[index]).acquire())),
  );
  await measure('release', size, () => runConcurrently(size, (index) => held[index].release()));
  const { increment, waitForCount } = createEventCounter();
  const member = recipes.partitioner(client, `${root}/shards`, { shards: size });
  await measure('partitioner, per shard', size, () =>
    Promise.all([member.run(increment), closeAfter(waitForCount(size), member)]),
  );
}

async function closeAfter(condition, recipe) {
  await condition;
  await recipe.close();
}

async function measureSharedRecipes({ client, openClient, root, size, measure }) {
  const clients = await openClients(openClient, size);
  const measureOnAllClients = (name, task) => measure(name, size, () => Promise.all(clients.map(task)));
  await measureOnAllClients('election, per term', (each) => {
    const candidate = recipes.election(each, `${root}/election`);
    return candidate.run(() => void candidate.close());
  });
  await measureOnAllClients('counter, per add', (each) => recipes.counter(each, `${root}/counter`).add());
  await measureOnAllClients('uniqueIds, per block', (each) => recipes.uniqueIds(each, `${root}/ids`).next());
  const gate = recipes.barrier(client, `${root}/barrier`);
  await gate.block();
  await measureOnAllClients('barrier, per waiter', async (each, index) => {
    const passing = recipes.barrier(each, `${root}/barrier`).wait();
    await Promise.all([passing, index === size - 1 && each.sync().then(() => gate.open())]);
  });
  await measureOnAllClients('doubleBarrier, per party', async (each) => {
    const party = recipes.doubleBarrier(each, `${root}/double`, { parties: size });
    await party.enter();
    await party.leave();
  });
  const jobs = clients.map((each) => recipes.singleton(each, `${root}/job`, { everyMs: 50 }));
  await measureOnAllClients('singleton, per candidate', (_, index) =>
    jobs[index].run(() => jobs.forEach((job) => void job.close())),
  );
  const configOptions = { schema: z.object({ round: z.number() }), defaults: { round: 0 } };
  const centres = [];
  await measureOnAllClients('configCentre opens', async (each) =>
    centres.push(await recipes.configCentre(each, `${root}/c`, configOptions)),
  );
  await measureOnAllClients('configCentre receives a release', (_, index) =>
    index === 0 ? centres[0].publish({ round: 1 }) : waitForValue(centres[index].value$, ({ round }) => round === 1),
  );
}

async function measureMembers({ client, openClient, root, size, measure }) {
  const [memberGroup, observedGroup] = [client, await openClient()].map((each) => recipes.group(each, `${root}/group`));
  observedGroup.members$.subscribe();
  let last;
  await measure('group, per join', size, async () => {
    await runConcurrently(size, async (index) => (last = await memberGroup.join({ id: `member${index}`, data: 0 })));
    await waitForValue(observedGroup.members$, ({ length }) => length === size);
  });
  await measure('group, per update', 50, async () => {
    for (let round = 1; round <= 50; round++) {
      await Promise.all([
        last.update(round),
        waitForValue(observedGroup.members$, (all) => all.some(({ data }) => data === round)),
      ]);
    }
  });
  await measure('group, per departure', size, () =>
    Promise.all([memberGroup.close(), waitForValue(observedGroup.members$, ({ length }) => length === 0)]),
  );
  const api = recipes.service(client, `${root}/service`);
  await measure('service, per registration', size, () =>
    runConcurrently(size, (index) => api.register({ id: `api${index}`, address: '127.0.0.1', port: 8080 })),
  );
  await api.pick();
  await measure('service, per pick', 3000, () => runConcurrently(3000, () => api.pick()));
  await api.close();
}

async function measureBacklog({ client, openClient, root, size, measure }) {
  const jobs = recipes.queue(client, `${root}/queue`);
  await measure('put', size, () => runConcurrently(size, (index) => jobs.put({ index })));
  const { increment, waitForCount } = createEventCounter();
  const consumerQueue = recipes.queue(await openClient(), `${root}/queue`);
  await measure('take', size, () =>
    Promise.all([consumerQueue.consume(increment, { concurrency: 16 }), closeAfter(waitForCount(size), consumerQueue)]),
  );
}

async function measureConsumers({ client, openClient, root, size, measure }) {
  const { increment, waitForCount } = createEventCounter();
  const queues = (await openClients(openClient, size)).map((each) => recipes.queue(each, `${root}/queue`));
  await measure('start one', size, () => Promise.all(queues.map((each) => each.consume(increment))));
  const jobs = recipes.queue(client, `${root}/queue`);
  await measure('put and take a job', 300, () =>
    Promise.all([runConcurrently(300, (index) => jobs.put(index), 1), waitForCount(300)]),
  );
  await Promise.all(queues.map((each) => each.close()));
}

export const RECIPE_WORKLOADS = {
  waiters: {
    sizeUnit: 'waiters in one client',
    size: 2000,
    isHeavy: true,
    run: async (context) => measureWaitQueues(context, Array(context.size).fill(await context.openClient())),
  },
  contenders: {
    sizeUnit: 'waiters with a client each',
    size: 1000,
    isHeavy: true,
    run: async (context) => measureWaitQueues(context, await openClients(context.openClient, context.size)),
  },
  holds: { sizeUnit: 'locks held by one client', size: 3000, isAtLimit: true, isHeavy: true, run: measureHolds },
  clients: { sizeUnit: 'clients on one recipe', size: 100, run: measureSharedRecipes },
  members: { sizeUnit: 'members', size: 3000, isHeavy: true, run: measureMembers },
  backlog: { sizeUnit: 'jobs in a queue', size: 10_000, run: measureBacklog },
  consumers: { sizeUnit: 'consumers of a queue', size: 100, run: measureConsumers },
};

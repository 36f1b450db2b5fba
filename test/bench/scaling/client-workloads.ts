// Scaling workloads of the client's operations. run-workload.ts describes their context.
import assert from 'node:assert/strict';
import { OPEN_ACL } from 'quorate';
import { createChildren, range, runConcurrently, createEventCounter, waitForValue } from './helpers.ts';

const CALLS = 3000;

async function measureWideParent({ client, openClient, root, size, measure }) {
  const parent = `${root}/wide`;
  await createChildren(client, parent, size);
  const getChildPath = (index) => `${parent}/${(index * 7919) % size}`;
  const calls = {
    create: (index) => client.create(`${parent}/new${index}`),
    get: (index) => client.get(getChildPath(index)),
    exists: (index) => client.exists(getChildPath(index)),
    set: (index) => client.set(getChildPath(index), 'new'),
    getAcl: (index) => client.getAcl(getChildPath(index)),
    setAcl: (index) => client.setAcl(getChildPath(index), OPEN_ACL),
    sync: () => client.sync(parent),
    hasWatch: (index) => client.hasWatch(getChildPath(index)),
    whoAmI: () => client.whoAmI(),
    delete: (index) => client.delete(`${parent}/new${index}`),
  };
  for (const [name, call] of Object.entries(calls)) await measure(name, CALLS, () => runConcurrently(CALLS, call));
  await measure('children, per name', size, () => client.children(parent));
  const listing = [{ op: 'children', path: parent }];
  // A much longer listing exceeds multiRead's response limit.
  if (size <= 200_000) {
    await measure('multiReads of it at once, per name', 10 * size, () =>
      runConcurrently(10, () => client.multiRead(listing)),
    );
  }
  await measure('countDescendants, per znode', size, () => client.countDescendants(parent));
  const watchers = await Promise.all(range(5).map(() => openClient()));
  const { increment, waitForCount } = createEventCounter();
  for (const each of watchers) each.watchChildren(parent).subscribe(increment);
  await waitForCount(5);
  await measure('watchChildren after a create, per name', 5 * size, () =>
    Promise.all([calls.create(0), waitForCount(10)]),
  );
}

async function measureDeepPaths({ client, root, size, measure }) {
  const path = root + '/level'.repeat(size);
  await measure('create with parents, per level', size, () => client.create(path, '', { parents: true }));
  await measure('set and get, per level', CALLS * size, () =>
    runConcurrently(CALLS, () => Promise.all([client.set(path, 'new'), client.get(path)])),
  );
  const { increment, waitForCount } = createEventCounter();
  client.events(root, { recursive: true }).subscribe(increment);
  await measure('set under a recursive watch, per level', CALLS * size, () =>
    Promise.all([runConcurrently(CALLS, () => client.set(path, 'new')), waitForCount(CALLS)]),
  );
  await measure('delete recursively, per level', size, () => client.delete(`${root}/level`, { recursive: true }));
  await measure('reject 10,000 levels', 1, () => assert.rejects(client.create('/a'.repeat(10_000))));
}

async function measureLargeValues({ client, root, size, measure }) {
  const [data, count] = [Buffer.alloc(size * 1000, 200), 40];
  await measure('create, per KB', count * size, () =>
    runConcurrently(count, (index) => client.create(`${root}/${index}`, data)),
  );
  await measure('set, per KB', count * size, () =>
    runConcurrently(count, (index) => client.set(`${root}/${index}`, data)),
  );
  await measure('get, per KB', count * size, () => runConcurrently(count, (index) => client.get(`${root}/${index}`)));
  const oversizedData = Buffer.alloc(50_000_000);
  await measure('reject 50 MB', 1, () => assert.rejects(client.set(root, oversizedData)));
}

async function measureMultis({ client, root, size, measure }) {
  const createOperations = (op, count = size) => range(count).map((index) => ({ op, path: `${root}/${index}` }));
  const [creates, reads, deletes, tooMany] = [
    createOperations('create'),
    createOperations('get'),
    createOperations('delete'),
    createOperations('check', 100_000),
  ];
  await measure('create, per operation', size, () => client.multi(creates));
  await measure('multiRead, per read', size, () => client.multiRead(reads));
  await measure('roll back, per operation', size, () => assert.rejects(client.multi(deletes.with(-1, deletes[0]))));
  await measure('delete, per operation', size, () => client.multi(deletes));
  await measure('reject 100,000', 1, () => assert.rejects(client.multi(tooMany)));
}

async function measureSessions({ client, openClient, root, size, measure }) {
  const clients = [];
  // One process sends every session's pings, so the timeout scales to keep the ping rate constant.
  const options = { sessionTimeoutMs: Math.max(10_000, size) };
  await measure('connect', size, () => runConcurrently(size, async () => clients.push(await openClient(options)), 100));
  await measure('set, under that load', CALLS, () => runConcurrently(CALLS, () => client.set(root, 'new')));
  const { increment, waitForCount } = createEventCounter();
  for (const each of clients) each.watchData(root).subscribe(increment);
  await waitForCount(size);
  await measure('notify all of a change, per session', size, () =>
    Promise.all([client.set(root, 'last'), waitForCount(2 * size)]),
  );
  await measure('close', size, () => runConcurrently(size, (index) => clients[index].close(), 100));
}

/** A hundred sessions each watch the same znodes. */
async function measureWatches({ client, openClient, root, size, measure }) {
  const [clients, znodes] = [await Promise.all(range(100).map(() => openClient())), size / 100];
  await createChildren(client, `${root}/watched`, znodes);
  const { increment, waitForCount } = createEventCounter();
  await measure('watchData', size, async () => {
    for (const [clientIndex, each] of clients.entries()) {
      for (const index of range(znodes)) each.watchData(`${root}/watched/${index}`).subscribe(increment);
      await waitForCount((clientIndex + 1) * znodes);
      await each.sync();
    }
  });
  await measure('set, under that load', CALLS, () => runConcurrently(CALLS, () => client.set(root, 'new')));
  const fired = Math.min(znodes, 100);
  await measure('fire, per watch', fired * 100, () =>
    Promise.all([
      runConcurrently(fired, (index) => client.set(`${root}/watched/${index}`, 'new')),
      waitForCount(size + fired * 100),
    ]),
  );
  await measure('close, per watch', size, () => runConcurrently(100, (index) => clients[index].close(), 1));
}

async function measureSubtree({ client, openClient, root, size, measure }) {
  const [parent, reader] = [`${root}/tree`, await openClient()];
  await createChildren(client, parent, size);
  const tree$ = reader.watchTree(parent);
  await measure('watchTree loads, per znode', size, () => new Promise((resolve) => tree$.subscribe(resolve)));
  await measure('watchTree follows a create', CALLS, async () => {
    await runConcurrently(CALLS, (index) => client.create(`${parent}/new${index}`));
    await waitForValue(tree$, (view) => view.size === size + CALLS + 1);
  });
  await reader.close();
  const { increment, waitForCount } = createEventCounter();
  client.events(parent, { recursive: true }).subscribe(increment);
  await measure('delete recursively and watch, per znode', size + CALLS, () =>
    Promise.all([client.delete(parent, { recursive: true }), waitForCount(size + CALLS)]),
  );
}

async function measureExpiry({ client, openClient, root, size, measure, isWarmUp }) {
  const { clock } = client.runtime;
  let isStopped = false;
  const after = (delayMs, task) => clock.after(delayMs, () => isStopped || task());
  const owner = await openClient({ sessionTimeoutMs: 4000, runtime: { clock: { ...clock, after } } });
  await measure('create, per znode', size, () => createChildren(owner, `${root}/owned`, size, { ephemeral: true }));
  await measure('list, per znode', size, () => owner.ephemerals());
  await client.sync();
  if (isWarmUp) return;
  isStopped = true;
  await measure('expire, per znode', size, () => waitForValue(client.watchData(`${root}/owned/0`), (znode) => !znode));
}

export const CLIENT_WORKLOADS = {
  wide: {
    sizeUnit: 'children of one parent',
    size: 100_000,
    run: measureWideParent,
    extraInterfaces: ['five', 'observers'],
  },
  deep: { sizeUnit: 'levels', size: 500, isAtLimit: true, run: measureDeepPaths },
  values: {
    sizeUnit: 'KB in a value',
    size: 1000,
    isAtLimit: true,
    run: measureLargeValues,
    extraInterfaces: ['five', 'observers'],
  },
  multis: { sizeUnit: 'operations in a multi', size: 10_000, isAtLimit: true, run: measureMultis },
  sessions: { sizeUnit: 'sessions', size: 10_000, run: measureSessions },
  watches: { sizeUnit: 'watches', size: 1_000_000, isHeavy: true, run: measureWatches },
  subtree: { sizeUnit: 'znodes under a recursive watch', size: 100_000, isHeavy: true, run: measureSubtree },
  expiry: { sizeUnit: 'ephemerals of one session', size: 100_000, isAtLimit: true, isHeavy: true, run: measureExpiry },
};

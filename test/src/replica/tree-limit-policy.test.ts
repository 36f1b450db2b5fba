import { connect, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { VirtualClock } from 'quorate/testing';
import { expect, onTestFinished, test } from 'vitest';
import { getMaxTreeBytes } from '../../../src/replica/tree-limit-policy.ts';

const DEFAULT_BYTES = getMaxTreeBytes(undefined);

/** Creates a log that reports `storage.capacityBytes`, as Redis does. */
function createLogFixture(capacityBytes = Infinity) {
  const [clock, sharedAdapter, storage] = [new VirtualClock(), memory(), { capacityBytes, delayedAppends: undefined }];
  const createAdapter = (reported) => ({
    async open(sink, runtime) {
      const log = await sharedAdapter.open(sink, runtime);
      const append = log.append.bind(log);
      log.append = (entries) => {
        if (reported.delayedAppends === undefined) append(entries);
        else reported.delayedAppends.push(() => append(entries));
      };
      return Object.defineProperty(log, 'treeCapacityBytes', { get: () => reported.capacityBytes });
    },
  });
  const adapter = createAdapter(storage);
  const runTicks = (durationMs = 1000) => clock.until(new Promise((resolve) => clock.after(durationMs, resolve)));
  const addReplica = async (maxTreeBytes, replicaAdapter = adapter) => {
    const replica = await clock.until(startReplica(replicaAdapter, { maxTreeBytes, runtime: { clock } }));
    onTestFinished(() => clock.until(replica.close()));
    await runTicks();
    return replica;
  };
  return { clock, sharedAdapter, storage, createAdapter, runTicks, addReplica };
}

test('a leader with a smaller default does not lower the limit', async () => {
  const { clock, sharedAdapter, addReplica } = createLogFixture();
  await clock.until((await addReplica(2 * DEFAULT_BYTES, sharedAdapter)).close());
  const leader = await addReplica();
  expect([leader.status, leader.tree.maxBytes]).toEqual(['leading', 2 * DEFAULT_BYTES]);
});

test('a follower with a larger default raises the limit', async () => {
  const { sharedAdapter, addReplica } = createLogFixture();
  await addReplica(50_000, sharedAdapter);
  const follower = await addReplica();
  expect([follower.status, follower.tree.maxBytes]).toEqual(['following', DEFAULT_BYTES]);
});

test('the smallest configured limit applies, and the replicas then back off', async () => {
  const { addReplica, runTicks } = createLogFixture();
  const leader = await addReplica();
  for (const maxTreeBytes of [90_000, 50_000, undefined, 70_000]) await addReplica(maxTreeBytes);
  const { tree } = leader;
  await runTicks();
  expect([tree.maxBytes, leader.tree.stamp]).toEqual([50_000, tree.stamp]);
});

test('the limit follows the capacity, but leaves a larger tree its reserve for empty znodes', async () => {
  const { clock, storage, addReplica, runTicks } = createLogFixture(200_000);
  const replica = await addReplica();
  expect(replica.tree.maxBytes).toBe(200_000);
  const client = await clock.until(connect(replica, { runtime: { clock } }));
  await clock.until(client.create('/large', 'x'.repeat(100_000)));
  storage.capacityBytes = 10_000;
  await runTicks();
  await expect(clock.until(client.create('/data', 'x'))).rejects.toMatchObject({ code: 'QUOTA_EXCEEDED' });
  expect(await clock.until(client.create('/empty'))).toBe('/empty');
  storage.capacityBytes = 200_000;
  await runTicks();
  expect(replica.tree.maxBytes).toBe(200_000);
});

test('a tree that grows while a lower limit is in flight still gets its reserve', async () => {
  const { clock, sharedAdapter, storage, addReplica, runTicks } = createLogFixture(200_000);
  await addReplica();
  const client = await clock.until(connect(await addReplica(undefined, sharedAdapter), { runtime: { clock } }));
  const delayedAppends = [];
  Object.assign(storage, { capacityBytes: 10_000, delayedAppends });
  await runTicks();
  await clock.until(client.create('/large', 'x'.repeat(100_000)));
  storage.delayedAppends = undefined;
  for (const append of delayedAppends) append();
  await runTicks();
  expect(await clock.until(client.create('/empty'))).toBe('/empty');
  await expect(clock.until(client.create('/data', 'x'))).rejects.toMatchObject({ code: 'QUOTA_EXCEEDED' });
});

test('the limit recovers after a replica that lowered it to a stale capacity has stopped', async () => {
  const { clock, addReplica, createAdapter, runTicks } = createLogFixture(200_000);
  const replica = await addReplica();
  const staleReplica = await addReplica(undefined, createAdapter({ capacityBytes: 10_000 }));
  expect(replica.tree.maxBytes).toBe(10_000);
  await clock.until(staleReplica.close());
  await runTicks(10_000);
  expect(replica.tree.maxBytes).toBe(200_000);
});

test('a replica that disagrees with a configured limit proposes at exponentially growing intervals', async () => {
  const { addReplica, runTicks } = createLogFixture();
  const leader = await addReplica(50_000);
  await addReplica();
  const { counter } = leader.tree.stamp;
  await runTicks(300_000);
  // An increase and a decrease after 10, 30, 70 and 150 s.
  expect([leader.tree.maxBytes, leader.tree.stamp.counter - counter]).toEqual([50_000, 8]);
});

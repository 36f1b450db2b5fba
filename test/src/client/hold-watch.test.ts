import { lock } from 'quorate/recipes';
import { filter, firstValueFrom } from 'rxjs';
import { expect, test } from 'vitest';
import { createTestCluster, expectNoLeaks } from '../../support/cluster.ts';

const MAX_DETECTION_MS = 250;

test.each([0, 99, 100, 5000])('a holder detects a deletion %i ms into its hold within 250 ms', async (heldMs) => {
  const { cluster, clients, run } = await createTestCluster(2, { maxLatencyMs: 10 });
  const [holder, operator] = clients;
  const held = await run(lock(holder, '/lock').acquire());
  const { signal } = held;
  await cluster.advance(heldMs);
  const deletion = operator.delete(held.path);
  await cluster.advance(MAX_DETECTION_MS);
  expect(signal.reason).toMatchObject({ code: 'HOLD_LOST', message: expect.stringContaining('its znode was deleted') });
  await deletion;
  await expectNoLeaks(cluster);
});

test('short holds send no watch request, however many follow each other', async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  const [client] = clients;
  await run(client.create('/lock'));
  const requests = cluster.recordRequests(client);
  for (let round = 0; round < 10; round++) await run(lock(client, '/lock').run(() => cluster.sleep(70)));
  expect(requests.map(({ op }) => op)).toEqual(Array(10).fill(['create', 'children', 'delete']).flat());
});

test('a holder removes its watch before it deletes its znode, so a release notifies only the successor', async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  const [holder, waiter] = clients;
  const held = await run(lock(holder, '/lock').acquire());
  const successorPromise = lock(waiter, '/lock').acquire();
  await cluster.advance(MAX_DETECTION_MS);
  expect(await run(holder.hasWatch(held.path))).toBe(true);
  const requests = cluster.recordRequests(holder);
  await run(held.release());
  expect(requests.map(({ op }) => op)).toEqual(['removeWatches', 'delete']);
  await run((await run(successorPromise)).release());
  await expectNoLeaks(cluster);
});

function queueReads(client) {
  return Promise.all(Array.from({ length: 30_000 }, () => client.exists('/')));
}

/** Each runs after the holder's reads are queued, and before the hold's watch starts. */
const BACKLOG_SCENARIOS = {
  'no other watch': () => undefined,
  'a queued watchData': (holder, path) => holder.watchData(path).subscribe(),
  'a queued watchTree': (holder, path) => holder.watchTree(path).subscribe(),
  'a queued removal of a watch': (holder, path) => holder.watchData(path).subscribe().unsubscribe(),
};

test.each(Object.keys(BACKLOG_SCENARIOS))(
  'a backlog does not delay the detection of a deletion, with %s',
  async (scenario) => {
    const { cluster, clients, run } = await createTestCluster(2, { maxLatencyMs: 40 });
    const [holder, operator] = clients;
    const held = await run(lock(holder, '/lock').acquire());
    let isBacklogFinished = false;
    const reads = queueReads(holder).then(() => (isBacklogFinished = true));
    const subscription = BACKLOG_SCENARIOS[scenario](holder, held.path);
    await cluster.advance(MAX_DETECTION_MS);
    // The change triggers the one-shot watch, which must be set again.
    await run(operator.set(held.path, 'changed'));
    await run(operator.delete(held.path));
    await cluster.advance(MAX_DETECTION_MS);
    expect({ isHeld: held.isHeld, isBacklogFinished }).toEqual({ isHeld: false, isBacklogFinished: false });
    subscription?.unsubscribe();
    await run(reads);
    await expectNoLeaks(cluster);
  },
);

test("a removal of a watch that was queued earlier does not remove the hold's watch", async () => {
  const { cluster, clients, run } = await createTestCluster(1, { maxLatencyMs: 40 });
  const [holder] = clients;
  const held = await run(lock(holder, '/lock').acquire());
  const reads = queueReads(holder);
  holder.watchData(held.path).subscribe().unsubscribe();
  await run(reads);
  expect(await run(holder.hasWatch(held.path))).toBe(true);
  await run(held.release());
  await expectNoLeaks(cluster);
});

test('release() waits for the deletion while the watches are being restored on a new connection', async () => {
  const { cluster, clients, run } = await createTestCluster(1, { maxLatencyMs: 10 });
  const [holder] = clients;
  const held = await run(lock(holder, '/lock').acquire());
  const subscription = holder.watchTree('/lock').subscribe();
  await cluster.advance(MAX_DETECTION_MS);
  cluster.disconnect(holder);
  await run(firstValueFrom(holder.state$.pipe(filter((state) => state === 'suspended'))));
  // The tree is read again only after the queued reads.
  const firstRead = holder.exists('/');
  const reads = queueReads(holder);
  cluster.heal();
  await run(firstRead);
  expect([holder.state, held.isHeld]).toEqual(['suspended', true]);
  expect(await run(held.release().then(() => cluster.leftovers().znodes))).not.toContain(held.path);
  subscription.unsubscribe();
  await run(reads);
  await expectNoLeaks(cluster);
});

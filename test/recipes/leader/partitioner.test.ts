import { partitioner } from 'quorate/recipes';
import { expect, test, vi } from 'vitest';
import { getAssignedShards } from '../../../recipes/leader/shard-assignment.ts';
import { createTestCluster, expectNoLeaks, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { runWithFaults } from '../../support/random-faults.ts';
import { SEEDS } from '../contention.ts';

function getShardOwners(memberCount, shards) {
  const ids = Array.from({ length: memberCount }, (_, index) => `m${index}`);
  const assignments = ids.map((id) => getAssignedShards(id, ids, shards));
  for (const { length } of assignments) expect(Math.abs(length - shards / memberCount)).toBeLessThan(1);
  const owners = new Map(assignments.flatMap((assignment, member) => assignment.map((shard) => [shard, member])));
  expect([owners.size, assignments.flat().length]).toEqual([shards, shards]);
  return owners;
}

test.each([
  [3, 2, 2],
  [4, 64, 24],
  [10, 1024, 160],
  [50, 4096, 300],
])('%i members divide %i shards evenly, and adding a member moves at most %i', (memberCount, shards, maxMoved) => {
  const [before, after] = [getShardOwners(memberCount, shards), getShardOwners(memberCount + 1, shards)];
  const movedCount = [...before].filter(([shard, member]) => after.get(shard) !== member).length;
  expect(movedCount).toBeLessThanOrEqual(maxMoved);
});

async function startPartitioners(memberCount, shards, options) {
  const { cluster, clients, run } = await createTestCluster(memberCount, options);
  const latestOwners = new Map();
  const members = clients.map((client) => partitioner(client, '/p', { shards }));
  const runs = members.map((member, index) =>
    member.run(async (shard) => {
      const previous = latestOwners.get(shard.index);
      expect([previous?.shard.isHeld ?? false, shard.token > (previous?.shard.token ?? 0n)]).toEqual([false, true]);
      latestOwners.set(shard.index, { shard, index });
      await new Promise((resolve) => shard.signal.addEventListener('abort', resolve));
      await cluster.sleep(200, clients[index]);
    }),
  );
  const countOwnedShards = () =>
    members.map(
      (_, memberIndex) =>
        [...latestOwners.values()].filter((owner) => owner.index === memberIndex && owner.shard.isHeld).length,
    );
  const close = () => run(Promise.all([...runs, ...members.map((member) => member.close())]));
  return { cluster, countOwnedShards, close };
}

test('two members divide 2,000 shards evenly', async () => {
  const { cluster, countOwnedShards, close } = await startPartitioners(2, 2000);
  await cluster.advance(SESSION_TIMEOUT_MS);
  expect(countOwnedShards()).toEqual([1000, 1000]);
  await close();
});

test.each(SEEDS)('under random faults, no shard has two owners (seed %i)', async (seed) => {
  const { cluster, countOwnedShards, close } = await startPartitioners(3, 9, { seed, maxLatencyMs: 20 });
  await runWithFaults(cluster, { seed, durationMs: 40 * SESSION_TIMEOUT_MS });
  await cluster.advance(SESSION_TIMEOUT_MS);
  expect(countOwnedShards()).toEqual([3, 3, 3]);
  await close();
  await expectNoLeaks(cluster);
});

test('a member spreads the start of many shard elections over several event loop iterations', async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  const [client] = clients;
  const member = partitioner(client, '/p', { shards: 600 });
  const createSpy = vi.spyOn(client, 'createWithStat');
  const firstIterationCreateCount = new Promise((resolve) =>
    createSpy.mockImplementationOnce((...args) => {
      client.runtime.clock.soon(() => resolve(createSpy.mock.calls.length));
      return client.createWithStat(...args);
    }),
  );
  const ownedShards = new Set();
  const running = member.run(({ index }) => ownedShards.add(index));
  expect(await run(firstIterationCreateCount)).toBeLessThan(600);
  await cluster.advance(1000);
  expect(ownedShards.size).toBe(600);
  await run(Promise.all([member.close(), running]));
});

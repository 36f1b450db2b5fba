import { semaphore } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { createTestCluster, expectNoLeaks, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { contendUnderFaults, SEEDS } from '../contention.ts';

test.each([undefined, {}, { size: 0 }, { size: 1.5 }, { size: '3' }])('options %j are rejected', async (options) => {
  const { clients } = await createTestCluster(1);
  expect(() => semaphore(clients[0], '/permits', options)).toThrow('size must be an integer');
});

test('a release wakes only the first two waiters', async () => {
  const { cluster, clients, run } = await createTestCluster(10);
  const acquisitions = clients.map((client) => semaphore(client, '/permits', { size: 4 }).acquire());
  await cluster.advance(SESSION_TIMEOUT_MS / 12);
  const contenders = await run(semaphore(clients[0], '/permits', { size: 4 }).contenders());
  const clientIndexes = contenders.map(({ sessionId }) => clients.findIndex(({ session }) => session.id === sessionId));
  const requests = clientIndexes.slice(4).map((index) => cluster.recordRequests(clients[index]));
  await run((await acquisitions[clientIndexes[1]]).release());
  await cluster.advance();
  expect(requests.map(({ length }) => length > 0)).toEqual([true, true, false, false, false, false]);
});

test.each(SEEDS)(
  'no permit stays unused while a contender waits, whichever contenders leave (seed %i)',
  async (seed) => {
    const { cluster, clients } = await createTestCluster(4, { seed, maxLatencyMs: 20 });
    const pickRandom = (items) => items[Math.floor(cluster.random.fraction() * items.length)];
    const activeContenders = new Set();
    const addContender = () => {
      const controller = new AbortController();
      const contender = {
        leave: () => (activeContenders.delete(contender), controller.abort(), contender.held?.release()),
      };
      activeContenders.add(contender);
      semaphore(pickRandom(clients), '/permits', { size: 3 })
        .acquire({ signal: controller.signal })
        .then(
          (held) => (contender.held = held),
          ({ name }) => expect(name).toBe('AbortError'),
        );
    };
    for (let round = 0; round < 30; round++) {
      for (let step = 0; step < 6; step++) {
        if (cluster.random.fraction() * 16 > activeContenders.size) addContender();
        else pickRandom([...activeContenders]).leave();
        await cluster.advance(pickRandom([0, 5, 30]));
      }
      await cluster.advance(SESSION_TIMEOUT_MS / 2);
      expect([...activeContenders].filter(({ held }) => held?.isHeld)).toHaveLength(Math.min(3, activeContenders.size));
    }
    for (const contender of activeContenders) contender.leave();
    await expectNoLeaks(cluster);
  },
);

test.each(SEEDS)(
  'under random faults, the holder count never exceeds size and nothing leaks (seed %i)',
  async (seed) => {
    const grants = await contendUnderFaults(seed, (client) => [semaphore(client, '/permits', { size: 2 })]);
    expect(Math.max(...grants.map(({ holders }) => holders.length))).toBe(2);
  },
);

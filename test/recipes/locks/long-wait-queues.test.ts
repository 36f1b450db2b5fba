import { readWriteLock, semaphore } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { createTestCluster, expectNoLeaks, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { runWithFaults } from '../../support/random-faults.ts';
import { expectStrictlyIncreasing, SEEDS } from '../contention.ts';

// Enough that some waiters refresh with `exists` while other waiters of the same client list the children.
const CALLERS_PER_CLIENT = 15;
const TARGET_FACTORIES = {
  semaphore: (client) => ({ target: semaphore(client, '/lock', { size: 2 }), capacityFraction: 1 / 2 }),
  readWriteLock: (client, isWriter) => {
    const { read, write } = readWriteLock(client, '/lock');
    return isWriter ? { target: write, capacityFraction: 1 } : { target: read, capacityFraction: 1 / 1024 };
  },
};

test.each(Object.keys(TARGET_FACTORIES).flatMap((recipeName) => SEEDS.map((seed) => [recipeName, seed])))(
  'a long %s queue stays safe and drains, under faults and recursive deletion of the lock path (seed %i)',
  async (recipeName, seed) => {
    const { cluster, clients, run } = await createTestCluster(4, { seed, maxLatencyMs: 20 });
    const [operator, ...contenderClients] = clients;
    const { fraction } = cluster.random;
    const loads = [];
    const tokens = [];
    let holders = [];
    const contend = async (client) => {
      await cluster.sleep(fraction() * 300);
      const { target, capacityFraction } = TARGET_FACTORIES[recipeName](client, fraction() < 0.5);
      const task = (held) => {
        // A holder whose znode was deleted detects that only at its next check.
        const { znodes } = cluster.leftovers();
        holders = [...holders, { held, capacityFraction }].filter(
          ({ held }) => held.isHeld && znodes.includes(held.path),
        );
        loads.push(holders.reduce((sum, { capacityFraction }) => sum + capacityFraction, 0));
        if (held.token !== undefined && znodes.includes(held.path)) tokens.push(held.token);
        return cluster.sleep(fraction() * 100, client);
      };
      await target
        .run(task, fraction() < 0.3 ? { timeoutMs: fraction() * SESSION_TIMEOUT_MS } : {})
        .catch(({ code }) => expect(['HOLD_LOST', 'TIMEOUT', 'SESSION_EXPIRED', 'CONNECTION_LOSS']).toContain(code));
    };
    const deleteLockPath = async () => {
      await cluster.sleep(fraction() * 8 * SESSION_TIMEOUT_MS);
      await operator.delete('/lock', { recursive: true }).catch(() => {});
    };
    const runCallers = (client) => Promise.all(Array.from({ length: CALLERS_PER_CLIENT }, () => contend(client)));
    await runWithFaults(cluster, {
      seed,
      clients: contenderClients,
      durationMs: 12 * SESSION_TIMEOUT_MS,
      work: (client, index) => Promise.all([runCallers(client), index === 0 && fraction() < 0.5 && deleteLockPath()]),
    });
    expect(Math.max(...loads)).toBe(1);
    expectStrictlyIncreasing(tokens);
    await run(operator.sync());
    await expectNoLeaks(cluster);
  },
);

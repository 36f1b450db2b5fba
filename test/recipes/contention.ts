import { expect } from 'vitest';
import { createTestCluster, expectNoLeaks, SESSION_TIMEOUT_MS } from '../support/cluster.ts';
import { runWithFaults } from '../support/random-faults.ts';

const EXPECTED_CODES = ['HOLD_LOST', 'TIMEOUT', 'SESSION_EXPIRED', 'CONNECTION_LOSS'];

/**
 * Runs three clients, each with two callers, that contend under random faults. `chooseTarget(client, fraction)` returns
 * `[acquirable, label]`. Returns every grant with `holders`, the holds that were valid at that moment, its own last.
 */
export async function contendUnderFaults(seed, chooseTarget) {
  const { cluster, clients, run } = await createTestCluster(3, { seed, maxLatencyMs: 20 });
  const { fraction } = cluster.random;
  const grants = [];
  const contend = async (client) => {
    const [target, label] = chooseTarget(client, fraction);
    const task = (held) => {
      const holders = [...(grants.at(-1)?.holders ?? []).filter((other) => other.held.isHeld), { held, label }];
      grants.push({ held, label, holders });
      return cluster.sleep(fraction() * SESSION_TIMEOUT_MS * 0.3, client);
    };
    const waitOptions = fraction() < 0.5 ? { timeoutMs: fraction() * 2 * SESSION_TIMEOUT_MS } : {};
    await target.run(task, waitOptions).catch((error) => expect(EXPECTED_CODES, error.stack).toContain(error.code));
    await cluster.sleep(1);
  };
  await runWithFaults(cluster, {
    seed,
    durationMs: 40 * SESSION_TIMEOUT_MS,
    work: (client) => Promise.all([client, client].map(contend)),
  });
  expect(grants.length).toBeGreaterThan(20);
  await run(clients[0].sync());
  await expectNoLeaks(cluster);
  return grants;
}

export function expectStrictlyIncreasing(values) {
  expect(values.slice(1).filter((value, index) => value <= values[index])).toEqual([]);
}

/** The environment variable RECIPE_SEEDS sets the number of seeds. */
export const SEEDS = Array.from({ length: Number(process.env.RECIPE_SEEDS ?? 2) }, (_, index) => index + 1);

/** Pauses `client` for `durationMs`. The caller's next statement runs before the client handles any timer or reply. */
export async function pauseClient(cluster, client, durationMs) {
  cluster.pause(client);
  await cluster.advance(durationMs);
  cluster.resume(client);
}

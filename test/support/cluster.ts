import { testCluster } from 'quorate/testing';
import { expect } from 'vitest';

/** The session timeout of every client of `createTestCluster`. */
export const SESSION_TIMEOUT_MS = 6000;

/** Starts a test cluster and connects `clientCount` clients. `run` advances virtual time until a promise settles. */
export async function createTestCluster(clientCount, options = {}) {
  const cluster = await testCluster({ sessionTimeoutMs: SESSION_TIMEOUT_MS, ...options });
  const clients = [];
  while (clients.length < clientCount) clients.push(await cluster.connect());
  return { cluster, clients, run: (promise, timeoutMs) => cluster.run(promise, timeoutMs) };
}

/**
 * Asserts that no watch, timer or session has leaked, and no znode other than `znodes`, then closes the cluster. Call it
 * after closing the recipes and before closing their clients, since closing a client would hide a leak.
 */
export async function expectNoLeaks(cluster, { znodes = [] } = {}) {
  await cluster.advance(3 * SESSION_TIMEOUT_MS);
  const { timers, ...resources } = cluster.leftovers();
  expect(resources).toEqual({ znodes, watches: [], sessions: cluster.clients.length });
  expect(timers, 'pending timers, at most two for each idle client').toBeLessThanOrEqual(2 * cluster.clients.length);
  await cluster.close();
  expect(cluster.leftovers()).toMatchObject({ timers: 0, sessions: 0 });
}

import { afterAll, beforeAll, test as baseTest } from 'vitest';
import { connectThroughProxy } from '../support/connect-through-proxy.ts';
import { waitForState } from '../support/observe.ts';

// Long enough that no session expires by accident on a busy machine.
const SESSION_TIMEOUT_MS = 30_000;

/** The options of every backend's replicas. */
export const REPLICA_OPTIONS = { containerCheckIntervalMs: 50 };

/** Connects a client to `target` through a fault proxy. */
async function connectTestClient(target, options) {
  const { client, proxy } = await connectThroughProxy(target, { sessionTimeoutMs: SESSION_TIMEOUT_MS, ...options });
  /** Injects a fault, runs `task` while the client is suspended, then heals the fault and waits for the reconnection. */
  const whileDisconnected = async (task, injectFault = () => proxy.disconnect()) => {
    await Promise.all([waitForState(client, 'suspended'), injectFault()]);
    await task?.();
    proxy.heal();
    await waitForState(client, 'connected');
  };
  /** Like `whileDisconnected`, and the client reconnects with a new session. */
  const expireSession = (task) => whileDisconnected(task, () => proxy.expireSession());
  return { client, proxy, whileDisconnected, expireSession };
}

/**
 * Starts a backend for the enclosing suite, and returns a `test` function with fixtures. `startBackend` resolves to
 * `{ targets, stop }`, and clients are assigned to the targets round-robin. Each test gets its own `root` znode, a
 * `client`, and `connectClient` for more clients.
 */
export function createBackendTest(startBackend) {
  let backend;
  let clientCount = 0;
  let rootCount = 0;
  beforeAll(async () => {
    backend = await startBackend();
  });
  afterAll(() => backend?.stop());

  return baseTest.extend<{ connectClient; isOverTcp; client; root }>({
    // eslint-disable-next-line no-empty-pattern -- vitest finds a fixture's dependencies in this pattern
    connectClient: async ({}, use) => {
      const clients = [];
      await use(async (options) => {
        const testClient = await connectTestClient(backend.targets[clientCount++ % backend.targets.length], options);
        clients.push(testClient.client);
        return testClient;
      });
      await Promise.all(clients.map((client) => client.close()));
    },
    // eslint-disable-next-line no-empty-pattern -- as above
    isOverTcp: async ({}, use) => use(typeof backend.targets[0] === 'string'),
    client: async ({ connectClient }, use) => use((await connectClient()).client),
    root: async ({ client }, use) => use(await client.create(`/test-${rootCount++}`)),
  });
}

/** Returns the child names of `path` after a `sync`, or an empty array if `path` does not exist. */
export async function getChildrenAfterSync(client, path) {
  await client.sync();
  return client.children(path).catch((error) => (error.code === 'NO_NODE' ? [] : Promise.reject(error)));
}

import { expect, test } from 'vitest';
import { createTestCluster, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { waitForState } from '../../support/observe.ts';

/** Creates a holder that has been disconnected for half the session timeout, and is about to resume its session. */
async function createReconnectingHolder() {
  const { cluster, clients, run } = await createTestCluster(1);
  const [client] = clients;
  const held = await run(client.hold(await run(client.create('/owned', '', { ephemeral: true }))));
  cluster.disconnect(client);
  await cluster.advance(SESSION_TIMEOUT_MS / 2);
  cluster.heal(client);
  return { cluster, client, held, run };
}

// A deposed leader of Apache ZooKeeper does this, while its successor counts down to the session's expiry.
test('a server that resumes the session but commits nothing does not extend the lease', async () => {
  const { cluster, client, held, run } = await createReconnectingHolder();
  client.state$.subscribe((state) => state === 'connected' && cluster.partition(client));
  await run(waitForState(client, 'connected'));
  expect(held.isHeld).toBe(true);
  await cluster.advance(0.4 * SESSION_TIMEOUT_MS);
  expect(held.isHeld).toBe(false);
});

test('resuming a session extends the lease as soon as a later write commits', async () => {
  const { cluster, client, held, run } = await createReconnectingHolder();
  await run(waitForState(client, 'connected'));
  await cluster.advance(10);
  cluster.partition(client);
  await cluster.advance(0.8 * SESSION_TIMEOUT_MS);
  expect(held.isHeld).toBe(true);
});

test('a hold that starts while a ping is in flight does not wait for the next heartbeat interval', async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  const [client] = clients;
  const { path, stat } = await run(client.createWithStat('/owned', '', { ephemeral: true }));
  await cluster.advance(2 * SESSION_TIMEOUT_MS);
  cluster.partition(client);
  await cluster.advance(SESSION_TIMEOUT_MS / 5);
  const holdPromise = client.hold(path, { stat });
  cluster.heal(client);
  expect((await run(holdPromise, 10)).isHeld).toBe(true);
});

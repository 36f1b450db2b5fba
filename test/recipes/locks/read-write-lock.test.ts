import { readWriteLock } from 'quorate/recipes';
import { expect, test, vi } from 'vitest';
import { createTestCluster, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { contendUnderFaults, expectStrictlyIncreasing, SEEDS } from '../contention.ts';

test('a writer waits for the read lock to which a Curator writer downgrades with the same sequence number', async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  const [curator, client] = clients;
  const curatorWriterPath = await run(curator.create('/lock/_c_1-__WRIT__', '', { sequential: true, parents: true }));
  let held;
  void readWriteLock(client, '/lock')
    .write.acquire()
    .then((hold) => (held = hold));
  await cluster.advance(SESSION_TIMEOUT_MS);
  const downgradedPath = await run(curator.create(`/lock/_c_2-__READ__${curatorWriterPath.slice(-10)}`));
  await run(curator.delete(curatorWriterPath));
  await cluster.advance(SESSION_TIMEOUT_MS);
  expect(held).toBeUndefined();
  await run(curator.delete(downgradedPath));
  await cluster.advance();
  expect(held.isHeld).toBe(true);
});

test('an unknown dialect is rejected', async () => {
  const { clients } = await createTestCluster(1);
  expect(() => readWriteLock(clients[0], '/lock', { dialect: 'toString' })).toThrow('"curator" or "kazoo"');
});

test.each(SEEDS)(
  'under random faults, a writer is always the only holder and nothing leaks (seed %i)',
  async (seed) => {
    const grants = await contendUnderFaults(seed, (client, fraction) => {
      const mode = fraction() < 0.35 ? 'write' : 'read';
      return [readWriteLock(client, '/lock')[mode], mode];
    });
    const isWriter = ({ label }) => label === 'write';
    const sharedGrants = grants.filter(({ holders }) => holders.length > 1);
    expect(sharedGrants.length).toBeGreaterThan(0);
    expect(sharedGrants.filter(({ holders }) => holders.some(isWriter))).toEqual([]);
    expectStrictlyIncreasing(grants.filter(isWriter).map(({ held }) => held.token));
  },
);

/** Returns the operations that the waiting readers send after the preceding writer releases. */
async function recordReaderRequests(clientCount, readersPerClient) {
  const { cluster, clients, run } = await createTestCluster(clientCount + 1);
  const [writer, ...readers] = clients;
  const held = await run(readWriteLock(writer, '/lock').write.acquire());
  const acquisitions = readers.flatMap((client) =>
    Array.from({ length: readersPerClient }, () => readWriteLock(client, '/lock').read.acquire()),
  );
  // This writer's listing caches the earlier readers of the same client.
  void readWriteLock(readers[0], '/lock')
    .write.acquire()
    .catch(() => {});
  await cluster.advance(100);
  const requests = readers.map((client) => cluster.recordRequests(client));
  await run(Promise.all([held.release(), ...acquisitions]));
  return requests.flat().map(({ op }) => op);
}

test('readers that wake together each send only one exists request', async () => {
  const ops = await recordReaderRequests(40, 1);
  expect(ops).toEqual(Array(40).fill('exists'));
});

test('many readers in one client share a listing', async () => {
  expect((await recordReaderRequests(1, 500)).length).toBeLessThan(100);
});

test("a reader's signal is created lazily, and its reason says why the hold ended", async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  const [client] = clients;
  const holdSpy = vi.spyOn(client, 'hold');
  const { read } = readWriteLock(client, '/lock');
  const released = await run(read.acquire());
  const signalSpy = vi.spyOn(await holdSpy.mock.results[0].value, 'signal', 'get');
  await run(released.release());
  expect(signalSpy).not.toHaveBeenCalled();
  const lost = await run(read.acquire());
  await cluster.expire(client);
  await cluster.advance(SESSION_TIMEOUT_MS);
  await run(lost.release());
  expect([released.isReleased, released.signal.reason.message]).toEqual([true, expect.stringMatching(/was released/)]);
  expect([lost.isReleased, lost.signal.reason.message]).toEqual([false, expect.stringMatching(/session/)]);
});

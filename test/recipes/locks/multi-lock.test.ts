import { lock, multiLock } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { createTestCluster, expectNoLeaks, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { captureError } from '../../support/observe.ts';
import { contendUnderFaults, expectStrictlyIncreasing, SEEDS } from '../contention.ts';

test.each([[[]], ['/a'], [Array.from({ length: 129 }, (_, index) => `/${index}`)]])(
  'an invalid paths argument is rejected (%#)',
  (paths) => {
    expect(() => multiLock({}, paths)).toThrow('1 to 128 paths');
  },
);

test('losing the first lock ends the wait for the second', async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  const [client, otherClient] = clients;
  const held = await run(lock(otherClient, '/b').acquire());
  const waiting = captureError(multiLock(client, ['/a', '/b']).acquire());
  await cluster.advance(SESSION_TIMEOUT_MS);
  await run(otherClient.delete((await run(lock(otherClient, '/a').contenders()))[0].path));
  expect(await run(waiting, SESSION_TIMEOUT_MS)).toMatchObject({ code: 'HOLD_LOST' });
  await run(held.release());
  await expectNoLeaks(cluster);
});

test.each(SEEDS)('under random faults, no path has two holders and there is no deadlock (seed %i)', async (seed) => {
  const paths = ['/a', '/b', '/c', '/d'];
  const grants = await contendUnderFaults(seed, (client, fraction) => [
    multiLock(
      client,
      [0, 1].map(() => paths[Math.floor(fraction() * paths.length)]),
    ),
  ]);
  for (const path of paths) {
    const hasPath = ({ held }) => held.tokens.has(path);
    expect(grants.filter(({ holders }) => holders.filter(hasPath).length > 1)).toEqual([]);
    expectStrictlyIncreasing(grants.filter(hasPath).map(({ held }) => held.tokens.get(path)));
  }
});

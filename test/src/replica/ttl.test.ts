import { expect, test } from 'vitest';
import { create, exists, multi, remove, set } from '../../support/requests.ts';
import { startCluster } from './harness.ts';

const TTL_MS = 1000;
const createTtlRequest = create('/a', { lifetime: TTL_MS });

async function startClusterWithClient(options) {
  const cluster = await startCluster({ containerCheckIntervalMs: 100, ...options });
  return { ...cluster, client: await cluster.open(cluster.follower, { timeoutMs: 60_000 }) };
}

test('a TTL runs from the last set, and children delay the deletion without renewing the TTL', async () => {
  const { clock, client } = await startClusterWithClient();
  await client.send(createTtlRequest);
  await clock.advance(TTL_MS - 1);
  expect(await client.send(set('/a', ''))).toEqual(['set /a: ok']);
  await clock.advance(TTL_MS - 1);
  expect(await client.send(create('/a/b'))).toEqual(['create /a/b: /a/b']);
  await clock.advance(5 * TTL_MS);
  await client.send(remove('/a/b'), exists('/a', true));
  await clock.advance(TTL_MS / 2);
  expect(client.received).toEqual(['event deleted /a']);
});

test.each([
  ['set', set('/a', 'renewed')],
  ['given a child', create('/a/b')],
  ['recreated', multi(remove('/a'), createTtlRequest)],
  ['replaced by a persistent znode', multi(remove('/a'), create('/a'))],
])('a TTL znode that is %s while its deletion is in flight is kept', async (_, write) => {
  const { clock, log, client } = await startClusterWithClient();
  await client.send(createTtlRequest);
  const [leader] = log.members;
  leader.isCommitPaused = true;
  await clock.advance(1.5 * TTL_MS);
  expect(leader.pendingEntries.some((entry) => Buffer.from(entry).includes('/a'))).toBe(true);
  await client.send(write);
  leader.isCommitPaused = false;
  await client.send();
  expect(await client.send(exists('/a'))).toEqual(['exists /a: ok']);
});

test('without extendedTypesEnabled a TTL create is rejected in request order, and fails its whole multi', async () => {
  const { client } = await startClusterWithClient({ extendedTypesEnabled: false });
  const received = await client.send(
    create('/first'),
    createTtlRequest,
    multi(create('/b'), createTtlRequest),
    exists('/b'),
  );
  expect(received).toEqual([
    'create /first: /first',
    'create /a: UNIMPLEMENTED',
    'multi: UNIMPLEMENTED',
    'exists /b: NO_NODE',
  ]);
  expect(client.results[2].index).toBe(1);
});

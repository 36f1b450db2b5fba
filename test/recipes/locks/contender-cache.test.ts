import { expect, test } from 'vitest';
import { ContenderCache } from '../../../recipes/locks/contender-cache.ts';
import { findLockNodeIndex, parseLockNode } from '../../../recipes/locks/lock-nodes.ts';

/** Creates a cache whose listings the test resolves, to simulate a reply and a later watch event in one socket read. */
function createCache(ownName, clientOverrides) {
  const pendingListings = [];
  const client = { children: () => new Promise((resolve) => pendingListings.push(resolve)), ...clientOverrides };
  const cache = ContenderCache.retain(client, { signal: new AbortController().signal }, '/lock');
  cache.prefetch();
  cache.addOwnNode(ownName, 9n);
  return { cache, pendingListings, resolveListing: (names) => pendingListings.shift()(names) };
}

test("a deletion seen right after a listing's reply is not undone by that listing", async () => {
  const [holderName, ownName] = ['a-v1-of1-permit-0000000001', 'b-v1-of1-permit-0000000002'];
  const { cache, resolveListing } = createCache(ownName);
  const listedPromise = cache.ensureListed(ownName);
  resolveListing([holderName, ownName]);
  cache.removeNode(holderName);
  await listedPromise;
  expect(cache.getIndex(ownName)).toBe(0);
});

test("a listing that predates a Curator writer's deletion is repeated, because the writer may have downgraded", async () => {
  const [writerName, ownName] = ['a-__WRIT__0000000001', 'b-v1__WRIT__0000000002'];
  const { cache, pendingListings, resolveListing } = createCache(ownName);
  const listedPromise = cache.ensureListed(ownName);
  resolveListing([writerName, ownName]);
  cache.removeNode(writerName);
  await expect.poll(() => pendingListings.length).toBe(1);
  expect(cache.isListed(ownName)).toBe(false);
  resolveListing(['c-__READ__0000000001', ownName]);
  await listedPromise;
  expect(cache.getIndex(ownName)).toBe(1);
});

test.each([
  ['omits the nodes after its own', '0000000002', 2],
  ['keeps the nodes that share the maximum sequence number', '2147483647', 5],
])("a waiter's cache %s", async (_description, sequence, expectedCount) => {
  const ownName = `b-lock-${sequence}`;
  const { cache, resolveListing } = createCache(ownName, { exists: async () => ({ czxid: 1n }) });
  const listedPromise = cache.ensureListed(ownName);
  resolveListing(['a-lock-0000000001', ownName, 'c-lock-0000000003', 'd-lock-2147483647', 'e-lock--2147483648']);
  await listedPromise;
  expect(cache.nodes).toHaveLength(expectedCount);
});

test('findLockNodeIndex uses binary search, and distinguishes nodes with equal sequence numbers', () => {
  const names = Array.from({ length: 4096 }, (_, index) => `${index}-lock-${String(index >> 1).padStart(10, '0')}`);
  let elementReadCount = 0;
  const nodes = new Proxy(
    names.map((name) => parseLockNode(name)),
    {
      get(target, key) {
        if (/^\d+$/.test(String(key))) elementReadCount++;
        return target[key];
      },
    },
  );
  const searchedNames = [
    names[0],
    names[2001],
    names[4095],
    'deleted-lock-0000000007',
    'late-lock-0000009999',
    'other',
  ];
  expect(searchedNames.map((name) => findLockNodeIndex(nodes, name))).toEqual([0, 2001, 4095, -1, -1, -1]);
  expect(elementReadCount).toBeLessThan(20 * searchedNames.length);
});

import { expect, test } from 'vitest';
import { children, create, exists, get, multi, remove } from '../../support/requests.ts';
import { startCluster } from './harness.ts';

test('an incremental count reads a consistent snapshot, and delays only its own connection', async () => {
  const cluster = await startCluster();
  const [countClient, other] = [await cluster.open(), await cluster.open()];
  await other.send(create('/a'), multi(...Array.from({ length: 9000 }, (_, index) => create(`/a/${index}`))));
  countClient.sendWithoutFlush(exists('/a/0', true), { op: 'countDescendants', path: '/a' }, get('/a/0'));
  other.sendWithoutFlush(remove('/a/0'), exists('/a/0'));
  for (let iteration = 0; iteration < 100 && other.received.length < 2; iteration++) cluster.clock.step();
  expect([other.received.at(-1), countClient.received.splice(0)]).toEqual([
    'exists /a/0: NO_NODE',
    ['exists /a/0: ok'],
  ]);
  expect(await countClient.send()).toEqual(['countDescendants /a: ok', 'get /a/0: ', 'event deleted /a/0']);
  expect(countClient.results[1].count).toBe(9000);
});

async function startClusterWithChildren(count) {
  const cluster = await startCluster();
  const owner = await cluster.open();
  const names = Array.from({ length: count }, (_, index) => String(index));
  await owner.send(create('/a'), multi(...names.map((name) => create(`/a/${name}`, { lifetime: 'ephemeral' }))));
  return { cluster, owner, names: names.sort() };
}

test('a large listing reads a consistent snapshot, sets its watch, and does not block other connections', async () => {
  const { cluster, owner, names } = await startClusterWithChildren(9000);
  const listClient = await cluster.open();
  owner.sendWithoutFlush(remove('/a/0'), exists('/a/0'));
  listClient.sendWithoutFlush(children('/a', true), get('/a/0'));
  for (let iteration = 0; iteration < 100 && owner.received.length < 2; iteration++) cluster.clock.step();
  expect([owner.received.at(-1), listClient.received.length]).toEqual(['exists /a/0: NO_NODE', 0]);
  expect(await listClient.send()).toEqual([`children /a: ${names}`, 'get /a/0: ', 'event childrenChanged /a']);
});

test.each([
  ['children', children('/a')],
  ['ephemerals', { op: 'ephemerals', path: '/none' }],
  ['multiRead', { op: 'multiRead', operations: [children('/a')] }],
])(
  'one event loop iteration completes a bounded number of large %s reads, across all connections',
  async (op, request) => {
    const { cluster, owner } = await startClusterWithChildren(2000);
    const clients = [owner];
    while (clients.length < 10 && op !== 'ephemerals') clients.push(await cluster.open());
    for (let index = 0; index < 60; index++) clients[index % clients.length].sendWithoutFlush(request);
    const takeReplyCount = () => clients.flatMap(({ received }) => received.splice(0)).length;
    const replyCounts = [takeReplyCount()];
    for (let iteration = 0; iteration < 30; iteration++) replyCounts.push((cluster.clock.step(), takeReplyCount()));
    expect(replyCounts.reduce((sum, count) => sum + count)).toBe(60);
    expect(Math.max(...replyCounts)).toBeLessThanOrEqual(10);
  },
);

test('the names in a multiRead count toward its limit', async () => {
  const client = await (await startCluster()).open();
  await client.send(create('/a'), create(`/a/${'x'.repeat(4096 - 64)}`));
  const createMultiRead = (count) => ({ op: 'multiRead', operations: Array(count).fill(children('/a')) });
  expect(await client.send(createMultiRead(4096), createMultiRead(4097))).toEqual([
    'multiRead: ok',
    'multiRead: QUOTA_EXCEEDED',
  ]);
});

test('a multiRead whose results exceed the size limit fails as a whole', async () => {
  const client = await (await startCluster()).open();
  await client.send(create('/a', { data: 'x'.repeat(2 ** 19) }));
  const createMultiRead = (count) => ({ op: 'multiRead', operations: Array(count).fill(get('/a')) });
  expect(await client.send(createMultiRead(32), createMultiRead(33))).toEqual([
    'multiRead: ok',
    'multiRead: QUOTA_EXCEEDED',
  ]);
});

import { connect } from 'quorate';
import { expect, test } from 'vitest';
import { ReplicaEnsemble } from './replica-ensemble.ts';

const getMemberIds = ({ members }) => members.map(({ id }) => id);
const excludeIds = (ids, ...excludedIds) => ids.filter((id) => !excludedIds.includes(id));
const THREE_IDS = [1, 2, 3];

test.each([1, 3])(
  'an ensemble grows from server %i to three servers, tolerates the loss of one, and shrinks back',
  async (firstId) => {
    const ensemble = await ReplicaEnsemble.create([firstId]);
    const newIds = excludeIds(THREE_IDS, firstId);
    await ensemble.write(firstId, '/old');
    await ensemble.stop(firstId);
    await ensemble.start(THREE_IDS, THREE_IDS);
    expect(ensemble.running[2].member).toBeUndefined();
    const grown = await ensemble.changeMembership(2, newIds);
    expect(getMemberIds(grown)).toEqual(THREE_IDS);

    await ensemble.stop(firstId);
    await ensemble.write(await ensemble.waitForLeader(newIds), '/new');
    await ensemble.start([firstId], [firstId]);
    expect(ensemble.warnings[firstId].join()).toContain('configured members differ');
    const { data, stat } = await ensemble.read(firstId, '/zookeeper/config');
    expect(String(data).split('\n').at(-1)).toBe(`version=${grown.version.toString(16)}`);
    expect(stat.mzxid).toBe(grown.version);

    expect(getMemberIds(await ensemble.changeMembership(firstId, [], newIds))).toEqual([firstId]);
    await expect.poll(() => newIds.map((id) => ensemble.failures[id]?.code)).toEqual(['REMOVED', 'REMOVED']);
    await ensemble.stop(firstId);
    await ensemble.start([firstId], THREE_IDS);
    for (const path of ['/old', '/new']) await ensemble.read(firstId, path);
  },
);

test('a wiped server that is configured with only itself rejoins the ensemble that grew from it', async () => {
  const ensemble = await ReplicaEnsemble.create([1]);
  await ensemble.write(1, '/old');
  await ensemble.stop(1);
  await ensemble.start(THREE_IDS, THREE_IDS);
  await ensemble.changeMembership(1, [2, 3]);
  await ensemble.stop(1);
  delete ensemble.dataDirs[1];
  await ensemble.start([1], [1]);
  expect((await ensemble.read(1, '/old')).stat.version).toBe(0);
});

test('a server bootstrapped without an address adopts the configured one, and can then add members', async () => {
  const ensemble = new ReplicaEnsemble();
  const standalone = await ensemble.open(1, undefined);
  await ensemble.write(1, '/old');
  expect((await ensemble.read(1, '/zookeeper/config')).data).toHaveLength(0);
  await expect(standalone.changeMembership({ remove: [2] })).rejects.toThrow('not a member of an ensemble');
  await ensemble.stop(1);
  await ensemble.start([1, 2], [1, 2]);
  await expect.poll(() => ensemble.running[1].member?.address).toBe(ensemble.addresses[1]);
  await ensemble.changeMembership(1, [2]);
  await ensemble.read(2, '/old');
  await ensemble.stop(1);
  await ensemble.open(1, undefined);
  await ensemble.write(1, '/new');
});

test('a removed leader completes the change, transfers leadership and stops with REMOVED, also after a restart', async () => {
  const ensemble = await ReplicaEnsemble.create(THREE_IDS);
  const oldLeader = await ensemble.waitForLeader(THREE_IDS);
  const rest = excludeIds(THREE_IDS, oldLeader);
  expect(getMemberIds(await ensemble.changeMembership(oldLeader, [], [oldLeader]))).toEqual(rest);
  await expect.poll(() => ensemble.failures[oldLeader]?.message).toContain(`Server ${oldLeader} was removed`);
  await ensemble.stop(oldLeader);
  await ensemble.write(await ensemble.waitForLeader(rest), '/before');

  delete ensemble.failures[oldLeader];
  await ensemble.open(oldLeader, await ensemble.allocateAddresses(THREE_IDS));
  await expect.poll(() => ensemble.failures[oldLeader]?.code).toBe('REMOVED');
  await ensemble.write(rest[0], '/after');
  const [before, after] = [await ensemble.read(rest[0], '/before'), await ensemble.read(rest[0], '/after')];
  expect(after.stat.czxid >> 32n).toBe(before.stat.czxid >> 32n);
});

test('a server that was removed while it was down stops with REMOVED when it restarts', async () => {
  const ensemble = await ReplicaEnsemble.create(THREE_IDS);
  const leader = await ensemble.waitForLeader(THREE_IDS);
  const [removedId] = excludeIds(THREE_IDS, leader);
  await ensemble.stop(removedId);
  await ensemble.changeMembership(leader, [], [removedId]);
  await ensemble.open(removedId, await ensemble.allocateAddresses(THREE_IDS));
  await expect.poll(() => ensemble.failures[removedId]?.code).toBe('REMOVED');
});

test('one change replaces every voter', async () => {
  const ensemble = await ReplicaEnsemble.create(THREE_IDS);
  await ensemble.write(1, '/old');
  await ensemble.start([4, 5, 6], [1, 4, 5, 6]);
  await ensemble.changeMembership(5, [4, 5, 6], THREE_IDS);
  await ensemble.stop(...THREE_IDS);
  await ensemble.write(await ensemble.waitForLeader([4, 5, 6]), '/old/new');
});

test.each([
  ['its own id', (id) => id],
  ['a new id', () => 6],
])('with one of five servers down, another is replaced under %s at a new address', async (_, chooseId) => {
  const fiveIds = [1, 2, 3, 4, 5];
  const ensemble = await ReplicaEnsemble.create(fiveIds);
  const leader = await ensemble.waitForLeader(fiveIds);
  const [dead, lost, ...rest] = excludeIds(fiveIds, leader);
  await ensemble.stop(dead, lost);
  delete ensemble.addresses[lost];
  delete ensemble.dataDirs[lost];
  const id = chooseId(lost);
  await ensemble.start([id], [...excludeIds(fiveIds, lost), id]);
  await ensemble.changeMembership(id, [id], excludeIds([lost], id));
  await ensemble.stop(leader);
  await ensemble.write(await ensemble.waitForLeader([id, ...rest]), '/needs-the-new-vote');
});

test('a removed id can be reused by a server with an empty data directory', async () => {
  const ensemble = await ReplicaEnsemble.create(THREE_IDS);
  const leader = await ensemble.waitForLeader(THREE_IDS);
  const [id] = excludeIds(THREE_IDS, leader);
  await ensemble.stop(id);
  await ensemble.changeMembership(leader, [], [id]);
  delete ensemble.dataDirs[id];
  await ensemble.start([id], THREE_IDS);
  expect(getMemberIds(await ensemble.changeMembership(id, [id]))).toEqual(THREE_IDS);
  expect(ensemble.failures).toEqual({});
});

test.each([
  ['the log', {}],
  ['a snapshot', { snapshotAfterBytes: 1024, retainSnapshots: 1 }],
])(
  "a server that was down during membership changes catches up from %s, configured with only a follower's address",
  async (_, options) => {
    const ensemble = await ReplicaEnsemble.create(THREE_IDS, options);
    await ensemble.start([4, 5], [2, 4, 5]);
    await ensemble.stop(1);
    await ensemble.waitForLeader([2, 3, 4, 5]);
    await ensemble.changeMembership(2, [4], []);
    await ensemble.changeMembership(4, [5], [3]);
    await ensemble.stop(3);
    await ensemble.write(await ensemble.waitForLeader([2, 4, 5]), '/changed');
    for (let index = 0; index < 20; index++) await ensemble.write(4, `/filler${index}`);
    await ensemble.start([1], THREE_IDS);
    expect(getMemberIds(ensemble.running[1].membership)).toEqual([1, 2, 4, 5]);
    expect(await ensemble.read(1, '/zookeeper/config')).toEqual(await ensemble.read(5, '/zookeeper/config'));
  },
);

test('an observer can be added while it is down, and promoted to voter once it runs', async () => {
  const ensemble = await ReplicaEnsemble.create([1]);
  const { 2: address } = await ensemble.allocateAddresses([2]);
  const add = { 2: { address, role: 'observer' }, 9: { address: '0.0.0.0:1', role: 'observer' } };
  await ensemble.running[1].changeMembership({ add });
  await expect(ensemble.changeMembership(1, [2])).rejects.toMatchObject({ code: 'NO_QUORUM' });
  await ensemble.stop(1);
  await ensemble.start([1, 2], [1, 2]);
  expect(ensemble.running[2].member.role).toBe('observer');
  await ensemble.changeMembership(2, [2]);
  await ensemble.stop(2);
  await expect.poll(() => ensemble.running[1].status).toBe('unavailable');
});

test('a leader that is demoted to observer transfers leadership and keeps serving', async () => {
  const ensemble = await ReplicaEnsemble.create(THREE_IDS);
  const oldLeader = await ensemble.waitForLeader(THREE_IDS);
  await ensemble.running[oldLeader].changeMembership({
    add: { [oldLeader]: { address: ensemble.addresses[oldLeader], role: 'observer' } },
  });
  await ensemble.waitForLeader(excludeIds(THREE_IDS, oldLeader));
  await expect.poll(() => ensemble.running[oldLeader].status).toBe('following');
  await ensemble.write(oldLeader, '/still');
});

test('of two concurrent changes from the same version, exactly one succeeds', async () => {
  const ensemble = await ReplicaEnsemble.create(THREE_IDS);
  const change = (id) =>
    ensemble.running[id].changeMembership({
      add: { [10 + id]: { address: `127.0.0.1:${id}`, role: 'observer' } },
      version: 0n,
    });
  const outcomes = await Promise.all([1, 2].map((id) => change(id).then(getMemberIds, ({ code }) => code)));
  expect(outcomes.filter(Array.isArray)).toEqual([[1, 2, 3, expect.any(Number)]]);
  expect(outcomes.find((outcome) => !Array.isArray(outcome))).toMatch(/CHANGE_IN_PROGRESS|BAD_VERSION/);
});

test.each([
  [{}, 'BAD_ARGUMENTS', 'must add or remove'],
  [{ remove: 7 }, 'BAD_ARGUMENTS', 'must be an array'],
  [{ remove: [7], version: 0 }, 'BAD_ARGUMENTS', 'must be a bigint'],
  [{ remove: [7] }, 'BAD_ARGUMENTS', 'not a member'],
  [{ remove: [1] }, 'BAD_ARGUMENTS', 'must include a voter'],
  [{ add: { 2: 'no port' } }, 'BAD_ARGUMENTS', 'no spaces'],
  [{ add: { 2: '0.0.0.0:1' } }, 'BAD_ARGUMENTS', 'not a loopback address'],
  [{ add: { 2: '127.0.0.1:1' } }, 'NO_QUORUM', 'Start them first'],
  [{ add: { 2: '127.0.0.1:1' }, version: 5n }, 'BAD_VERSION', 'version 0x0'],
])('%o is rejected with %s', async (change, code, text) => {
  const { running } = await ReplicaEnsemble.create([1]);
  await expect(running[1].changeMembership(change)).rejects.toMatchObject({
    code,
    message: expect.stringContaining(text),
  });
  expect(running[1].membership.version).toBe(0n);
});

test('when a leader closes, the clients of its followers stay connected and every write completes', async () => {
  const ensemble = await ReplicaEnsemble.create(THREE_IDS);
  const oldLeader = await ensemble.waitForLeader(THREE_IDS);
  const rest = excludeIds(THREE_IDS, oldLeader);
  const clients = await Promise.all(rest.map((id) => connect(ensemble.running[id])));
  const states = new Set();
  for (const client of clients) client.state$.subscribe((state) => states.add(state));
  let [count, target] = [0, Infinity];
  const writers = [...clients, ...clients, ...clients].map(async (client) => {
    for (; count < target; count++) await client.set('/', '');
  });
  await expect.poll(() => count).toBeGreaterThan(50);
  await ensemble.stop(oldLeader);
  await ensemble.waitForLeader(rest);
  target = count + 50;
  await Promise.all(writers);
  await clients[0].sync('/');
  expect((await clients[0].exists('/')).version).toBe(count);
  expect([...states]).toEqual(['connected']);
  await Promise.all(clients.map((client) => client.close()));
});

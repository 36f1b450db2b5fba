import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { seedFolder } from 'quorate/adapters/zab';
import { expect, test } from 'vitest';
import { LOG_START } from '../../../../adapters/zab/format/log-record.ts';
import { trySwitchEnsemble } from '../../../../adapters/zab/protocol/bootstrap.ts';
import { DIRECTORIES } from '../../../simulation/disk-view.ts';
import { SimulatedCluster } from '../../../simulation/simulated-cluster.ts';
import { SimulatedProcess } from '../../../simulation/simulation.ts';
import { createEnsembleOptions, openServer, createTempDirectory } from '../support.ts';

const OBSERVATION_MS = 10_000;

async function seedServers(cluster, ...servers) {
  for (const { id, disk } of servers) {
    let isDone = false;
    const options = {
      id,
      members: cluster.members,
      ...DIRECTORIES,
      disk: disk.mount(new SimulatedProcess(cluster.simulation)),
    };
    const seeding = seedFolder(options).finally(() => (isDone = true));
    await Promise.all([seeding, cluster.simulation.waitUntil('it is seeded', () => isDone)]);
  }
}

function startAndCheckServing(cluster, servers) {
  for (const server of servers) server.start();
  return cluster.simulation.run(OBSERVATION_MS, () => servers.some(({ isServing }) => isServing));
}

test('a seeded majority bootstraps, and the remaining voter joins unseeded and gets a vote', async () => {
  const cluster = new SimulatedCluster();
  const [late, ...majority] = cluster.servers;
  await seedServers(cluster, ...majority);
  const [leader, follower] = await cluster.waitForConvergence(majority);
  await cluster.write(leader, 'x');
  await cluster.waitForConvergence();
  leader.kill();
  await cluster.waitForConvergence([follower, late]);
  expect(late.sink.names).toEqual(['x']);
  expect(majority.map(({ diskView }) => diskView.state.isSeeded)).toEqual([false, false]);
});

test('a wiped and seeded server neither bootstraps an ensemble nor elects a leader that lacks a committed write', async () => {
  const cluster = new SimulatedCluster();
  const [a, b, c] = await cluster.waitForConvergence();
  c.kill();
  await cluster.write(a, 'only on a and b');
  a.kill();
  b.corruptDisk((disk) => disk.wipe());
  await seedServers(cluster, b);
  expect(await startAndCheckServing(cluster, [b, c])).toBe(false);
  await cluster.waitForConvergence();
  expect(b.sink.names).toEqual(['only on a and b']);
});

test('one seeded voter of three does not bootstrap', async () => {
  const cluster = new SimulatedCluster();
  const [a, b] = cluster.servers;
  await seedServers(cluster, a);
  expect(await startAndCheckServing(cluster, [a, b])).toBe(false);
});

test('a seeded majority that can reach a server with data does not bootstrap', async () => {
  const cluster = new SimulatedCluster();
  const [kept, ...wiped] = await cluster.waitForConvergence();
  await cluster.write(kept, 'x');
  for (const server of wiped) server.corruptDisk((disk) => disk.wipe());
  await seedServers(cluster, ...wiped);
  expect(await startAndCheckServing(cluster, wiped)).toBe(false);
  for (const { diskView } of wiped)
    expect(diskView.state).toMatchObject({ bootstrapRecord: kept.diskView.state.bootstrapRecord, repairing: true });
});

test.each([1, 2, 3, 4])('seeded voters that bootstrap twice converge on one ensemble (seed %i)', async (number) => {
  const cluster = new SimulatedCluster({ seed: number });
  const [a, b, c] = cluster.servers;
  await seedServers(cluster, a, b, c);
  cluster.partition([a], [b]);
  for (const server of cluster.servers) server.start();
  await cluster.simulation.waitUntil(
    'both have bootstrapped',
    () => a.diskView.state.bootstrapRecord && b.diskView.state.bootstrapRecord,
  );
  expect(a.diskView.state.bootstrapRecord.ensembleId).not.toBe(b.diskView.state.bootstrapRecord.ensembleId);
  cluster.network.heal();
  await cluster.write((await cluster.waitForConvergence())[0], 'x');
});

test.each([
  ['has accepted no epoch', 'has a lower id', true, {}, {}],
  ['is a bootstrap member', 'has a lower id and does not list it', false, { incarnation: 'unlisted' }, {}],
  ['has no vote', 'has a lower id and does not list it', true, { incarnation: 'unlisted', repairing: true }, {}],
  [
    'is a bootstrap member',
    'has had a leader and does not list it',
    true,
    { incarnation: 'unlisted' },
    { currentEpoch: 1 },
  ],
  ['has only accepted an epoch', 'has a lower id', false, { acceptedEpoch: 1 }, {}],
  ['has only accepted an epoch', 'has had a leader', true, { acceptedEpoch: 1 }, { currentEpoch: 1 }],
  [
    'has synchronized with a leader',
    'has had a leader',
    false,
    { acceptedEpoch: 1, currentEpoch: 1 },
    { currentEpoch: 1 },
  ],
  [
    'has logged a record',
    'has had a leader',
    false,
    { acceptedEpoch: 1, last: { epoch: 1, counter: 1 } },
    { currentEpoch: 1 },
  ],
])(
  'a server that %s switches to a second ensemble that %s: %s',
  (_own, _other, shouldSwitch, { last = LOG_START, ...own }, other) => {
    const state = { bootstrapRecord: { ensembleId: 'b' }, incarnation: 'i', acceptedEpoch: 0, currentEpoch: 0, ...own };
    const notification = { bootstrapRecord: { ensembleId: 'a', incarnations: ['i'] }, currentEpoch: 0, ...other };
    expect(trySwitchEnsemble({ state, history: { last }, needsSnapshot: false }, notification) !== undefined).toBe(
      shouldSwitch,
    );
  },
);

test('a directory that is in use or contains any data is rejected and not modified', async () => {
  const options = { dataDir: createTempDirectory() };
  const directory = join(options.dataDir, 'quorate');
  const readContents = () => readdirSync(directory).map((name) => [name, readFileSync(join(directory, name), 'hex')]);
  const server = await openServer(options);
  await server.write('x');
  await expect(seedFolder(options)).rejects.toThrow('is in use');
  await server.log.close();
  const corruptions = [
    () => {},
    () => writeFileSync(join(directory, 'state'), 'corrupt'),
    () => rmSync(join(directory, 'state')),
  ];
  for (const corrupt of corruptions) {
    corrupt();
    const before = readContents();
    await expect(seedFolder(options)).rejects.toMatchObject({ code: 'STORAGE' });
    expect(readContents()).toEqual(before);
  }

  const dataDir = createTempDirectory();
  mkdirSync(join(dataDir, 'version-2'));
  writeFileSync(join(dataDir, 'version-2/log.1'), '');
  await expect(seedFolder({ dataDir })).rejects.toThrow("Apache ZooKeeper's data");
});

test('a server that has only waited for its peers can be seeded, but not as another server or an observer', async () => {
  const [first, second] = await createEnsembleOptions(3);
  await (await openServer(first)).log.close();
  await expect(seedFolder({ ...second, dataDir: first.dataDir })).rejects.toThrow('belongs to server 1');
  await seedFolder(first);
  const members = { ...second.members, 2: { address: second.members[2], role: 'observer' } };
  await expect(seedFolder({ ...second, members })).rejects.toThrow('is an observer');
});

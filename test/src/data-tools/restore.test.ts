import { rmSync } from 'node:fs';
import { connect } from 'quorate';
import { lock } from 'quorate/recipes';
import { expect, test, vi } from 'vitest';
import { trySwitchEnsemble, tryBootstrap } from '../../../adapters/zab/protocol/bootstrap.ts';
import { createBackup } from '../../../src/data-tools/backup.ts';
import { getNextEpoch, isClockBehindEpoch } from '../../../src/model/clock-epoch.ts';
import { inspectData } from '../../../src/data-tools/inspect.ts';
import { ReplicaEnsemble } from '../../adapters/zab/replica-ensemble.ts';
import { createTempDirectory } from '../../adapters/zab/support.ts';
import {
  createBackupWithZnodes,
  dumpZnodes,
  readFiles,
  createBackupPath,
  createTarget,
  restoreWithoutWait,
  startStandaloneServer,
} from './support.ts';

const ALL_IDS = [1, 2, 3];

test('three separately restored directories form an ensemble with the same tree and a new membership', async () => {
  const [old, file] = [await ReplicaEnsemble.create(ALL_IDS), createBackupPath()];
  await using before = await connect(old.running[2]);
  await before.create('/app/config', 'x', { parents: true });
  await lock(before, '/lock').acquire();
  await createBackup({ dataDir: old.dataDirs[2] }, file);
  const expected = await dumpZnodes(before);
  await before.close();
  await old.stop(...ALL_IDS);

  const replicas = new ReplicaEnsemble();
  for (const id of [4, 5])
    await restoreWithoutWait(file, { id, dataDir: (replicas.dataDirs[id] = createTempDirectory()) });
  // A directory that has been seeded but never started can be backed up.
  const copy = createBackupPath();
  await createBackup({ dataDir: replicas.dataDirs[4] }, copy);
  const { epoch } = await restoreWithoutWait(copy, { id: 6, dataDir: (replicas.dataDirs[6] = createTempDirectory()) });
  expect(isClockBehindEpoch(epoch, Date.now())).toBe(false);
  for (let starts = 0; starts < 2; starts++) {
    await replicas.start([4, 5, 6], [4, 5, 6]);
    for (const id of [4, 5, 6]) {
      await using client = await connect(replicas.running[id]);
      expect(await dumpZnodes(client)).toEqual(expected);
      expect((await client.get('/zookeeper/config')).data.toString()).toMatch(
        /^server\.4=.*\nserver\.5=.*\nserver\.6=/,
      );
    }
    await replicas.stop(4, 5, 6);
  }
});

test('a session of the old ensemble cannot be resumed, even with its password', async () => {
  const [location, file, target] = [createTarget(), createBackupPath(), createTarget()];
  const openSession = (replica, grant) =>
    new Promise((resolve) => {
      const handshake = { sessionId: 0n, password: Buffer.alloc(16), timeoutMs: 60_000, lastZxidSeen: 0n, ...grant };
      replica.openConnection(handshake, { onOpen: resolve, onClose: (_, isExpired) => resolve({ isExpired }) });
    });
  const { replica } = await startStandaloneServer(location);
  const grant = await openSession(replica);
  expect(await openSession(replica, grant)).toMatchObject({ sessionId: grant.sessionId });
  await createBackup(location, file);
  await restoreWithoutWait(file, target);
  expect(await openSession((await startStandaloneServer(target)).replica, grant)).toEqual({ isExpired: true });
});

test('fencing tokens increase across a restore, and across a second restore of the same backup', async () => {
  const file = await createBackupWithZnodes('/a');
  const tokens = [];
  for (const laterMs of [0, 60_000]) {
    const target = createTarget();
    const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + laterMs);
    await restoreWithoutWait(file, target).finally(() => clock.mockRestore());
    tokens.push(await lock((await startStandaloneServer(target)).client, '/lock').run(({ token }) => token));
  }
  expect(tokens[0] >> 32n).toBeGreaterThan(1_000_000n);
  expect(tokens[1]).toBeGreaterThan(tokens[0]);
  expect(getNextEpoch(5, 0)).toBe(5 + 2 ** 16);
});

test('a restored majority bootstraps, an empty server joins it, and a server restored again starts without a vote', async () => {
  const [file, replicas] = [await createBackupWithZnodes('/a'), new ReplicaEnsemble()];
  const restoreServer = (id) =>
    restoreWithoutWait(file, { id, dataDir: (replicas.dataDirs[id] ??= createTempDirectory()) });
  for (const id of [2, 3]) await restoreServer(id);
  await replicas.start(ALL_IDS, ALL_IDS);
  expect((await replicas.read(1, '/a')).data.toString()).toBe('/a');
  await replicas.write(1, '/later');
  await replicas.stop(2);
  rmSync(replicas.dataDirs[2], { recursive: true });
  await restoreServer(2);
  await replicas.start([2], ALL_IDS);
  expect(await replicas.read(2, '/later')).toBeDefined();
  expect(replicas.warnings[2]).toContainEqual(expect.stringContaining('already bootstrapped from the same backup'));
});

test.each([
  [
    'was restored from another backup',
    /originates from backup \w+, but this server's from backup/,
    async (replicas) => {
      await restoreWithoutWait(await createBackupWithZnodes('/other'), {
        id: 3,
        dataDir: (replicas.dataDirs[3] = createTempDirectory()),
      });
    },
  ],
  [
    'belongs to the old ensemble',
    /data originates from an empty tree|belongs to ensemble/,
    async (replicas, old) => {
      replicas.dataDirs[3] = old.dataDirs[3];
    },
  ],
])('a server that %s is rejected, and keeps its data', async (_, reason, prepare) => {
  const [old, replicas, file] = [await ReplicaEnsemble.create(ALL_IDS), new ReplicaEnsemble(), createBackupPath()];
  await old.write(3, '/a');
  await createBackup({ dataDir: old.dataDirs[3] }, file);
  await old.write(3, '/after');
  await old.stop(...ALL_IDS);
  replicas.addresses = old.addresses;
  await prepare(replicas, old);
  const { id } = await inspectData(replicas.dataDirs[3]);
  for (const id of [1, 2])
    await restoreWithoutWait(file, { id, dataDir: (replicas.dataDirs[id] = createTempDirectory()) });
  const foreignReplica = await replicas.open(3, await replicas.allocateAddresses(ALL_IDS));
  await replicas.start([1, 2], ALL_IDS);
  await replicas.write(1, '/new');
  await using client = await connect(replicas.running[2]);
  expect((await client.children('/')).sort()).toEqual(['a', 'new', 'zookeeper']);
  await client.close();
  expect(foreignReplica.status).toBe('unavailable');
  await expect.poll(() => String(replicas.warningFields[3])).toMatch(reason);
  await replicas.stop(...ALL_IDS);
  expect(await inspectData(replicas.dataDirs[3])).toMatchObject({ id });
});

const [A, B] = [
  { id: 'a', epoch: 9 },
  { id: 'b', epoch: 9 },
];

test.each([
  ['one restored server and two empty ones', [A, undefined, undefined], false],
  ['one empty server and two restored ones', [undefined, A, A], false],
  ['servers with three different origins', [A, B, undefined], false],
  ['two restored servers and an empty one', [A, A, undefined], true],
])('bootstrap decision of the first of %s', (_, origins, shouldBootstrap) => {
  const [notification, ...others] = origins.map((origin, index) => {
    return {
      peerState: 'looking',
      leader: index + 1,
      incarnation: String(index),
      isSeeded: origin !== undefined,
      origin,
    };
  });
  const configuredMembership = { members: ALL_IDS.map((id) => ({ id, address: String(id), role: 'voter' })) };
  const notifications = new Map(others.map((other) => [other.leader, other]));
  const change = tryBootstrap(
    {
      id: 1,
      state: notification,
      notification,
      notifications,
      settings: { configuredMembership },
    },
    60_000,
  );
  expect(change?.bootstrapRecord.incarnations).toEqual(shouldBootstrap ? ['0', '1'] : undefined);
});

test.each([
  ['the same backup', A, 2, true],
  ['another backup', B, 2, false],
  ['nothing', undefined, 2, false],
  ['the same backup, after the server has logged a record', A, 10, false],
])(
  'switch decision of a restored server that meets a second ensemble seeded from %s',
  (_, origin, epoch, shouldSwitch) => {
    const state = { bootstrapRecord: { ensembleId: 'y' }, origin: A, acceptedEpoch: 0, currentEpoch: 0 };
    const notification = { bootstrapRecord: { ensembleId: 'x', incarnations: [] }, origin, currentEpoch: 10 };
    expect(trySwitchEnsemble({ state, history: { last: { epoch } } }, notification) !== undefined).toBe(shouldSwitch);
  },
);

test('bootstrap uses the epoch of the latest restore, even on a server that was restored earlier', () => {
  const [notification, ...others] = [9, 50, 40].map((epoch, index) => {
    return { peerState: 'looking', leader: index + 1, incarnation: String(index), origin: { id: 'a', epoch } };
  });
  const configuredMembership = { members: ALL_IDS.map((id) => ({ id, address: String(id), role: 'voter' })) };
  const notifications = new Map(others.map((other) => [other.leader, other]));
  const change = tryBootstrap(
    {
      id: 1,
      state: notification,
      notification,
      notifications,
      settings: { configuredMembership },
    },
    0,
  );
  expect(change.origin).toEqual({ id: 'a', epoch: 50 });
});

test('a system clock that would exhaust the epochs is an error, and an unset clock is a warning', async () => {
  const [file, target] = [await createBackupWithZnodes('/a'), createTarget()];
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.UTC(2100, 0));
  await expect(restoreWithoutWait(file, target).finally(() => clock.mockRestore())).rejects.toThrow(
    'The system clock is at 2100',
  );
  expect(readFiles(target.dataDir)).toEqual({});
  const unset = vi.spyOn(Date, 'now').mockReturnValue(0);
  const { warnings } = await restoreWithoutWait(file, target).finally(() => unset.mockRestore());
  expect(warnings).toEqual([expect.stringContaining('The system clock is at 1970')]);
});

test.each([
  ["an embedded replica's limit", undefined, undefined, 1000, 600_000],
  ["an embedded replica's limit, although the new zoo.cfg has a lower one", undefined, 40_000, 1000, 600_000],
  ['the limit of the old zoo.cfg', 90_000, 40_000, 1000, 90_000],
  ['the limit of the old zoo.cfg, when the target is a directory', 40_000, undefined, 1000, 40_000],
  ['the limit of the new zoo.cfg', 40_000, 90_000, 1000, 90_000],
  ['a longer session in the backup', 90_000, 90_000, 300_000, 300_000],
])('a restore waits for old locks to expire, using %s', async (_, oldLimitMs, newLimitMs, sessionTimeoutMs, waitMs) => {
  const [location, file, target] = [
    createTarget(),
    createBackupPath(),
    { ...createTarget(), maxSessionTimeoutMs: newLimitMs },
  ];
  const { replica, stop } = await startStandaloneServer(location);
  await using _open = await connect(replica, { sessionTimeoutMs });
  await createBackup({ ...location, maxSessionTimeoutMs: oldLimitMs }, file);
  await stop();

  let nowMs = 0;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => nowMs);
  const stagesAtMs = [];
  const beginStage = (stage) => stagesAtMs.push([stage, nowMs]);
  const update = () => stagesAtMs.length === 2 && (nowMs += waitMs / 2);
  await restoreWithoutWait(file, target, { wait: undefined, progress: { beginStage, update } }).finally(() =>
    clock.mockRestore(),
  );
  expect(stagesAtMs.slice(1)).toEqual([
    ['Awaiting lock expiry', 0],
    ['Writing directory', waitMs],
  ]);
});

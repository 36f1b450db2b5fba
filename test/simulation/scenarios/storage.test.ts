import { expect, test } from 'vitest';
import { toStat } from '../../../src/model/stat.ts';
import { compareZxids } from '../../../src/model/zxid.ts';
import { findTreeDifference } from '../compare-state.ts';
import { SimulatedCluster } from '../simulated-cluster.ts';
import { create, multi, remove, set } from '../../support/requests.ts';
import {
  appendEntries,
  connectClient,
  createNumberedPaths,
  createZnodes,
  expectPathsOnAll,
  FULL_LOG_RETENTION,
  getPaths,
  getZnode,
  hasLogMessage,
  isInDurableLog,
  listFiles,
  logOnIsolatedLeader,
  LONG_WAIT_MS,
  restartAll,
  SHORT_LOG_RETENTION,
  SILENCE_TIMEOUT_MS,
  startEnsemble,
} from './support.ts';

const FULL_SEGMENT_DATA = 'x'.repeat(FULL_LOG_RETENTION.limits.segmentBytes);
const isLogWrite = ({ kind, path, isDone }) => kind === 'write' && path.includes('/log-') && !isDone;
const failWithDiskFull = (server, isTargetStep) =>
  server.interceptDiskStep(
    (step) => !step.isDone && isTargetStep(step),
    () => new Error('ENOSPC: no space left on device'),
  );

function removeFiles(server, paths) {
  expect(paths).not.toEqual([]);
  for (const files of [server.disk.files, server.disk.durableFiles]) for (const path of paths) files.delete(path);
}

test.each([
  ['in the middle of a segment', '', 0],
  ['at the start of a new segment', FULL_SEGMENT_DATA, 1],
])(
  'a write that a standalone server acknowledged %s survives an immediate power failure',
  async (_, padding, newSegmentCount) => {
    for (let seed = 1; seed <= 8; seed++) {
      const { cluster, a } = await startEnsemble({ ...FULL_LOG_RETENTION, voters: 1, seed });
      const client = await connectClient(a);
      await client.call(create('/first', { data: padding }));
      const segmentCount = listFiles(a, 'log').length;
      await client.call(create('/last'));
      expect(listFiles(a, 'log')).toHaveLength(segmentCount + newSegmentCount);
      await restartAll(cluster);
      expect(getPaths(a)).toEqual(['/first', '/last']);
    }
  },
);

test('a torn batch whose first block is missing is truncated, and the server starts without repair', async () => {
  const { cluster, simulation, a } = await startEnsemble({ ...FULL_LOG_RETENTION, voters: 1 });
  const client = await connectClient(a);
  await client.call(create('/kept'));
  const file = a.disk.files.get(listFiles(a, 'log').at(-1));
  a.interceptDiskStep(isLogWrite, () => {
    const start = file.cached.findIndex((byte, index) => byte !== file.durable[index]);
    file.cached = file.durable = Buffer.from(file.cached).fill(0, start, start + 32);
    a.cutPower();
  });
  for (const path of createNumberedPaths(5)) client.send(create(path));
  await simulation.waitUntil('the power fails', () => !a.isUp);
  expect(file.durable.includes('/n1004')).toBe(true);

  await cluster.waitForConvergence();
  await createZnodes(a, ['/later']);
  await restartAll(cluster);
  expect(getPaths(a)).toEqual(['/kept', '/later']);
});

test.each([
  ['no bytes', ({ kind }) => kind === 'create', false],
  ['only its header', ({ kind, path }) => kind === 'syncFolder' && path.startsWith('/data'), true],
])('a server whose newest segment has %s starts without repair', async (_, isTargetStep, isInUse) => {
  const { cluster, simulation, a } = await startEnsemble({ ...FULL_LOG_RETENTION, voters: 1 });
  const client = await connectClient(a);
  await client.call(create('/kept', { data: FULL_SEGMENT_DATA }));
  a.interceptDiskStep(
    (step) => step.isDone && isTargetStep(step),
    () => a.kill(),
  );
  client.send(create('/lost'));
  await simulation.waitUntil('the server is killed', () => !a.isUp);
  const { cached } = a.disk.files.get(listFiles(a, 'log')[1]);
  expect([cached.length > 0, cached.includes('/lost'), a.diskView.state.lastSegment === 2]).toEqual([
    isInUse,
    false,
    isInUse,
  ]);

  await cluster.waitForConvergence();
  await createZnodes(a, ['/later']);
  await restartAll(cluster);
  expect(getPaths(a)).toEqual(['/kept', '/later']);
});

function corruptLogEntry(server) {
  const findEntryOffset = (path) => server.disk.files.get(path).durable.indexOf('/acked');
  const path = listFiles(server, 'log').find((logPath) => findEntryOffset(logPath) >= 0);
  server.disk.flipBit(path, findEntryOffset(path));
}

test.each([
  ['has corruption in the middle of its log', FULL_LOG_RETENTION, corruptLogEntry],
  ['has a corrupt state file', FULL_LOG_RETENTION, ({ disk }) => disk.flipBit('/data/quorate/state', 20)],
  ['has an empty data directory', FULL_LOG_RETENTION, ({ disk }) => disk.wipe()],
  ['has lost its log', FULL_LOG_RETENTION, (server) => removeFiles(server, listFiles(server, 'log'))],
  [
    'has lost the snapshot that its log follows',
    SHORT_LOG_RETENTION,
    (server) => removeFiles(server, listFiles(server, 'snapshot')),
  ],
])(
  'a server that %s cannot elect a leader that lacks a committed write, and is repaired by its peers',
  async (_, settings, corrupt) => {
    const { cluster, simulation, a, b, c } = await startEnsemble(settings);
    await createZnodes(a, createNumberedPaths(30));
    c.kill();
    await createZnodes(a, ['/acked', '/z']);
    await simulation.run(SILENCE_TIMEOUT_MS);
    a.cutPower();
    b.corruptDisk(() => corrupt(b));
    for (const server of [b, c]) server.start();
    expect(await simulation.run(LONG_WAIT_MS, () => b.isServing || c.isServing)).toBe(false);
    expect([b.isUp, c.isUp, getPaths(c).includes('/acked')]).toEqual([true, true, false]);

    await cluster.waitForConvergence();
    await simulation.waitUntil('the server is repaired', () => b.diskView.state.repairing === false);
    a.kill();
    await cluster.waitForConvergence([b, c]);
    expectPathsOnAll([b, c], ['/acked', ...createNumberedPaths(30), '/z']);
  },
);

test('a follower whose fsync fails stops without acknowledging, and after a restart acknowledges only what is durable', async () => {
  const { cluster, simulation, a, b, c, getSent, clearSent } = await startEnsemble(FULL_LOG_RETENTION);
  c.kill();
  const client = await connectClient(a);
  clearSent();
  b.failDiskStep(isLogWrite);
  expect(await client.call(create('/unknown'))).toEqual({ kind: 'unknown' });
  await simulation.waitUntil('the server stops', () => b.failure);
  expect(b.failure).toMatchObject({ code: 'STORAGE', message: expect.stringContaining('EIO') });
  expect(getSent('ack', b)).toEqual([]);
  // The kernel has marked the pages clean: they can be read, and will never be written.
  const { cached } = b.disk.files.get(listFiles(b, 'log').at(-1));
  expect([cached.includes('/unknown'), isInDurableLog(b, '/unknown')]).toEqual([true, false]);

  await cluster.waitForConvergence([a, b]);
  expect([getPaths(a), isInDurableLog(b, '/unknown')]).toEqual([['/unknown'], true]);
  for (const server of [a, b]) server.cutPower();
  await cluster.waitForConvergence([b, c]);
  expectPathsOnAll([b, c], ['/unknown']);
});

test.each([
  ['an epoch write', ({ path }) => path.endsWith('state.draft')],
  ['a truncation', ({ kind }) => kind === 'truncate'],
  ['an append', isLogWrite],
])('a full disk during %s stops the server, which restarts once there is space', async (_, isTargetStep) => {
  const { cluster, simulation, network, a, b, c } = await startEnsemble(FULL_LOG_RETENTION);
  await logOnIsolatedLeader(a, '/orphan');
  await cluster.waitForConvergence([b, c]);
  await createZnodes(b, ['/kept']);
  failWithDiskFull(a, isTargetStep);
  network.heal();
  await simulation.waitUntil('the server stops', () => a.failure);
  expect(a.failure).toMatchObject({ code: 'STORAGE', message: expect.stringContaining('ENOSPC') });

  await createZnodes(b, ['/meanwhile']);
  await cluster.waitForConvergence();
  expect(hasLogMessage(a, 'corrupt')).toBe(false);
  expectPathsOnAll([a, b, c], ['/kept', '/meanwhile']);
});

/** Updates a znode until `server` has saved another snapshot and purged its log. */
async function saveSnapshot(server) {
  const [client, { snapshot }] = [await connectClient(server), server.diskView];
  while (compareZxids(server.diskView.snapshot, snapshot) === 0) await client.call(set('/', 'x'.repeat(100)));
  await server.simulation.run(20);
}

test.each(['running', 'stopped'])(
  'a purge after the newest snapshots of a %s server are corrupted keeps the files needed for recovery',
  async (state) => {
    const { cluster, a } = await startEnsemble({ voters: 1 });
    for (const path of createNumberedPaths(4)) {
      await createZnodes(a, [path]);
      await saveSnapshot(a);
    }
    const corruptFiles = (paths) => paths.forEach((path) => a.disk.flipBit(path, 200));
    const [oldest, ...newest] = listFiles(a, 'snapshot');
    if (state === 'running') corruptFiles(newest);
    else a.corruptDisk(() => corruptFiles(newest));
    await cluster.waitForConvergence();
    const [firstSegment] = listFiles(a, 'log');
    while (listFiles(a, 'snapshot').includes(oldest)) await saveSnapshot(a);
    expect(listFiles(a, 'log')).not.toContain(firstSegment);

    // Recovery must succeed from the oldest valid snapshot and the log from the segment that contains its zxid.
    const [, ...newerSnapshots] = listFiles(a, 'snapshot').filter((path) => !newest.includes(path));
    expect(newerSnapshots).toHaveLength(state === 'running' ? 0 : 2);
    a.corruptDisk(() => corruptFiles(newerSnapshots));
    await cluster.waitForConvergence();
    expect(getPaths(a)).toEqual(createNumberedPaths(4));
  },
);

test('a snapshot stays consistent while a multi and a session close are applied', async () => {
  const { cluster, simulation, a, b } = await startEnsemble({ options: { snapshotAfterBytes: 900_000 } });
  const [owner, writer, padding] = [await connectClient(a), await connectClient(a), 'x'.repeat(140_000)];
  await createZnodes(a, createNumberedPaths(5), padding);
  await createZnodes(a, ['/n1004/old']);
  await owner.call(create('/n1004/mine', { lifetime: 'ephemeral' }));
  await cluster.waitForConvergence();
  b.disk.latencyMs = 20;
  const isSaving = () => b.disk.files.has('/data/quorate/saving.draft');
  while (!isSaving()) {
    await writer.call(set('/n1000', padding));
    await cluster.waitForConvergence();
  }
  // Log writes now complete before the snapshot's pending slow write.
  b.disk.latencyMs = 0.1;
  writer.send(multi(create('/n1004/new'), remove('/n1004/old'), set('/n1004', 'changed')));
  owner.send({ op: 'closeSession' });
  await simulation.waitUntil(
    'both commands are applied',
    () => !getZnode(b, '/n1004/mine') && getZnode(b, '/n1004/new'),
  );
  expect(isSaving()).toBe(true);
  await simulation.waitUntil('the snapshot is saved', () => b.diskView.snapshot.epoch > 0);

  b.cutPower();
  await cluster.waitForConvergence();
  expect(findTreeDifference(b.replica.tree, a.replica.tree)).toBeUndefined();
  expect(toStat(getZnode(b, '/n1004'))).toEqual(toStat(getZnode(a, '/n1004')));
  expect(toStat(getZnode(b, '/n1004'))).toMatchObject({ version: 1, cversion: 5, numChildren: 1 });
});

test('a failed write stops the server without an acknowledgement, and the entries that it recovers are made durable', async () => {
  const cluster = new SimulatedCluster({ voters: 1 });
  const [server] = await cluster.waitForConvergence();
  await cluster.write(server, 'first');
  server.failDiskStep(({ kind }) => kind === 'write');
  server.sink.append('unacknowledged');
  await cluster.simulation.waitUntil('the server stops', () => server.failure);
  expect(server.failure).toMatchObject({ code: 'STORAGE', message: expect.stringContaining('EIO') });
  expect(server.sink.names).toEqual(['first']);
  await cluster.waitForConvergence();
  server.cutPower();
  await cluster.waitForConvergence();
  expect(server.sink.names).toEqual(['first', 'unacknowledged']);
});

test('disk usage stays bounded, and recovery falls back from a corrupt snapshot to the previous one', async () => {
  const cluster = new SimulatedCluster({ voters: 1, options: { snapshotAfterBytes: 2048 } });
  const [server] = await cluster.waitForConvergence();
  await appendEntries(cluster, server, 1000);
  await cluster.simulation.run(SILENCE_TIMEOUT_MS);
  expect(listFiles(server, 'snapshot')).toHaveLength(3);
  expect(listFiles(server, 'log').length).toBeLessThan(12);
  server.corruptDisk((disk) => disk.flipBit(listFiles(server, 'snapshot').at(-1), 200));
  await cluster.waitForConvergence();
  expect(server.sink.names).toHaveLength(1000);
});

test('an idle ensemble writes nothing', async () => {
  const cluster = new SimulatedCluster();
  await cluster.write((await cluster.waitForConvergence())[0], 'x');
  await cluster.simulation.run(SILENCE_TIMEOUT_MS);
  const getWriteCounts = () => cluster.servers.map(({ disk }) => disk.writeCount);
  const before = getWriteCounts();
  await cluster.simulation.run(LONG_WAIT_MS);
  expect(getWriteCounts()).toEqual(before);
});

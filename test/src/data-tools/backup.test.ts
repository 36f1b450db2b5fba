import { once } from 'node:events';
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { startReplica } from 'quorate';
import { seedFolder, zab } from 'quorate/adapters/zab';
import { expect, onTestFinished, test, vi } from 'vitest';
import { encodeRecord, encodeEntryBatches } from '../../../adapters/zab/format/log-record.ts';
import { encodeCommitMarker, parseSegment } from '../../../adapters/zab/storage/segment.ts';
import { createBackup } from '../../../src/data-tools/backup.ts';
import { inspectData } from '../../../src/data-tools/inspect.ts';
import { writeEntry } from '../../../src/replica/log-entry.ts';
import { ByteWriter } from '../../../src/codec/byte-writer.ts';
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
  createAbortAtStageOptions,
  listDataFiles,
} from './support.ts';

async function startRestoredServer(file) {
  const target = createTarget();
  await restoreWithoutWait(file, target);
  return startStandaloneServer(target);
}

function flipBit(path, offset) {
  const bytes = readFileSync(path);
  bytes[offset] ^= 1;
  writeFileSync(path, bytes);
}

test('a backup contains every write acknowledged before it, in a file with mode 0600', async () => {
  const [location, file] = [{ ...createTarget(), logDir: createTempDirectory() }, createBackupPath()];
  const { client } = await startStandaloneServer(location);
  await client.create('/jobs/j-', Buffer.of(0, 255), { sequential: true, parents: true });
  await client.create('/mine', '', { ephemeral: true });
  await client.set('/jobs', 'the last write');
  const report = await createBackup(location, file);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(readdirSync(dirname(file))).toEqual(['backup']);
  expect(await inspectData(file)).toMatchObject({ kind: 'backup', verdict: 'intact', id: report.id, znodes: 7 });
  expect(await dumpZnodes((await startRestoredServer(file)).client)).toEqual(await dumpZnodes(client));
  await expect(createBackup({ dataDir: location.dataDir }, createBackupPath())).rejects.toThrow('contains no log');
});

test('backups under load are consistent while segments are created and purged', async () => {
  const location = createTarget();
  const { client } = await startStandaloneServer(location, { snapshotAfterBytes: 4096, retainSnapshots: 1 });
  for (const path of ['/a', '/b']) await client.create(path, '0');
  let [acknowledged, isDone] = [0, false];
  const load = (async () => {
    for (; !isDone; acknowledged++) {
      const data = String(acknowledged + 1).padStart(200);
      await client.multi(['/a', '/b'].map((path) => ({ op: 'set', path, data })));
    }
  })();
  const backups = [];
  while (backups.length < 6 || acknowledged < 100) {
    const [minVersion, file] = [acknowledged, createBackupPath()];
    await createBackup(location, file);
    expect(await inspectData(location.dataDir)).toMatchObject({ verdict: 'intact', stage: 'member' });
    backups.push({ file, minVersion });
  }
  isDone = true;
  await load;
  expect(listDataFiles(location.dataDir, 'log')[0]).not.toMatch(/00000001$/);
  for (const { file, minVersion } of backups.slice(-6)) {
    const { '/a': a, '/b': b } = await dumpZnodes((await startRestoredServer(file)).client);
    expect([Number(a.data), Number(b.data), b.version]).toEqual([a.version, a.version, a.version]);
    expect(a.version).toBeGreaterThanOrEqual(minVersion);
  }
});

/** Appends an entry that opens a session and has no commit marker after it, as a crash would leave. */
function appendUnconfirmedEntry(dataDir) {
  const path = listDataFiles(dataDir, 'log').at(-1);
  const bytes = readFileSync(path);
  const { header, last, endOffset } = parseSegment(bytes, path);
  const writer = new ByteWriter();
  writeEntry(writer, { kind: 'attach', attachId: 't', session: 0, passwordHash: 'v', timeoutMs: 1000, identities: [] });
  const record = encodeRecord(last, last.epoch, 0, encodeEntryBatches([writer.take()]));
  writeFileSync(
    path,
    Buffer.concat([bytes.subarray(0, endOffset), encodeCommitMarker(header.salt, last), record.bytes]),
  );
}

test('an unconfirmed entry is excluded, except with includeUnconfirmed or on a sole voter', async () => {
  const replicas = await ReplicaEnsemble.create([1, 2, 3]);
  const leader = await replicas.waitForLeader([1, 2, 3]);
  await replicas.write(leader, '/a');
  await replicas.stop(1, 2, 3);
  const [member, standalone] = [{ dataDir: replicas.dataDirs[leader] }, createTarget()];
  await (await startStandaloneServer(standalone)).stop();
  for (const { dataDir } of [member, standalone]) appendUnconfirmedEntry(dataDir);
  const before = readFiles(member.dataDir);
  const results = await Promise.all([
    createBackup(member, createBackupPath()),
    createBackup(member, createBackupPath(), { includeUnconfirmed: true }),
    createBackup(standalone, createBackupPath()),
    inspectData(member.dataDir),
  ]);
  const stoppedWarning = expect.stringContaining('is stopped');
  expect(results).toMatchObject([
    { znodes: 5, sessions: 0, warnings: [stoppedWarning, expect.stringContaining('--include-unconfirmed')] },
    { znodes: 5, sessions: 1, warnings: [stoppedWarning] },
    { sessions: 1, warnings: [] },
    { verdict: 'intact', unconfirmed: 1, members: [{ id: 1 }, { id: 2 }, { id: 3 }] },
  ]);
  expect(readFiles(member.dataDir)).toEqual(before);
});

test.runIf(process.platform === 'linux')('a member that is cut off is backed up only with allowStale', async () => {
  const replicas = await ReplicaEnsemble.create([1, 2, 3]);
  await replicas.write(1, '/a');
  const [member, file] = [{ dataDir: replicas.dataDirs[1] }, createBackupPath()];
  expect(await createBackup(member, createBackupPath())).toMatchObject({ znodes: 5, warnings: [] });
  await replicas.stop(2, 3);
  await expect.poll(() => replicas.running[1].status).toBe('unavailable');
  const [error, ...reports] = await Promise.all([
    createBackup(member, file).catch((cause) => cause),
    createBackup(member, createBackupPath(), { allowStale: true }),
    createBackup(member, createBackupPath(), { includeUnconfirmed: true }),
  ]);
  expect(error).toMatchObject({
    code: 'STORAGE',
    message: expect.stringMatching(/Server 1 has no leader.*--allow-stale/),
  });
  expect(readdirSync(dirname(file))).toEqual([]);
  for (const { warnings } of reports) expect(warnings).toContainEqual(expect.stringContaining('has no leader'));
});

test.runIf(process.platform === 'linux')("a sole voter's copy that waits for other voters is stale", async () => {
  const replicas = await ReplicaEnsemble.create([1]);
  await replicas.write(1, '/a');
  await replicas.stop(1);
  const { dataDir } = createTarget();
  cpSync(replicas.dataDirs[1], dataDir, { recursive: true });
  replicas.dataDirs[1] = dataDir;
  await replicas.open(1, await replicas.allocateAddresses([1, 2, 3]));
  await expect(createBackup({ dataDir }, createBackupPath())).rejects.toThrow('Server 1 has no leader');
  await replicas.stop(1);
  expect((await createBackup({ dataDir }, createBackupPath())).warnings).toEqual([
    expect.stringContaining('is stopped'),
  ]);
});

test.runIf(process.platform === 'linux')('a member that does not respond is not backed up', async () => {
  const replicas = await ReplicaEnsemble.create([1, 2]);
  await replicas.write(1, '/a');
  await replicas.stop(1, 2);
  const dataDir = replicas.dataDirs[1];
  const timeoutController = new AbortController();
  const timeoutSpy = vi.spyOn(AbortSignal, 'timeout').mockReturnValue(timeoutController.signal);
  onTestFinished(() => timeoutSpy.mockRestore());
  await using pausedServer = createServer(() => timeoutController.abort());
  await once(pausedServer.listen(join(dataDir, 'quorate', `lock-${'0'.repeat(16)}`)), 'listening');
  await expect(createBackup({ dataDir }, createBackupPath())).rejects.toThrow('does not respond');
});

test('inspect distinguishes recoverable from unrecoverable corruption, and modifies no file', async () => {
  const location = createTarget();
  const { client, stop } = await startStandaloneServer(location, { snapshotAfterBytes: 4096 });
  await client.create('/a');
  while (listDataFiles(location.dataDir, 'snapshot').length < 3) await client.set('/a', 'x'.repeat(600));
  await client.set('/a', 'last');
  await stop();
  const corruptions = [
    ['intact', () => {}],
    ['damaged', (directory) => flipBit(listDataFiles(directory, 'snapshot').at(-1), 100)],
    ['damaged', (directory) => flipBit(listDataFiles(directory, 'snapshot')[0], 100)],
    ['damaged', (directory) => flipBit(listDataFiles(directory, 'log')[0], 150)],
    ['damaged', (directory) => rmSync(listDataFiles(directory, 'log')[1])],
    ['unusable', (directory) => flipBit(listDataFiles(directory, 'log').at(-1), 150)],
    ['unusable', (directory) => rmSync(listDataFiles(directory, 'log').at(-1))],
    ['unusable', (directory) => flipBit(listDataFiles(directory, 'state')[0], 20)],
    ['unusable', (directory) => rmSync(listDataFiles(directory, 'state')[0])],
  ];
  const { id } = await inspectData(location.dataDir);
  for (const [verdict, corrupt] of corruptions) {
    const [dataDir, file] = [createTempDirectory(), createBackupPath()];
    cpSync(location.dataDir, dataDir, { recursive: true });
    corrupt(dataDir);
    const before = readFiles(dataDir);
    const report = await inspectData(dataDir);
    expect([report.verdict, report.problems.length > 0], String(corrupt)).toEqual([verdict, verdict !== 'intact']);
    const result = await createBackup({ dataDir }, file).catch(({ code }) => ({ code }));
    expect(result).toMatchObject(verdict === 'unusable' ? { code: 'STORAGE' } : { id });
    expect(existsSync(file)).toBe(verdict !== 'unusable');
    expect(readFiles(dataDir)).toEqual(before);
  }
});

test('a backup with a flipped bit, a truncation or trailing bytes is rejected', async () => {
  const file = await createBackupWithZnodes('/a');
  const bytes = readFileSync(file);
  const variants = [Buffer.concat([bytes, Buffer.of(0)])];
  for (let offset = 15; offset < bytes.length; offset += 7) {
    variants.push(
      bytes.subarray(0, offset),
      bytes.map((byte, index) => (index === offset ? byte ^ 1 : byte)),
    );
  }
  for (const variant of variants) {
    writeFileSync(file, variant);
    expect(await inspectData(file)).toMatchObject({ verdict: 'unusable' });
  }
  const target = createTarget();
  for (const [variant, message] of [
    [bytes.subarray(0, -30), 'is truncated'],
    ['text', 'not a quorate backup file'],
  ]) {
    writeFileSync(file, variant);
    await expect(restoreWithoutWait(file, target)).rejects.toThrow(message);
  }
  expect(readFiles(target.dataDir)).toEqual({});
});

test('existing data is never overwritten, and an empty directory is not backed up', async () => {
  const [file, location, seeded] = [await createBackupWithZnodes('/a'), createTarget(), createTarget()];
  const { stop } = await startStandaloneServer(location);
  await expect(restoreWithoutWait(file, location)).rejects.toThrow('is in use');
  await stop();
  await restoreWithoutWait(file, seeded);
  const directories = [location.dataDir, seeded.dataDir, dirname(file)];
  const before = directories.map(readFiles);
  await expect(restoreWithoutWait(file, location)).rejects.toThrow('Nothing was changed');
  await expect(restoreWithoutWait(file, { ...createTarget(), logDir: location.dataDir })).rejects.toThrow(
    'Nothing was changed',
  );
  await expect(restoreWithoutWait(file, seeded)).rejects.toThrow('Nothing was changed');
  await expect(seedFolder(seeded)).rejects.toThrow('Nothing was changed');
  await expect(createBackup(location, file)).rejects.toThrow('already exists');
  expect(directories.map(readFiles)).toEqual(before);

  const contendedPath = createBackupPath();
  const progress = { beginStage: () => writeFileSync(contendedPath, 'existing'), update() {} };
  await expect(createBackup(location, contendedPath, { progress })).rejects.toThrow('already exists');
  expect(readFileSync(contendedPath, 'utf8')).toBe('existing');

  const empty = createTarget();
  await expect(createBackup(empty, createBackupPath())).rejects.toThrow('contains no data');
  await seedFolder(empty);
  await expect(createBackup(empty, createBackupPath())).rejects.toThrow('never formed');
});

test.each(['Reading directory', 'Writing backup'])(
  'a backup that is aborted in stage "%s" leaves no file',
  async (stage) => {
    const [location, file] = [createTarget(), createBackupPath()];
    await restoreWithoutWait(await createBackupWithZnodes('/a'), location);
    await expect(createBackup(location, file, createAbortAtStageOptions(stage))).rejects.toThrow('Interrupted');
    expect(readdirSync(dirname(file))).toEqual([]);
  },
);

test('a backup removes the temporary file of a killed backup, but not that of a running one', async () => {
  const [location, directory] = [createTarget(), createTempDirectory()];
  await restoreWithoutWait(await createBackupWithZnodes('/a'), location);
  const [killed, running, unrelated] = ['0'.repeat(16), '1'.repeat(16), 'x'].map((id) => `.quorate-backup-${id}.draft`);
  for (const name of [killed, running, unrelated]) writeFileSync(join(directory, name), '');
  for (const name of [killed, unrelated]) utimesSync(join(directory, name), 0, 0);
  await createBackup(location, join(directory, 'backup'));
  expect(readdirSync(directory).sort()).toEqual([running, unrelated, 'backup']);
});

test.each(['Reading backup', 'Writing directory'])(
  'a restore that is aborted in stage "%s" leaves no file, and a killed one blocks the directory until it is rerun',
  async (stage) => {
    const [file, target, killed] = [await createBackupWithZnodes('/a'), createTarget(), createTarget()];
    const copyDirectory = () =>
      cpSync(target.dataDir, killed.dataDir, { recursive: true, filter: (path) => !/lock-\w+$/.test(path) });
    await expect(restoreWithoutWait(file, target, createAbortAtStageOptions(stage, copyDirectory))).rejects.toThrow(
      'Interrupted',
    );
    expect(readFiles(target.dataDir)).toEqual({});

    // `isLate` simulates a kill after all the data was written, but before the seed marker was removed.
    await restoreWithoutWait(file, target);
    for (const isLate of [false, true]) {
      if (isLate) cpSync(target.dataDir, killed.dataDir, { recursive: true });
      for (const operation of [
        () => startReplica(zab(killed)),
        () => seedFolder(killed),
        () => createBackup(killed, createBackupPath()),
      ]) {
        await expect(operation()).rejects.toThrow('has not finished');
      }
    }
    await restoreWithoutWait(await createBackupWithZnodes('/b'), killed);
    expect(await (await startStandaloneServer(killed)).client.children('/')).toEqual(expect.arrayContaining(['b']));
  },
);

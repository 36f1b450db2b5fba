import { cpSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import * as fs from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { parseSegment } from '../../../adapters/zab/storage/segment.ts';
import { createBackup } from '../../../src/data-tools/backup.ts';
import { inspectData } from '../../../src/data-tools/inspect.ts';
import { nodeDisk } from '../../../src/runtime/node/disk.ts';
import { ReplicaEnsemble } from '../../adapters/zab/replica-ensemble.ts';
import { createTempDirectory } from '../../adapters/zab/support.ts';
import { createBackupPath, createTarget, listDataFiles, startStandaloneServer } from './support.ts';

// These tests simulate a running server's file operations at the worst moment, in the directory of a stopped server.

vi.mock('node:fs/promises', { spy: true });
afterEach(() => {
  vi.restoreAllMocks();
  vi.resetAllMocks();
});

/** Runs `step` once, right after the first file for which `matches` is true is opened. */
function runAfterOpen(matches, step) {
  const { open } = nodeDisk;
  const spy = vi.spyOn(nodeDisk, 'open').mockImplementation(async (path, mode) => {
    const file = await open(path, mode);
    if (!matches(path)) return file;
    spy.mockRestore();
    step();
    return file;
  });
}

async function createDirectoryWithSnapshots() {
  const location = createTarget();
  const { client, stop } = await startStandaloneServer(location, { snapshotAfterBytes: 4096 });
  await client.create('/a');
  while (listDataFiles(location.dataDir, 'snapshot').length < 3) await client.set('/a', 'x'.repeat(600));
  await stop();
  return location;
}

test('a purge while the segments are being opened is not reported as a gap', async () => {
  const { dataDir } = await createDirectoryWithSnapshots();
  const purged = listDataFiles(dataDir, 'log').slice(0, 2);
  runAfterOpen(
    (path) => purged.includes(path),
    () => purged.forEach((path) => rmSync(path)),
  );
  expect(await inspectData(dataDir)).toMatchObject({ verdict: 'intact', problems: [] });
});

test('a snapshot that an idle server completes during a backup is not reported as corruption', async () => {
  const location = await createDirectoryWithSnapshots();
  const { id } = await inspectData(location.dataDir);
  const [snapshots, temporaryPath] = [listDataFiles(location.dataDir, 'snapshot'), join(location.dataDir, 'draft')];
  const newest = snapshots.pop();
  renameSync(newest, temporaryPath);
  const zxid = parseInt(basename(newest).slice(-8), 16);
  const logs = listDataFiles(location.dataDir, 'log');
  const firstRequiredIndex = logs.findLastIndex(
    (path) => parseSegment(readFileSync(path), path).header.base.counter <= zxid,
  );
  runAfterOpen(
    (path) => basename(path) === 'state',
    () => {
      renameSync(temporaryPath, newest);
      for (const path of [...logs.slice(0, firstRequiredIndex), ...snapshots]) rmSync(path);
    },
  );
  expect(await createBackup(location, createBackupPath())).toMatchObject({ id });
});

test('a backup that is slow to open the files still waits for the commit marker of the last write', async () => {
  const replicas = await ReplicaEnsemble.create([1, 2]);
  const leader = await replicas.waitForLeader([1, 2]);
  await replicas.write(leader, '/a');
  await replicas.stop(1, 2);
  const dataDir = createTempDirectory();
  cpSync(replicas.dataDirs[leader], dataDir, { recursive: true });
  const { id } = await inspectData(dataDir);
  const path = listDataFiles(dataDir, 'log').at(-1);
  const completeBytes = readFileSync(path);
  const last = parseSegment(completeBytes, path).records.at(-1).bytes;
  writeFileSync(path, completeBytes.subarray(0, completeBytes.indexOf(last) + last.length));

  let nowMs = 0;
  vi.spyOn(performance, 'now').mockImplementation(() => nowMs);
  runAfterOpen(
    (opened) => opened === path,
    () => {
      nowMs += 10_000;
      writeFileSync(`${path}.next`, completeBytes);
      renameSync(`${path}.next`, path);
    },
  );
  expect(await createBackup({ dataDir }, createBackupPath())).toMatchObject({
    id,
    warnings: [expect.stringContaining('is stopped')],
  });
});

const createSystemError = (code) => Object.assign(new Error(code), { code });

test.each([
  [
    'closing the file',
    async () => {
      const { open } = await vi.importActual('node:fs/promises');
      vi.mocked(fs.open).mockImplementation(async (path, ...rest) => {
        const file = await open(path, ...rest);
        const { close } = file;
        if (path.endsWith('.draft')) file.close = () => close().then(() => Promise.reject(createSystemError('EIO')));
        return file;
      });
    },
  ],
  [
    'renaming the file, on a file system without hard links',
    () => {
      vi.mocked(fs.link).mockRejectedValue(createSystemError('EPERM'));
      vi.mocked(fs.rename).mockRejectedValue(createSystemError('EIO'));
    },
  ],
])('a backup that fails on %s leaves no file', async (_, injectFault) => {
  const [location, file] = [createTarget(), createBackupPath()];
  await (await startStandaloneServer(location)).stop();
  await injectFault();
  await expect(createBackup(location, file)).rejects.toThrow('EIO');
  expect(readdirSync(dirname(file))).toEqual([]);
});

import * as fs from 'node:fs';
import fsPromises from 'node:fs/promises';
import { syncBuiltinESMExports } from 'node:module';
import { join } from 'node:path';
import { seedFolder } from 'quorate/adapters/zab';
import { expect, onTestFinished, test, vi } from 'vitest';
import { decodeEnvelope } from '../../../../adapters/zab/format/envelope.ts';
import { storedStateCodec } from '../../../../adapters/zab/storage/stored-state.ts';
import { nodeDisk } from '../../../../src/runtime/node/disk.ts';
import { createEnsembleOptions, createTempDirectory, expectEntries, openEnsemble, openServer } from '../support.ts';

const closeAll = (servers) => Promise.all(servers.map(({ log }) => log.close()));
const isReportedAsCopy = ({ warnings }) => warnings.some((warning) => warning.includes('is a copy'));
const listFiles = (directory) => fs.readdirSync(join(directory, 'quorate')).map((name) => join('quorate', name));

function copyDirectory(source, target = createTempDirectory()) {
  fs.cpSync(source, target, { recursive: true });
  return target;
}

function replaceDirectory(source, target) {
  fs.rmSync(target, { recursive: true });
  copyDirectory(source, target);
}

/** Keeps each file's inode and birth time, as `cp` does. */
function overwriteFiles(source, target) {
  for (const name of listFiles(source)) fs.writeFileSync(join(target, name), fs.readFileSync(join(source, name)));
}

test.each([
  ['replaces the directory', replaceDirectory],
  ['overwrites the files in place', overwriteFiles],
])('an older copy that %s is detected, and loses no acknowledged write', async (_, restore) => {
  const options = await createEnsembleOptions(3);
  const servers = await openEnsemble(options);
  await servers[1].write('old');
  await closeAll(servers);
  const copy = copyDirectory(options[1].dataDir);
  const quorum = await openEnsemble(options.slice(0, 2));
  await quorum[0].write('acknowledged');
  await closeAll(quorum);

  restore(copy, options[1].dataDir);
  const [outdated, lagging] = [await openServer(options[1]), await openServer(options[2])];
  expect([outdated, lagging].map(isReportedAsCopy)).toEqual([true, false]);
  await expectEntries([await openServer(options[0]), outdated, lagging], ['old', 'acknowledged']);
});

test.each([1, 3])('%i voters that move to new directories start with no further step', async (size) => {
  const options = size === 1 ? [{ dataDir: createTempDirectory() }] : await createEnsembleOptions(size);
  const servers = await openEnsemble(options);
  await servers[0].write('before');
  await closeAll(servers);
  const moved = await openEnsemble(options.map((each) => ({ ...each, dataDir: copyDirectory(each.dataDir) })));
  await moved[0].write('after');
  await expectEntries(moved, ['before', 'after']);
  expect(moved.every(isReportedAsCopy)).toBe(true);
});

test.each([
  ['logDir is copied', true, (options) => ({ logDir: copyDirectory(options.logDir) })],
  ['dataDir is copied', true, (options) => ({ dataDir: copyDirectory(options.dataDir) })],
  [
    'dataDir is renamed and its files get new modes and times',
    false,
    ({ dataDir }) => {
      for (const name of listFiles(dataDir)) {
        fs.chmodSync(join(dataDir, name), 0o660);
        fs.utimesSync(join(dataDir, name), new Date(), new Date());
      }
      const renamedPath = join(createTempDirectory(), 'renamed');
      fs.renameSync(dataDir, renamedPath);
      return { dataDir: renamedPath };
    },
  ],
  ['disk has no getFileId', false, () => ({ disk: { ...nodeDisk, getFileId: undefined } })],
])('a server whose %s reports a copy: %s', async (_, isCopy, change) => {
  const options = { dataDir: createTempDirectory(), logDir: createTempDirectory() };
  const first = await openServer(options);
  await first.write('a');
  await first.log.close();
  const second = await openServer({ ...options, ...change(options) });
  await second.write('b');
  expect([second.sink.entries, isReportedAsCopy(second)]).toEqual([['a', 'b'], isCopy]);
});

test('a copy from before the bootstrap is a new incarnation, which may bootstrap but not reuse a vote', async () => {
  const [options] = await createEnsembleOptions(3);
  const readState = (dataDir) =>
    decodeEnvelope(storedStateCodec, fs.readFileSync(join(dataDir, 'quorate/state')), dataDir).value;
  await seedFolder(options);
  const dataDir = copyDirectory(options.dataDir);
  await openServer({ ...options, dataDir });
  expect(readState(dataDir)).toMatchObject({ isSeeded: true, isCopy: false });
  expect(readState(dataDir).incarnation).not.toBe(readState(options.dataDir).incarnation);
});

/** Simulates a file system that has no birth times and always reuses inode numbers. */
function mockMissingBirthTimes() {
  const { stat } = fsPromises;
  const statSpy = vi
    .spyOn(fsPromises, 'stat')
    .mockImplementation(async (path, options) =>
      Object.assign(await stat(path, options), options?.bigint && { ino: 1n, birthtimeNs: 0n }),
    );
  syncBuiltinESMExports();
  onTestFinished(() => {
    statSpy.mockRestore();
    syncBuiltinESMExports();
  });
}

test.each([
  ['replaces the directory', replaceDirectory],
  ['overwrites the files in place', overwriteFiles],
])('without birth times, a copy that %s is detected, and a restart is not', async (_, restore) => {
  mockMissingBirthTimes();
  const dataDir = createTempDirectory();
  const runServer = async (entry) => {
    const server = await openServer({ dataDir });
    await server.write(entry);
    await server.log.close();
    return isReportedAsCopy(server);
  };
  await runServer('a');
  const copy = copyDirectory(dataDir);
  expect(await runServer('b')).toBe(false);
  restore(copy, dataDir);
  expect([await runServer('c'), await runServer('d')]).toEqual([true, false]);
});

test('without birth times, a rolling restart that changes the mode of every file needs no further step', async () => {
  mockMissingBirthTimes();
  const servers = await openEnsemble(await createEnsembleOptions(3));
  for (const [index, { options, log }] of servers.entries()) {
    await log.close();
    for (const name of listFiles(options.dataDir)) fs.chmodSync(join(options.dataDir, name), 0o660);
    servers[index] = await openServer(options);
    await servers[index].write(`entry ${index}`);
  }
  await expectEntries(servers, ['entry 0', 'entry 1', 'entry 2']);
});

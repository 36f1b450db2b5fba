import { spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';

import { expect, onTestFinished, test } from 'vitest';
import { readLockStatus } from '../../../../src/runtime/node/directory-lock.ts';
import { nodeDisk } from '../../../../src/runtime/node/disk.ts';
import { createEnsembleOptions, expectEntries, openEnsemble, openServer, createTempDirectory } from '../support.ts';

const SEGMENT = 'quorate/log-00000000-00000001';

async function createDirectoryWithEntries(entries, options = {}) {
  const dataDir = createTempDirectory();
  const server = await openServer({ dataDir, ...options });
  for (const entry of entries) await server.write(entry);
  await server.log.close();
  return dataDir;
}

function editFile(path, change) {
  const bytes = fs.readFileSync(path);
  fs.writeFileSync(path, change(bytes) ?? bytes);
}

test('a standalone server opens no port, ignores unrelated files, and supports a long logDir path', async () => {
  const [dataDir, logDir] = [createTempDirectory(), join(createTempDirectory(), 'deep'.repeat(50), 'log')];
  fs.writeFileSync(join(dataDir, 'myid'), '1\n');
  fs.mkdirSync(join(dataDir, 'version-2'));
  const network = { listen: () => expect.unreachable(), dial: () => expect.unreachable() };
  const first = await openServer({ dataDir, logDir }, { network });
  await first.write('', 'a');
  first.log.saveSnapshot(first.sink.takeSnapshot());
  await first.write('b');
  await expect.poll(() => fs.readdirSync(join(dataDir, 'quorate')).join()).toContain('snapshot-');
  await first.log.close();
  const { sink } = await openServer({ dataDir, logDir }, { network });
  expect(sink).toMatchObject({ entries: ['', 'a', 'b'], snapshotsLoaded: 1 });
});

/** Writes `entries`, and stops the server without a further write to its state file, as a crash does. */
async function writeAndCrash(dataDir, ...entries) {
  let hasCrashed = false;
  const rename = (from, to) => (hasCrashed ? Promise.reject(new Error('crashed')) : nodeDisk.rename(from, to));
  const server = await openServer({ dataDir, disk: { ...nodeDisk, rename } });
  for (const entry of entries) await server.write(entry);
  hasCrashed = true;
  await server.log.close();
  return server;
}

test('a torn write at the end of the log is truncated with a warning, and the last three are kept', async () => {
  const dataDir = await createDirectoryWithEntries(['kept']);
  for (let index = 1; index <= 4; index++) {
    await writeAndCrash(dataDir, `torn ${index} away`);
    editFile(join(dataDir, SEGMENT), (bytes) => bytes.fill(0, bytes.indexOf(' away')));
  }
  const { warnings } = await writeAndCrash(dataDir, 'next');
  expect(warnings).toEqual([expect.stringMatching(/Truncating a torn write.*torn-00000004/)]);
  const names = fs.readdirSync(join(dataDir, 'quorate')).filter((name) => name.startsWith('torn-'));
  const endings = names.sort().map((name) => fs.readFileSync(join(dataDir, 'quorate', name), 'latin1').slice(-6));
  expect(endings).toEqual(['torn 2', 'torn 3', 'torn 4']);

  const server = await openServer({ dataDir });
  await expectEntries([server], ['kept', 'next']);
  expect(server.warnings).toEqual([]);
});

test('a torn write that cannot be saved is truncated with a warning, and earlier ones are kept', async () => {
  const dataDir = await createDirectoryWithEntries(['kept']);
  await writeAndCrash(dataDir, 'torn away');
  editFile(join(dataDir, SEGMENT), (bytes) => bytes.fill(0, bytes.indexOf(' away')));
  const earlierNames = ['torn-00000001', 'torn-00000002', 'torn-00000003'];
  for (const name of earlierNames) fs.writeFileSync(join(dataDir, 'quorate', name), name);
  const open = async (path, mode) => {
    const file = await nodeDisk.open(path, mode);
    if (path.includes('torn-')) file.write = () => Promise.reject(new Error('ENOSPC'));
    return file;
  };
  const server = await openServer({ dataDir, disk: { ...nodeDisk, open } });
  await server.write('next');
  expect(server.sink.entries).toEqual(['kept', 'next']);
  expect(server.warnings).toEqual([expect.stringMatching(/torn write.*could not be kept.*ENOSPC/)]);
  const names = fs.readdirSync(join(dataDir, 'quorate')).filter((name) => name.startsWith('torn-'));
  expect(names.sort()).toEqual(earlierNames);
});

test('a voter whose log is shorter than at its clean stop is repaired by its peers', async () => {
  const servers = await openEnsemble(await createEnsembleOptions(3));
  const [{ options, log, write }] = servers;
  await write('acknowledged');
  await log.close();
  editFile(join(options.dataDir, SEGMENT), (bytes) => bytes.fill(0, bytes.indexOf('acknowledged')));
  const repaired = await openServer(options);
  expect(repaired.warnings.join()).toMatch(/Data is corrupt.*last stopped cleanly/);
  await repaired.write('next');
  await repaired.log.close();
  const restarted = await openServer(options);
  await expectEntries([restarted], ['acknowledged', 'next']);
  expect(restarted.warnings).toEqual([]);
});

test.each([
  [
    'bit rot in an old record',
    (resolvePath) => editFile(resolvePath(SEGMENT), (bytes) => void bytes[bytes.indexOf('first')]++),
    /corrupt at byte/,
  ],
  [
    'bit rot in the last record',
    (resolvePath) => editFile(resolvePath(SEGMENT), (bytes) => void bytes[bytes.indexOf('last')]++),
    /corrupt at byte/,
  ],
  [
    'zeros at the end of its log',
    (resolvePath) => editFile(resolvePath(SEGMENT), (bytes) => bytes.fill(0, bytes.indexOf('last'))),
    /ends at zxid .* last stopped cleanly/,
  ],
  [
    'a truncated log',
    (resolvePath) => editFile(resolvePath(SEGMENT), (bytes) => bytes.subarray(0, bytes.indexOf('first') + 5)),
    /ends at zxid .* last stopped cleanly/,
  ],
  ['a missing segment', (resolvePath) => fs.rmSync(resolvePath(SEGMENT)), /log-0+-0+1 is missing/],
  ['a missing state file', (resolvePath) => fs.rmSync(resolvePath('quorate/state')), /state is missing/],
  ['an empty state file', (resolvePath) => fs.truncateSync(resolvePath('quorate/state')), /state fails its checksum/],
])('a standalone server with %s fails to start, names the cause, and modifies no file', async (_, corrupt, message) => {
  const dataDir = await createDirectoryWithEntries(['first', 'last']);
  const resolvePath = (name) => join(dataDir, name);
  corrupt(resolvePath);
  const readContents = () =>
    fs.readdirSync(resolvePath('quorate')).map((name) => fs.readFileSync(resolvePath(`quorate/${name}`), 'hex'));
  const before = readContents();
  await expect(openServer({ dataDir })).rejects.toThrow(message);
  expect(readContents()).toEqual(before);
});

test('starting every server with the wrong logDir loses no data', async () => {
  const options = await createEnsembleOptions(3);
  const servers = await openEnsemble(options);
  await servers[0].write('x');
  await expectEntries(servers, ['x']);
  await Promise.all(servers.map(({ log }) => log.close()));
  const misconfigured = await Promise.all(
    options.map((each) => openServer({ ...each, logDir: createTempDirectory() })),
  );
  for (const { warnings } of misconfigured) expect(warnings.join()).toContain('is missing');
  await Promise.all(misconfigured.map(({ log }) => log.close()));
  await expectEntries(await openEnsemble(options), ['x']);
});

test("a directory of another server, ensemble or format version, or with Apache ZooKeeper's data, is rejected", async () => {
  const dataDir = await createDirectoryWithEntries(['x']);
  await expect(openServer({ dataDir, id: 2 })).rejects.toThrow('belongs to server 1, but this is server 2');
  const [member] = await createEnsembleOptions(3);
  await expect(openServer({ dataDir, logDir: await createDirectoryWithEntries(['y']) })).rejects.toThrow(
    'belongs to another ensemble',
  );

  editFile(join(dataDir, 'quorate/state'), (bytes) => {
    bytes.writeUInt32BE(3, 4);
    bytes.writeUInt32BE(crc32(bytes.subarray(0, -4)), bytes.length - 4);
  });
  await expect(openServer({ dataDir })).rejects.toThrow('has format version 3');

  fs.mkdirSync(join(member.dataDir, 'version-2'));
  fs.writeFileSync(join(member.dataDir, 'version-2/snapshot.0'), '');
  await expect(openServer(member)).rejects.toThrow("Apache ZooKeeper's data");
  await expect(openServer(member)).rejects.toThrow("Apache ZooKeeper's data");
});

test('a dataDir that is a regular file is an error that names the path', async () => {
  const dataDir = join(createTempDirectory(), 'file');
  fs.writeFileSync(dataDir, '');
  await expect(openServer({ dataDir })).rejects.toThrow(/Cannot use .*file.*ENOTDIR/);
});

test('two servers in one process cannot use the same directory', async () => {
  const [dataDir, logDir] = [createTempDirectory(), createTempDirectory()];
  const first = await openServer({ dataDir, logDir });
  await expect(openServer({ dataDir })).rejects.toThrow('is in use');
  await expect(openServer({ dataDir: createTempDirectory(), logDir })).rejects.toThrow('is in use');
  await first.log.close();
  await (await openServer({ dataDir, logDir })).write('x');
});

test('at most one of several concurrent lock attempts succeeds', async () => {
  const directory = createTempDirectory();
  for (let round = 0; round < 20; round++) {
    const locks = (await Promise.all(Array.from({ length: 4 }, () => nodeDisk.lock(directory)))).filter(Boolean);
    expect(locks.length).toBeLessThan(2);
    await locks[0]?.release();
  }
});

test("another process's lock is held while it is stopped, and released when it is killed", async () => {
  const dataDir = await createDirectoryWithEntries(['x']);
  const moduleUrl = new URL('../../../../src/runtime/node/directory-lock.ts', import.meta.url);
  const script = `
    import { lockDirectory } from ${JSON.stringify(moduleUrl)};
    globalThis.lock = await lockDirectory(process.argv[1]);
    console.log();
    process.stdin.resume();`;
  const holder = spawn(process.execPath, ['--input-type=module', '-e', script, join(dataDir, 'quorate')]);
  onTestFinished(() => holder.kill('SIGKILL'));
  await once(holder.stdout, 'data');
  holder.kill('SIGSTOP');
  await expect(openServer({ dataDir })).rejects.toThrow('is in use');
  expect(await readLockStatus(join(dataDir, 'quorate'), AbortSignal.timeout(20))).toBeUndefined();
  holder.kill('SIGKILL');
  await once(holder, 'exit');
  await expectEntries([await openServer({ dataDir })], ['x']);
});

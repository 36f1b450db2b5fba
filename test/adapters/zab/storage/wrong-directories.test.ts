import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createEnsembleOptions, expectEntries, openEnsemble, openServer, createTempDirectory } from '../support.ts';

test.each([
  ['no log yet', 0],
  ['a longer log', 4],
])("a server with %s rejects another ensemble's logDir, and does not modify it", async (_, writes) => {
  const foreign = { dataDir: createTempDirectory(), logDir: createTempDirectory() };
  const owner = await openServer(foreign);
  await owner.write('must survive');
  await owner.log.close();

  const own = { dataDir: createTempDirectory(), logDir: createTempDirectory(), snapshotAfterBytes: 1024 };
  const server = await openServer(own);
  await server.waitUntilServing();
  for (let index = 0; index < writes; index++) await server.write(String(index).repeat(2000));
  await server.log.close();

  await expect(openServer({ ...own, logDir: foreign.logDir })).rejects.toThrow(/belongs to another ensemble/);
  await expectEntries([await openServer(foreign)], ['must survive']);
});

test('a standalone server rejects an outdated copy of its dataDir, and keeps its log', async () => {
  const options = { dataDir: createTempDirectory(), logDir: createTempDirectory(), snapshotAfterBytes: 1024 };
  const first = await openServer(options);
  await first.write('old');
  await first.log.close();
  const oldCopy = createTempDirectory();
  cpSync(options.dataDir, oldCopy, { recursive: true });

  const second = await openServer(options);
  const entries = ['a', 'b', 'c'].map((letter) => letter.repeat(2000));
  for (const entry of entries) await second.write(entry);
  await second.log.close();

  await expect(openServer({ ...options, dataDir: oldCopy })).rejects.toThrow(/newer than .*state/);
  await expectEntries([await openServer(options)], ['old', ...entries]);
});

test('a corrupt server with too few configured voters fails with advice, and is repaired once all are listed', async () => {
  const [first, ...rest] = await openEnsemble(await createEnsembleOptions(3));
  await first.write('kept');
  await first.log.close();
  const { options } = first;
  const directory = join(options.dataDir, 'quorate');
  for (const name of readdirSync(directory)) if (name.startsWith('log-')) rmSync(join(directory, name));

  const members = { 1: options.members[1], 2: options.members[2] };
  await expect(openServer({ ...options, members })).rejects.toThrow(/lists every voter/);
  await expectEntries([await openServer(options), ...rest], ['kept']);
});

test.each([
  ['its state file is corrupt', ({ dataDir }) => writeFileSync(join(dataDir, 'quorate/state'), 'corrupt')],
  ['its dataDir is missing', ({ dataDir }) => rmSync(dataDir, { recursive: true })],
])('a server is rejected by another ensemble, and keeps its log, even if %s', async (_, corrupt) => {
  const own = (await createEnsembleOptions(3)).map((options) => ({ ...options, logDir: createTempDirectory() }));
  const servers = await openEnsemble(own);
  await servers[0].write('must survive');
  await Promise.all(servers.map(({ log }) => log.close()));
  corrupt(own[0]);
  const foreign = await openEnsemble(own.map(({ id, members }) => ({ id, members, dataDir: createTempDirectory() })));
  await foreign[0].log.close();

  const { warnings, sink, log } = await openServer(own[0]);
  await expect.poll(() => warnings.join()).toContain('data belongs to ensemble');
  expect(sink.status).not.toBe('following');
  expect(readFileSync(join(own[0].logDir, 'quorate/log-00000000-00000001'), 'latin1')).toContain('must survive');
  await Promise.all([log, ...foreign.map(({ log }) => log)].map((each) => each.close()));
  await expectEntries(await openEnsemble(own), ['must survive']);
});

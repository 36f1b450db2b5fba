import { EventEmitter } from 'node:events';
import { readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { PassThrough, Writable } from 'node:stream';
import { expect, test } from 'vitest';
import { runQuorate } from '../../../src/cli/program.ts';
import { createTempDirectory } from '../../adapters/zab/support.ts';
import { startCli } from '../cli/support.ts';
import { createBackupWithZnodes, readFiles, createBackupPath, startStandaloneServer } from './support.ts';
import { ZooKeeperModel } from './zookeeper-import/zookeeper-model.ts';

async function runCommand(args, signal) {
  const output = { stdout: '', stderr: '' };
  const createStream = (name) =>
    new Writable({
      write(chunk, _, done) {
        output[name] += chunk;
        done();
      },
    });
  const io = Object.assign(new EventEmitter(), { stdin: new PassThrough(), env: {} });
  Object.assign(io, { stdout: createStream('stdout'), stderr: createStream('stderr') });
  io.on('newListener', (name) => name === signal && queueMicrotask(() => io.emit(signal)));
  return { code: await runQuorate(args, io), ...output };
}

test('data from ZooKeeper survives import, backup and restore with a zoo.cfg', async () => {
  const zk = new ZooKeeperModel();
  zk.commit(zk.create('/a', 'kept'));
  const { dataDir, logDir } = zk.save(createTempDirectory(), createTempDirectory());
  const [config, file, other] = [join(dataDir, 'zoo.cfg'), createBackupPath(), join(createTempDirectory(), 'new')];
  writeFileSync(config, `dataDir=${dataDir}\r\ndataLogDir=${logDir}\r\nclientPort=2181\r\n`);
  const { id, kind } = JSON.parse((await runCommand(['inspect', config, '--json'])).stdout);
  expect(kind).toBe('zookeeper');
  for (const args of [
    ['import', config],
    ['backup', config, file],
    ['inspect', file],
    ['restore', file, other, '--id', '1', '--no-wait'],
    ['inspect', other],
  ]) {
    expect(await runCommand(args)).toEqual({ code: 0, stdout: expect.stringContaining(id), stderr: '' });
  }
  expect(String((await (await startStandaloneServer({ dataDir: other })).client.get('/a')).data)).toBe('kept');
  const waiting = startCli(['restore', file, createTempDirectory(), '--id', '1']);
  await waiting.waitForOutput('Waiting 60 s');
  expect((await waiting.kill()).code).toBe(130);
});

test('each failure has its exit code and error message', async () => {
  const [file, directory] = [await createBackupWithZnodes('/a'), createTempDirectory()];
  const matchFailure = (code, text) => ({ code, stdout: '', stderr: expect.stringContaining(text) });
  expect(await runCommand(['restore', file, directory])).toEqual(matchFailure(2, 'add --id'));
  expect(await runCommand(['restore', file, directory, '--id', 'one'])).toEqual(matchFailure(2, 'Expected an integer'));
  expect(await runCommand(['inspect', directory])).toEqual(matchFailure(1, 'contains no data'));
  expect(await runCommand(['backup', directory, join(directory, 'no/file')])).toEqual(matchFailure(1, 'Cannot write'));
  writeFileSync(file, 'more', { flag: 'a' });
  expect(await runCommand(['inspect', file])).toMatchObject({
    code: 9,
    stdout: expect.stringContaining('4 trailing bytes'),
  });
});

test('a signal aborts a command, which leaves no file', async () => {
  const [file, directory, copy] = [await createBackupWithZnodes('/a'), createTempDirectory(), createBackupPath()];
  const restoreArgs = ['restore', file, directory, '--id', '1'];
  const stderr = 'quorate: Interrupted. Nothing was changed.\n';
  expect(await runCommand(restoreArgs, 'SIGINT')).toEqual({ code: 130, stdout: '', stderr });
  expect(readFiles(directory)).toEqual({});
  expect(await runCommand([...restoreArgs, '--no-wait'])).toMatchObject({ code: 0 });
  expect(await runCommand(['backup', directory, copy], 'SIGTERM')).toEqual({ code: 143, stdout: '', stderr });
  expect(readdirSync(dirname(copy))).toEqual([]);
});

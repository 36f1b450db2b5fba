import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { CLI_PATH } from '../../../docs/examples/tour/ensemble.ts';
import { runCli } from './support.ts';

const COMMANDS = 'server dev status shell tree watch lock config init import backup restore inspect'.split(' ');

test('--help lists every command, although each is loaded lazily', async () => {
  const { code, stdout } = await runCli('--help');
  const names = [...stdout.split('Commands:')[1].matchAll(/^ {2}(\w+)/gm)].map(([, name]) => name);
  expect([code, names]).toEqual([0, [...COMMANDS, 'help']]);
});

test.each(COMMANDS)('%s --help prints the same as the help command', async (name) => {
  const result = await runCli([name, '--help']);
  expect(result).toEqual({ code: 0, stdout: expect.stringContaining(`Usage: quorate ${name} `), stderr: '' });
  expect(await runCli(['help', name])).toEqual(result);
});

test('a misspelt command fails with a suggestion', async () => {
  expect(await runCli('stauts')).toMatchObject({ code: 1, stderr: expect.stringContaining('Did you mean status?') });
});

test.each(COMMANDS)('--help lists %s the same whether or not it is loaded', async (name) => {
  expect(await runCli(['--help', name])).toEqual(await runCli('--help'));
});

test.each([
  ['--help', []],
  ['help tree', ['tree']],
])('quorate %s loads the command modules %j', async (line, expectedNames) => {
  const hook = `import { registerHooks } from 'node:module';
    registerHooks({ load: (url, context, next) => (console.error(url), next(url, context)) });`;
  const args = ['--import', `data:text/javascript,${encodeURIComponent(hook)}`, CLI_PATH, ...line.split(' ')];
  const { stderr } = await promisify(execFile)(process.execPath, args);
  expect(stderr).toContain('/cli/program.');
  expect([...stderr.matchAll(/\/cli\/commands\/(\w+)/g)].map(([, name]) => name)).toEqual(expectedNames);
});

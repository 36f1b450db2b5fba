import { readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { digestAclEntry } from 'quorate';
import { describe, expect, test } from 'vitest';
import { allocatePort } from '../../../docs/examples/tour/ports.ts';
import { createCertificateAuthority } from '../../adapters/zab/transport/support.ts';
import { ReplicaEnsemble } from '../../adapters/zab/replica-ensemble.ts';
import { createTempDirectory } from '../../support/temp-directory.ts';
import { createCommandRunner, parseJsonLines, startServer, runCli, startServerWithRunner } from './support.ts';
import { defineCommandTests } from './zkcli-suite.ts';

defineCommandTests(startServerWithRunner);

describe('one-shot mode', () => {
  test.each([
    ['get /none', 3, 'NO_NODE'],
    ['create /a', 4, 'NODE_EXISTS'],
    ['set -v 7 /a x', 4, 'BAD_VERSION'],
    ['delete /a', 4, 'NOT_EMPTY'],
    ['set /a', 2, 'BAD_ARGUMENTS'],
    ['set /a two words', 2, 'BAD_ARGUMENTS'],
    ['create /c two words', 2, 'BAD_ARGUMENTS'],
    ['create -e -t 5 /c', 2, 'BAD_ARGUMENTS'],
    ['setAcl /a digest:ann:password:cdrwa', 2, 'BAD_ARGUMENTS'],
    ['deleteall /a/', 2, 'BAD_ARGUMENTS'],
    ['setAcl -R /a/ world:anyone:r', 2, 'BAD_ARGUMENTS'],
    ['deleteall /', 2, 'BAD_ARGUMENTS'],
    ['get a', 2, 'BAD_ARGUMENTS'],
    ['fetch /a', 2, 'BAD_ARGUMENTS'],
  ])('%s exits with %i and changes nothing', async (line, exitCode, code) => {
    const { runCli, client } = await startServerWithRunner();
    await client.create('/a/b', '', { parents: true });
    const readStats = () => Promise.all(['/', '/a', '/a/b'].map((path) => client.exists(path)));
    const before = await readStats();
    const result = await runCli(`shell --json ${line}`);
    expect([result.code, result.stdout, JSON.parse(result.stderr).error.code]).toEqual([exitCode, '', code]);
    expect(await readStats()).toEqual(before);
  });

  test("hints name the shell's commands, not the library's options", async () => {
    const { runCli } = await startServerWithRunner();
    const input = 'create /a/b\ncreate -p /a/b "" world:anyone:c\ndelete /a\nget /a/b';
    const { stderr } = await runCli('shell --keep-going', { input });
    expect(stderr).toMatch(/use create -p.*\n.*use deleteall.*\n.*QUORATE_AUTH or addauth/);
    expect(stderr).not.toMatch(/parents: true|recursive: true|auth option/);
  });

  test('an unreachable server gives exit code 6, and an empty QUORATE_SERVER does not default to localhost', async () => {
    const hosts = `127.0.0.1:${await allocatePort()}`;
    expect(await runCli(`shell -server ${hosts} -timeout 5000 --connect-timeout 50ms ls /`)).toMatchObject({
      code: 6,
      stderr: expect.stringContaining(hosts),
    });
    expect((await runCli('shell ls /', { env: { QUORATE_SERVER: '' } })).code).toBe(2);
  });

  test('binary data round-trips exactly', async () => {
    const { runCli, startCli } = await startServerWithRunner();
    const bytes = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
    await runCli('shell create /a --file -', { input: bytes });
    const get = startCli('shell get /a');
    await get.exited;
    expect(get.io.stdout.getBytes()).toEqual(bytes);
    expect(JSON.parse((await runCli('shell get /a --json')).stdout).dataBase64).toBe(bytes.toString('base64'));
  });

  test('a command that sets a watch waits for the event', async () => {
    const { startCli, client } = await startServerWithRunner();
    const shell = startCli('shell stat -w /a');
    await shell.waitForOutput('Node does not exist');
    await client.create('/a');
    expect(await shell.exited).toMatchObject({ code: 0, stdout: expect.stringContaining('type:NodeCreated path:/a') });
  });

  test('create -t creates a znode that expires', async () => {
    const { runCli, client } = await startServerWithRunner();
    expect((await runCli('shell create -t 1 /a')).stdout).toBe('Created /a\n');
    await expect.poll(() => client.exists('/a')).toBeUndefined();
  });

  test.each([
    'shell get /a\u202e',
    'shell ls /',
    'shell ls -R /',
    'shell --json get /a\u202e',
    'tree -d',
    'shell get /\x1b[2J',
  ])('on a terminal, %j escapes control characters', async (line) => {
    const { runCli, client } = await startServerWithRunner();
    await client.create('/a\u202e', '\x1b]0;title\x07\r\x9b2J\x7f');
    const { stdout, stderr } = await runCli(line, { isTTY: true });
    expect(stdout + stderr).toMatch(/\\(x1b|u001b|u202e)/);
    expect((stdout + stderr).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
  });

  test('shell and status use the TLS flags', async () => {
    const directory = await createTempDirectory();
    const tls = await (await createCertificateAuthority('root')).issue();
    const { hosts } = await startServer({ tls });
    const flags = ['ca', 'cert', 'key'].flatMap((name) => [`--tls-${name}`, join(directory, name)]);
    for (const name of ['ca', 'cert', 'key']) await writeFile(join(directory, name), tls[name]);
    expect((await runCli(['shell', '--tls', ...flags, '-server', hosts, 'whoami'])).stdout).toContain('x509: CN=');
    expect((await runCli(['status', ...flags, hosts])).code).toBe(0);
    expect((await runCli(['status', ...flags, '--tls-servername', 'other', hosts])).code).toBe(6);
  });

  test('reconfig changes the members that config prints', async () => {
    const superDigest = digestAclEntry({ user: 'super', password: 'test' }).id;
    const { hosts } = await startServer(
      { reconfig: true },
      (await ReplicaEnsemble.create([1], {}, { superDigest })).running[1],
    );
    const { runCli } = await createCommandRunner(hosts);
    const env = { QUORATE_AUTH: 'super:test' };
    const file = join(await createTempDirectory(), 'members');
    const before = (await runCli('shell config')).stdout;
    await writeFile(file, `# Saved\n${before}`.replaceAll('\n', '\r\n'));
    const add = 'shell reconfig -add 9=127.0.0.1:9:10:observer;127.0.0.1:11';
    expect((await runCli(add)).code).toBe(5);
    expect((await runCli(`${add} -v ff`, { env })).code).toBe(4);
    expect((await runCli(add, { env })).stdout).toMatch(/^Committed new configuration:\n.*server\.9=/s);
    expect((await runCli('shell config -c')).stdout).toMatch(/^[\da-f]+ 127\.0\.0\.1:11\n$/);
    expect((await runCli(['shell', 'reconfig', '-file', file], { env })).code).toBe(0);
    expect((await runCli('shell config')).stdout.split('version=')[0]).toBe(before.split('version=')[0]);
  });
});

describe('piped mode', () => {
  test('a byte order mark, CRLF, comments and quotes are parsed correctly', async () => {
    const { runCli, client } = await startServerWithRunner();
    const input = `\ufeffcreate /a {"a":"b\\n"}\r\n\r\n# A comment\r\n\tcreate "/b c"  'say "é"' \r\n`;
    expect((await runCli('shell', { input })).code).toBe(0);
    expect(String((await client.get('/a')).data)).toBe('{"a":"b\\n"}');
    expect(String((await client.get('/b c')).data)).toBe('say "é"');
  });

  test('the shell stops at the first error, unless --keep-going is set', async () => {
    const { runCli } = await startServerWithRunner();
    const input = Buffer.from('get /none\ncreate /a caf\xe9\ncreate /b\n', 'latin1');
    expect(await runCli('shell', { input })).toMatchObject({
      code: 3,
      stdout: '',
      stderr: expect.stringContaining('line 1'),
    });
    expect(await runCli('shell --keep-going', { input })).toEqual({
      code: 3,
      stdout: 'Created /b\n',
      stderr: expect.stringContaining('line 2: The line is not UTF-8'),
    });
  });

  test("one command's flags do not apply to the next", async () => {
    const { runCli } = await startServerWithRunner();
    const { stdout } = await runCli('shell', { input: 'create -s --json /a\ncreate /b\nredo 0' });
    expect(stdout).toMatch(/^\{"path":"\/a\d{10}"\}\nCreated \/b\n\{"path":"\/a\d{10}"\}\n$/);
  });

  test('a change during a disconnection still fires a watch', async () => {
    const { startCli, server, replica } = await startServerWithRunner();
    const other = await createCommandRunner((await startServer({}, replica)).hosts);
    await other.client.create('/a');
    const shell = startCli('shell --json');
    shell.writeInput('get -w /a\n');
    await shell.waitForOutput('cZxid');
    const { port } = server.address;
    await server.close();
    await other.client.set('/a', 'x');
    await startServer({ port }, replica);
    await expect
      .poll(() => parseJsonLines(shell.getStdout()).at(-1))
      .toEqual({ event: { type: 'dataChanged', path: '/a' } });
  });
});

describe('interactive mode', () => {
  async function openPrompt(startCli, env) {
    const shell = startCli('shell', { isTTY: true, env });
    await shell.waitForOutput('(CONNECTED) 0] ');
    return shell;
  }

  test('Tab completes commands and paths, and a watch event preserves the line being typed', async () => {
    const { startCli, client } = await startServerWithRunner();
    await client.create('/apple/core', 'pips', { parents: true });
    const shell = await openPrompt(startCli);
    shell.writeInput('addW');
    shell.writeInput('\t');
    await shell.waitForOutput('addWatch ');
    shell.writeInput('/\rget /ap');
    await shell.waitForOutput(' 1] get /ap');
    await client.create('/new');
    await expect.poll(shell.getStdout).toMatch(/NodeCreated path:\/new\n.* 1\] get \/ap/);
    shell.writeInput('\t');
    await shell.waitForOutput('ple/');
    shell.writeInput('\t');
    await shell.waitForOutput('core ');
    shell.writeInput('\r');
    await shell.waitForOutput('pips\n');
    shell.writeInput('\x04');
    expect((await shell.exited).code).toBe(0);
  });

  test('the history file persists across runs, has mode 0600 and omits passwords', async () => {
    const { startCli } = await startServerWithRunner();
    const env = { QUORATE_HISTORY: join(await createTempDirectory(), 'history') };
    const first = await openPrompt(startCli, env);
    first.writeInput('get /none\rcreate -s /s\raddauth digest ann:secret\rquit\r');
    await first.exited;
    expect(await readFile(env.QUORATE_HISTORY, 'utf8')).toBe('get /none\ncreate -s /s\nquit\n');
    expect((await stat(env.QUORATE_HISTORY)).mode & 0o777).toBe(0o600);
    const second = await openPrompt(startCli, env);
    second.writeInput('\x1b[A\x1b[A\r');
    await second.waitForOutput('Created /s00');
  });
});

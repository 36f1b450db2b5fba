// What only a real process has: raw bytes in its arguments and variables, and Node's default signal actions.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { lock } from 'quorate/recipes';
import { describe, expect, onTestFinished, test } from 'vitest';
import { CLI_PATH } from '../../../docs/examples/tour/ensemble.ts';
import { startServerWithRunner } from './support.ts';

/** Runs a shell script in which `$NODE $CLI` is quorate, and `$LATIN1` is not valid UTF-8. */
function startScript(hosts, script, env) {
  const child = spawn('sh', ['-c', `LATIN1=$(printf 'caf\\351'); ${script}`], {
    env: { PATH: process.env.PATH, NODE: process.execPath, CLI: CLI_PATH, QUORATE_SERVER: hosts, ...env },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  return { child, output, exited: once(child, 'close').then(([code]) => ({ code, ...output })) };
}

describe.runIf(process.platform === 'linux')('a quorate process', () => {
  test.each([
    ['"$NODE" "$CLI" lock /l -- echo "$LATIN1"', 125, 'argument 5'],
    ['NAME=$LATIN1 "$NODE" "$CLI" lock /l -- echo ran', 125, 'variable NAME'],
    ['env "$LATIN1=1" "$NODE" "$CLI" lock /l -- echo ran', 125, 'variable caf\ufffd'],
    ['"$NODE" "$CLI" shell create /l "$LATIN1"', 2, 'argument 4'],
    ['QUORATE_AUTH=user:$LATIN1 "$NODE" "$CLI" shell create /l', 2, 'variable QUORATE_AUTH'],
  ])('rejects invalid UTF-8: %s', async (script, code, subject) => {
    const { hosts, client } = await startServerWithRunner();
    const stderr = expect.stringContaining(`${subject} is not valid UTF-8`);
    expect(await startScript(hosts, script).exited).toEqual({ code, stdout: '', stderr });
    expect(await client.exists('/l')).toBeUndefined();
  });

  test('passes on valid UTF-8, even U+FFFD, and ignores an invalid variable that it does not use', async () => {
    const { hosts } = await startServerWithRunner();
    const script = `NAME=$LATIN1 "$NODE" "$CLI" tree >&2 && "$NODE" "$CLI" lock /l -- sh -c 'echo "$0 $TEXT"' "$TEXT"`;
    const TEXT = 'café\ufffd';
    expect(await startScript(hosts, script, { TEXT }).exited).toMatchObject({ code: 0, stdout: `${TEXT} ${TEXT}\n` });
  });

  test.each(['SIGQUIT', 'SIGUSR2', 'SIGALRM'])(
    'that waits for a lock ignores SIGUSR1, and deletes its znode on %s',
    async (signal) => {
      const { hosts, client } = await startServerWithRunner();
      await lock(client, '/l').acquire();
      const { child, exited } = startScript(hosts, 'exec "$NODE" --inspect-port=0 "$CLI" lock /l -- echo ran');
      await expect.poll(() => client.children('/l')).toHaveLength(2);
      child.kill('SIGUSR1');
      child.kill(signal);
      expect(await exited).toEqual({ code: 128 + constants.signals[signal], stdout: '', stderr: '' });
      expect(await client.children('/l')).toHaveLength(1);
    },
  );

  test("starts its watchdog with Node's SIGUSR1 handler disabled, and still forwards that signal", async () => {
    const { hosts } = await startServerWithRunner();
    // The watchdog's title replaces its arguments, so they are captured where it is spawned.
    const preload = `import childProcess from 'node:child_process';
      const { spawn } = childProcess.ChildProcess.prototype;
      childProcess.ChildProcess.prototype.spawn = function (options) {
        console.error(options.args[1]);
        return spawn.call(this, options);
      };`;
    const { child, output, exited } = startScript(
      hosts,
      'exec "$NODE" --import "$PRELOAD" "$CLI" lock /l -- sh -c "$COMMAND"',
      {
        PRELOAD: `data:text/javascript,${encodeURIComponent(preload)}`,
        COMMAND: "trap 'exit 7' USR1; sleep 100 & kill -USR1 $PPID; echo started; wait",
      },
    );
    await expect.poll(() => output.stdout).toBe('started\n');
    child.kill('SIGUSR1');
    expect(await exited).toMatchObject({ code: 7, stderr: '--disable-sigusr1\n' });
  });

  test.each([
    ['closes an inspector that SIGUSR1 opened during start-up', '--inspect-port=0', false],
    ['keeps an inspector that a flag asked for', '--inspect=0', true],
  ])('%s', async (_name, flag, isOpen) => {
    const preload = `import { url } from 'node:inspector';
      process.kill(process.pid, 'SIGUSR1');
      // Blocks the event loop, as Node's start-up does.
      while (!url());
      // Reports after the event loop has polled, which is when Node reopens the inspector.
      process.once('beforeExit', () => setImmediate(() => console.log('open: ' + !!url())));`;
    const PRELOAD = `data:text/javascript,${encodeURIComponent(preload)}`;
    const { stdout } = await startScript('', `exec "$NODE" ${flag} --import "$PRELOAD" "$CLI" -V`, { PRELOAD }).exited;
    expect(stdout).toContain(`open: ${isOpen}`);
  });
});

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { cp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { connect, Permission } from 'quorate';
import { lock } from 'quorate/recipes';
import { expect, onTestFinished, test } from 'vitest';
import { CLI_PATH } from '../../../docs/examples/tour/ensemble.ts';
import { signalProcessTree } from '../../../src/cli/lock-supervisor/process-tree.ts';
import { readSystemClockMs } from '../../../src/cli/lock-supervisor/watchdog-protocol.ts';
import { createTempDirectory } from '../../support/temp-directory.ts';
import { startServerWithRunner } from './support.ts';

// Three children that ignore SIGTERM: in the command's process group, in a new group, and in a new POSIX session.
const CHILD = `sh -c 'trap "" TERM; echo $$ >> "$PIDS"; exec sleep 100'`;
const PROCESS_TREE = `${CHILD} & timeout 100 ${CHILD} & setsid ${CHILD} & wait`;

function isRunning(pid) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'latin1'));
  } catch {
    return false;
  }
}

async function trackProcesses() {
  const PIDS = join(await createTempDirectory(), 'pids');
  const getRunningPids = () =>
    existsSync(PIDS) ? readFileSync(PIDS, 'utf8').split('\n').filter(Boolean).filter(isRunning) : [];
  onTestFinished(() => getRunningPids().forEach((pid) => process.kill(Number(pid), 'SIGKILL')));
  return {
    env: { PIDS },
    getRunningPids,
    waitForProcesses: (count = 3) => expect.poll(getRunningPids).toHaveLength(count),
  };
}

const createLockArgs = (script, ...flags) => ['lock', ...flags, '/l', '--', 'sh', '-c', script];
const testOnLinux = test.runIf(process.platform === 'linux');

test('lock waits for the holder, unless -n, -w or a signal ends the wait', async () => {
  const { runCli, startCli, client } = await startServerWithRunner();
  const file = join(await createTempDirectory(), 'ran');
  const hold = await lock(client, '/l').acquire();
  expect((await runCli(['lock', '-n', '/l', '--', 'touch', file])).code).toBe(75);
  expect((await runCli(['lock', '-w', '20ms', '-E', '9', '/l', '--', 'touch', file])).code).toBe(9);
  const [interrupted, waiter] = [0, 1].map(() => startCli(['lock', '/l', '--', 'touch', file]));
  await expect.poll(() => client.children('/l')).toHaveLength(3);
  expect((await interrupted.kill()).code).toBe(130);
  expect(existsSync(file)).toBe(false);
  await hold.release();
  expect([(await waiter.exited).code, existsSync(file)]).toEqual([0, true]);
});

test.each([
  ['lock /l -- no-such-command', 127],
  ['lock /l -- /', 126],
  ['lock /l -- ', 126],
  ['lock /l head -n 1', 125],
  ['lock l -- true', 125],
])('%s exits with %i', async (line, code) => {
  expect((await (await startServerWithRunner()).runCli(line)).code).toBe(code);
});

testOnLinux('deleting the lock znode kills the command and all its children', async () => {
  const { startCli, client } = await startServerWithRunner();
  const { env, getRunningPids, waitForProcesses } = await trackProcesses();
  const command = startCli(createLockArgs(PROCESS_TREE), { env });
  await waitForProcesses();
  await client.delete('/l', { recursive: true });
  expect([(await command.exited).code, getRunningPids()]).toEqual([76, []]);
});

testOnLinux('a signal is forwarded to the command, and its orphans exit before the lock is released', async () => {
  const { startCli, client } = await startServerWithRunner();
  const { env, getRunningPids, waitForProcesses } = await trackProcesses();
  const command = startCli(createLockArgs(`trap 'exit 7' TERM; ${CHILD} & timeout 100 ${CHILD} & wait`), { env });
  await waitForProcesses(2);
  const pidsSeenByNextHolder = lock(client, '/l').run(getRunningPids);
  expect([(await command.kill('SIGTERM')).code, await pidsSeenByNextHolder]).toEqual([7, []]);
});

test("a failure to delete the lock znode does not hide the command's exit code", async () => {
  const { runCli, client } = await startServerWithRunner();
  await client.create('/l', '', {
    acl: [{ scheme: 'world', id: 'anyone', perms: Permission.CREATE | Permission.READ }],
  });
  expect([(await runCli(createLockArgs('exit 3'))).code, await client.children('/l')]).toEqual([3, []]);
});

testOnLinux(
  'if the watchdog is killed right after the spawn, the command is killed before the lock is released',
  async () => {
    const { runCli } = await startServerWithRunner();
    const { env, getRunningPids } = await trackProcesses();
    const { code, stderr } = await runCli(createLockArgs('echo $$ > "$PIDS"; kill -9 $PPID; exec sleep 100'), { env });
    expect([code, stderr, getRunningPids()]).toEqual([
      76,
      expect.stringContaining('the watchdog process was killed'),
      [],
    ]);
  },
);

testOnLinux('the watchdog still supervises the command after SIGTERM and SIGSTOP', async () => {
  const { startCli, client } = await startServerWithRunner();
  const { env, getRunningPids, waitForProcesses } = await trackProcesses();
  const command = startCli(createLockArgs('kill $PPID; kill -STOP $PPID; echo $$ > "$PIDS"; exec sleep 100'), { env });
  await waitForProcesses(1);
  await client.delete('/l', { recursive: true });
  const { code, stderr } = await command.exited;
  expect([code, stderr, getRunningPids()]).toEqual([76, expect.stringContaining('was deleted'), []]);
});

testOnLinux('an empty POSIX session is removed from the set, because its id may be reused', async () => {
  const child = spawn('sleep', ['100'], { detached: true, stdio: 'ignore' });
  const sessionIds = new Set([child.pid]);
  expect(signalProcessTree(sessionIds, 'SIGKILL')).toBe(true);
  await once(child, 'exit');
  expect([signalProcessTree(sessionIds, 0), sessionIds.size]).toEqual([false, 0]);
});

/** Runs `quorate lock` as a child process. `script` gets that process's pid in $HOLDER. */
function spawnHolder(hosts, script, env) {
  const args = [
    '-c',
    'HOLDER=$$ exec "$@"',
    'sh',
    process.execPath,
    CLI_PATH,
    ...createLockArgs(script, '--server', hosts),
  ];
  const holder = spawn('sh', args, { env: { ...process.env, ...env }, stdio: 'ignore' });
  onTestFinished(() => holder.kill('SIGKILL'));
  return { holder, exited: once(holder, 'exit') };
}

async function checkDisconnected() {
  const { startCli, server, replica } = await startServerWithRunner();
  const { env, getRunningPids, waitForProcesses } = await trackProcesses();
  const command = startCli(createLockArgs(PROCESS_TREE, '--session-timeout', '8'), { env });
  await waitForProcesses();
  await server.close();
  await using contender = await connect(replica);
  expect(await lock(contender, '/l').run(getRunningPids)).toEqual([]);
  expect((await command.exited).code).toBe(76);
}

async function checkSignalled(signal, expectedExit) {
  const { hosts, client } = await startServerWithRunner();
  const { env, getRunningPids, waitForProcesses } = await trackProcesses();
  const { holder, exited } = spawnHolder(hosts, PROCESS_TREE, env);
  await waitForProcesses();
  holder.kill(signal);
  await expect.poll(getRunningPids).toEqual([]);
  expect(await client.children('/l')).toHaveLength(1);
  holder.kill('SIGCONT');
  expect(await exited).toEqual(expectedExit);
}

async function checkKilledWithWatchdog() {
  const { hosts, client } = await startServerWithRunner();
  const { env, getRunningPids, waitForProcesses } = await trackProcesses();
  const WATCHDOG = `${env.PIDS}-watchdog`;
  const { holder } = spawnHolder(hosts, `echo $PPID > "$WATCHDOG"; ${PROCESS_TREE}`, { ...env, WATCHDOG });
  await waitForProcesses();
  // The holder is stopped first, so that it cannot react to the watchdog's death.
  const watchdogPid = Number(readFileSync(WATCHDOG, 'utf8'));
  holder.kill('SIGSTOP');
  process.kill(watchdogPid, 'SIGKILL');
  holder.kill('SIGKILL');
  await expect.poll(getRunningPids).toEqual([]);
  expect(await client.children('/l')).toHaveLength(1);
}

async function checkKilledAtStart() {
  const { hosts } = await startServerWithRunner();
  const { env, getRunningPids } = await trackProcesses();
  const { exited } = spawnHolder(hosts, 'echo $$ > "$PIDS"; kill -9 $HOLDER; exec sleep 100', env);
  expect(await exited).toEqual([null, 'SIGKILL']);
  await expect.poll(getRunningPids).toEqual([]);
}

// The cases run concurrently because they mostly wait for timeouts, and shorter timeouts would be flaky.
testOnLinux(
  'no process outlives the lock if quorate is disconnected, paused or killed, even together with its watchdog',
  async () => {
    await Promise.all([
      checkDisconnected(),
      checkSignalled('SIGSTOP', [76, null]),
      checkSignalled('SIGKILL', [null, 'SIGKILL']),
      checkKilledAtStart(),
      checkKilledWithWatchdog(),
    ]);
  },
);

testOnLinux.each([
  ['the build', '../../../dist/src/cli/lock-supervisor', 'watchdog-main.js'],
  ['source', '../../../src/cli/lock-supervisor', 'watchdog-main.ts'],
])('run from %s, the fallback killer works after the package has been deleted', async (_name, modules, entryModule) => {
  const directory = join(await createTempDirectory(), 'package');
  await cp(join(import.meta.dirname, modules), directory, { recursive: true });
  const { env, getRunningPids, waitForProcesses } = await trackProcesses();
  const watchdog = spawn(process.execPath, [join(directory, entryModule)], {
    stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
  });
  onTestFinished(() => void watchdog.kill('SIGKILL'));
  expect(await once(watchdog, 'message')).toContainEqual({ kind: 'ready' });
  await rm(directory, { recursive: true });

  watchdog.send({ kind: 'renewLease', deadlineMs: readSystemClockMs() + 600_000 });
  watchdog.send({
    kind: 'run',
    argv: ['sh', '-c', PROCESS_TREE],
    env: { PATH: process.env.PATH },
    markers: env,
    graceMs: 0,
  });
  await waitForProcesses();
  watchdog.kill('SIGKILL');
  await expect.poll(getRunningPids).toEqual([]);
});

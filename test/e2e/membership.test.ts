import { spawnSync } from 'node:child_process';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { connect } from 'quorate';
import { lock } from 'quorate/recipes';
import { expect, onTestFinished, test } from 'vitest';
import { CLI_PATH, startEnsemble } from '../../docs/examples/tour/ensemble.ts';

async function startThreeServers() {
  const ensemble = await startEnsemble();
  onTestFinished(() => ensemble.close());
  return ensemble;
}

test('a lock and ephemerals survive a rolling restart, in which each leader transfers leadership', async () => {
  const ensemble = await startThreeServers();
  await using holder = await connect(ensemble.hosts, { sessionTimeoutMs: 40_000 });
  await using contender = await connect(ensemble.hosts, { sessionTimeoutMs: 40_000 });
  const { id } = holder.session;
  await holder.create('/mine', '', { ephemeral: true });
  const hold = await lock(holder, '/lock').acquire();
  let isGranted = false;
  const waiting = lock(contender, '/lock').run(() => (isGranted = true));

  for (const remaining = new Set(ensemble.servers); remaining.size > 0;) {
    const leader = await ensemble.waitForLeader();
    const server = remaining.has(leader) ? leader : [...remaining][0];
    remaining.delete(server);
    expect(await server.stop('SIGTERM')).toBe(0);
    expect(server.output.includes('Transferring leadership')).toBe(server === leader);
    await ensemble.start();
    expect([hold.isHeld, isGranted]).toEqual([true, false]);
  }
  expect((await holder.exists('/mine')).ephemeralOwner).toBe(id);
  await holder.set('/mine', 'still', { guard: hold });
  await hold.release();
  expect(await waiting).toBe(true);
}, 120_000);

test('quorate init rejects a directory that has data, and lets two of three voters form a new ensemble', async () => {
  const { servers } = await startThreeServers();
  const runInit = ({ configPath: config }) =>
    spawnSync(process.execPath, [CLI_PATH, 'init', config], { encoding: 'utf8' });
  await Promise.all(servers.map((server) => server.stop()));
  expect(runInit(servers[0])).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/^quorate: .*already belongs.*\n$/),
  });
  const majority = servers.slice(1);
  for (const server of majority) {
    await rm(join(server.directory, 'quorate'), { recursive: true });
    expect(runInit(server)).toMatchObject({ status: 0, stdout: expect.stringContaining('Seeded') });
    server.start();
  }
  for (const server of majority) await server.waitUntilServing();
  await using client = await connect(majority[0].address);
  expect(await client.create('/new')).toBe('/new');
}, 120_000);

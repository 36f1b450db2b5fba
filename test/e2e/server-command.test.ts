import { spawnSync } from 'node:child_process';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { connect } from 'quorate';
import { expect, onTestFinished, test } from 'vitest';
import { CLI_PATH, startEnsemble } from '../../docs/examples/tour/ensemble.ts';

function runQuorateSync(...args) {
  const { status, stdout, stderr } = spawnSync(process.execPath, [CLI_PATH, ...args], {
    encoding: 'utf8',
    timeout: 30_000,
  });
  return { status, stdout, stderr };
}

async function startTestEnsemble(options) {
  const ensemble = await startEnsemble(options);
  onTestFinished(() => ensemble.close());
  return ensemble;
}

/** Runs a second server on a copy of the configuration of `server`, with `lines` appended. */
async function runVariant(server, ...lines) {
  const file = join(server.directory, 'variant.cfg');
  await writeFile(file, [await readFile(server.configPath, 'utf8'), ...lines].join('\n'));
  return runQuorateSync('server', file);
}

test('SIGTERM, unlike SIGHUP, stops a server with exit code 0, and sessions and ephemerals survive the restart', async () => {
  const ensemble = await startTestEnsemble({ size: 1, settings: 'snapCount=5' });
  const [server] = ensemble.servers;
  await using client = await connect(ensemble.hosts, { sessionTimeoutMs: 40_000 });
  const { id } = client.session;
  await client.create('/mine', '', { ephemeral: true });
  // SIGHUP comes from a logout under nohup, and SIGUSR1 from a log rotator.
  for (const signal of ['SIGHUP', 'SIGUSR1']) server.process.kill(signal);
  expect(await server.getMode()).toBe('standalone');
  expect(await server.stop('SIGTERM')).toBe(0);

  const log = server.output
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(log).toContainEqual(expect.objectContaining({ key: 'snapCount' }));
  expect(log.map(({ msg }) => msg)).toContainEqual(expect.stringMatching(/127\.0\.0\.1.*clientPortAddress/));

  await ensemble.start();
  expect((await client.exists('/mine')).ephemeralOwner).toBe(id);
});

test('SIGTERM also stops a member that has lost its quorum', async () => {
  const { servers } = await startTestEnsemble();
  expect(await Promise.all(servers.slice(1).map((server) => server.stop('SIGTERM')))).toEqual([0, 0]);
  await expect.poll(() => servers[0].getMode()).toBeUndefined();
  expect(await servers[0].stop('SIGTERM')).toBe(0);
});

test('a failed start prints a one-line error, and does not affect the running server', async () => {
  const ensemble = await startTestEnsemble({ size: 1 });
  const [server] = ensemble.servers;
  const matchFailure = (pattern) => expect.objectContaining({ status: 1, stderr: expect.stringMatching(pattern) });
  expect(await runVariant(server, `dataDir=${join(server.directory, 'other')}`)).toEqual(
    matchFailure(new RegExp(`^quorate: Cannot listen on ${server.address}: the port is already in use.*\n$`)),
  );
  expect(await runVariant(server, 'clientPort=0')).toEqual(matchFailure(/^quorate: .*in use.*\n$/));
  expect(await runVariant(server, `dataDir=${server.configPath}`)).toEqual(matchFailure(/^quorate: .*zoo\.cfg.*\n$/));
  expect(await runVariant(server, 'tickTime=soon')).toEqual(
    matchFailure(/^quorate: .*variant\.cfg: tickTime must be.*\n$/),
  );
  expect(runQuorateSync('server', join(server.directory, 'none.cfg'))).toEqual(
    matchFailure(/^quorate: Cannot read .*none\.cfg.*\n$/),
  );
  expect(runQuorateSync('server')).toEqual(matchFailure(/missing required argument 'zoo.cfg'/));

  await using client = await connect(ensemble.hosts);
  expect(await client.create('/fine')).toBe('/fine');
});

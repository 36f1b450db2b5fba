import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { open, writeFile } from 'node:fs/promises';
import { connect as dial } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { connect } from 'quorate';
import { expect, onTestFinished, test } from 'vitest';
import { CLI_PATH } from '../../../../docs/examples/tour/ensemble.ts';
import { allocatePort } from '../../../../docs/examples/tour/ports.ts';
import { AdminServer } from '../../../../src/server/monitoring/admin-server.ts';
import { loadZooCfg } from '../../../../src/server/config/zoo-cfg.ts';
import { createTempDirectory } from '../../../support/temp-directory.ts';
import { startConfiguredServer } from '../start-configured-server.ts';

async function loadConfigWith(...lines) {
  const directory = await createTempDirectory();
  const file = join(directory, 'zoo.cfg');
  const dataDir = directory.replaceAll('\\', '/');
  await writeFile(file, [`dataDir=${dataDir}`, 'clientPort=0', 'admin.serverPort=0', ...lines].join('\n'));
  return loadZooCfg(file);
}

async function scrapeMetrics(server) {
  const { body } = await server.get('/metrics');
  return Object.fromEntries([...body.matchAll(/^([^#\s]+) (\S+)$/gm)].map(([, name, value]) => [name, Number(value)]));
}

test('the metrics count commits, fsyncs and event loop delays, and no response exposes a znode path or data', async () => {
  const server = await startConfiguredServer(await loadConfigWith());
  await using client = await connect(server.address);
  for (const name of ['a', 'b', 'c']) await client.create(`/secret-${name}`, 'secret', { ephemeral: true });
  await client.get('/secret-a');
  const metrics = await scrapeMetrics(server);
  expect(metrics).toMatchObject({
    quorate_serving: 1,
    quorate_leader: 1,
    quorate_commit_latency_seconds_count: 3,
    'quorate_commit_latency_seconds_bucket{le="+Inf"}': 3,
    ephemerals_count: 3,
    num_alive_connections: 1,
  });
  expect(metrics.quorate_fsync_latency_seconds_count).toBeGreaterThanOrEqual(3);
  expect(metrics.quorate_fsync_latency_seconds_sum).toBeGreaterThan(0);
  await expect
    .poll(async () => (await scrapeMetrics(server)).quorate_event_loop_delay_seconds_count)
    .toBeGreaterThan(0);

  const paths = (await server.get('/')).body.trim().split('\n');
  expect(paths).toEqual(expect.arrayContaining(['/metrics', '/livez', '/readyz', '/commands/mntr']));
  for (const path of paths) {
    expect(await server.get(path)).toEqual({ status: 200, body: expect.not.stringContaining('secret') });
  }
  expect(JSON.parse((await server.get('/commands/mntr')).body)).toMatchObject({ ephemerals_count: 3, error: null });
  expect(await server.get('/commands/dump')).toEqual({ status: 404, body: expect.not.stringContaining('dump') });
  expect((await server.get('/metrics', { method: 'POST' })).status).toBe(405);
});

test('a server that is still loading its data is live, is not ready, and can be scraped', async () => {
  let url;
  await using admin = new AdminServer({ info: (fields) => ({ url } = fields) });
  await admin.open((await loadConfigWith()).admin[0]);
  expect((await fetch(`${url}/livez`)).status).toBe(200);
  expect((await fetch(`${url}/readyz`)).status).toBe(503);
  expect(await (await fetch(`${url}/metrics`)).text()).toContain('\nquorate_serving 0\n');
});

test('a connection gets one response, and stalled connections do not block a probe', async () => {
  let url;
  await using admin = new AdminServer({ info: (fields) => ({ url } = fields) });
  await admin.open((await loadConfigWith()).admin[0]);
  const openSocket = () => dial(Number(new URL(url).port), '127.0.0.1').on('error', () => undefined);
  const pipelined = openSocket();
  pipelined.write('GET /livez HTTP/1.1\r\nHost: a\r\n\r\n'.repeat(20));
  expect((await text(pipelined)).match(/200 OK/g)).toHaveLength(1);
  await Promise.all(Array.from({ length: 256 }, () => once(openSocket(), 'connect')));
  expect((await fetch(`${url}/livez`)).status).toBe(200);
});

test.runIf(process.platform === 'linux')(
  'a server whose stdout is on a full disk keeps serving, and stops cleanly',
  async () => {
    const [directory, port] = [await createTempDirectory(), await allocatePort()];
    const file = join(directory, 'zoo.cfg');
    await writeFile(file, `dataDir=${directory}\nclientPort=${port}\nadmin.enableServer=false`);
    await using devFull = await open('/dev/full', 'w');
    const server = spawn(process.execPath, [CLI_PATH, 'server', file], { stdio: ['ignore', devFull.fd, 'ignore'] });
    onTestFinished(() => server.kill('SIGKILL'));
    await (await connect(`127.0.0.1:${port}`, { timeoutMs: 30_000 })).close();
    server.kill();
    expect(await once(server, 'exit')).toEqual([0, null]);
  },
);

test('the admin port binds loopback, and falls back to a free port only if it was not set explicitly', async () => {
  const first = await startConfiguredServer(await loadConfigWith());
  expect(first.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  const explicitPortConfig = await loadConfigWith(`admin.serverPort=${new URL(first.url).port}`);
  await expect(startConfiguredServer(explicitPortConfig)).rejects.toThrow(/in use.*Change admin\.serverPort/);

  const second = await startConfiguredServer({
    ...explicitPortConfig,
    admin: [{ ...explicitPortConfig.admin[0], isDefault: true }],
  });
  expect(second.log).toContainEqual(expect.stringContaining('is in use, so a free port is used'));
  expect(second.url).not.toBe(first.url);
  expect((await second.get('/livez')).status).toBe(200);
});

test('conf and dirs report the configuration and directory sizes, and only whitelisted commands run', async () => {
  const superDigest = 'DigestAuthenticationProvider.superDigest=super:D/InIHSb7yEEbrWz8b9l71RjZJU=';
  const server = await startConfiguredServer(
    await loadConfigWith('4lw.commands.whitelist=conf, dirs', 'tickTime=500', superDigest),
  );
  await (await connect(server.address)).close();
  const conf = await server.sendCommand('conf');
  expect(conf).toContain('tickTime=500\nmaxClientCnxns=60\nminSessionTimeout=1000\nmaxSessionTimeout=10000\n');
  expect(conf).not.toContain('super');
  expect(await server.sendCommand('dirs')).toMatch(/^datadir_size: [1-9]\d*\nlogdir_size: [1-9]\d*\n$/);
  expect(await server.sendCommand('ruok')).toContain('not in the whitelist');
});

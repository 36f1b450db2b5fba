import { once } from 'node:events';
import { createServer } from 'node:net';
import { connect } from 'quorate';
import { expect, onTestFinished, test } from 'vitest';
import { allocatePort } from '../../../docs/examples/tour/ports.ts';
import { startServer, runCli, startCli } from './support.ts';

async function startFakeServer(text) {
  const server = createServer((socket) => socket.on('error', () => {}).on('data', () => text && socket.end(text)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `127.0.0.1:${server.address().port}`;
}

const startFakeMember = (mode, zxid) => startFakeServer(`Zxid: ${zxid}\nMode: ${mode}\nNode count: 5\n`);

async function runStatus(hosts, ...flags) {
  const { code, stdout } = await runCli(['status', '--json', ...flags, String(await Promise.all(hosts))]);
  return { code, ...JSON.parse(stdout) };
}

test('dev runs a three-server ensemble until it is interrupted', async () => {
  const dev = startCli('dev --port 0 --json');
  await dev.waitForOutput('\n');
  const hosts = JSON.parse(dev.getStdout()).servers.split(',');
  {
    await using client = await connect(hosts[0]);
    await client.create('/a', 'shared');
    expect((await client.get('/a')).stat.czxid >> 32n).toBe(1n);
  }
  expect((await runCli(`shell --server ${hosts[2]} get /a`)).stdout).toBe('shared');
  const { code, members } = await runStatus(hosts);
  expect([code, members.map(({ role }) => role).sort()]).toEqual([0, ['follower', 'follower', 'leader']]);
  expect((await dev.kill()).code).toBe(0);
  expect((await runStatus(hosts)).code).toBe(6);
});

test('dev suggests --port 0 when its port is in use', async () => {
  const { server } = await startServer();
  expect(await runCli(`dev --servers 1 --port ${server.address.port}`)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--port 0'),
  });
});

test('status computes the lag behind the leader, including across epochs', async () => {
  const followers = ['0x200000003', '0x100000050', '0x20000000b'].map((zxid) => startFakeMember('follower', zxid));
  const { code, members } = await runStatus([startFakeMember('leader', '0x20000000a'), ...followers]);
  expect([code, members.map(({ lag }) => lag)]).toEqual([0, [0, 7, 10, 0]]);
});

test('status fails if a server is not serving, and reports the cause', async () => {
  const notServing = startFakeServer('This ZooKeeper instance is not currently serving requests\n');
  const { code, members } = await runStatus([
    startFakeMember('leader', '0x1'),
    notServing,
    `127.0.0.1:${await allocatePort()}`,
  ]);
  expect(code).toBe(1);
  expect(members.map(({ problem }) => problem)).toEqual([
    undefined,
    'running, but not serving: no leader',
    expect.any(String),
  ]);
  expect((await runStatus([startFakeServer('')], '--timeout', '20ms')).members[0].problem).toBe(
    'no response within 20 ms',
  );
});

test('status fails if two servers are leaders', async () => {
  expect(await runStatus([startFakeMember('leader', '0x1'), startFakeMember('leader', '0x2')])).toMatchObject({
    code: 1,
    isHealthy: false,
  });
});

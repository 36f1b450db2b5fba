// The backends under test. Each returns a `target` for `connect`, and `takeReadings()` for its server processes.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { redis } from 'quorate/adapters/redis';
import { zab } from 'quorate/adapters/zab';
import { startEnsemble } from '../../../docs/examples/tour/ensemble.ts';
import { startRedis } from '../../support/redis-servers.ts';
import { CPU_PROBE_FLAGS, parseReadings } from './cpu-probe.ts';

const SETTINGS = ['clientPortAddress=127.0.0.1', 'maxClientCnxns=0', 'admin.enableServer=false'];

async function startEmbedded(adapter, cleanUp) {
  const replica = await startReplica(adapter);
  return { target: replica, takeReadings: () => [], close: () => replica.close().finally(cleanUp) };
}

async function takeServerReading(server) {
  server.output = '';
  server.process.kill('SIGUSR2');
  while (parseReadings(server.output).length === 0) {
    if (!server.isRunning) throw new Error(`Server ${server.id} exited:\n${server.output}`);
    await delay(1);
  }
  return parseReadings(server.output)[0];
}

/** If there are observers, clients connect only to them. */
async function startTcpServers(size, observers = 0) {
  const settings = SETTINGS.join('\n');
  const { servers, close } = await startEnsemble({ size, observers, nodeFlags: CPU_PROBE_FLAGS, settings });
  const addresses = servers.slice(-observers).map(({ address }) => address);
  return { target: addresses.join(','), takeReadings: () => Promise.all(servers.map(takeServerReading)), close };
}

export const INTERFACES = {
  memory: () => startEmbedded(memory()),
  async zab() {
    const dataDir = await mkdtemp(join(tmpdir(), 'quorate-bench-'));
    return startEmbedded(zab({ dataDir }), () => rm(dataDir, { recursive: true }));
  },
  async redis() {
    const server = await startRedis();
    process.on('exit', () => server.process.kill('SIGKILL'));
    const client = new Redis({ host: server.host, port: server.port, lazyConnect: true });
    return startEmbedded(redis(client, { fresh: true }), () => server.stop());
  },
  tcp: () => startTcpServers(3),
  five: () => startTcpServers(5),
  observers: () => startTcpServers(5, 2),
  cli: () => startTcpServers(1),
};

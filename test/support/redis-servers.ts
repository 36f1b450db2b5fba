// Real Redis servers on loopback, for the interop tests and the benchmark.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { allocatePort } from '../../docs/examples/tour/ports.ts';

const HOST = '127.0.0.1';
const DURABLE_SETTINGS = { appendonly: 'yes', appendfsync: 'always', save: '""', 'repl-diskless-sync-delay': 0 };

async function waitUntil(description, isSatisfied) {
  for (const deadlineMs = performance.now() + 40_000; !(await isSatisfied()); await sleep(20)) {
    if (performance.now() > deadlineMs) throw new Error(`Timed out waiting until ${description}`);
  }
}

class RedisServer {
  host = HOST;
  port;
  directory;
  process;
  exited;
  #flags;

  constructor(port, directory, flags) {
    this.port = port;
    this.directory = directory;
    this.#flags = flags;
  }

  /** Starts the process on the existing contents of its directory. */
  async start() {
    const child = (this.process = spawn('redis-server', [join(this.directory, 'redis.conf'), ...this.#flags]));
    let output = '';
    child.stdout.on('data', (chunk) => (output += chunk));
    await once(child, 'spawn').catch((cause) => {
      throw new Error('redis-server is required: apt-get install redis-server', { cause });
    });
    this.exited = once(child, 'exit');
    await waitUntil('Redis has started', async () => {
      if (child.exitCode !== null) throw new Error(`redis-server exited:\n${output}`);
      return /Ready to accept|\+monitor/.test(output);
    });
  }

  /** Sends one command on a new connection. */
  async call(...command) {
    const admin = new Redis({ host: HOST, port: this.port, retryStrategy: null, enableReadyCheck: false });
    admin.on('error', () => undefined);
    return admin.call(...command).finally(() => admin.disconnect());
  }

  async kill() {
    this.process.kill('SIGKILL');
    await this.exited;
  }

  async stop() {
    await this.kill();
    await rm(this.directory, { recursive: true, force: true, maxRetries: 5 });
  }

  waitForReplicas(count) {
    const countOnlineReplicas = async () => (await this.call('INFO', 'replication')).match(/state=online/g)?.length;
    return waitUntil(`${count} replicas are online`, async () => (await countOnlineReplicas()) === count);
  }
}

async function launchServer(settings, flags = []) {
  const server = new RedisServer(await allocatePort(), await mkdtemp(join(tmpdir(), 'quorate-redis-')), flags);
  const lines = Object.entries({ bind: HOST, port: server.port, dir: JSON.stringify(server.directory), ...settings });
  await writeFile(join(server.directory, 'redis.conf'), lines.map((line) => `${line.join(' ')}\n`).join(''));
  await server.start();
  return server;
}

const createStopAll = (servers) => () => Promise.all(servers.map((server) => server.stop()));

/** Starts one server, which fsyncs every write unless `settings` override that. */
export function startRedis(settings = {}) {
  return launchServer({ ...DURABLE_SETTINGS, ...settings });
}

/** Starts a primary, one replica and a sentinel. `options` are for `new Redis`. */
export async function startSentinel() {
  const primary = await startRedis();
  const replica = await startRedis({ replicaof: `${HOST} ${primary.port}` });
  await primary.waitForReplicas(1);
  const settings = {
    'sentinel monitor main': `${HOST} ${primary.port} 1`,
    'sentinel down-after-milliseconds main': 2000,
    'sentinel failover-timeout main': 5000,
  };
  const sentinel = await launchServer(settings, ['--sentinel']);
  const isReplicaDiscovered = async () => (await sentinel.call('SENTINEL', 'REPLICAS', 'main')).flat().includes('ok');
  await waitUntil('the sentinel has discovered the replica', isReplicaDiscovered);
  const options = { sentinels: [{ host: HOST, port: sentinel.port }], name: 'main' };
  return { primary, replica, sentinel, options, stop: createStopAll([primary, replica, sentinel]) };
}

/** Starts two primaries, each with half of the slots and one replica. `nodes` are for `new Cluster`. */
export async function startCluster() {
  const busPorts = await Promise.all([0, 1, 2, 3].map(allocatePort));
  const servers = await Promise.all(
    busPorts.map((port) =>
      startRedis({ 'cluster-enabled': 'yes', 'cluster-port': port, 'cluster-node-timeout': 5000 }),
    ),
  );
  const [primaries, replicas] = [servers.slice(0, 2), servers.slice(2)];
  const createClusterCheck = (subcommand, pattern) => async () =>
    (await Promise.all(servers.map((server) => server.call('CLUSTER', subcommand)))).every((info) =>
      pattern.test(info),
    );
  for (const [index, server] of primaries.entries()) {
    await server.call('CLUSTER', 'ADDSLOTSRANGE', index * 8192, index * 8192 + 8191);
  }
  // Nodes with equal config epochs can tie in a takeover, and then never agree on the owner of the slots.
  for (const [index, server] of servers.entries()) await server.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
  for (const [index, server] of servers.entries()) {
    for (let peerIndex = 0; peerIndex < index; peerIndex++)
      await server.call('CLUSTER', 'MEET', HOST, servers[peerIndex].port, busPorts[peerIndex]);
  }
  await waitUntil('the cluster has formed', createClusterCheck('INFO', /cluster_state:ok/));
  for (const [index, server] of primaries.entries()) {
    await replicas[index].call('CLUSTER', 'REPLICATE', await server.call('CLUSTER', 'MYID'));
  }
  await Promise.all(primaries.map((server) => server.waitForReplicas(1)));
  await waitUntil('every node has discovered the replicas', createClusterCheck('NODES', /slave [^]*slave /));
  return {
    primaries,
    replicas,
    nodes: primaries.map(({ host, port }) => ({ host, port })),
    stop: createStopAll(servers),
  };
}

// Real processes contend for one lock on a real Redis, and no fault gives it two valid holders.
import { execFile, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startRedisReplica } from '../../adapters/redis/fixture.ts';
import { startSentinel } from '../../support/redis-servers.ts';
import { PeerProxy } from '../../e2e/torture/peer-proxy.ts';
import { createTestClient, startTestRedis } from './clients.ts';

vi.setConfig({ testTimeout: 120_000 });

const LOCK_HOLDER_SCRIPT = fileURLToPath(new URL('lock-holder.ts', import.meta.url));
const DEFAULT_OPTIONS = { maxSessionTimeoutMs: 4000 };
const getAddress = ({ host, port }) => ({ host, port });

/** The processes of one test, and each term: an interval in which one of them held the lock. */
class LockContention {
  options;
  #terms = [];

  constructor(options) {
    this.options = { ...DEFAULT_OPTIONS, ...options };
  }

  start(server, isIdle = false) {
    const settings = JSON.stringify({ server, options: this.options, isIdle });
    const child = spawn(process.execPath, [LOCK_HOLDER_SCRIPT, settings], { stdio: ['pipe', 'pipe', 'inherit'] });
    onTestFinished(() => void child.kill('SIGKILL'));
    const worker = { child };
    createInterface(child.stdout).on('line', (line) => {
      const { token, atMs, ...statusUpdate } = JSON.parse(line);
      if (token === undefined) return Object.assign(worker, statusUpdate);
      if (worker.term?.token !== BigInt(token))
        this.#terms.push((worker.term = { token: BigInt(token), fromMs: atMs }));
      worker.term.toMs = atMs;
    });
    return worker;
  }

  async startHolder(server) {
    const holder = this.start(server);
    await expect.poll(() => holder.term).toBeDefined();
    return holder;
  }

  async startWaiters(server) {
    const waiters = [this.start(server), this.start(server)];
    await expect.poll(() => waiters.every(({ isConnected }) => isConnected)).toBe(true);
    return waiters;
  }

  /** Injects the fault, and waits until the lock has been granted again and held for 500 ms. */
  async injectFaultAndRecover(injectFault) {
    const previousTermCount = this.#terms.length;
    await injectFault();
    const isHeldAgain = () => this.#terms.slice(previousTermCount).some(({ fromMs, toMs }) => toMs - fromMs > 500);
    await expect.poll(isHeldAgain, { timeout: 60_000 }).toBe(true);
  }

  get violations() {
    const terms = this.#terms.toSorted((a, b) => a.fromMs - b.fromMs);
    return terms
      .slice(1)
      .flatMap((term, index) => [
        ...(term.fromMs <= terms[index].toMs ? ['two holders'] : []),
        ...(term.token <= terms[index].token ? ['a fencing token that did not increase'] : []),
      ]);
  }
}

/** Creates a proxy to `server` that can be stalled, so that a holder behind it can't detect a fault. */
async function createStallableRoute(server) {
  const proxy = new PeerProxy();
  onTestFinished(() => proxy.close());
  const [host, port] = (await proxy.addRoute('holder', 'redis', server.port)).split(':');
  const stall = () => {
    proxy.setFault('holder', 'redis', 'stall');
    proxy.setFault('redis', 'holder', 'stall');
  };
  return { address: { host, port: Number(port) }, stall };
}

test.each([
  ['SIGKILL', 'a client', 'following'],
  ['SIGKILL', 'the lease holder', 'leading'],
  ['SIGSTOP', 'the lease holder', 'leading'],
])('after %s of %s, another process acquires the lock', async (signal, _target, status) => {
  const server = getAddress(await startTestRedis());
  const contention = new LockContention();
  if (status === 'following') {
    const idleProcess = contention.start(server, true);
    await expect.poll(() => idleProcess.status).toBe('leading');
  }
  const holder = await contention.startHolder(server);
  const waiters = await contention.startWaiters(server);
  expect(holder.status).toBe(status);
  await contention.injectFaultAndRecover(() => holder.child.kill(signal));
  if (signal === 'SIGSTOP') {
    holder.child.kill('SIGCONT');
    await contention.injectFaultAndRecover(() => waiters.forEach(({ child }) => child.kill('SIGKILL')));
  }
  expect(contention.violations).toEqual([]);
});

test('a restart of Redis preserves mutual exclusion', async () => {
  const server = await startTestRedis();
  const contention = new LockContention();
  await contention.startHolder(getAddress(server));
  await contention.startWaiters(getAddress(server));
  await contention.injectFaultAndRecover(() => server.kill().then(() => server.start()));
  expect(contention.violations).toEqual([]);
});

test.each([
  ['preserves mutual exclusion among running processes', {}, 'before', false],
  ['preserves mutual exclusion among new processes', {}, 'after', false],
  [
    'violates mutual exclusion if the recovery delay is skipped',
    { fresh: true, maxSessionTimeoutMs: 10_000 },
    'before',
    true,
  ],
])('FLUSHALL while the holder is partitioned %s', async (_title, options, waiterStart, isUnsafe) => {
  const server = await startTestRedis();
  const route = await createStallableRoute(server);
  const contention = new LockContention(options);
  await contention.startHolder(route.address);
  if (waiterStart === 'before') await contention.startWaiters(getAddress(server));
  await contention.injectFaultAndRecover(async () => {
    route.stall();
    await server.call('FLUSHALL');
    if (waiterStart === 'after') await contention.startWaiters(getAddress(server));
  });
  expect(contention.violations).toEqual(isUnsafe ? ['two holders'] : []);
});

test.each(['is killed', 'keeps serving the holder'])(
  'a Sentinel failover whose old primary %s preserves mutual exclusion, and loses no write',
  async (scenario) => {
    const { primary, replica, sentinel, options, stop } = await startSentinel();
    onTestFinished(stop);
    const contention = new LockContention({ replicas: 1 });
    await contention.startHolder(scenario === 'is killed' ? options : getAddress(primary));
    await contention.startWaiters(options);
    const { client } = await startRedisReplica(createTestClient({}, options), { ...contention.options, fresh: false });
    await client.create('/kept');
    await contention.injectFaultAndRecover(async () => {
      await (scenario === 'is killed' ? primary.kill() : sentinel.call('SENTINEL', 'FAILOVER', 'main'));
      await expect.poll(() => replica.call('INFO', 'replication')).toContain('role:master');
      await startTestRedis({ replicaof: `${replica.host} ${replica.port}` });
    });
    expect(contention.violations).toEqual([]);
    await expect.poll(() => client.exists('/kept')).toBeDefined();
  },
);

test('a closed client keeps no process alive, and the adapter prints nothing', async () => {
  const program = `
    import { Redis } from 'ioredis';
    import { connect } from 'quorate';
    import { redis } from 'quorate/adapters/redis';
    const ioredis = new Redis(${JSON.stringify(getAddress(await startTestRedis()))});
    await (await connect(redis(ioredis, { fresh: true }))).close();
    await ioredis.quit();`;
  const exit = promisify(execFile)(process.execPath, ['--input-type=module', '--eval', program], { timeout: 30_000 });
  expect(await exit).toEqual({ stdout: '', stderr: '' });
});

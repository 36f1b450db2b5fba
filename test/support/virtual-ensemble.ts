import { startReplica } from 'quorate';
import { inProcess, zab } from 'quorate/adapters/zab';
import { seededRandom, VirtualClock } from 'quorate/testing';
import { NEVER } from 'rxjs';
import { onTestFinished } from 'vitest';
import { connectWithInterceptor } from '../../src/client/connect.ts';
import { InProcessConnection } from '../../src/client/connection/in-process-connection.ts';
import { FaultProxy } from '../../src/testing/fault-proxy.ts';
import { SimulatedDisk } from '../simulation/simulated-disk.ts';
import { SESSION_TIMEOUT_MS } from './cluster.ts';

export const MEMBERS = { 1: 'a', 2: 'b', 3: 'c' };
const IDS = [1, 2, 3];

/** Returns a simulated disk with a fixed latency of 1 ms. Pass its `mounted` property as the `disk` option of `zab`. */
export function createVirtualDisk(clock) {
  const disk = new SimulatedDisk({ nowMs: 0, randomFloat: () => 0, randomBoolean: () => false, countFault() {} });
  const runAfter = (_delayMs, task) => new Promise((resolve) => clock.after(1, resolve)).then(task);
  return Object.assign(disk, { mounted: disk.mount({ isAlive: true, runAfter }) });
}

/** Starts three ZAB servers in virtual time. Clients survive server restarts. Each method advances time until it completes. */
export async function startVirtualEnsemble() {
  const clock = new VirtualClock();
  const runtime = { clock, random: seededRandom(1) };
  const transport = inProcess();
  const disks = Object.fromEntries(IDS.map((id) => [id, createVirtualDisk(clock).mounted]));
  const [replicas, proxies] = [{}, new Map()];
  const run = (promise) => clock.until(promise);
  const startServer = async (id) => {
    const adapter = zab({ id, members: MEMBERS, dataDir: '/data', disk: disks[id], transport });
    replicas[id] = await startReplica(adapter, { runtime });
  };
  const ensemble = {
    clock,
    run,
    replicas,
    start: (ids = IDS) => run(Promise.all(ids.map(startServer))),
    stop: (ids = IDS) => run(Promise.all(ids.map((id) => replicas[id].close()))),
    /** Replaces the disks of the stopped servers with empty ones. */
    wipeDisks: () => IDS.forEach((id) => (disks[id] = createVirtualDisk(clock).mounted)),
    /** Waits for a leader, and returns the server ids with the leader's first. */
    async getIdsLeaderFirst() {
      const isLeading = (id) => replicas[id].status === 'leading';
      while (!IDS.some(isLeading)) await clock.advance(10);
      return IDS.toSorted((a, b) => isLeading(b) - isLeading(a));
    },
    /** Connects a client that uses only the servers in `ids`. */
    async connect(ids = IDS) {
      const proxy = new FaultProxy(clock, () => 1);
      const endpoints = ids.map((id) =>
        proxy.wrapEndpoint({ name: `server ${id}`, open: (...args) => new InProcessConnection(replicas[id], ...args) }),
      );
      const interceptTarget = (target) => ({ ...target, endpoints, lifetime$: NEVER });
      const client = await run(
        connectWithInterceptor(interceptTarget, replicas[ids[0]], { sessionTimeoutMs: SESSION_TIMEOUT_MS }),
      );
      proxies.set(client, proxy);
      return client;
    },
    /** Blocks all traffic between `client` and the servers, without closing its connection. */
    partition: (client) => proxies.get(client).setFault('blocked'),
  };
  onTestFinished(() =>
    run(Promise.all([...proxies.keys()].map((client) => client.close()))).then(() => ensemble.stop()),
  );
  await ensemble.start();
  return ensemble;
}

import { connect as dial } from 'node:net';
import { text } from 'node:stream/consumers';
import { connect } from 'quorate';
import { lock } from 'quorate/recipes';
import { expect, onTestFinished, test } from 'vitest';
import { recordEmissions } from '../support/observe.ts';
import { PeerProxy } from '../e2e/torture/peer-proxy.ts';
import { allocatePort } from '../../docs/examples/tour/ports.ts';
import { startApacheZooKeeper } from './apache-zookeeper.ts';

const SESSION_TIMEOUT_MS = 6000;
const IDS = [1, 2, 3];

/** Quorum traffic passes through `proxy`. With this syncLimit, a partitioned follower keeps serving past the session timeout. */
async function startEnsemble(proxy) {
  const ports = [];
  while (ports.length < 9) ports.push(await allocatePort());
  const getPort = (id, kind) => ports[3 * kind + id - 1];
  const startServer = async (id) => {
    const overrides = { tickTime: 1000, initLimit: 30, syncLimit: 60, clientPort: getPort(id, 2) };
    for (const other of IDS) {
      const quorum = other === id ? `127.0.0.1:${getPort(id, 0)}` : await proxy.addRoute(id, other, getPort(other, 0));
      overrides[`server.${other}`] = `${quorum}:${getPort(other, 1)}`;
    }
    const { targets, stop } = await startApacheZooKeeper({ id, overrides });
    onTestFinished(stop);
    const status = await text(dial(overrides.clientPort, '127.0.0.1').end('srvr'));
    return { id, target: targets[0], isLeader: status.includes('Mode: leader') };
  };
  const started = await Promise.allSettled(IDS.map(startServer));
  return Promise.all(started.map(({ value, reason }) => value ?? Promise.reject(reason)));
}

test('a holder whose follower is partitioned just after a renewal loses its hold before the next contender acquires', async () => {
  const proxy = new PeerProxy();
  onTestFinished(() => proxy.close());
  const servers = await startEnsemble(proxy);
  const [leader, follower] = [true, false].map((expected) => servers.find(({ isLeader }) => isLeader === expected));
  const holder = await connect(follower.target, { sessionTimeoutMs: SESSION_TIMEOUT_MS });
  const otherClient = await connect(follower.target, { sessionTimeoutMs: 10 * SESSION_TIMEOUT_MS });
  const contender = await connect(leader.target, { sessionTimeoutMs: 10 * SESSION_TIMEOUT_MS });
  onTestFinished(() => Promise.all([holder, otherClient, contender].map((client) => client.close())));
  const held = await lock(holder, '/lock').acquire();
  const states = recordEmissions(otherClient.state$);
  const granted = lock(contender, '/lock').run((next) => ({ wasHeld: held.isHeld, token: next.token }));

  // After one session timeout, the lease depends on renewals and not on the handshake. Each write is a renewal.
  for (const endMs = performance.now() + SESSION_TIMEOUT_MS; performance.now() < endMs;)
    await holder.set('/', '', { guard: held });
  proxy.setFault(follower.id, leader.id, 'stall');
  proxy.setFault(leader.id, follower.id, 'stall');
  expect(held.isHeld).toBe(true);

  const { wasHeld, token } = await granted;
  expect([wasHeld, token > held.token]).toEqual([false, true]);
  // The follower still responds and still has the holder's znode, so only the lease can have ended the hold.
  expect(await otherClient.exists(held.path)).toBeDefined();
  expect(states.values).toEqual(['connected']);
  proxy.heal();
}, 120_000);

// redlock (the `peer`) and our lock, each on one Redis that syncs every write before it responds.
import { Redis } from 'ioredis';
import { connect } from 'quorate';
import { redis } from 'quorate/adapters/redis';
import Redlock from 'redlock';
import { startRedis } from '../support/redis-servers.ts';
import { measureCallRate } from './measurements.ts';
import { measureLockRate } from './locks.ts';

const CLIENTS = 16;
const LOCK_MS = 10_000;

/** Each client has a connection of its own, so that Redis can sync the writes of several at once. */
async function openRedlock({ host, port }) {
  const locks = Array.from({ length: CLIENTS }, () => new Redlock([new Redis({ host, port })]));
  const cycle = async (index) => (await locks[index].acquire([`lock${index}`], LOCK_MS)).release();
  return {
    measureRate: (count, seconds) => measureCallRate(count, seconds, cycle),
    close: () => Promise.all(locks.map((each) => each.quit())),
  };
}

/** The clients are sessions of one replica. */
async function openQuorate({ host, port }) {
  const adapter = redis(new Redis({ host, port, lazyConnect: true }), { fresh: true });
  const clients = await Promise.all(Array.from({ length: CLIENTS }, () => connect(adapter)));
  return {
    measureRate: (count, seconds) => measureLockRate(clients.slice(0, count), '/bench', count, seconds),
    close: () => Promise.all(clients.map((client) => client.close())),
  };
}

export async function* measure(kind, { seconds, warmUp }) {
  const server = await startRedis();
  try {
    const { measureRate, close } = await (kind === 'peer' ? openRedlock : openQuorate)(server);
    await measureRate(CLIENTS, warmUp / 2);
    await measureRate(1, warmUp / 2);
    yield { name: 'Lock and release, one client', value: await measureRate(1, seconds), unit: '/s', target: 1 };
    yield { name: '16 clients on 16 locks', value: await measureRate(CLIENTS, seconds), unit: '/s', target: 1 };
    await close();
  } finally {
    await server.stop();
  }
}

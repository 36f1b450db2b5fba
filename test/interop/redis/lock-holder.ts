// A child process for processes.test.ts. It holds the lock until it is lost, and reports each time at which it was valid.
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { connect, startReplica } from 'quorate';
import { redis } from 'quorate/adapters/redis';
import { lock } from 'quorate/recipes';

const { server, options, isIdle } = JSON.parse(process.argv[2]);
const sendToParent = (message) => console.log(JSON.stringify(message));
process.stdin.on('end', () => process.exit()).resume();

const replica = await startReplica(redis(new Redis({ ...server, lazyConnect: true }), options));
replica.status$.subscribe((status) => sendToParent({ status }));
const client = await connect(replica, { timeoutMs: 60_000 });
sendToParent({ isConnected: true });
while (!isIdle) {
  const held = await lock(client, '/lock')
    .acquire()
    .catch(() => sleep(10));
  for (;;) {
    // Read before `isHeld`, from a monotonic clock that all processes on the machine share.
    const atMs = Number(process.hrtime.bigint()) / 1e6;
    if (!held?.isHeld) break;
    sendToParent({ token: String(held.token), atMs });
    await sleep(20);
  }
}

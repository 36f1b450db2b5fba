// The child process of real-time-faults.test.ts. It acquires one hold of each kind with the built package, pauses, and
// prints the state of the holds when it resumes.
import { readSync } from 'node:fs';
import { connect } from 'quorate';
import { election, multiLock, readWriteLock, semaphore } from 'quorate/recipes';

const [pauseMethod, target] = process.argv.slice(2);
const client = await connect(target, { sessionTimeoutMs: 2000 });

await election(client, '/leader').run(async (term) => {
  const otherHolds = await Promise.all([
    multiLock(client, ['/a', '/b']).acquire(),
    readWriteLock(client, '/index').read.acquire(),
    semaphore(client, '/permits', { size: 2 }).acquire(),
  ]);
  const holds = [term, ...otherHolds];
  console.log(String(term.token));
  if (pauseMethod === 'SIGSTOP') process.kill(process.pid, 'SIGSTOP');
  else readSync(0, Buffer.alloc(1));
  console.log(holds.map(({ isHeld }) => isHeld).join());
  for (const guard of holds) console.log(await client.set('/', 'stale', { guard }).catch(({ code }) => code));
  await client.close();
});

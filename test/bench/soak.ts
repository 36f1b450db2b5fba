// Three servers under a constant churn of sessions, watches and locks. Fails if memory, sockets or disk usage keep growing.
import { readdir, stat } from 'node:fs/promises';
import { connect as connectSocket, createServer } from 'node:net';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { Command } from 'commander';
import { connect } from 'quorate';
import { lock } from 'quorate/recipes';
import { firstValueFrom, take, lastValueFrom } from 'rxjs';
import { measureLiveMib } from './heap-probe.ts';
import { createKeys, runLoad, withEnsemble, measureServerLiveMib } from './servers.ts';

const SAMPLES = 30;
/** The allowed ratio of the peak in the run's last third to that in the middle third, when caches and logs are already full. */
const ALLOWED_GROWTH = 1.15;

const { minutes } = new Command('npm run soak --')
  .option('--minutes <minutes>', 'duration of the run', Number, 15)
  .parse()
  .opts();
const counts = { sessions: 0, expiries: 0, watches: 0, locks: 0, writes: 0 };

/** Every path is new, so that any state leaked per path accumulates. */
async function useWatchesAndLocks(client) {
  const path = await client.create('/soak/own/n-', '', { sequential: true, ephemeral: true, parents: true });
  const changed = lastValueFrom(client.watchData(path).pipe(take(2)));
  await firstValueFrom(client.watchData(path));
  await client.set(path, 'changed');
  await Promise.all([changed, firstValueFrom(client.watchTree(path)), firstValueFrom(client.watchData(`${path}-no`))]);
  counts.watches += 4;
  for (const name of ['shared', path.slice(-10)]) await lock(client, `/soak/locks/${name}`).run(() => counts.locks++);
  return path;
}

async function runShortSession({ hosts }) {
  const client = await connect(hosts);
  const path = await useWatchesAndLocks(client);
  // Not unsubscribed: the server must remove the watch when the session closes.
  client.watchChildren(`${path}-never`).subscribe();
  await client.close();
  counts.sessions++;
}

/** A client that is permanently disconnected while it holds a lock, so that its session has to expire. */
async function runAbandonedSession({ servers }, contender) {
  const sockets = [];
  const proxy = createServer((downstream) => {
    const upstream = connectSocket(servers[counts.expiries % servers.length].port, '127.0.0.1');
    sockets.push(...[downstream, upstream].map((socket) => socket.on('error', () => undefined)));
    downstream.pipe(upstream).pipe(downstream);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  const client = await connect(`127.0.0.1:${proxy.address().port}`, { sessionTimeoutMs: 4000 });
  const path = `/soak/locks/abandoned-${client.session.id}`;
  await lock(client, path).acquire();
  client.events(path, { recursive: true }).subscribe();
  proxy.close();
  for (const socket of sockets) socket.destroy();
  await lock(contender, path).run(() => counts.expiries++);
  await client.close();
}

async function measureDiskMib(directory) {
  const names = await readdir(directory, { recursive: true });
  // A file may be purged between readdir and stat.
  const sizes = await Promise.all(
    names.map(async (name) => (await stat(join(directory, name)).catch(() => {}))?.size ?? 0),
  );
  return sizes.reduce((sum, size) => sum + size) / 2 ** 20;
}

/** The minimum over one second, which excludes short-lived connections and includes leaked descriptors. */
async function countOpenFiles({ process: { pid } }) {
  const counts = [];
  for (; counts.length < 20; await delay(50)) counts.push((await readdir(`/proc/${pid}/fd`)).length);
  return Math.min(...counts);
}

async function takeSample({ servers }) {
  const getMaximum = async (measure) => Math.max(...(await Promise.all(servers.map(measure))));
  return {
    'server MiB': await getMaximum(measureServerLiveMib),
    'client MiB': measureLiveMib(),
    'disk MiB': await getMaximum(({ directory }) => measureDiskMib(directory)),
    'open files': await getMaximum(countOpenFiles),
  };
}

async function* runSoak(ensemble) {
  let isFinished = false;
  const repeat = async (pauseMs, task) => {
    for (; !isFinished; await delay(pauseMs)) await task();
  };
  const longLivedClient = await connect(ensemble.hosts);
  await createKeys(ensemble, '/b', 10_000);
  const writes = { mode: 'mix:0', connections: 3, window: 16, keys: 10_000, seconds: 1, parent: '/b' };
  const churn = Promise.all([
    ...Array.from({ length: 4 }, () => repeat(50, () => runShortSession(ensemble))),
    ...Array.from({ length: 10 }, () => repeat(0, () => runAbandonedSession(ensemble, longLivedClient))),
    repeat(20, async () => longLivedClient.delete(await useWatchesAndLocks(longLivedClient))),
    repeat(2000, async () => (counts.writes += (await runLoad(ensemble, writes)).ops_per_s)),
  ]);
  for (let count = 0; count < SAMPLES; count++) {
    await Promise.race([churn, delay((minutes * 60_000) / SAMPLES)]);
    yield await takeSample(ensemble);
  }
  isFinished = true;
  await churn;
  await longLivedClient.close();
}

const samples = [];
for await (const sample of withEnsemble('quorate', {}, runSoak)) {
  console.log(
    samples.push(sample),
    JSON.stringify(sample, (_, value) => (value.toFixed ? +value.toFixed(1) : value)),
  );
}
console.log(counts);
for (const name of Object.keys(samples[0])) {
  const getThird = (index) =>
    samples.slice((index * SAMPLES) / 3, ((index + 1) * SAMPLES) / 3).map((each) => each[name]);
  const [middle, last] = [Math.max(...getThird(1)), Math.max(...getThird(2))];
  const isFlat = last <= middle * ALLOWED_GROWTH;
  console.log(`${name}: ${middle.toFixed(1)}, then ${last.toFixed(1)}: ${isFlat ? 'flat' : 'GROWING'}`);
  if (!isFlat) process.exitCode = 1;
}

// Curator on three ZooKeeper servers, and our recipes on three of ours.
import { connect } from 'quorate';
import { measureReleaseTimesMs } from './config-fanout.ts';
import { getMedian } from './measurements.ts';
import { measureLockRate } from './locks.ts';
import { measureBacklogRate, measureQueueRate } from './queue.ts';
import { buildClassPath, withEnsemble, getPeerSourcePath, execFileAsync } from './servers.ts';

/** In the order that both sides measure them, with their targets. */
const COMPARED_ROWS = [
  ['Lock and release, one client', 1.5],
  ['16 clients on one lock', 2],
  ['16 clients on 16 locks', 3],
  ['A queue of 10,000 jobs', 30],
];
// The times that CuratorLoad.java uses.
const [WARM_UP_SECONDS, SECONDS] = [15, 5];

const createComparedRows = (rates) =>
  COMPARED_ROWS.map(([name, target], index) => ({ name, value: rates[index], unit: '/s', target }));

async function* measureCurator({ hosts }) {
  const jars = buildClassPath('curator-client', 'curator-framework', 'curator-recipes', 'guava');
  const { stdout } = await execFileAsync('java', ['-cp', jars, getPeerSourcePath('CuratorLoad.java'), hosts]);
  yield* createComparedRows(stdout.match(/\d+$/gm).map(Number));
}

async function* measureQuorate(ensemble) {
  const clients = await Promise.all(Array.from({ length: 16 }, () => connect(ensemble.hosts)));
  const queueClients = clients.slice(0, 5);
  await measureLockRate(clients, '/bench', 16, WARM_UP_SECONDS);
  await measureQueueRate(queueClients, '/bench/warm', 10_000);
  yield* createComparedRows([
    await measureLockRate(clients.slice(0, 1), '/bench', 1, SECONDS),
    await measureLockRate(clients, '/bench', 1, SECONDS),
    await measureLockRate(clients, '/bench', 16, SECONDS),
    await measureQueueRate(queueClients, '/bench/jobs', 10_000),
  ]);
  yield {
    name: 'A queue of 100,000 jobs',
    value: await measureQueueRate(queueClients, '/bench/more', 100_000),
    unit: '/s',
  };
  for (const backlog of [10_000, 200_000]) {
    const name = `Consuming 10,000 jobs from ${backlog.toLocaleString('en')}`;
    yield { name, value: await measureBacklogRate(queueClients, `/bench/${backlog}`, 10_000, backlog), unit: '/s' };
  }
  await Promise.all(clients.map((client) => client.close()));
  const timesMs = await measureReleaseTimesMs(ensemble, 1000, 10);
  yield { name: 'A config release to 1,000 sessions, median', value: getMedian(timesMs), unit: 'ms' };
  yield { name: 'A config release to 1,000 sessions, worst of 10', value: Math.max(...timesMs), unit: 'ms' };
}

export function measure(kind, options) {
  return withEnsemble(kind, options, kind === 'peer' ? measureCurator : measureQuorate);
}

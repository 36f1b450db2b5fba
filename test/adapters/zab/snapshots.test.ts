import { expect, test } from 'vitest';
import { SimulatedCluster, SILENCE_TIMEOUT_MS } from '../../simulation/simulated-cluster.ts';

const listFiles = (server, kind) => [...server.disk.files.keys()].filter((path) => path.includes(kind));
const countLogMessages = (cluster, text) => cluster.simulation.trace.filter((line) => line.includes(text)).length;
const createNames = (prefix, count) => Array.from({ length: count }, (_, index) => `${prefix}-${index}`);

test.each(['write', 'rename'])(
  'a snapshot whose %s fails is discarded, and the next one purges the log',
  async (failingStep) => {
    const cluster = new SimulatedCluster({ voters: 1, options: { snapshotAfterBytes: 2048, retainSnapshots: 1 } });
    const [server] = await cluster.waitForConvergence();
    server.failDiskStep(({ kind, path }) => kind === failingStep && /saving|snapshot/.test(path));
    for (let index = 0; countLogMessages(cluster, 'Cannot save a snapshot') === 0; index++)
      await cluster.write(server, `a${index}`);
    expect(listFiles(server, 'saving')).toEqual([]);
    for (const name of createNames('b', 100)) await cluster.write(server, name);
    expect(listFiles(server, 'log-00000000-00000001')).toEqual([]);
    server.cutPower();
    await cluster.waitForConvergence();
    expect(server.sink.names.at(-1)).toBe('b-99');
  },
);

/** Starts a snapshot transfer to a follower whose disk has a latency of `latencyMs`. */
async function startSlowTransfer(latencyMs) {
  const cluster = new SimulatedCluster({
    options: { snapshotAfterBytes: 4096, retainSnapshots: 1 },
    limits: { windowBytes: 500 },
  });
  const [leader, slow] = await cluster.waitForConvergence();
  await cluster.write(leader, ...createNames('old', 1500));
  await cluster.simulation.run(SILENCE_TIMEOUT_MS);
  slow.corruptDisk((disk) => disk.flipBit('/data/quorate/state', 20));
  slow.disk.latencyMs = latencyMs;
  slow.start();
  await cluster.simulation.waitUntil('the transfer begins', () => countLogMessages(cluster, 'Sending a snapshot') > 0);
  return { cluster, leader, slow };
}

test('the log after a snapshot that is being transferred is retained through several purges', async () => {
  const { cluster, leader, slow } = await startSlowTransfer(60);
  for (let round = 0; round < 5; round++) {
    await cluster.write(leader, ...createNames(`r${round}`, 100));
    await cluster.simulation.run(100);
  }
  expect(slow.isServing).toBe(false);
  await cluster.waitForConvergence();
  expect(countLogMessages(cluster, 'Sending a snapshot')).toBe(1);
});

test('a follower that cannot keep up does not make the log grow without bound', async () => {
  const { cluster, leader } = await startSlowTransfer(200);
  let maxSegmentCount = 0;
  for (let round = 0; round < 300; round++) {
    // The sink drops the padding, so each round fills a segment and the snapshot stays near 20 KB.
    leader.sink.append(`p${round}`.padEnd(1024));
    await cluster.write(leader, `r${round}`);
    maxSegmentCount = Math.max(maxSegmentCount, listFiles(leader, 'log-').length);
  }
  // Eight such snapshots are 160 segments, and up to two intervals of 32 are always retained.
  expect(maxSegmentCount).toBeGreaterThan(128);
  expect(maxSegmentCount).toBeLessThan(240);
});

import { expect, test } from 'vitest';
import { SimulatedCluster } from '../../../simulation/simulated-cluster.ts';

test('a leader whose sink has failed sends no snapshot of it during the leadership transfer', async () => {
  const cluster = new SimulatedCluster({ options: { silenceTimeoutMs: 4000 } });
  const [oldLeader, paused, wiped] = await cluster.waitForConvergence();
  for (let batch = 0; batch < 20; batch++) {
    await cluster.write(oldLeader, ...Array.from({ length: 40 }, (_, index) => `${batch}-${index}`));
  }
  await cluster.waitForConvergence();
  wiped.kill();
  wiped.corruptDisk((disk) => disk.wipe());

  // Mimics a replica that cannot apply a batch: it keeps its previous state and closes the log.
  oldLeader.sink.onBatch = () => {
    paused.pause(2000);
    oldLeader.process.schedule(0, () => void oldLeader.close());
    wiped.start();
  };
  oldLeader.sink.append('too new');
  await cluster.simulation.waitUntil('the leader has closed', () => !oldLeader.isUp);
  await cluster.waitForConvergence();
  expect(wiped.sink.names.at(-1)).toBe('too new');
});

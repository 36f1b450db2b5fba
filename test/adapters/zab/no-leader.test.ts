import { connect, startReplica } from 'quorate';
import { inProcess, zab } from 'quorate/adapters/zab';
import { seededRandom, VirtualClock } from 'quorate/testing';
import { expect, test } from 'vitest';
import { MEMBERS, createVirtualDisk, startVirtualEnsemble } from '../../support/virtual-ensemble.ts';

test('connect reports that a new ensemble needs every voter, when only a majority is running', async () => {
  const clock = new VirtualClock();
  const runtime = { clock, random: seededRandom(1) };
  const shared = { members: MEMBERS, dataDir: '/data', transport: inProcess() };
  const start = (id) => startReplica(zab({ ...shared, id, disk: createVirtualDisk(clock).mounted }), { runtime });
  const replicas = await clock.until(Promise.all([1, 2].map(start)));
  await expect(clock.until(connect(replicas[0]))).rejects.toThrow('needs every voter to bootstrap');
  await clock.until(Promise.all(replicas.map((replica) => replica.close())));
});

test('connect reports that a bootstrapped ensemble needs a majority, and succeeds once there is one', async () => {
  const ensemble = await startVirtualEnsemble();
  await ensemble.connect();
  await ensemble.stop([2, 3]);
  await ensemble.clock.advance(1000);
  await expect(ensemble.connect([1])).rejects.toThrow('needs a majority of voters');
  await ensemble.start([2]);
  await expect(ensemble.connect([1])).resolves.toBeDefined();
});

import { connect, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { inProcess, zab } from 'quorate/adapters/zab';
import { lock, uniqueIds } from 'quorate/recipes';
import { VirtualClock } from 'quorate/testing';
import { expect, test } from 'vitest';
import { createTemporaryZab } from '../../../adapters/zab/temporary.ts';
import { createVirtualDisk, startVirtualEnsemble } from '../../support/virtual-ensemble.ts';

// Virtual time. It is ample for a few round trips, and far below the delay of a first hold.
const NO_DELAY_MS = 200;

test.each([0, 500, 1000, 1500, 2000])(
  'after a wipe of every voter and %i ms of downtime, holds do not overlap, and tokens and ids increase',
  async (downtimeMs) => {
    const ensemble = await startVirtualEnsemble();
    const { clock, run } = ensemble;
    const holder = await ensemble.connect();
    const ids = uniqueIds(holder, '/ids', { blockSize: 1 });
    const oldId = await run(ids.next());
    const oldHold = await run(lock(holder, '/lock').acquire());
    await ensemble.stop();
    ensemble.wipeDisks();
    await clock.advance(downtimeMs);
    await ensemble.start();
    const contender = await ensemble.connect();
    const acquireAndCheck = async () => [await lock(contender, '/lock').acquire(), oldHold.isHeld];
    const [newHold, wasOldHoldValid] = await run(acquireAndCheck());
    expect(wasOldHoldValid).toBe(false);
    expect(newHold.token).toBeGreaterThan(oldHold.token);
    expect(await run(ids.next())).toBe(oldId + 1n);
  },
);

test('only the first holds of a new ensemble wait, and they can time out', async () => {
  const ensemble = await startVirtualEnsemble();
  const { clock } = ensemble;
  for (const id of [1, 2, 3]) {
    const client = await ensemble.connect([id]);
    await clock.until(client.create(`/lock-${id}`), NO_DELAY_MS);
    const acquirePromise = lock(client, `/lock-${id}`).acquire({ timeoutMs: NO_DELAY_MS });
    await expect(clock.until(acquirePromise)).rejects.toMatchObject({ code: 'TIMEOUT' });
  }
  await clock.advance(2000);
  await clock.until(lock(await ensemble.connect(), '/lock-1').acquire(), NO_DELAY_MS);
  await ensemble.stop();
  await ensemble.start();
  expect((await clock.until(lock(await ensemble.connect(), '/lock-2').acquire(), NO_DELAY_MS)).isHeld).toBe(true);
});

const createZabOptions = (clock) => ({
  id: 1,
  members: { 1: 'a' },
  dataDir: '/data',
  disk: createVirtualDisk(clock).mounted,
  transport: inProcess(),
});

/** Returns how long the first lock of a new client of `adapter` takes, in virtual time. */
async function measureFirstLockMs(clock, adapter, writeCount = 0) {
  const replica = await clock.until(startReplica(adapter, { runtime: { clock } }));
  const client = await clock.until(connect(replica));
  const startMs = clock.monotonicMs();
  await clock.until(lock(client, '/lock').run(() => {}));
  const elapsedMs = clock.monotonicMs() - startMs;
  for (let index = 0; index < writeCount; index++) await clock.until(client.set('/', 'x'.repeat(1000)));
  await clock.advance(NO_DELAY_MS);
  await clock.until(client.close().then(() => replica.close()));
  return elapsedMs;
}

test.each([
  ['memory()', () => memory()],
  ['a temporary ensemble', (clock) => createTemporaryZab(createZabOptions(clock))],
])('the first hold on %s does not wait', async (_, createAdapter) => {
  const clock = new VirtualClock();
  expect(await measureFirstLockMs(clock, createAdapter(clock))).toBeLessThan(NO_DELAY_MS);
});

test('the first hold after a restart from a snapshot does not wait', async () => {
  const clock = new VirtualClock();
  const adapter = zab({ ...createZabOptions(clock), snapshotAfterBytes: 65_536 });
  expect(await measureFirstLockMs(clock, adapter, 100)).toBeGreaterThan(1900);
  expect(await measureFirstLockMs(clock, adapter)).toBeLessThan(NO_DELAY_MS);
});

import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { inProcess, zab } from 'quorate/adapters/zab';
import { lock } from 'quorate/recipes';
import { adapterConformance, seededRandom, VirtualClock } from 'quorate/testing';
import { describe, expect, test } from 'vitest';
import { sqlite } from '../../docs/examples/sqlite-adapter.ts';
import { MEMBERS, createVirtualDisk } from '../support/virtual-ensemble.ts';
import { createTempDirectory } from './zab/support.ts';

const clock = new VirtualClock();

/** Wraps `network` for the server `id`. Once either of its servers is in `disconnectedIds`, a link drops all further frames. */
function createPartitionableTransport({ network, disconnectedIds }, id) {
  const wrapLink = (link) => {
    let isDropping = false;
    const shouldDrop = () => (isDropping ||= disconnectedIds.has(id));
    return {
      get queuedBytes() {
        return link.queuedBytes;
      },
      attach: (handler) =>
        link.attach({
          onFrames: (frames) => shouldDrop() || handler.onFrames(frames),
          onClose: (error) => handler.onClose(error),
        }),
      send: (frames) => shouldDrop() || link.send(frames),
      close: () => link.close(),
    };
  };
  return {
    listen: (address, accept, runtime) => network.listen(address, (link) => accept(wrapLink(link)), runtime),
    dial: async (...args) => wrapLink(await network.dial(...args)),
  };
}

const ZAB_OPTIONS = {
  start: () => ({
    network: inProcess(),
    disconnectedIds: new Set(),
    disks: { 1: createVirtualDisk(clock), 2: createVirtualDisk(clock), 3: createVirtualDisk(clock) },
  }),
  adapter: (ensemble, id) =>
    zab({
      id,
      members: MEMBERS,
      dataDir: '/data',
      disk: ensemble.disks[id].mounted,
      transport: createPartitionableTransport(ensemble, id),
      silenceTimeoutMs: 300,
      syncTimeoutMs: 600,
      snapshotAfterBytes: 20_000,
      retainSnapshots: 1,
    }),
  disconnect: ({ disconnectedIds }, id) => disconnectedIds.add(id) && (() => disconnectedIds.delete(id)),
  breakDown: ({ disks }, id) => (disks[id].intercept = () => new Error('EIO')),
  unusable: () => zab({ dataDir: '' }),
};

const SQLITE_OPTIONS = {
  start: () => mkdtempSync(join(tmpdir(), 'quorate-sqlite-')),
  adapter: (directory) => sqlite(join(directory, 'log.db'), { leaseMs: 200 }),
  stop: (directory) => rmSync(directory, { recursive: true }),
  unusable(directory) {
    writeFileSync(join(directory, 'notes.txt'), 'This is not a database.');
    return sqlite(join(directory, 'notes.txt'));
  },
};

describe.each([
  ['memory', { start: memory, adapter: (adapter) => adapter }],
  ['ZAB', ZAB_OPTIONS],
  ['the SQLite example', SQLITE_OPTIONS],
])('%s', (_, options) => {
  for (const { name, run } of adapterConformance({ ...options, runtime: { clock, random: seededRandom(1) } })) {
    test(name, () => expect(clock.until(run())).resolves.toBeUndefined());
  }
});

test('the SQLite example preserves the tree across compaction, and a lock excludes its other replicas', async () => {
  const file = join(createTempDirectory(), 'log.db');
  const connectClient = () => connect(sqlite(file, { snapshotAfterBytes: 2000 }));
  await using first = await connectClient();
  for (let index = 0; index < 20; index++) await first.create(`/items/${index}`, 'x', { parents: true });
  const held = await lock(first, '/lock').acquire();
  await using second = await connectClient();
  expect(await second.children('/items')).toHaveLength(20);
  expect(await lock(second, '/lock').tryAcquire()).toBeUndefined();
  await held.release();
  expect(await lock(second, '/lock').run(({ token }) => token)).toBeGreaterThan(held.token);
});

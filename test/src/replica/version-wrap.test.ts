import { readFileSync } from 'node:fs';
import { connect, Permission, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { expect, test, vi } from 'vitest';
import { readEntry } from '../../../src/replica/log-entry.ts';
import { roundTripSnapshot } from '../tree/histories.ts';
import { TreeHarness } from '../tree/tree-harness.ts';

const ACL = [{ scheme: 'world', id: 'anyone', perms: Permission.ALL }];

// A znode that is created with the data `wrap` starts three writes before both its versions reach 0.
vi.mock('../../../src/tree/znode.ts', async (importOriginal) => {
  const actual = await importOriginal();
  const createZnode = (data, ...args) => ({
    ...actual.createZnode(data, ...args),
    ...(data === 'wrap' && { version: -3, aversion: -3 }),
  });
  return { ...actual, createZnode };
});

test('versions skip -1, and only the entries proposed near the wrap have format 3', async () => {
  const [adapter, formats] = [memory(), []];
  const open = async (sink, runtime) => {
    const onBatch = (batch) => {
      formats.push(...batch.entries.filter((entry) => readEntry(entry).kind === 'request').map((entry) => entry[0]));
      sink.onBatch(batch);
    };
    return adapter.open({ ...sink, onBatch }, runtime);
  };
  await using replica = await startReplica({ open });
  await using client = await connect(replica);
  await client.create('/a', 'wrap');
  expect(roundTripSnapshot(replica.tree).nearVersionWrapCount).toBe(1);
  const stats = await Promise.all([client.set('/a', ''), client.set('/a', ''), client.setAcl('/a', ACL)]);
  expect(stats.map(({ version }) => version)).toEqual([-2, 0, 0]);
  expect((await client.setAcl('/a', ACL, { version: -2 })).aversion).toBe(0);
  await client.set('/a', '', { version: 0 });
  expect(formats).toEqual([1, 3, 3, 3, 3, 1]);
});

test.each([
  [3, 0],
  [1, -1],
])('a stored entry of format %i replays version -2 to %i', (format, expectedVersion) => {
  const entry = readFileSync(new URL('../../fixtures/stored/0.2.0/log-entry-3', import.meta.url));
  expect(entry[0]).toBe(3);
  const harness = new TreeHarness();
  harness.patchNode('/', { version: -2 });
  const command = readEntry(Buffer.concat([Buffer.of(format), entry.subarray(1)]));
  expect(harness.applyCommand({ ...command, session: harness.session }).stat.version).toBe(expectedVersion);
});

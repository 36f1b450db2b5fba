import { describe, expect, test } from 'vitest';
import { MAX_UNPACKED_ENTRIES } from '../../../src/collections/string-set.ts';
import { createSnapshot, SnapshotReader } from '../../../src/replica/snapshot.ts';
import { createInitialTree } from '../../../src/tree/initial-tree.ts';
import { create, multi } from '../../support/requests.ts';
import { dumpTree, roundTripSnapshot } from '../tree/histories.ts';
import { TreeHarness } from '../tree/tree-harness.ts';

describe('a snapshot of many chunks', () => {
  const harness = new TreeHarness();
  for (let index = 0; index < 6000; index++) {
    harness.applyCommand({ kind: 'attach', session: 0, passwordHash: 'v'.repeat(32), timeoutMs: index });
  }
  harness.send(create('/wide'));
  harness.send(
    multi(...Array.from({ length: 3000 }, (_, index) => create(`/wide/${index}`, { data: 'x'.repeat(100) }))),
  );
  harness.send(create('/wide/7/large', { data: '\xff'.repeat(1_000_000), lifetime: 'ephemeral' }));
  const { zxid, chunks } = createSnapshot(harness.tree);
  const chunkList = [...chunks];
  const loadSnapshot = (inputChunks, expectedZxid = zxid) => {
    const reader = new SnapshotReader();
    for (const chunk of inputChunks) reader.write(chunk);
    return reader.finish(expectedZxid);
  };

  test('round-trips the tree', () => {
    expect(chunkList.length).toBeGreaterThan(5);
    expect(dumpTree(loadSnapshot(chunkList))).toEqual(dumpTree(harness.tree));
  });

  test('is rejected if it is truncated, has the wrong zxid, has trailing data or has a newer format', () => {
    expect(() => loadSnapshot(chunkList.slice(0, -1))).toThrow('ends before its last znode');
    expect(() => loadSnapshot([])).toThrow('ends before its last znode');
    expect(() => loadSnapshot(chunkList, zxid + 1n)).toThrow(`expected 0x${(zxid + 1n).toString(16)}`);
    expect(() => loadSnapshot([...chunkList, chunkList.at(-1), Buffer.alloc(9)])).toThrow(
      'unexpected bytes after its last znode',
    );
    expect(() => loadSnapshot([Buffer.from([0, 0, 0, 2])])).toThrow('format 2');
  });
});

test('a packed tree round-trips through a snapshot, and closing the session deletes its ephemerals', () => {
  const harness = new TreeHarness();
  const names = Array.from({ length: MAX_UNPACKED_ENTRIES + 8000 }, (_, index) => `é${index}`);
  harness.send(create('/wide'));
  harness.send(multi(...names.map((name) => create(`/wide/${name}`, { data: name.slice(1), lifetime: 'ephemeral' }))));
  const { bytes } = harness.tree;
  harness.tree = roundTripSnapshot(harness.tree);
  const { nodes } = harness.tree;
  expect([harness.tree.bytes, nodes.packedState.unpackedCount]).toEqual([bytes, 3]);
  expect(nodes.get('/wide').children.toSortedArray().join()).toBe(names.sort().join());
  expect(names.filter((name) => nodes.get(`/wide/${name}`).data !== name.slice(1))).toEqual([]);

  harness.send({ op: 'closeSession' });
  expect([harness.tree.nodes.size, harness.tree.nodes.packedState]).toEqual([
    createInitialTree().nodes.size + 1,
    undefined,
  ]);
});

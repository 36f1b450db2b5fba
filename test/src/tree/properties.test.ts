import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { ByteWriter } from '../../../src/codec/byte-writer.ts';
import { runToCompletion } from '../../../src/collections/incremental-task.ts';
import { PersistentStringMap } from '../../../src/collections/persistent-string-map.ts';
import { toStat } from '../../../src/model/stat.ts';
import { joinZxid } from '../../../src/model/zxid.ts';
import { readEntry, writeEntry } from '../../../src/replica/log-entry.ts';
import { apply } from '../../../src/tree/apply.ts';
import { ZNODE_PACKING } from '../../../src/tree/znode-record.ts';
import { dumpTree, histories, roundTripSnapshot, runHistory } from './histories.ts';
import { ReferenceModel } from './reference-model.ts';

async function forAllHistories(numRuns, check) {
  await fc.assert(fc.property(histories, check), { seed: 2181, numRuns });
}

function toPlainEffect(effect) {
  if (effect.kind === 'change') return { type: effect.type, path: effect.path, acl: effect.acl };
  if (effect.kind === 'incrementalRead') return toPlainEffect(runToCompletion(effect.task));
  return {
    ...effect,
    ...(effect.stat && { stat: toStat(effect.stat) }),
    ...(effect.names && { names: effect.names() }),
    ...(effect.results && { results: effect.results.map(toPlainEffect) }),
  };
}

test('the tree gives the same results, changes and znodes as the reference model', async () => {
  const coveredCases = new Set();
  await forAllHistories(300, (history) => {
    const model = new ReferenceModel();
    const ids = new Set();
    let tree;
    for (const { actions, effects, after } of runHistory(history)) {
      const results = effects.filter(({ kind }) => kind !== 'change');
      const expected = actions.flatMap(({ stamp, action }, index) => {
        const id = results[index].session?.id;
        if (action.kind === 'attach' && action.session === 0) expect(ids.size).toBeLessThan(ids.add(id).size);
        const ttlPaths = action.paths?.filter((path) => model.nodes.get(path)?.expiryPolicy > 0) ?? [];
        const expectedResult = model.apply(joinZxid(stamp.epoch, stamp.counter), stamp.timeMs, action, id);
        coveredCases
          .add(expectedResult.kind)
          .add(expectedResult.code ?? `${action.kind} with ${Math.min(1, model.events.length)} events`);
        for (const path of ttlPaths) coveredCases.add(model.nodes.has(path) ? 'TTL kept' : 'TTL deleted');
        coveredCases.add(results[index].kind);
        return [...model.events, expectedResult];
      });
      expect(effects.map(toPlainEffect)).toEqual(expected);
      tree = after;
    }
    expect(new Map([...tree.nodes].map(([path, node]) => [path, [node.data, node.acl, toStat(node)]]))).toEqual(
      new Map([...model.nodes].map(([path, node]) => [path, [node.data, node.acl, model.getStat(path)]])),
    );
  });
  // Checks that the generated histories cover each of these cases.
  const errorCodes =
    'BAD_ARGUMENTS BAD_VERSION INVALID_ACL NO_AUTH NO_NODE NODE_EXISTS NOT_EMPTY NO_CHILDREN_FOR_EPHEMERALS';
  const otherCases = [
    'SESSION_EXPIRED',
    'SESSION_MOVED',
    'multi',
    'multiError',
    'multiRead',
    'incrementalRead',
    'principals',
    'TTL kept',
    'TTL deleted',
    'deleteExpired with 1 events',
    'expire with 1 events',
  ];
  expect([...coveredCases]).toEqual(expect.arrayContaining([...errorCodes.split(' '), ...otherCases]));
});

test('earlier versions of the tree are never modified', async () => {
  await forAllHistories(60, (history) => {
    const versions = [];
    for (const { after } of runHistory(history)) versions.push([after, dumpTree(after)]);
    for (const [tree, copy] of versions) expect(dumpTree(tree)).toEqual(copy);
  });
});

test('results do not depend on batch boundaries', async () => {
  await forAllHistories(60, (history) => {
    const batches = [...runHistory(history)];
    const singleBatchResult = apply(
      batches[0].before,
      batches.flatMap(({ actions }) => actions),
    );
    expect(singleBatchResult.effects.map(toPlainEffect)).toEqual(
      batches.flatMap(({ effects }) => effects.map(toPlainEffect)),
    );
    expect(dumpTree(singleBatchResult.tree)).toEqual(dumpTree(batches.at(-1).after));
  });
});

test('results do not depend on whether znodes are packed', async () => {
  let packedBytes = 0;
  await forAllHistories(30, (history) => {
    const batches = [...runHistory(history)];
    const draft = new PersistentStringMap({ ...ZNODE_PACKING, maxUnpackedEntries: 1 }).edit();
    for (const [path, node] of batches[0].before.nodes) draft.set(path, node);
    let tree = { ...batches[0].before, nodes: draft.finish() };
    for (const { actions, effects } of batches) {
      const applied = apply(tree, actions);
      expect(applied.effects.map(toPlainEffect)).toEqual(effects.map(toPlainEffect));
      tree = applied.tree;
    }
    expect(dumpTree(tree)).toEqual(dumpTree(batches.at(-1).after));
    expect(dumpTree(roundTripSnapshot(tree))).toEqual(dumpTree(tree));
    for (const segment of tree.nodes.iterateSegments()) if (typeof segment === 'string') packedBytes += segment.length;
  });
  expect(packedBytes).toBeGreaterThan(5000);
});

test('a snapshot encoded after later writes, plus the subsequent log entries, rebuilds the same tree', async () => {
  const writer = new ByteWriter();
  const roundTripEntry = ({ stamp, action }) => {
    writeEntry(writer, action);
    return { stamp, action: readEntry(writer.take()) };
  };
  await forAllHistories(100, (history) => {
    const batches = [...runHistory(history)];
    const middle = batches.length >> 1;
    const restored = roundTripSnapshot(batches[middle].before);
    expect(dumpTree(restored)).toEqual(dumpTree(batches[middle].before));

    const log = batches.slice(middle).flatMap(({ actions }) => actions.filter(({ action }) => action.kind !== 'query'));
    expect(dumpTree(apply(restored, log.map(roundTripEntry)).tree)).toEqual(dumpTree(batches.at(-1).after));
  });
});

import { expect, test } from 'vitest';
import { applyBatch, applyMembership } from '../../../src/replica/apply-batch.ts';
import { createInitialTree } from '../../../src/tree/initial-tree.ts';
import { create, set } from '../../support/requests.ts';
import { dumpTree } from '../tree/histories.ts';
import { startCluster } from './harness.ts';

const MEMBERS = [{ id: 1, address: 'a:2888', role: 'voter' }];

test('applying the batches of a log gives the same tree as a replica of it', async () => {
  const { log, open, leader } = await startCluster();
  await (await open()).send(create('/a'), create('/a/e', { lifetime: 'ephemeral' }), set('/a', 'x'));
  const tree = log.batches.reduce((previous, batch) => applyBatch(previous, batch), createInitialTree());
  expect(tree.nodes.get('/a').data).toBe('x');
  expect(dumpTree(tree)).toEqual(dumpTree(leader.tree));
});

test('endsSessions expires every session before the first entry of its batch', async () => {
  const { log, open, leader } = await startCluster();
  const client = await open();
  await client.send(create('/e', { lifetime: 'ephemeral' }));
  const previous = leader.tree;
  await client.send(create('/late'));
  const tree = applyBatch(previous, { ...log.batches.at(-1), endsSessions: true });
  expect([tree.sessions.size, tree.nodes.has('/e'), tree.nodes.has('/late')]).toEqual([0, false, false]);
});

test('a membership is written to the config znode once', () => {
  const membership = { version: (1n << 32n) + 5n, members: MEMBERS };
  const tree = applyMembership(createInitialTree(), membership, 1000);
  expect(tree.nodes.get('/zookeeper/config').data).toBe('server.1=a:2888:2888:participant\nversion=100000005');
  expect(applyMembership(tree, membership, 1000)).toBe(tree);
});

import { expect, onTestFinished, test, vi } from 'vitest';
import { PersistentStringMap, StringMapDraft } from '../../../src/collections/persistent-string-map.ts';
import { KEY_ONLY_PACKING, StringSet } from '../../../src/collections/string-set.ts';
import { MAX_EPHEMERALS } from '../../../src/model/limits.ts';
import { toStat } from '../../../src/model/stat.ts';
import { CommitStamp } from '../../../src/model/zxid.ts';
import { apply } from '../../../src/tree/apply.ts';
import { createInitialTree } from '../../../src/tree/initial-tree.ts';
import { executeQuery } from '../../../src/tree/reads.ts';
import { create, multi, remove, set } from '../../support/requests.ts';
import { TreeHarness } from './tree-harness.ts';

test('the initial tree has the same Stats as a new ZooKeeper server', () => {
  const getStat = (path) => toStat(createInitialTree().nodes.get(path));
  expect(getStat('/')).toMatchObject({ czxid: 0n, cversion: -1, numChildren: 1 });
  expect(getStat('/zookeeper')).toMatchObject({ cversion: -2, numChildren: 2 });
  expect(getStat('/zookeeper/config')).toMatchObject({ aversion: -1, dataLength: 0 });
});

test('the sequence counter saturates at 2147483647 and never goes negative', () => {
  const harness = new TreeHarness();
  harness.send(create('/s'));
  harness.patchNode('/s', { childrenCreated: 2 ** 31 - 2 });
  const createNext = () => harness.send(create('/s/', { sequential: true }));
  expect([createNext().path, createNext().path, createNext().code]).toEqual([
    '/s/2147483646',
    '/s/2147483647',
    'NODE_EXISTS',
  ]);
});

test('a version wraps at 32 bits', () => {
  const harness = new TreeHarness();
  harness.patchNode('/', { version: 2 ** 31 - 1 });
  expect(harness.send(set('/', 'x')).stat.version).toBe(-(2 ** 31));
});

test('a full tree rejects growth, but allows smaller data, deletes and new sessions', () => {
  const harness = new TreeHarness();
  harness.send(create('/a', { data: 'x'.repeat(1000) }));
  harness.applyCommand({ kind: 'setMaxBytes', maxBytes: harness.tree.bytes + 600 });
  expect(harness.send(create('/b', { data: 'x'.repeat(1000) })).code).toBe('QUOTA_EXCEEDED');
  expect(harness.send(set('/a', 'x'.repeat(2000))).code).toBe('QUOTA_EXCEEDED');
  expect(harness.send(multi(create('/c'), create('/d')))).toMatchObject({ index: 1, code: 'QUOTA_EXCEEDED' });

  harness.applyCommand({ kind: 'setMaxBytes', maxBytes: 1 });
  expect(harness.applyCommand({ kind: 'attach', session: 0, passwordHash: '', timeoutMs: 1 }).kind).toBe('attached');
  expect(harness.send(set('/a', 'x')).kind).toBe('stat');
  expect(harness.send(remove('/a')).kind).toBe('done');
  expect(harness.tree.bytes).toBe(createInitialTree().bytes);
});

test('the last sixteenth of the size limit accepts empty znodes and moves, but no new data', () => {
  const harness = new TreeHarness();
  harness.applyCommand({ kind: 'setMaxBytes', maxBytes: 160_000 });
  let count = 0;
  while (harness.send(create(`/${count}`, { data: 'job' })).kind === 'created') count++;
  expect(harness.send(create('/lock', { lifetime: 'ephemeral' })).kind).toBe('created');
  expect(harness.send(multi(remove('/0'), create('/claimed-0', { data: 'job, with a note' }))).kind).toBe('multi');
  expect(harness.send(multi(remove('/lock'), create('/new', { data: 'job' }))).code).toBe('QUOTA_EXCEEDED');
  expect(harness.send(multi(remove('/1'), create('/x', { data: 'job' }), create('/y', { data: 'job' }))).index).toBe(2);
  expect(harness.send(set('/1', 'a longer job')).code).toBe('QUOTA_EXCEEDED');
  for (
    let index = 2;
    harness.send(multi(remove(`/${index}`), create(`/dead-${index}`, { data: 'x'.repeat(300) }))).kind === 'multi';
  )
    index++;
  expect(harness.send(create('/another-lock', { lifetime: 'ephemeral' })).kind).toBe('created');
  while (harness.send(create(`/${count}`)).kind === 'created') count++;
  expect(harness.tree.bytes).toSatisfy((bytes) => bytes > 159_000 && bytes <= 160_000);
});

const createEphemeral = (path) => create(path, { lifetime: 'ephemeral' });

test('closing a session updates one map entry per ephemeral, and each parent once', () => {
  const harness = new TreeHarness();
  const paths = Array.from({ length: 300 }, (_, index) => `/a/${index}`);
  harness.send(
    multi(create('/a'), create('/b'), create('/b/kept'), createEphemeral('/b/own'), ...paths.map(createEphemeral)),
  );
  const spies = ['set', 'delete'].map((method) => vi.spyOn(StringMapDraft.prototype, method));
  onTestFinished(() => vi.restoreAllMocks());
  harness.send({ op: 'closeSession' });
  expect(spies.map(({ mock }) => mock.calls.length)).toEqual([2, paths.length + 2]);
  expect(['/a', '/b'].map((path) => harness.tree.nodes.get(path).children.toSortedArray())).toEqual([[], ['kept']]);
});

test('a session at MAX_EPHEMERALS can create persistent znodes, and another ephemeral only after a delete', () => {
  const harness = new TreeHarness();
  const nearlyFull = new StringSet(
    new PersistentStringMap({ ...KEY_ONLY_PACKING, maxUnpackedEntries: Infinity }, undefined, MAX_EPHEMERALS - 1),
  );
  harness.tree = { ...harness.tree, ephemerals: harness.tree.ephemerals.set(harness.session, nearlyFull) };
  const requests = [createEphemeral('/a'), createEphemeral('/b'), create('/c'), remove('/a'), createEphemeral('/b')];
  const results = requests.map((request) => harness.send(request)).map(({ code, kind }) => code ?? kind);
  expect(results).toEqual(['created', 'QUOTA_EXCEEDED', 'created', 'done', 'created']);
});

test('a count of descendants in a packed tree takes fewer steps than there are znodes', () => {
  const harness = new TreeHarness();
  const nodes = new PersistentStringMap({ ...harness.tree.nodes.policy, maxUnpackedEntries: 200 }).edit();
  for (const [path, node] of harness.tree.nodes) nodes.set(path, node);
  harness.tree = { ...harness.tree, nodes: nodes.finish() };
  const createSubtreePaths = (parent, length) => [
    parent,
    ...Array.from({ length }, (_, index) => `${parent}/${index}`),
  ];
  const paths = [
    '/a',
    ...createSubtreePaths('/ab', 20),
    ...createSubtreePaths('/a/b', 1500),
    ...createSubtreePaths('/a/b/7/c', 1500),
  ];
  harness.send(multi(...paths.map((path) => create(path)), remove('/a/b/0')));
  const countTask = executeQuery(harness.tree, { op: 'countDescendants', path: '/a' }, { id: 0, identities: [] }).task;
  let [step, stepCount] = [countTask.next(), 0];
  for (; !step.done; stepCount++) step = countTask.next();
  expect(step.value.count).toBe(3001);
  expect(stepCount).toBeLessThan(600);
});

test('a small tree with 10,000 sessions rejects new ones until one is closed', () => {
  const harness = new TreeHarness();
  harness.tree = { ...harness.tree, maxBytes: 2 ** 20 };
  const action = { kind: 'attach', attachId: '', session: 0, passwordHash: '', timeoutMs: 1000, identities: [] };
  const entries = Array.from({ length: 9998 }, (_, index) => ({ stamp: new CommitStamp(1, index + 2, 1000), action }));
  harness.tree = apply(harness.tree, entries).tree;
  expect([harness.applyCommand(action).kind, harness.applyCommand(action).code]).toEqual([
    'attached',
    'QUOTA_EXCEEDED',
  ]);
  harness.send({ op: 'closeSession' });
  expect(harness.applyCommand(action).kind).toBe('attached');
});

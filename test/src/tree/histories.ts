import * as fc from 'fast-check';
import { OPEN_ACL } from 'quorate';
import { toStat } from '../../../src/model/stat.ts';
import { CommitStamp } from '../../../src/model/zxid.ts';
import { createSnapshot, SnapshotReader } from '../../../src/replica/snapshot.ts';
import { apply } from '../../../src/tree/apply.ts';
import { createInitialTree } from '../../../src/tree/initial-tree.ts';

const weighted = (...choices) => fc.oneof(...choices.map(([weight, arbitrary]) => ({ weight, arbitrary })));
const record = (fields) => fc.record(fields, { noNullPrototype: true });
const { constant } = fc;

const [ALICE, BOB] = ['alice:hash1', 'bob:hash2'].map((id) => ({ scheme: 'digest', id }));
const identities = fc.constantFrom([], [ALICE], [ALICE, BOB]);
const IP_IDENTITY = { scheme: 'ip', id: '10.1.2.3' };
const X509_IDENTITY = { scheme: 'x509', id: 'CN=billing' };
const socketIdentities = fc.constantFrom([], [IP_IDENTITY], [{ scheme: 'ip', id: '10.2.0.1' }, X509_IDENTITY]);
// Few distinct paths, so that operations conflict.
const path = weighted(
  [8, fc.constantFrom('/a', '/b', '/__proto__')],
  [6, fc.constantFrom('/a/x', '/a/é', '/b/x', '/a/x/y', '/a/x0000000000', '/a/0000000001')],
  [1, fc.constantFrom('/', '/zookeeper', '/zookeeper/config', '/a/', 'a', '/a//x', '/a/..')],
);
const data = weighted(
  [5, fc.string({ unit: fc.integer({ min: 0, max: 255 }).map((code) => String.fromCharCode(code)) })],
  [1, constant(null)],
);
const version = weighted([3, constant(-1)], [2, fc.nat(2)]);
const grantee = weighted(
  [10, fc.constantFrom({ scheme: 'world', id: 'anyone' }, ALICE, BOB, { scheme: 'auth', id: '' })],
  [
    5,
    fc.constantFrom(
      IP_IDENTITY,
      { scheme: 'ip', id: '10.1.0.0/16' },
      { scheme: 'ip', id: '10.0.0.0/8' },
      X509_IDENTITY,
    ),
  ],
  [
    1,
    fc.constantFrom(
      { scheme: 'ip', id: 'localhost' },
      { scheme: 'world', id: 'me' },
      { scheme: 'digest', id: 'plain' },
      { scheme: 'other', id: 'a:b' },
    ),
  ],
);
const aclEntry = fc
  .tuple(fc.oneof(constant(31), fc.nat(31)), grantee)
  .map(([perms, identity]) => ({ perms, ...identity }));
const acl = weighted([3, constant(OPEN_ACL)], [1, fc.array(aclEntry, { maxLength: 3 })]);
const lifetime = fc.constantFrom('persistent', 'persistent', 'ephemeral', 'container', 0, 1, 3, 2 ** 40 - 1);
const create = record({
  op: constant('create'),
  path,
  data,
  acl,
  lifetime,
  sequential: fc.nat(3),
  withStat: constant(true),
}).map((request) => ({ ...request, sequential: request.sequential === 3 && request.lifetime !== 'container' }));
const write = weighted(
  [5, create],
  [3, record({ op: constant('set'), path, data, version })],
  [3, record({ op: constant('delete'), path, version })],
);
const operations = fc.array(weighted([4, write], [1, record({ op: constant('check'), path, version })]), {
  maxLength: 4,
});
const request = weighted(
  [30, write],
  [10, record({ op: constant('multi'), operations })],
  [3, record({ op: constant('setAcl'), path, acl, version })],
  [1, constant({ op: 'sync', path: '/' })],
  [1, constant({ op: 'closeSession' })],
);
const createReadArbitrary = (...ops) =>
  record({ op: fc.constantFrom(...ops), path, watch: constant(false), withStat: constant(true) });
const read = weighted(
  [
    6,
    createReadArbitrary(
      'get',
      'exists',
      'children',
      'getAcl',
      'countDescendants',
      'countDescendants',
      'ephemerals',
      'whoAmI',
    ),
  ],
  [
    1,
    record({
      op: constant('multiRead'),
      operations: fc.array(createReadArbitrary('get', 'children'), { maxLength: 3 }),
    }),
  ],
);
const rareBoolean = fc.nat(15).map((roll) => roll === 15);

/**
 * An action template. It selects a session by index among those opened so far, because ids are not known in advance.
 */
const template = weighted(
  [40, record({ kind: constant('request'), sessionIndex: fc.nat(2), isStale: rareBoolean, identities, request })],
  [14, record({ kind: constant('query'), sessionIndex: fc.nat(2), identities, request: read })],
  [
    3,
    record({
      kind: constant('attach'),
      sessionIndex: fc.nat(2),
      isNew: fc.boolean(),
      isStale: rareBoolean,
      identities: socketIdentities,
    }),
  ],
  [1, record({ kind: constant('heartbeat'), sessionIndex: fc.nat(2) })],
  [1, record({ kind: constant('expire'), sessionIndex: fc.nat(2), age: fc.nat(6) })],
  [5, record({ kind: constant('deleteExpired'), paths: fc.array(path, { maxLength: 4 }) })],
);

/** Batches of action templates, for `runHistory`. */
export const histories = fc.array(fc.array(template, { minLength: 1, maxLength: 8 }), {
  minLength: 5,
  maxLength: 25,
  size: 'max',
});

function createAction(template, sessions, stamp) {
  const { id, connectionEpoch, identities } = sessions.at(-1 - (template.sessionIndex % sessions.length)) ?? {};
  switch (template.kind) {
    case 'request':
      return {
        kind: 'request',
        session: id,
        connectionEpoch: connectionEpoch - template.isStale,
        identities: template.identities,
        request: template.request,
      };
    case 'attach':
      return {
        kind: 'attach',
        attachId: '',
        session: template.isNew ? 0 : id,
        passwordHash: template.isStale ? 'wrong' : 'right',
        timeoutMs: stamp.counter % 60_000,
        identities: template.identities,
      };
    case 'query':
      return {
        kind: 'query',
        request: template.request,
        caller: { id, identities: [...identities, ...template.identities] },
      };
    case 'heartbeat':
      return { kind: 'heartbeat', sessions: [id] };
    case 'expire':
      return {
        kind: 'expire',
        session: id,
        lastRenewal: { epoch: stamp.epoch, counter: Math.max(0, stamp.counter - template.age) },
      };
    default:
      return template;
  }
}

/** Yields each batch with the tree before and after it. Epochs grow until zxids exceed the safe integer range. */
export function* runHistory(history) {
  const sessions = [];
  let tree = createInitialTree();
  let stamp = new CommitStamp(1, 0, 1_800_000_000_000);
  for (const [index, templates] of [
    [{ kind: 'attach', isNew: true, sessionIndex: 0, identities: [IP_IDENTITY] }],
    ...history,
  ].entries()) {
    if (index % 7 === 6) stamp = new CommitStamp(stamp.epoch + 2 ** 21, 2 ** 31, stamp.timeMs);
    const timeMs = stamp.timeMs + (index % 4) - 1;
    const actions = templates.map((template) => {
      if (template.kind !== 'query') stamp = new CommitStamp(stamp.epoch, stamp.counter + 1, timeMs);
      return { stamp, action: createAction(template, sessions, stamp) };
    });
    const { tree: after, effects } = apply(tree, actions);
    for (const { session } of effects.filter(({ kind }) => kind === 'attached')) {
      const knownIndex = sessions.findIndex(({ id }) => id === session.id);
      sessions[knownIndex < 0 ? sessions.length : knownIndex] = session;
    }
    yield { before: tree, actions, effects, after };
    tree = after;
  }
}

/** Copies a whole tree into plain values, in a deterministic order. */
export function dumpTree(tree) {
  const sortEntries = (collection) => [...collection].sort(([a], [b]) => (a < b ? -1 : 1));
  return structuredClone({
    ...tree,
    nodes: sortEntries(tree.nodes).map(([path, node]) => [
      path,
      { ...node, children: [...node.children].sort(), stat: toStat(node) },
    ]),
    sessions: sortEntries(tree.sessions),
    lastRenewals: sortEntries(tree.lastRenewals),
    ephemerals: sortEntries(tree.ephemerals).map(([id, paths]) => [id, [...paths].sort()]),
    expiryCandidates: [...tree.expiryCandidates].sort(),
  });
}

export function roundTripSnapshot(tree) {
  const { zxid, chunks } = createSnapshot(tree);
  const reader = new SnapshotReader();
  for (const chunk of chunks) reader.write(chunk);
  return reader.finish(zxid);
}

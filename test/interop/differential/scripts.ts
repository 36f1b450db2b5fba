// Generates random scripts. In a path, ~ stands for the script's own root znode.
import { createHash } from 'node:crypto';
import * as fc from 'fast-check';

const { array, boolean, constant, constantFrom, integer, record } = fc;
const weighted = (...pairs) => fc.oneof(...pairs.map(([weight, arbitrary]) => ({ weight, arbitrary })));
const biased = (commonValues, rareValues, commonWeight = 12) =>
  weighted([commonWeight, constantFrom(...commonValues)], [1, constantFrom(...rareValues)]);
const request = (ops, fields = {}) =>
  record({ op: constantFrom(...ops.split(' ')), ...fields }, { noNullPrototype: true });

export const createDigestId = (credentials) =>
  `${credentials.split(':')[0]}:${createHash('sha1').update(credentials).digest('base64')}`;
export const SUPERUSER_CREDENTIALS = 'super:secret';
export const OPEN_ACL = [[31, 'world', 'anyone']];

// One per client: below, within and above the range that the servers allow.
const TIMEOUTS_MS = [1, 60_000, 2 ** 31 - 1];

const COMMON_PATHS = ['~/a', '~/a', '~/a', '~/b', '~/b', '~/a/a', '~/a/b', '~/a/a/a', '~/ab', '~/a0000000001', '~'];
const EDGE_CASE_PATHS = [
  ...['~/', '~/a/', '~//a', '~/a//', '~/.', '~/..', '~/a/./a', '~/a/../b', '~/...', '~/.a', '~/a b', '~/é', '~/中'],
  ...['~/\0', '~/a\0/b', '~/\x01', '~/\x1f', '~/\x7f', '~/\x9f', '~/\xa0', '~/\ud7ff', '~/\ue000', '~/\uf8ff'],
  ...['~/\uf900', '~/\uffef', '~/\ufff0', '~/\ufffd', '~/😀', '~/no/parent', '~/no/\x01', 'a', 'a/b', '', null],
];
// Scripts may read these paths, but a write would affect the next script.
const SHARED_PATHS = ['/', '//', '/zookeeper', '/zookeeper/quota', '/zookeeper/config'];

const path = biased(COMMON_PATHS, EDGE_CASE_PATHS);
const anyPath = weighted([15, path], [1, constantFrom(...SHARED_PATHS)]);
const data = constantFrom(null, '', 'x', 'yy', '\0\xff\x80', 'z'.repeat(300));
const version = biased([-1, -1, -1, -1, 0, 0, 1, 2], [-2, 2 ** 31 - 1, -(2 ** 31)]);

const grantee = biased(
  [
    ['world', 'anyone'],
    ['digest', createDigestId('ann:1')],
    ['digest', createDigestId('bob:2')],
    ['auth', ''],
    ['ip', '127.0.0.1'],
    ['ip', '127.0.0.0/8'],
    ['ip', '127.0.0.2/31'],
  ],
  [
    ...['someone', '', null].map((id) => ['world', id]),
    ...['ann', 'ann:', ':x', 'a:b:c', 'a:b:', '', null].map((id) => ['digest', id]),
    ...['0.0.0.0/0', '127.0.0.1/33', '127.0.0.1/', '127.0.0', '256.0.0.1', 'localhost', ''].map((id) => ['ip', id]),
    ...['super', 'sasl', 'x509', 'nonsense', '', null].map((scheme) => [scheme, 'CN=ann']),
    ...['ignored', null].map((id) => ['auth', id]),
  ],
  6,
);
const perms = biased([31, 31, 1, 2, 4, 8, 16, 30, 15, 27, 23], [0, 32, -1]);
const aclEntry = fc.tuple(perms, grantee).map((parts) => parts.flat());
const randomAcl = array(aclEntry, { minLength: 1, maxLength: 3 });

function createScriptArbitrary(acl) {
  const createFields = { path, data, acl };
  const anyFlags = [0, 1, 2, 3, 4, 5, 6, 7, -1];
  const create = weighted(
    [8, request('create create2', { ...createFields, flags: biased([0, 0, 0, 0, 1, 1, 2, 3], anyFlags) })],
    [1, request('createContainer', { ...createFields, flags: biased([4], anyFlags, 3) })],
    [
      1,
      request('createTtl', {
        ...createFields,
        flags: biased([5, 6], anyFlags, 3),
        ttl: biased([1, 60_000, 2 ** 40 - 1], [0, -1, 2 ** 40], 3),
      }),
    ],
  );
  const change = weighted(
    [4, create],
    [3, request('setData', { path, data, version })],
    [2, request('delete', { path, version })],
  );
  const entry = weighted([4, change], [1, request('check', { path: anyPath, version })]);
  const read = (ops) => request(ops, { path: anyPath, watch: boolean() });
  const watched = array(biased(COMMON_PATHS, ['/', '~/a/', 'a']), { maxLength: 2 });
  const oneShots = { writesAgo: integer({ min: 0, max: 6 }), dataWatches: watched, existWatches: watched };
  const commonRequest = weighted(
    [30, change],
    [6, request('multi', { entries: array(entry, { maxLength: 4 }) })],
    [5, request('setAcl', { path, acl, version })],
    [16, read('exists getData getChildren getChildren2')],
    [4, request('getAcl getAcl getAllChildrenNumber sync', { path: anyPath })],
    [2, request('multiRead', { entries: array(read('getData getChildren'), { maxLength: 3 }) })],
    [1, request('getEphemerals', { path: weighted([3, anyPath], [1, constantFrom('/', '', ' ', null)]) })],
    [1, request('whoAmI ping')],
    [4, request('addWatch', { path: anyPath, mode: biased([0, 1], [2, -1]) })],
    [5, request('checkWatches removeWatches', { path: anyPath, type: biased([1, 2, 3, 3, 4, 5], [0, 6]) })],
    [1, request('setWatches', { ...oneShots, childWatches: watched })],
    [
      1,
      request('setWatches2', {
        ...oneShots,
        ...{ childWatches: watched, persistentWatches: watched, recursiveWatches: watched },
      }),
    ],
  );
  const edgeCaseRequest = fc.oneof(
    fc
      .tuple(commonRequest, constantFrom(-1, -5, 3))
      .map(([baseRequest, extraBytes]) => ({ ...baseRequest, extraBytes })),
    request('multi multiRead', { entries: array(fc.oneof(entry, read('getData exists')), { maxLength: 2 }) }),
    request('delete', { path: constantFrom(...SHARED_PATHS), version }),
    request('create', { path: constantFrom(...SHARED_PATHS), data, acl, flags: constant(0) }),
    constant({ op: 'reconfig', joining: null, leaving: '2', members: null, fromConfig: -1 }),
  );
  // ZooKeeper handles these on arrival, ahead of queued requests, so each is a separate step.
  const standaloneRequest = weighted(
    [
      5,
      request('auth', {
        type: constant(0),
        scheme: biased(['digest'], ['ip', 'world', 'auth', 'nonsense', '', null], 6),
        credentials: biased(['ann:1', 'bob:2', 'ann:wrong'], [SUPERUSER_CREDENTIALS, 'ann', '', ':', 'é:a:b'], 4),
      }),
    ],
    [3, request('closeSession')],
    [1, request('unknown')],
    [1, request('sasl', { data })],
  );
  const requests = weighted(
    [10, array(weighted([20, commonRequest], [1, edgeCaseRequest]), { minLength: 1, maxLength: 5 })],
    [1, standaloneRequest.map((only) => [only])],
  );
  const client = integer({ min: 0, max: 2 });
  const createHandshake = (number, isOldClient) => ({ timeoutMs: TIMEOUTS_MS[number], isOldClient });
  const step = weighted(
    [
      30,
      fc.tuple(client, requests, boolean()).map(([number, stepRequests, isOld]) => ({
        client: number,
        requests: stepRequests,
        handshake: createHandshake(number, isOld),
      })),
    ],
    [1, record({ client, drop: constant(true), wrongPassword: boolean() }, { noNullPrototype: true })],
  );
  return array(step, { minLength: 100, maxLength: 100 });
}

const createAclArbitrary = (randomAcl, openWeight) =>
  weighted([openWeight, constant(OPEN_ACL)], [10, randomAcl], [1, constantFrom([], null)]);

/** Scripts in which every ACL grants READ to everyone. */
export const readableAclScripts = createScriptArbitrary(
  createAclArbitrary(
    randomAcl.map((entries) => [...entries, [1, 'world', 'anyone']]),
    60,
  ),
);

/** Scripts whose ACLs may deny READ. */
export const restrictedAclScripts = createScriptArbitrary(createAclArbitrary(randomAcl, 15));

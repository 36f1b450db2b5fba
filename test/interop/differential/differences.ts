// Every known difference between quorate's replies and Apache ZooKeeper's. docs/compatibility.md documents them.
//
// An `example` must still reproduce its difference. If random scripts can trigger it, `excludesRequest` filters their
// requests or `maskFrame` masks part of a frame. An entry with a `release` applies only to that release.
import { isWrite } from './protocol.ts';
import { OPEN_ACL, SUPERUSER_CREDENTIALS } from './scripts.ts';

const matchAnyOperation = (predicate) => (request) => [request, ...(request.entries ?? [])].some(predicate);
const matchGrantee = (predicate) =>
  matchAnyOperation(({ acl }) => acl?.some(([, scheme, id]) => predicate(scheme, id)));
const hasUndefinedFlags = ({ flags }) => flags < 0 || flags > 6;
const hasNull = ({ op, path, acl, data }) =>
  op === 'sasl' ? data === null : op !== 'getEphemerals' && [path, acl].flat(2).includes(null);
const createSteps = (client, ...requests) => requests.map((request) => ({ client, requests: [request] }));
const create = (overrides) => ({ op: 'create', path: '~/a', data: '', acl: OPEN_ACL, flags: 0, ...overrides });
const multi = (...entries) => ({ op: 'multi', entries });
const set = { op: 'setData', path: '~/a', data: '', version: -1 };
const watch = { op: 'exists', path: '~/a', watch: true };
const UNREADABLE_ACL = [[30, 'world', 'anyone']];
const SUPERUSER_AUTH = { op: 'auth', type: 0, scheme: 'digest', credentials: SUPERUSER_CREDENTIALS };

/** Returns the watches that a request sets or checks, as [path, mode] pairs. */
function getWatches({ op, path, watch, mode, type, ...lists }) {
  const withMode = (paths = [], watchMode = 'once') => paths.map((watchedPath) => [watchedPath, watchMode]);
  if (op === 'addWatch') return [[path, mode]];
  if (watch || type === 1 || type === 2) return [[path, 'once']];
  const once = [lists.dataWatches, lists.existWatches, lists.childWatches].flatMap((paths) => withMode(paths));
  return [...once, ...withMode(lists.persistentWatches, 0), ...withMode(lists.recursiveWatches, 1)];
}

export const DIFFERENCES = [
  {
    description: "a wrong password doesn't disconnect the session's owner",
    example: [...createSteps(0, watch), { client: 0, wrongPassword: true }],
  },
  {
    description: 'resuming a session never shortens its timeout',
    example: [...createSteps(0, watch), { client: 0, drop: true }, { client: 0, handshake: { timeoutMs: 50_000 } }],
  },
  {
    description: "an event that a client may not read doesn't consume its watch",
    excludesRequest: ({ watch, dataWatches }, { client }) => !client.canReadAll && (watch || dataWatches),
    example: createSteps(
      0,
      watch,
      create({ acl: UNREADABLE_ACL }),
      { op: 'setAcl', path: '~/a', acl: OPEN_ACL, version: -1 },
      set,
    ),
  },
  {
    description: 'setWatches reports no missed change to a znode that the client may not read',
    excludesRequest: ({ dataWatches }, { client }) => !client.canReadAll && dataWatches,
    example: createSteps(0, create({ acl: UNREADABLE_ACL }), {
      op: 'setWatches',
      writesAgo: 0,
      dataWatches: [],
      existWatches: ['~/a'],
      childWatches: [],
    }),
  },
  {
    description: 'a write pipelined after a setACL is checked against the new ACL',
    // No example: on ZooKeeper the result depends on a race.
    excludesRequest: ({ op }, { laterRequests }) => op === 'setAcl' && laterRequests.some(isWrite),
  },
  {
    description: 'the reply to auth, sasl or an unknown opcode has the last zxid',
    maskFrame: (frame) => (['auth', 'sasl', 'unknown'].includes(frame.op) ? { ...frame, zxid: undefined } : frame),
    example: createSteps(0, SUPERUSER_AUTH),
  },
  {
    description: 'an error has no body',
    maskFrame: (frame) => (frame.op === 'multiRead' && frame.error !== 0 ? { ...frame, unread: undefined } : frame),
    example: createSteps(0, { op: 'multiRead', entries: [set] }),
  },
  {
    description: 'null is read as an empty string or list',
    excludesRequest: matchAnyOperation(hasNull),
    example: createSteps(0, { op: 'getAcl', path: null }),
  },
  {
    description: 'a write to a path that is not UTF-8 is rejected before any other check',
    excludesRequest: matchAnyOperation(({ op, path }) => path?.includes('\ufffd') && !/^get|exists/.test(op)),
    example: createSteps(0, { op: 'delete', path: '~/\ufffd', version: -1 }),
  },
  {
    description: 'a character above U+FFFF is sent back as UTF-8, not as two surrogates',
    excludesRequest: ({ op, path }) => op === 'sync' && path?.includes('😀'),
    example: createSteps(0, { op: 'sync', path: '~/😀' }),
  },
  {
    description: "`auth` in an ACL expands to a connection's identities in the order of authentication",
    maskFrame: (frame) => (frame.acl ? { ...frame, acl: frame.acl.toSorted() } : frame),
    example: createSteps(
      0,
      ...['ann:1', 'bob:2', 'cy:3', 'di:4'].map((credentials) => ({ ...SUPERUSER_AUTH, credentials })),
      ...[create({ acl: [[31, 'auth', '']] }), { op: 'getAcl', path: '~/a' }],
    ),
  },
  {
    description: 'createTTL without its flags is rejected even if the TTL is negative',
    // No example: it would crash Apache ZooKeeper.
    excludesRequest: matchAnyOperation(({ op, flags, ttl }) => op === 'createTtl' && flags < 5 && ttl < 0),
  },
  {
    description: 'TTL flags on another opcode fail their own entry of a multi, not the whole as malformed',
    excludesRequest: ({ entries }) =>
      entries?.some(({ op, flags }) => op !== 'createTtl' && (flags === 5 || flags === 6)),
    example: createSteps(0, multi(create({ flags: 5 }))),
  },
  {
    description:
      'in a multi, createContainer and createTTL create the kind of znode that their flags specify, and return its Stat',
    excludesRequest: ({ entries }) =>
      entries?.some(({ op, flags }) => (op === 'createContainer' && flags < 4) || (op === 'createTtl' && flags < 5)),
    example: createSteps(0, multi(create({ op: 'createContainer', flags: 1 }))),
  },
  {
    description: 'createTTL with undefined flags fails a whole multi as malformed, as the other creates do',
    excludesRequest: ({ entries }) => entries?.some((entry) => entry.op === 'createTtl' && hasUndefinedFlags(entry)),
    example: createSteps(0, multi(create({ op: 'createTtl', flags: 7, ttl: 1000 }))),
  },
  {
    description: 'the empty path has as many descendants as the root, not one overrides',
    excludesRequest: ({ op, path }) => op === 'getAllChildrenNumber' && path === '',
    example: createSteps(0, { op: 'getAllChildrenNumber', path: '' }),
  },
  {
    description: 'an ACL may contain an x509 identity without configuration',
    excludesRequest: matchGrantee((scheme) => scheme === 'x509'),
    example: createSteps(0, create({ acl: [[31, 'x509', 'CN=ann']] })),
  },
  {
    description: 'watches of different modes on one path are independent',
    release: '3.8',
    excludesRequest: (request, { client: { modes } }) =>
      getWatches(request).some(([path, mode]) => (modes.get(path) ?? modes.set(path, mode).get(path)) !== mode),
    example: createSteps(0, { op: 'addWatch', path: '~/a', mode: 0 }, watch, create(), set),
  },
  {
    description: "checkWatches doesn't count the watches of other clients",
    release: '3.8',
    excludesRequest: ({ op, path }, { client, clients }) =>
      op === 'checkWatches' && clients.some((other) => other !== client && other.modes.has(path)),
    example: [...createSteps(0, watch), ...createSteps(1, { op: 'checkWatches', path: '~/a', type: 3 })],
  },
  {
    description: 'checkWatches finds no watch on a relative path, and does not reject the request as malformed',
    release: '3.8',
    excludesRequest: ({ op, path }) => op === 'checkWatches' && !/^[~/]/.test(path),
    example: createSteps(0, { op: 'checkWatches', path: 'a', type: 3 }),
  },
  {
    description: 'persistent and recursive watches can be checked and removed by their own types',
    release: '3.8',
    excludesRequest: ({ type }) => type === 4 || type === 5,
    example: createSteps(0, { op: 'checkWatches', path: '~/a', type: 4 }),
  },
  {
    description: 'an event has the zxid of its change',
    release: '3.8',
    maskFrame: (frame) => (frame.event ? { ...frame, zxid: undefined } : frame),
    example: createSteps(0, watch, create()),
  },
  {
    description: 'create2 in a multi returns a Stat',
    release: '3.8',
    excludesRequest: ({ entries }) => entries?.some(({ op }) => op === 'create2'),
    example: createSteps(0, multi(create({ op: 'create2' }))),
  },
  {
    description: 'undefined create flags fail a whole multi as malformed',
    release: '3.8',
    excludesRequest: ({ entries }) => entries?.some(hasUndefinedFlags),
    example: createSteps(0, multi(create({ flags: 7 }))),
  },
  {
    description: 'exists needs READ',
    release: '3.8',
    excludesRequest: ({ op }, { client }) => op === 'exists' && !client.canReadAll,
    example: createSteps(0, create({ acl: UNREADABLE_ACL }), watch),
  },
];

/** Removes the requests that trigger a known difference. With `hasRestrictedAcls`, client 0 becomes the superuser. */
export function excludeKnownDifferences(differences, script, hasRestrictedAcls) {
  const clients = [0, 1, 2].map((number) => ({ canReadAll: !hasRestrictedAcls || number === 0, modes: new Map() }));
  return script.flatMap((step) => {
    if (step.drop) return [step];
    const isIncluded = (request, index) => {
      const context = { client: clients[step.client], clients, laterRequests: step.requests.slice(index + 1) };
      return !differences.some(({ excludesRequest }) => excludesRequest?.(request, context));
    };
    const authSteps = hasRestrictedAcls && step.client === 0 ? [{ ...step, requests: [SUPERUSER_AUTH] }] : [];
    return [...authSteps, { ...step, requests: step.requests.filter(isIncluded) }];
  });
}

export const createFrameMask = (differences) => (frame) =>
  differences.reduce((maskedFrame, { maskFrame }) => maskFrame?.(maskedFrame) ?? maskedFrame, frame);

import { describe, expect, test } from 'vitest';
import { checkHistory, checkTreesEqual } from './check-history.ts';
import { FAULTS, generateFaults, planStep } from './faults.ts';
import { SeededRandom } from './seeded-random.ts';

const createState = (path, value, version, zxid) => ({ path, value, version, zxid: BigInt(zxid) });
const createZnode = (path, value, version, zxid) => ({ path, value, stat: { version, mzxid: BigInt(zxid) } });

/** Returns a valid history of sequential operations, each in its own session. */
function createHistory() {
  const multi = { setPaths: ['/left', '/right'], appendPaths: ['/lefts', '/rights'] };
  const calls = {
    first: { setPaths: ['/a'], observations: [createState('/a', 'first', 1, 10)] },
    second: { setPaths: ['/a'], version: 1, observations: [createState('/a', 'second', 2, 20)] },
    rejected: { setPaths: ['/a'], version: 1, outcome: 'rejected', code: 'BAD_VERSION' },
    synced: { isSynced: true, observations: [createState('/a', 'second', 2, 20)] },
    stale: { observations: [createState('/a', 'first', 1, 10)] },
    unobserved: { setPaths: ['/a'], outcome: 'unknown', code: 'OUTCOME_UNKNOWN' },
    last: { setPaths: ['/a'], observations: [createState('/a', 'last', 4, 40)] },
    applied: { appendPaths: ['/list'], outcome: 'unknown', code: 'OUTCOME_UNKNOWN' },
    dropped: { appendPaths: ['/list'], outcome: 'unknown', code: 'OUTCOME_UNKNOWN' },
    multi: { ...multi, outcome: 'unknown', code: 'OUTCOME_UNKNOWN' },
    left: { observations: [createState('/left', 'multi', 1, 60)] },
    right: { observations: [createState('/right', '', 0, 1)] },
    early: { appendPaths: ['/guarded'], token: 5n },
    late: { appendPaths: ['/guarded'], token: 6n },
  };
  Object.entries(calls).forEach(([id, call], index) => {
    const times = { startMs: 10 * index, endMs: 10 * index + 5 };
    calls[id] = { id, session: id, setPaths: [], appendPaths: [], observations: [], outcome: 'ok', ...times, ...call };
  });
  const tree = {
    a: createZnode('/a', 'last', 4, 40),
    applied: createZnode('/list/0', 'applied', 0, 50),
    left: createZnode('/left', 'multi', 1, 60),
    right: createZnode('/right', 'multi', 1, 60),
    lefts: createZnode('/lefts/0', 'multi', 0, 60),
    rights: createZnode('/rights/0', 'multi', 0, 60),
    early: createZnode('/guarded/0', 'early', 0, 70),
    late: createZnode('/guarded/1', 'late', 0, 80),
  };
  const holds = [
    { token: 5n, fromMs: 0, toMs: 10 },
    { token: 6n, fromMs: 11, toMs: 20 },
  ];
  return { calls, tree, holds };
}

function findViolatedRules(mutate) {
  const history = createHistory();
  mutate(history);
  const { calls, tree, holds } = history;
  return checkHistory({ operations: Object.values(calls), tree: Object.values(tree), holds }).map(({ rule }) => rule);
}

describe('checkHistory', () => {
  test('accepts stale reads without sync, and writes of unknown outcome whether or not they were applied', () => {
    expect(findViolatedRules(() => undefined)).toEqual([]);
  });

  test('accepts a write of unknown outcome that is applied after later operations have completed', () => {
    expect(findViolatedRules(({ tree }) => (tree.applied.stat.mzxid = 90n))).toEqual([]);
  });

  test('accepts a read after sync that misses a write still in flight', () => {
    const mutate = ({ calls }) => {
      calls.second.endMs = calls.synced.endMs;
      calls.synced.observations = calls.first.observations;
    };
    expect(findViolatedRules(mutate)).toEqual([]);
  });

  test.each([
    ['a missing create', 'acknowledged write lost', ({ tree }) => delete tree.late],
    ['a rolled-back set', 'acknowledged write lost', ({ tree }) => (tree.a = createZnode('/a', 'second', 2, 20))],
    [
      'two writes with one version',
      'versions diverge',
      ({ tree }) => (tree.a = createZnode('/a', 'unobserved', 4, 45)),
    ],
    ['a duplicated create', 'applied twice', ({ tree }) => (tree.again = createZnode('/list/1', 'applied', 0, 55))],
    ['a duplicated set', 'applied twice', ({ tree }) => (tree.a = createZnode('/a', 'first', 5, 45))],
    ['a version without a write', 'more versions than writes', ({ calls }) => delete calls.unobserved],
    [
      'a set that did not increment the version',
      'fewer versions than writes',
      ({ tree }) => (tree.right.stat.version = 0),
    ],
    [
      'a rejected create that was applied',
      'rejected write took effect',
      ({ calls }) => (calls.applied.outcome = 'rejected'),
    ],
    ['data that no client wrote', 'value never written', ({ tree }) => (tree.applied.value = 'other')],
    ['two writes at one zxid', 'zxid used twice', ({ tree }) => (tree.late.stat.mzxid = 70n)],
    ['a set at the wrong version', 'version condition ignored', ({ calls }) => (calls.second.version = 0)],
    ['BAD_VERSION for the latest version', 'spurious BAD_VERSION', ({ calls }) => (calls.rejected.version = 4)],
    ['BAD_VERSION before the conflicting write', 'spurious BAD_VERSION', ({ calls }) => (calls.second.startMs = 26)],
    ['reordered writes', 'write out of real-time order', ({ tree }) => (tree.applied.stat.mzxid = 35n)],
    ['a stale value after sync', 'stale read after sync', ({ calls }) => (calls.stale.isSynced = true)],
    ['a stale value after sync and a read', 'stale read after sync', ({ calls }) => (calls.right.isSynced = true)],
    [
      'a value read before it was written',
      'read of a future write',
      ({ calls }) => (calls.stale.observations = calls.last.observations),
    ],
    ['a non-monotonic read', 'session order violated', ({ calls }) => (calls.stale.session = 'synced')],
    [
      'a read that misses a write of its session',
      'session order violated',
      ({ calls }) => (calls.stale.session = 'second'),
    ],
    ['a read of part of a multi', 'session order violated', ({ calls }) => (calls.right.session = 'left')],
    ['a multi without one create', 'multi not atomic', ({ tree }) => delete tree.rights],
    ['a multi without one set', 'multi not atomic', ({ tree }) => (tree.right = createZnode('/right', '', 0, 1))],
    ['a multi with two zxids', 'multi not atomic', ({ tree }) => (tree.rights.stat.mzxid = 61n)],
    ['overlapping holds', 'lock held twice', ({ holds }) => (holds[0].toMs = 12)],
    ['a repeated token', 'token did not increase', ({ holds }) => (holds[1].token = 5n)],
    ['a write with a stale fencing token', 'guarded write out of token order', ({ calls }) => (calls.late.token = 4n)],
    ['an error that no fault can cause', 'unexpected error', ({ calls }) => (calls.rejected.code = 'NO_NODE')],
  ])('detects %s', (_, rule, mutate) => {
    expect(findViolatedRules(mutate)).toContain(rule);
  });

  test('detects trees that differ in a stat or by a znode', () => {
    const createTree = () => Object.values(createHistory().tree);
    expect(checkTreesEqual([createTree(), createTree(), createTree()])).toEqual([]);
    for (const other of [
      createTree().with(0, createZnode('/a', 'last', 4, 41)),
      createTree().slice(0, -1),
      [...createTree(), createTree()[0]],
    ]) {
      expect(checkTreesEqual([createTree(), createTree(), other])).toMatchObject([{ rule: 'trees differ' }]);
    }
  });
});

test('a seed determines the fault schedule, which includes every fault type before any repeats', () => {
  const createSchedule = (seed) => {
    const random = new SeededRandom(seed);
    const faultSequence = generateFaults(random);
    return FAULTS.map(() => planStep(random, faultSequence, 5));
  };
  expect(createSchedule(1)).toEqual(createSchedule(1));
  expect(createSchedule(1)).not.toEqual(createSchedule(2));
  const faultNames = createSchedule(1).flatMap(({ faults }) => faults.map(({ name }) => name));
  expect(new Set(faultNames.slice(0, FAULTS.length)).size).toBe(FAULTS.length);
});

// Checks a recorded history, without any library code. Each write's data is its id and zxids give the order, so the
// linearizability check needs no search.
import { posix } from 'node:path';
import { inspect, isDeepStrictEqual } from 'node:util';
import { createObservation, isWrite } from './history.ts';

export const CONNECTION_ERROR_CODES = ['OUTCOME_UNKNOWN', 'CONNECTION_LOSS', 'SESSION_EXPIRED'];
/** The error codes that a fault or a conflict between clients may cause. */
export const EXPECTED_ERROR_CODES = [...CONNECTION_ERROR_CODES, 'BAD_VERSION', 'HOLD_LOST'];

const createViolation = (rule, ...evidence) => ({ rule, evidence });
const compareBy = (field) => (a, b) => Number(a[field] - b[field]);
const getAdjacentPairs = (list) => list.slice(1).map((next, index) => [list[index], next]);

/** Every znode state that a reply or the final tree showed, indexed by path and by the write that produced it. */
class HistoryIndex {
  operations;
  writesById;
  finalStates;
  statesByPath;
  statesByValue;

  constructor(operations, tree) {
    this.operations = operations;
    this.writesById = new Map(operations.filter(isWrite).map((write) => [write.id, write]));
    this.finalStates = new Map(tree.map(({ path, value, stat }) => [path, createObservation(path, value, stat)]));
    const allStates = [...operations.flatMap(({ observations }) => observations), ...this.finalStates.values()];
    const getKey = ({ path, version, zxid, value }) => `${path} ${version} ${zxid} ${value}`;
    const states = [...new Map(allStates.map((state) => [getKey(state), state])).values()].sort(compareBy('zxid'));
    this.statesByPath = Map.groupBy(states, ({ path }) => path);
    this.statesByValue = Map.groupBy(states, ({ value }) => value);
  }

  /** Returns the observed states that `write` produced, in zxid order. */
  getEffects(write) {
    return this.statesByValue.get(write.id) ?? [];
  }

  /** Returns the latest zxid that `operation` wrote or read, if it is known. */
  getZxid(operation) {
    const states = isWrite(operation) ? this.getEffects(operation) : operation.observations;
    return states.at(-1)?.zxid;
  }

  /** Whether `operation` took effect, or read, at a point before `zxid`. */
  isBefore(operation, zxid) {
    if (isWrite(operation)) return this.getZxid(operation) <= zxid;
    return operation.observations.some((observed) =>
      this.statesByPath.get(observed.path).some((state) => state.zxid > observed.zxid && state.zxid <= zxid),
    );
  }
}

function* checkWrites(history) {
  const { writesById, finalStates } = history;
  for (const write of writesById.values()) {
    const effects = history.getEffects(write);
    const appendEffects = write.appendPaths.map((parent) =>
      effects.filter(({ path }) => posix.dirname(path) === parent && finalStates.get(path)?.value === write.id),
    );
    const setEffects = write.setPaths.map((setPath) => effects.filter(({ path }) => path === setPath));
    const hasAllAppends = appendEffects.every(({ length }) => length > 0);
    if (write.outcome === 'rejected' && effects.length > 0) {
      yield createViolation('rejected write took effect', write, effects);
    }
    if (write.outcome === 'ok' && !hasAllAppends) yield createViolation('acknowledged write lost', write);
    if ([...appendEffects, ...setEffects].some(({ length }) => length > 1)) {
      yield createViolation('applied twice', write, effects);
    }
    if (appendEffects.length + setEffects.length > 1 && effects.length > 0) {
      const { zxid } = effects[0];
      const isComplete = hasAllAppends && write.setPaths.every((path) => finalStates.get(path)?.zxid >= zxid);
      if (!isComplete || effects.at(-1).zxid !== zxid) yield createViolation('multi not atomic', write, effects);
    }
    if (write.version !== undefined && effects.some(({ version }) => version !== write.version + 1)) {
      yield createViolation('version condition ignored', write, effects);
    }
  }
  const allEffects = [...writesById.values()].flatMap((write) => history.getEffects(write));
  for (const [a, b] of getAdjacentPairs(allEffects.sort(compareBy('zxid')))) {
    if (a.zxid === b.zxid && a.value !== b.value) yield createViolation('zxid used twice', a, b);
  }
}

function* checkZnodes(history) {
  const setsByPath = Map.groupBy(
    [...history.writesById.values()].flatMap((write) => write.setPaths.map((path) => ({ path, write }))),
    ({ path }) => path,
  );
  for (const [path, states] of history.statesByPath) {
    const finalState = history.finalStates.get(path);
    const divergentPair = getAdjacentPairs(states).find(([a, b]) => a.version >= b.version);
    if (divergentPair) yield createViolation('versions diverge', ...divergentPair);
    for (const state of states) {
      if (!(state.version <= finalState?.version)) yield createViolation('acknowledged write lost', state, finalState);
      const isInitial = state.value === '' && state.version === 0;
      if (!isInitial && !history.writesById.has(state.value)) yield createViolation('value never written', state);
    }
    // A version that was never observed must come from a write of unknown outcome, and each accounts for at most one.
    const writes = (setsByPath.get(path) ?? []).map(({ write }) => write);
    const isObserved = (write) => history.getEffects(write).length > 0;
    const mayBeApplied = (write) =>
      isObserved(write) || (write.outcome === 'unknown' && write.appendPaths.length === 0);
    const [minVersion, maxVersion] = [writes.filter(isObserved).length, writes.filter(mayBeApplied).length];
    if (finalState?.version > maxVersion) yield createViolation('more versions than writes', finalState, maxVersion);
    if (finalState?.version < minVersion) yield createViolation('fewer versions than writes', finalState, minVersion);
  }
}

function* checkRealTimeOrder(history) {
  const succeeded = history.operations.filter(({ outcome }) => outcome === 'ok').sort(compareBy('endMs'));
  /** Of the operations that ended before the current one started, the one with the highest zxid. */
  let latest;
  let index = 0;
  for (const operation of history.operations.toSorted(compareBy('startMs'))) {
    for (; succeeded[index]?.endMs < operation.startMs; index++) {
      if (history.getZxid(succeeded[index]) > (latest ? history.getZxid(latest) : -1n)) latest = succeeded[index];
    }
    if (latest && (isWrite(operation) || operation.isSynced) && history.isBefore(operation, history.getZxid(latest))) {
      const rule = isWrite(operation) ? 'write out of real-time order' : 'stale read after sync';
      yield createViolation(rule, latest, operation);
    }
    for (const { value } of operation.observations) {
      const write = history.writesById.get(value);
      if (write?.startMs > operation.endMs) yield createViolation('read of a future write', operation, write);
    }
    // The expected version was observed before the call, so only a later version justifies BAD_VERSION.
    if (operation.code === 'BAD_VERSION' && operation.version !== undefined) {
      const later = history.statesByPath.get(operation.setPaths[0]).find(({ version }) => version > operation.version);
      const isWrittenAfterReply =
        later?.version === operation.version + 1 && history.writesById.get(later.value)?.startMs > operation.endMs;
      if (!later || isWrittenAfterReply) yield createViolation('spurious BAD_VERSION', operation);
    }
  }
}

/** Checks each session in call order, pipelined or not. A multi has one zxid, so this also detects a partial read of one. */
function* checkSessionOrder(history) {
  const succeeded = history.operations.filter((operation) => operation.outcome === 'ok' && history.getZxid(operation));
  for (const operations of Map.groupBy(succeeded.sort(compareBy('startMs')), ({ session }) => session).values()) {
    let [latest] = operations;
    for (const operation of operations.slice(1)) {
      if (history.isBefore(operation, history.getZxid(latest))) {
        yield createViolation('session order violated', latest, operation);
      }
      if (history.getZxid(operation) > history.getZxid(latest)) latest = operation;
    }
  }
}

function* checkLocks(history, holds) {
  for (const [a, b] of getAdjacentPairs(holds.toSorted(compareBy('fromMs')))) {
    if (b.fromMs < a.toMs) yield createViolation('lock held twice', a, b);
    if (b.token <= a.token) yield createViolation('token did not increase', a, b);
  }
  const guardedWrites = [...history.writesById.values()]
    .filter((write) => write.token !== undefined && history.getZxid(write))
    .map((write) => ({ ...write, zxid: history.getZxid(write) }));
  for (const [a, b] of getAdjacentPairs(guardedWrites.sort(compareBy('zxid')))) {
    if (b.token < a.token) yield createViolation('guarded write out of token order', a, b);
  }
}

/**
 * Returns the violations in a history. `holds` are the intervals during which `isHeld` was true. `tree` is the final
 * state of the znodes that `operations` used, all of which started empty.
 */
export function checkHistory({ operations, holds, tree }) {
  const history = new HistoryIndex(operations, tree);
  const unexpectedFailures = operations.filter(
    ({ code }) => code !== undefined && !EXPECTED_ERROR_CODES.includes(code),
  );
  return [
    ...unexpectedFailures.map((operation) => createViolation('unexpected error', operation)),
    ...checkWrites(history),
    ...checkZnodes(history),
    ...checkRealTimeOrder(history),
    ...checkSessionOrder(history),
    ...checkLocks(history, holds),
  ];
}

/** Returns a violation for each tree that differs from the first, with the first znode that differs. */
export function checkTreesEqual([first, ...others]) {
  return others.flatMap((other) => {
    const longer = other.length > first.length ? other : first;
    const index = longer.findIndex((_, index) => !isDeepStrictEqual(first[index], other[index]));
    return index < 0 ? [] : [createViolation('trees differ', first[index], other[index])];
  });
}

export function formatViolations(violations) {
  const counts = [...Map.groupBy(violations, ({ rule }) => rule)].map(([rule, { length }]) => `${rule} (${length})`);
  return `${counts.join(', ')}. First violation:\n${inspect(violations[0], { depth: 5 })}`;
}

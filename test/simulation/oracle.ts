import { CONFIG_PATH } from '../../src/model/path.ts';
import { formatMembership } from '../../src/protocol/server-lines.ts';
import { readEntry } from '../../src/replica/log-entry.ts';
import { ReferenceModel } from '../src/tree/reference-model.ts';
import { Check } from './check-names.ts';
import { findModelDifference, findTreeDifference } from './compare-state.ts';

/** In log entries. Comparing whole trees is expensive, and a divergence persists, so sampling is enough to detect it. */
const COMPARISON_INTERVAL = 16;

/**
 * Applies the reference log to the reference model, and keeps the model's state at each log index. The log order is the
 * linearization order: a write enters the log after its request is sent and before its reply arrives.
 */
export class Oracle {
  simulation;
  referenceLog;
  model = new ReferenceModel();
  /** By log index: the znodes, and the `outcome` and `events` of the entry that produced them. */
  states = [{ nodes: structuredClone(this.model.nodes), events: [] }];
  /** By `sessionId/connectionEpoch`: the writes that a simulated client has sent and that have not committed. */
  uncommittedWrites = new Map();
  /** Evaluates reads against past states. */
  #readModel = new ReferenceModel();
  /** By log index: the tree of the first replica that reached it. */
  #firstTrees = [];
  #lastSessionId = 0;

  constructor({ simulation, referenceLog }) {
    this.simulation = simulation;
    this.referenceLog = referenceLog;
    referenceLog.onInitialMembership = (membership) => {
      this.states[0].nodes.set(CONFIG_PATH, { ...this.#updateConfigNode(membership, 0n, 0) });
    };
    referenceLog.onEntry = (entry) => this.#applyEntry(entry);
  }

  /** Returns the expected result of the read `request` at `logIndex`. */
  getReadResult(logIndex, request, caller) {
    this.#readModel.nodes = this.states[logIndex].nodes;
    return this.#readModel.apply(0n, 0, { kind: 'query', request, caller });
  }

  /** Compares a server's tree with the other replicas and the model: at intervals, or immediately if `isForced`. */
  checkState({ id, replica: { tree }, adapter: { logIndex } }, isForced) {
    if (logIndex === 0) return;
    const firstTree = (this.#firstTrees[logIndex] ??= tree);
    if (!isForced && logIndex % COMPARISON_INTERVAL !== 0) return;
    const sessions = logIndex === this.referenceLog.entries.length ? this.model.sessions : undefined;
    const difference =
      findTreeDifference(tree, firstTree) ?? findModelDifference(tree, this.states[logIndex].nodes, sessions);
    if (difference)
      this.simulation.fail(Check.equalState, `server ${id} differs in ${difference} at log index ${logIndex}`);
  }

  #updateConfigNode(membership, mzxid, mtime) {
    const data = formatMembership(membership);
    return Object.assign(this.model.nodes.get(CONFIG_PATH), { data, version: -1, mzxid, mtime });
  }

  #applyEntry({ zxid, timeMs, submission, membership }) {
    const { model } = this;
    if (membership) {
      const { acl } = this.#updateConfigNode(membership, zxid, timeMs);
      return this.#recordState(undefined, [{ type: 'dataChanged', path: CONFIG_PATH, acl }]);
    }
    const command = readEntry(submission.bytes);
    if (command.kind === 'setMaxBytes') return this.#recordState(undefined, []);
    if (command.kind === 'request') this.#substituteOriginalRequest(command);
    const expiringSession = command.kind === 'expire' && { ...model.sessions.get(command.session) };
    const isNewSession = command.kind === 'attach' && command.session === 0;
    if (isNewSession) this.#lastSessionId = Math.max(this.#lastSessionId + 1, timeMs * 1024);
    const outcome = model.apply(zxid, timeMs, command, this.#lastSessionId);
    if (expiringSession && outcome.kind === 'done') this.#checkExpiry(expiringSession, submission);
    if (command.kind === 'deleteExpired' && model.events.length > 0) {
      this.simulation.countEvent('deletions of container and TTL znodes');
    }
    // setAcl changes a znode without emitting an event.
    this.#recordState(outcome, model.events, command.request?.op === 'setAcl' ? [command.request] : model.events);
  }

  #recordState(outcome, events, changes = events) {
    let { nodes } = this.states.at(-1);
    if (changes.length > 0) nodes = new Map(nodes);
    for (const { path } of changes) {
      if (this.model.nodes.has(path)) nodes.set(path, { ...this.model.nodes.get(path) });
      else nodes.delete(path);
    }
    this.states.push({ nodes, outcome, events });
  }

  /** Replaces the decoded request with the one that the client sent, so the model does not depend on the log encoding. */
  #substituteOriginalRequest(command) {
    const writes = this.uncommittedWrites.get(`${command.session}/${command.connectionEpoch}`);
    if (!writes) return;
    const call = writes.shift();
    if (!call) return this.simulation.fail(Check.linearizability, 'a request committed more times than it was sent');
    call.logIndex = this.referenceLog.entries.length;
    Object.assign(command, { request: call.request, identities: call.authIdentities });
  }

  #checkExpiry({ id, lastRenewal, timeoutMs }, { submittedAtMs, leadingSinceMs }) {
    const { simulation } = this;
    simulation.countEvent('expired sessions');
    const renewal = this.referenceLog.entries.findLast(({ zxid }) => zxid === lastRenewal);
    const idleMs = submittedAtMs - Math.max(renewal.committedAtMs, leadingSinceMs);
    if (leadingSinceMs === undefined) simulation.fail(Check.sessionLifetime, `a follower expired session ${id}`);
    if (idleMs >= timeoutMs - 0.001) return;
    simulation.fail(
      Check.sessionLifetime,
      `session ${id} expired after ${idleMs} ms (session timeout ${timeoutMs} ms)`,
    );
  }
}

import { hash } from 'node:crypto';
import { inspect } from 'node:util';
import { Check } from './check-names.ts';
import { isExpectedResult } from './compare-state.ts';
import { ExpectedWatches } from './expected-watches.ts';

const WRITE_OPS = new Set(['create', 'set', 'delete', 'setAcl', 'multi', 'sync', 'closeSession']);
const READ_OPS = new Set([
  'get',
  'exists',
  'children',
  'getAcl',
  'multiRead',
  'countDescendants',
  'ephemerals',
  'whoAmI',
]);
const UNKNOWN_RESULT = { kind: 'unknown' };

/** Returns the identity for `user:password`. It is independent of the library's implementation, which it checks. */
export const createDigestIdentity = (credentials) => ({
  scheme: 'digest',
  id: `${credentials.split(':')[0]}:${hash('sha1', credentials, 'base64')}`,
});

/** One connection of a simulated client to a replica. It checks every reply and watch event against the oracle. */
export class CheckedConnection {
  watches;
  lastReplyAtMs;
  logIndex;
  client;
  server;
  simulation;
  oracle;
  referenceLog;
  handshake;
  /** `opening`, `open` or `closed`. */
  state = 'opening';
  closeReason;
  sessionId;
  /** The calls without a reply, oldest first. */
  pendingCalls = [];
  #replicaConnection;
  #credentials;
  #authIdentities;
  #identities;
  #sendQueue = [];
  #uncommittedWrites = [];
  /** The watch events received since the last reply. */
  #receivedEvents = [];
  #lastEventIndex = 0;

  /** `socketIdentities` are the `ip` and `x509` identities. `credentials` is the `user:password` of an initial `auth`. */
  constructor(client, server, handshake, { socketIdentities = [], credentials }) {
    const { simulation, oracle, referenceLog } = client.cluster;
    Object.assign(this, { client, server, simulation, oracle, referenceLog, handshake, logIndex: client.logIndex });
    this.#credentials = credentials;
    this.#authIdentities = credentials ? [createDigestIdentity(credentials)] : [];
    this.#identities = [...socketIdentities, ...this.#authIdentities];
    this.watches = new ExpectedWatches(oracle, this.#identities);
    this.lastReplyAtMs = simulation.nowMs;
    if (!server.isUp || !server.replica) return void this.#markClosed('The server is not listening');
    server.connections.add(this);
    this.#enqueue(() => (this.#replicaConnection = server.replica.openConnection(handshake, this, socketIdentities)));
  }

  send(request) {
    const sentAtMs = this.simulation.nowMs;
    const call = { request, authIdentities: this.#authIdentities, result: undefined, logIndex: undefined, sentAtMs };
    if (this.state !== 'open') return Object.assign(call, { result: UNKNOWN_RESULT });
    this.pendingCalls.push(call);
    if (WRITE_OPS.has(request.op)) this.#uncommittedWrites.push(call);
    this.#enqueue(() => this.#replicaConnection.send(request, call));
    return call;
  }

  /** Closes the connection from the client's side, after the requests already sent. */
  close() {
    this.#enqueue(() => {
      this.#replicaConnection.close();
      this.onClose('The client closed the connection', false);
    });
  }

  onOpen(grant) {
    const { sessionId } = this.handshake;
    const { id, connectionEpoch } = this.#replicaConnection.session;
    const key = `${id}/${connectionEpoch}`;
    if (this.oracle.uncommittedWrites.has(key) || (sessionId !== 0n && sessionId !== grant.sessionId)) {
      this.#fail(Check.sessionLifetime, `was granted session ${key}, which belongs to another connection`);
    }
    this.oracle.uncommittedWrites.set(key, this.#uncommittedWrites);
    this.simulation.countEvent(sessionId === 0n ? 'opened sessions' : 'resumed sessions');
    Object.assign(this, { state: 'open', sessionId: id, lastReplyAtMs: this.simulation.nowMs });
    if (this.#credentials) this.send({ op: 'auth', scheme: 'digest', credentials: this.#credentials });
    this.client.onOpen(this, grant);
  }

  onEvent(event, zxid) {
    const logIndex = zxid && this.referenceLog.findIndex(zxid);
    this.simulation.countEvent('watch events');
    this.#receivedEvents.push(`${event.type} ${event.path} ${logIndex}`);
    this.#lastEventIndex = logIndex ?? this.#lastEventIndex;
    this.client.events.push({ type: event.type, path: event.path });
  }

  onReply(call, result, zxid) {
    const { request } = call;
    const logIndex = this.referenceLog.findIndex(zxid);
    const isWrite = WRITE_OPS.has(request.op);
    if (call !== this.pendingCalls.shift()) return this.#fail(Check.sessionOrder, 'received a reply out of order');
    if (logIndex === undefined) return this.#fail(Check.linearizability, 'received a reply with an uncommitted zxid');
    if (logIndex < this.logIndex + isWrite) {
      return this.#fail(Check.sessionOrder, `received a reply at log index ${logIndex} after one at ${this.logIndex}`);
    }
    if (isWrite && call.logIndex !== logIndex) {
      return this.#fail(
        Check.linearizability,
        `received a reply to a write that did not commit at log index ${logIndex}`,
      );
    }

    const expectedEvents = this.watches.trigger(this.logIndex, logIndex);
    const expected = isWrite ? this.oracle.states[logIndex].outcome : this.#getExpectedReadResult(request, logIndex);
    if (expected && !isExpectedResult(result, expected, request)) {
      this.#fail(Check.linearizability, `received ${inspect({ request, result, expected }, { depth: 3 })}`);
    }
    this.#checkEvents(expectedEvents.concat(this.watches.onReply(request, result, logIndex)));
    if (request.op !== 'ping') this.simulation.countEvent(isWrite ? 'writes' : 'reads');
    call.result = result;
    call.logIndex = this.logIndex = logIndex;
    this.lastReplyAtMs = this.simulation.nowMs;
    this.client.onReply(this, call);
  }

  onClose(reason, isExpired) {
    if (this.state === 'closed') return;
    this.checkTrailingEvents();
    if (isExpired && this.oracle.model.sessions.has(this.sessionId ?? Number(this.handshake.sessionId))) {
      this.#fail(Check.sessionLifetime, 'received an expiry notification for a live session');
    }
    this.#markClosed(reason);
    this.client.onClose(this, isExpired);
  }

  /** Checks the watch events received after the last reply. */
  checkTrailingEvents() {
    if (this.#lastEventIndex <= this.logIndex) return;
    this.#checkEvents(this.watches.trigger(this.logIndex, this.#lastEventIndex));
    this.logIndex = this.#lastEventIndex;
  }

  #getExpectedReadResult(request, logIndex) {
    if (READ_OPS.has(request.op)) {
      return this.oracle.getReadResult(logIndex, request, { id: this.sessionId, identities: this.#identities });
    }
    if (request.op !== 'removeWatches' && request.op !== 'checkWatches') return undefined;
    return this.watches.has(request) ? { kind: 'done' } : { kind: 'error', code: 'NO_WATCHER' };
  }

  #checkEvents(expected) {
    const actual = this.#receivedEvents;
    if (expected.length === 0 && actual.length === 0) return;
    if (expected.join() !== actual.join()) this.#fail(Check.watches, `received [${actual}], expected [${expected}]`);
    this.#receivedEvents = [];
  }

  /** Runs `task` on the server, in order and after a short latency. Tasks wait while the server is paused. */
  #enqueue(task) {
    if (this.state === 'closed' || this.#sendQueue.push(task) > 1) return;
    this.server.process.schedule(this.simulation.randomFloat(0, 0.2), () => {
      for (const queuedTask of this.#sendQueue.splice(0)) if (this.state !== 'closed') queuedTask();
    });
  }

  #markClosed(reason) {
    Object.assign(this, { state: 'closed', closeReason: reason });
    this.server.connections.delete(this);
    for (const call of this.pendingCalls.splice(0)) call.result = UNKNOWN_RESULT;
  }

  #fail(check, detail) {
    this.simulation.fail(check, `a client of server ${this.server.id} ${detail}`);
  }
}

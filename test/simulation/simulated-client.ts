import { createHandshake } from '../support/requests.ts';
import { CheckedConnection } from './checked-connection.ts';

/**
 * A client of a simulated replica, which sends the requests of `test/support/requests.ts`. It pings, and restores its
 * watches when it resumes its session, but reconnects only when `attach` or `moveTo` is called.
 */
export class SimulatedClient {
  cluster;
  simulation;
  timeoutMs;
  pickIdentities;
  /** The session grant, until the client is notified that the session has expired. */
  session;
  connection;
  /** `{ type, path }` for each watch event so far. */
  events = [];
  hasExpired = false;
  isPingDisabled = false;
  /** The highest reference log index that its previous connections have seen. */
  logIndex = 0;
  /** The `setWatches` request that restores its watches, until a server has replied to it. */
  #restoreRequest;
  #cancelPing;

  constructor(cluster, { timeoutMs = 2000, pickIdentities = () => ({}) } = {}) {
    this.cluster = cluster;
    this.simulation = cluster.simulation;
    this.timeoutMs = timeoutMs;
    this.pickIdentities = pickIdentities;
  }

  get isConnected() {
    return this.connection?.state === 'open';
  }

  /** Starts to resume or open a session on `server`. The previous connection stays open, as after a network failure. */
  attach(server) {
    const { connection: previous, cluster, session, timeoutMs } = this;
    previous?.checkTrailingEvents();
    this.logIndex = Math.max(this.logIndex, previous?.logIndex ?? 0);
    const lastZxidSeen = cluster.referenceLog.getZxid(this.logIndex);
    this.#restoreRequest = session && (this.#restoreRequest ?? previous.watches.createRestoreRequest(lastZxidSeen));
    this.#cancelPing?.();
    const handshake = createHandshake({ ...session, timeoutMs, lastZxidSeen });
    this.connection = new CheckedConnection(this, server, handshake, this.pickIdentities());
  }

  /** Attaches to `server`, and resolves to whether it accepted the handshake. */
  async moveTo(server) {
    this.attach(server);
    await this.simulation.waitUntil('the handshake completes', () => this.connection.state !== 'opening');
    return this.isConnected;
  }

  /** Returns a call whose `result` is set by the reply, or to the kind `unknown` if the connection closes first. */
  send(request) {
    return this.connection.send(request);
  }

  /** Sends `request`, and advances time until it has a result. */
  async call(request) {
    const call = this.send(request);
    await this.simulation.waitUntil(`${request.op} has a result`, () => call.result !== undefined);
    return call.result;
  }

  onOpen(connection, grant) {
    if (connection !== this.connection) return;
    this.session = grant;
    if (this.#restoreRequest) this.send(this.#restoreRequest);
    this.#schedulePing();
  }

  onReply(connection, { request }) {
    if (connection === this.connection && request === this.#restoreRequest) this.#restoreRequest = undefined;
  }

  onClose(connection, isExpired) {
    if (connection !== this.connection) return;
    this.#cancelPing?.();
    if (isExpired) Object.assign(this, { session: undefined, hasExpired: true });
  }

  #schedulePing() {
    this.#cancelPing = this.simulation.clock.after(this.timeoutMs / 4, () => {
      if (!this.isPingDisabled) this.send({ op: 'ping' });
      this.#schedulePing();
    });
  }
}

import { encodeBool, encodeHandshake, RawClient } from '../../src/server/raw-client.ts';
import { Normalizer } from './normalizer.ts';
import { decode, encode, isWrite } from './protocol.ts';

const PING = { op: 'ping' };

/** Runs script steps against one server from numbered clients, and returns the frames that each client received. */
export class Driver {
  #normalizer = new Normalizer();
  #clients = new Map();
  #stepCount = 0;
  #port;

  constructor(port) {
    this.#port = port;
  }

  /**
   * Runs one client's step. It pipelines `requests`, or closes its connection (`drop`) and optionally tries to resume
   * its session with a wrong password (`wrongPassword`). A disconnected client first resumes its session, or opens a
   * new one if that fails, using the step's `handshake`.
   */
  async runStep({ client: clientId, requests = [], drop, wrongPassword, handshake }) {
    this.#stepCount++;
    if (!this.#clients.has(clientId)) this.#clients.set(clientId, { received: [], xid: 0 });
    const client = this.#clients.get(clientId);
    if (drop) this.#disconnect(client);
    if (wrongPassword && client.credentials)
      await this.#connect(client, { ...client.credentials, password: Buffer.alloc(16, 1) });
    if (!drop && !wrongPassword) {
      if (!client.connection && client.credentials)
        await this.#connect(client, { ...client.credentials, ...handshake });
      if (!client.connection) await this.#connect(client, handshake);
      await this.#sendRequests(client, requests);
    }
    // A ping's reply arrives after every event that the step triggered.
    await Promise.all([...this.#clients.values()].map((each) => this.#sendRequests(each, [PING])));
    const normalize = (frame) => (frame.zxid === undefined ? frame : this.#normalizer.normalizeFrame(frame));
    return Object.fromEntries(
      [...this.#clients].map(([key, { received }]) => [key, received.splice(0).map(normalize)]),
    );
  }

  /** Closes every session, so that no ephemerals remain for the next script. */
  async reset() {
    for (const [clientId, client] of this.#clients) {
      if (client.credentials) await this.runStep({ client: clientId, requests: [{ op: 'closeSession' }] });
      this.#clients.delete(clientId);
    }
  }

  #disconnect(client) {
    client.connection?.socket.destroy();
    client.connection = undefined;
  }

  async #connect(client, { isOldClient, ...handshake } = {}) {
    const connection = new RawClient(this.#port);
    connection.socket.write(
      encodeHandshake({ timeoutMs: 60_000, tail: isOldClient ? [] : [encodeBool(false)], ...handshake }),
    );
    const grant = await connection.readFrame();
    const [timeoutMs, session] = [grant.readInt32BE(4), grant.readBigInt64BE(8)];
    client.received.push({
      granted: this.#normalizer.addSession(`session ${this.#stepCount}`, session),
      timeoutMs,
      bytes: grant.length,
    });
    if (session === 0n) await connection.closed;
    else Object.assign(client, { connection, credentials: { session, password: grant.subarray(20, 36) } });
  }

  async #sendRequests(client, requests) {
    const { connection, received } = client;
    if (!connection) return;
    const sentMs = Date.now();
    const resolveZxid = ({ writesAgo = 0, ...request }) => ({
      ...request,
      since: this.#normalizer.getEarlierWriteZxid(writesAgo),
    });
    connection.socket.write(Buffer.concat(requests.map((request) => encode(resolveZxid(request), ++client.xid))));
    for (const [index, request] of requests.entries()) {
      let frame;
      do {
        const bytes = await connection.readFrame().catch(() => undefined);
        if (bytes === undefined) {
          received.push({ closed: true });
          return this.#disconnect(client);
        }
        received.push((frame = decode(bytes, request.op)));
      } while (frame.event);
      const hasFailed = frame.error !== 0 || frame.results?.some(({ op }) => op === 'error');
      if (isWrite(request) && !hasFailed)
        this.#normalizer.addWrite(`write ${this.#stepCount}.${index}`, frame.zxid, sentMs);
      // A further request would race with the server closing the connection.
      if (request.op === 'closeSession' || request.op === 'unknown' || frame.error === -115) {
        received.push({ closed: (await connection.readToEnd()).length === 0 });
        return this.#disconnect(client);
      }
    }
  }
}

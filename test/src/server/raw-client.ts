import { once } from 'node:events';
import { connect } from 'node:net';
import { startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { serve } from 'quorate/server';
import { onTestFinished } from 'vitest';

/** ZooKeeper's opcodes. */
export const Opcode = {
  create: 1,
  delete: 2,
  exists: 3,
  getData: 4,
  setData: 5,
  setAcl: 7,
  getChildren: 8,
  ping: 11,
  check: 13,
  multi: 14,
  create2: 15,
  reconfig: 16,
  createContainer: 19,
  auth: 100,
  setWatches: 101,
  addWatch: 106,
  createSession: -10,
  closeSession: -11,
};

/** ZooKeeper's error codes. */
export const ErrorCode = {
  RUNTIME_INCONSISTENCY: -2,
  MARSHALLING_ERROR: -5,
  UNIMPLEMENTED: -6,
  BAD_ARGUMENTS: -8,
  NEW_CONFIG_NO_QUORUM: -13,
  NO_NODE: -101,
  NO_AUTH: -102,
  BAD_VERSION: -103,
  RECONFIG_DISABLED: -123,
  QUOTA_EXCEEDED: -125,
};

// These encoders and constants are independent of src/protocol, so that symmetric bugs there cannot cancel out.
export const encodeInt = (value) => Buffer.from(new Int32Array([value]).buffer).reverse();
export const encodeLong = (value) => Buffer.from(new BigInt64Array([BigInt(value)]).buffer).reverse();
export const encodeBool = (value) => Buffer.from([Number(value)]);
export const encodeBuffer = (value) =>
  value === null ? encodeInt(-1) : Buffer.concat([encodeInt(Buffer.byteLength(value)), Buffer.from(value)]);
export const encodeFrame = (...parts) => encodeBuffer(Buffer.concat(parts));
export const OPEN_ACL_BYTES = Buffer.concat([
  encodeInt(1),
  encodeInt(31),
  encodeBuffer('world'),
  encodeBuffer('anyone'),
]);
export const encodeCreateBody = (path, data = '', flags = 0) =>
  Buffer.concat([encodeBuffer(path), encodeBuffer(data), OPEN_ACL_BYTES, encodeInt(flags)]);
export const encodeHandshake = ({
  session = 0n,
  password = Buffer.alloc(16),
  timeoutMs = 30_000,
  tail = [encodeBool(false)],
} = {}) =>
  encodeFrame(encodeInt(0), encodeLong(0), encodeInt(timeoutMs), encodeLong(session), encodeBuffer(password), ...tail);

/** A client that sends and receives raw frames. It is closed when the test ends. */
export class RawClient {
  socket;
  closed;
  #chunks = [];
  #length = 0;
  #onProgress = () => {};
  #xid = 0;

  constructor(port) {
    this.socket = connect(port, '127.0.0.1').setNoDelay(true);
    onTestFinished(() => void this.socket.destroy());
    this.socket.on('error', () => {});
    this.socket.on('data', (chunk) => {
      this.#chunks.push(chunk);
      this.#length += chunk.length;
      this.#onProgress();
    });
    this.closed = new Promise((resolve) => this.socket.on('close', resolve)).then(() => this.#onProgress());
  }

  async #readBytes(length) {
    while (this.#length < length) {
      if (this.socket.destroyed) throw new Error('The server closed the connection');
      await new Promise((resolve) => (this.#onProgress = resolve));
    }
    const buffered = this.#chunks.length === 1 ? this.#chunks[0] : Buffer.concat(this.#chunks);
    this.#chunks = [buffered.subarray(length)];
    this.#length -= length;
    return buffered.subarray(0, length);
  }

  async readFrame() {
    return this.#readBytes((await this.#readBytes(4)).readInt32BE());
  }

  async readReply() {
    const bytes = await this.readFrame();
    return { xid: bytes.readInt32BE(0), error: bytes.readInt32BE(12), body: bytes.subarray(16) };
  }

  sendRequest(opcode, ...body) {
    this.socket.write(encodeFrame(encodeInt(++this.#xid), encodeInt(opcode), ...body));
  }

  call(opcode, ...body) {
    this.sendRequest(opcode, ...body);
    return this.readReply();
  }

  /** Resolves to the unread bytes, once the server has closed the connection. */
  async readToEnd() {
    await this.closed;
    return Buffer.concat(this.#chunks);
  }
}

/** Serves an in-memory replica until the test ends. `sendCommand` sends a four-letter command. */
export async function startServer(options = {}, replicaOptions = {}) {
  const warnings = [];
  const logger = { debug() {}, info() {}, warn: (_fields, message) => warnings.push(message), error() {} };
  const replica = await startReplica(memory(), { logger, ...replicaOptions });
  const server = await serve(replica, { port: 0, ...options });
  onTestFinished(() => server.close().then(() => replica.close()));
  const dial = async (firstBytes) => {
    const client = new RawClient(server.address.port);
    await once(client.socket, 'connect');
    if (firstBytes !== undefined) client.socket.write(firstBytes);
    return client;
  };
  const openSession = async () => {
    const client = await dial(encodeHandshake());
    const grant = await client.readFrame();
    return Object.assign(client, { session: grant.readBigInt64BE(8), password: grant.subarray(20, 36) });
  };
  const sendCommand = async (command) => String(await (await dial(command)).readToEnd());
  return { replica, server, warnings, dial, openSession, sendCommand };
}

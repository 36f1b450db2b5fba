import { ByteWriter } from '../../../src/codec/byte-writer.ts';
import { toError } from '../../../src/model/error-base.ts';
import { MAX_MEMBERS } from '../../../src/model/membership.ts';
import type { Link, LinkListener } from '../../../src/replication/transport.ts';
import type { Runtime } from '../../../src/runtime/runtime.ts';
import { decodeMessage, encodeMessage, PEER_PROTOCOL_VERSION, type Message } from '../format/messages.ts';
import { PeerDialer, type DialerSettings } from './peer-dialer.ts';

export interface PeerConnectionSettings extends DialerSettings {
  readonly id: number;
  readonly maxQueuedBytes: number;
}

/** Receives peer events. Each `on…` method is called from inside a task passed to `run`. */
export interface PeerListener {
  /** Runs `task` as one event, then flushes its effects. */
  run(task: () => void): void;
  onLinkUp(peerId: number): void;
  onLinkDown(peerId: number): void;
  onMessage(peerId: number, message: Message): void;
}

/** A peer that has no known address is tracked only while it is connected. */
interface Peer {
  readonly id: number;
  readonly dialer: PeerDialer;
  /** The connection that has completed its handshake. */
  connection: Connection | undefined;
}

interface Connection {
  readonly link: Link;
  /** Set at creation for an outbound connection, and from the hello for an inbound one. */
  peer: Peer | undefined;
  readonly isOutbound: boolean;
  sendQueue: Uint8Array[];
  ageMs: number;
  readIdleMs: number;
  writeIdleMs: number;
}

const PRODUCT = 'quorate-zab';
const MAX_UNIDENTIFIED_CONNECTIONS = 32;
const MAX_PEERS = 2 * MAX_MEMBERS;
const PINGS_PER_TIMEOUT = 8;

/**
 * Maintains one connection to every other member, used for both election and broadcast: handshake, pings and idle
 * timeout. Both servers dial, because only one may know the other's address. If they dial simultaneously, the
 * connection from the higher id is kept.
 */
export class PeerConnectionManager {
  readonly #settings: PeerConnectionSettings;
  readonly #runtime: Runtime;
  readonly #listener: PeerListener;
  readonly #peers = new Map<number, Peer>();
  readonly #connections = new Set<Connection>();
  readonly #writer = new ByteWriter();
  #portListener: LinkListener | undefined;
  #isRunning = false;
  #lastRejectionReason = '';

  constructor(settings: PeerConnectionSettings, runtime: Runtime, listener: PeerListener) {
    this.#settings = settings;
    this.#runtime = runtime;
    this.#listener = listener;
  }

  /** Listens on `address`, unless already listening. Inbound connections are closed until `start` is called. */
  async listen(address: string): Promise<void> {
    const accept = (link: Link): void => this.#addConnection(link, undefined);
    this.#portListener ??= await this.#settings.transport.listen(address, accept, this.#runtime);
  }

  start(addresses: ReadonlyMap<number, readonly string[]>): void {
    this.#isRunning = true;
    this.setAddresses(addresses);
    this.onTick(0);
  }

  /** Sets the addresses to dial for each peer id. Open connections are not affected. */
  setAddresses(addresses: ReadonlyMap<number, readonly string[]>): void {
    for (const id of addresses.keys()) this.#getOrCreatePeer(id);
    for (const { id, dialer } of this.#peers.values()) dialer.addresses = addresses.get(id) ?? [];
  }

  /** Queues a message until `flush`. It is dropped if the peer is not connected. */
  send(peerId: number, message: Message): void {
    this.#peers.get(peerId)?.connection?.sendQueue.push(encodeMessage(message, this.#writer));
  }

  /** Sends the queued messages, with one write for each connection. */
  flush(): void {
    const { maxQueuedBytes } = this.#settings;
    for (const connection of this.#connections) {
      if (connection.sendQueue.length === 0) continue;
      connection.link.send(connection.sendQueue);
      connection.sendQueue = [];
      connection.writeIdleMs = 0;
      if (connection.link.queuedBytes > maxQueuedBytes) {
        this.#closeAndNotify(connection, `send queue exceeds maxQueuedBytes (${maxQueuedBytes})`);
      }
    }
  }

  /** Closes a peer's connection without calling `onLinkDown`. */
  disconnect(peerId: number, reason: string): void {
    const connection = this.#peers.get(peerId)?.connection;
    if (!connection) return;
    // The queue may contain this server's notification, from which the peer can also determine the reason.
    if (connection.sendQueue.length > 0) connection.link.send(connection.sendQueue);
    this.#closeAndRetry(connection, reason);
  }

  onTick(elapsedMs: number): void {
    const { silenceTimeoutMs } = this.#settings;
    for (const connection of this.#connections) {
      const { peer } = connection;
      connection.ageMs += elapsedMs;
      connection.writeIdleMs += elapsedMs;
      if ((connection.readIdleMs += elapsedMs) > silenceTimeoutMs) {
        this.#closeAndNotify(connection, `no data received within silenceTimeoutMs (${silenceTimeoutMs})`);
      } else if (peer?.connection === connection && connection.writeIdleMs >= silenceTimeoutMs / PINGS_PER_TIMEOUT) {
        this.send(peer.id, { type: 'ping' });
      }
    }
    for (const { id, dialer, connection } of this.#peers.values()) {
      if (connection) continue;
      if (dialer.isDialling || dialer.addresses.length > 0) dialer.onTick(elapsedMs);
      else this.#peers.delete(id);
    }
  }

  async close(): Promise<void> {
    this.#isRunning = false;
    for (const { link } of this.#connections) link.close();
    this.#connections.clear();
    for (const { dialer } of this.#peers.values()) dialer.endAttempt();
    await this.#portListener?.close();
  }

  #getOrCreatePeer(id: number): Peer {
    return this.#peers.getOrInsertComputed(id, () => {
      const dialer = new PeerDialer(id, this.#settings, this.#runtime, {
        onLink: (link) => this.#addConnection(link, peer),
        onAttemptEnd: () => this.#closePendingConnections(peer),
      });
      const peer: Peer = { id, dialer, connection: undefined };
      return peer;
    });
  }

  /** `peer` is undefined for an inbound link. */
  #addConnection(link: Link, peer: Peer | undefined): void {
    const isOutbound = peer !== undefined;
    const connection: Connection = { link, peer, isOutbound, sendQueue: [], ageMs: 0, readIdleMs: 0, writeIdleMs: 0 };
    link.attach({
      onFrames: (frames) => this.#listener.run(() => this.#receiveFrames(connection, frames)),
      onClose: (error) =>
        this.#listener.run(() => this.#closeAndNotify(connection, error?.message ?? 'connection closed')),
    });
    if (!this.#isRunning) return link.close();
    this.#connections.add(connection);
    if (peer) return link.send([this.#encodeHello(peer)]);
    // Evict the oldest, so that idle connections cannot lock out a real peer.
    const unidentified = [...this.#connections].filter((other) => !other.peer);
    if (unidentified.length > MAX_UNIDENTIFIED_CONNECTIONS) this.#removeConnection(unidentified[0] as Connection);
  }

  #receiveFrames(connection: Connection, frames: readonly Uint8Array[]): void {
    connection.readIdleMs = 0;
    for (const frame of frames) {
      if (!this.#connections.has(connection)) return;
      let message;
      try {
        message = decodeMessage(frame);
      } catch (error) {
        return this.#closeAndNotify(connection, `received a malformed message: ${toError(error).message}`);
      }
      if (connection.peer?.connection !== connection) this.#completeHandshake(connection, message);
      else if (message.type !== 'ping') this.#listener.onMessage(connection.peer.id, message);
    }
  }

  #completeHandshake(connection: Connection, hello: Message): void {
    const { id } = this.#settings;
    if (hello.type !== 'hello' || hello.product !== PRODUCT) {
      return this.#closeAndRetry(connection, 'the first message is not a quorate hello');
    }
    const { version, from, to } = hello;
    if (version !== PEER_PROTOCOL_VERSION) {
      return this.#rejectPeer(connection, `peer protocol version is ${version}, expected ${PEER_PROTOCOL_VERSION}`);
    }
    if (to !== id || from === id || (connection.peer?.id ?? from) !== from) {
      return this.#rejectPeer(
        connection,
        `unexpected hello from server ${from} to server ${to}: the member lists differ`,
      );
    }
    if (!this.#peers.has(from) && this.#peers.size >= MAX_PEERS) {
      return this.#rejectPeer(connection, `too many non-members are connected (limit ${MAX_PEERS} peers)`);
    }
    const peer = this.#getOrCreatePeer(from);
    const hasOutbound = this.#connections.values().some((other) => other.peer === peer && other.isOutbound);
    if (!connection.isOutbound && peer.id < id && hasOutbound) return void this.#removeConnection(connection);
    if (peer.connection) this.#closeAndNotify(peer.connection, 'replaced by a new connection from the peer');
    if (!connection.isOutbound) connection.sendQueue.push(this.#encodeHello(peer));
    [connection.peer, peer.connection] = [peer, connection];
    peer.dialer.endAttempt();
    this.#listener.onLinkUp(peer.id);
  }

  #encodeHello(peer: Peer): Buffer {
    const from = this.#settings.id;
    const hello = { type: 'hello', product: PRODUCT, version: PEER_PROTOCOL_VERSION, from, to: peer.id } as const;
    return encodeMessage(hello, this.#writer);
  }

  /** Logs a warning because, unlike arbitrary traffic, a rejected quorate server indicates a configuration error. */
  #rejectPeer(connection: Connection, reason: string): void {
    if (reason !== this.#lastRejectionReason) this.#runtime.logger.warn({ reason }, 'Rejected a peer connection');
    this.#lastRejectionReason = reason;
    this.#closeAndRetry(connection, reason);
  }

  /** Like `#closeAndRetry`, and calls `onLinkDown` if the connection had completed its handshake. */
  #closeAndNotify(connection: Connection, reason: string): void {
    const peer = connection.peer?.connection === connection ? connection.peer : undefined;
    this.#closeAndRetry(connection, reason);
    if (peer) this.#listener.onLinkDown(peer.id);
  }

  /** Closes a connection, and schedules a new attempt if that leaves its peer disconnected. */
  #closeAndRetry(connection: Connection, reason: string): void {
    if (!this.#removeConnection(connection)) return;
    const { peer } = connection;
    if (!peer) return this.#runtime.logger.debug({ reason }, 'Closed a connection to the peer port');
    // A peer with a higher id closes our outbound connection if it has dialled too. That is not worth a warning.
    const mayBeDuplicate = peer.connection !== connection && !peer.dialer.hasFailed && peer.id > this.#settings.id;
    if (peer.connection === connection) {
      peer.connection = undefined;
      peer.dialer.onDisconnect(connection.ageMs);
    }
    if (!peer.connection) peer.dialer.scheduleRetry(mayBeDuplicate ? undefined : reason);
  }

  /** Closes the connections to `peer` that have not completed their handshake. */
  #closePendingConnections(peer: Peer): void {
    for (const connection of this.#connections) {
      if (connection.peer === peer && connection !== peer.connection) this.#removeConnection(connection);
    }
  }

  /** Closes the link. Returns false if the connection had already been removed. */
  #removeConnection(connection: Connection): boolean {
    connection.link.close();
    return this.#connections.delete(connection);
  }
}

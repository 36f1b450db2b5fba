import type { Address } from '../../model/address.ts';
import type { Connection, ConnectionListener, Handshake } from '../../model/connection.ts';
import { MalformedDataError, toError } from '../../model/error-base.ts';
import { runInRootContext } from '../../util/async-context.ts';
import { Fifo } from '../../util/fifo.ts';
import type { Request } from '../../model/request.ts';
import type { Stat } from '../../model/stat.ts';
import type { Network, Socket } from '../../runtime/network.ts';
import { FrameSplitter } from '../../codec/frame-splitter.ts';
import type { ByteReader } from '../../codec/byte-reader.ts';
import { ByteWriter } from '../../codec/byte-writer.ts';
import { readConnectResponse, writeHandshake } from '../../protocol/handshake.ts';
import { Xid } from '../../protocol/opcodes.ts';
import { readEvent, readReplyHeader, readResult } from '../../protocol/replies.ts';
import { writeRequest } from '../../protocol/request-writer.ts';

// Servers don't limit the size of replies, and a list of children can be far larger than any request.
const MAX_REPLY_BYTES = 256 * 1024 * 1024;
const MAX_CONNECT_RESPONSE_BYTES = 1024;
const MAX_XID = 2 ** 31 - 1;
const RESOLVED_PROMISE = Promise.resolve();

interface SentRequest<Tag> {
  readonly xid: number;
  readonly request: Request;
  readonly tag: Tag;
}

/** A TCP connection that uses ZooKeeper's client protocol. */
export class TcpConnection<Tag> implements Connection<Tag> {
  readonly #listener: ConnectionListener<Tag, Stat>;
  readonly #connectController = new AbortController();
  readonly #frameSplitter = new FrameSplitter(MAX_REPLY_BYTES);
  readonly #writer = new ByteWriter();
  readonly #pendingRequests = new Fifo<SentRequest<Tag>>();
  // Ping and auth replies have fixed xids, and may overtake other replies.
  readonly #pendingPings = new Fifo<SentRequest<Tag>>();
  readonly #pendingAuths = new Fifo<SentRequest<Tag>>();
  #socket: Socket | undefined;
  #lastXid = 0;
  #phase: 'opening' | 'open' | 'closed' = 'opening';

  constructor(network: Network, address: Address, handshake: Handshake, listener: ConnectionListener<Tag, Stat>) {
    this.#listener = listener;
    void runInRootContext(() =>
      network.dial(address, this.#connectController.signal).then(
        (socket) => this.#sendHandshake(socket, handshake),
        (error: unknown) => this.#closeWithReason(toError(error).message, false),
      ),
    );
  }

  send(request: Request, tag: Tag): void {
    const writer = this.#writer;
    // Flushing in a microtask batches the requests that one chunk of replies triggers, and doesn't delay a single
    // request by an event loop iteration.
    if (writer.length === 0) void RESOLVED_PROMISE.then(this.#flush);
    const xid = this.#allocateXid(request);
    const frameOffset = writer.beginFrame();
    writer.writeInt32(xid);
    writeRequest(writer, request);
    writer.endFrame(frameOffset);
    this.#getPendingQueue(xid).push({ xid, request, tag });
  }

  close(): void {
    this.#phase = 'closed';
    if (this.#socket === undefined) this.#connectController.abort();
    else this.#socket.destroy();
  }

  readonly #flush = (): void => {
    this.#socket?.write(this.#writer.take());
  };

  #allocateXid({ op }: Request): number {
    if (op === 'ping') return Xid.ping;
    if (op === 'auth') return Xid.auth;
    return (this.#lastXid = this.#lastXid === MAX_XID ? 1 : this.#lastXid + 1);
  }

  #getPendingQueue(xid: number): Fifo<SentRequest<Tag>> {
    if (xid === Xid.ping) return this.#pendingPings;
    return xid === Xid.auth ? this.#pendingAuths : this.#pendingRequests;
  }

  #sendHandshake(socket: Socket, handshake: Handshake): void {
    this.#socket = socket;
    socket.attach({
      onData: (chunk) => this.#onData(chunk),
      onDrain: () => undefined,
      onClose: (error) => {
        const detail = this.#phase === 'opening' ? ' without granting a session' : '';
        this.#closeWithReason(error?.message ?? `the server closed the connection${detail}`, false);
      },
    });
    if (this.#phase === 'closed') return socket.destroy();
    const frameOffset = this.#writer.beginFrame();
    writeHandshake(this.#writer, handshake);
    this.#writer.endFrame(frameOffset);
    this.#flush();
  }

  #onData(chunk: Buffer): void {
    this.#frameSplitter.push(chunk);
    try {
      if (this.#phase === 'opening') this.#readHandshakeResponse();
      while (this.#phase === 'open') {
        const frame = this.#frameSplitter.readFrame();
        if (frame === undefined) return;
        this.#readReply(frame);
      }
    } catch (error) {
      if (!(error instanceof MalformedDataError)) throw error;
      this.#closeWithReason(`the response is not in ZooKeeper's client protocol (${error.message})`, false);
    }
  }

  #readHandshakeResponse(): void {
    const length = this.#frameSplitter.peekLength() ?? 0;
    if (length > MAX_CONNECT_RESPONSE_BYTES)
      throw new MalformedDataError(
        `The handshake response declares ${length} bytes, but the limit is ${MAX_CONNECT_RESPONSE_BYTES}`,
      );
    const frame = this.#frameSplitter.readFrame();
    if (frame === undefined) return;
    const grant = readConnectResponse(frame);
    if (grant === undefined) return this.#closeWithReason('the server reports that the session has expired', true);
    this.#phase = 'open';
    this.#listener.onOpen(grant);
  }

  #readReply(frame: ByteReader): void {
    const header = readReplyHeader(frame);
    if (header.xid === Xid.event) return this.#listener.onEvent(readEvent(frame), header.zxid);
    const sent = this.#getPendingQueue(header.xid).shift();
    if (sent?.xid !== header.xid)
      throw new MalformedDataError(`Reply with xid ${header.xid} is out of order: expected ${sent?.xid ?? 'none'}`);
    this.#listener.onReply(sent.tag, readResult(frame, header, sent.request), header.zxid);
  }

  #closeWithReason(reason: string, isExpired: boolean): void {
    if (this.#phase === 'closed') return;
    this.close();
    this.#listener.onClose(reason, isExpired);
  }
}

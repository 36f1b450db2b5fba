import type * as net from 'node:net';
import type { Address } from '../../model/address.ts';
import type { Socket, SocketHandler } from '../network.ts';

// The longest that a peer that does not read can delay a graceful close.
const LINGER_MS = 2000;

/** A connected TCP or TLS socket behind the {@link Socket} interface. */
export class NodeSocket implements Socket {
  readonly remote: Address;
  readonly principal: string | undefined;
  readonly #socket: net.Socket;
  #error: Error | undefined;

  constructor(socket: net.Socket, principal?: string) {
    this.principal = principal;
    this.#socket = socket;
    this.remote = { host: socket.remoteAddress ?? 'unknown', port: socket.remotePort ?? 0 };
    socket.setNoDelay(true);
    socket.on('error', (error: Error & { reason?: string }) => {
      // OpenSSL's `message` is a dump of its error stack.
      this.#error = error.reason === undefined ? error : new Error(`TLS failed: ${error.reason}`, { cause: error });
      // Node leaves a TLS socket open after a corrupt record.
      socket.destroy();
    });
  }

  get queuedBytes(): number {
    return this.#socket.writableLength;
  }

  attach(handler: SocketHandler): void {
    this.#socket.on('data', (chunk: Buffer) => handler.onData(chunk));
    this.#socket.on('drain', () => handler.onDrain());
    this.#socket.on('close', () => handler.onClose(this.#error));
  }

  write(bytes: Uint8Array): boolean {
    return this.#socket.writable && this.#socket.write(bytes);
  }

  pause(): void {
    this.#socket.pause();
  }

  resume(): void {
    this.#socket.resume();
  }

  allowHalfOpen(): void {
    this.#socket.allowHalfOpen = true;
  }

  end(): void {
    const socket = this.#socket;
    if (socket.destroyed || socket.writableEnded) return;
    const lingerTimer = setTimeout(() => socket.destroy(), LINGER_MS);
    socket.once('close', () => clearTimeout(lingerTimer));
    // Closing with unread input would send a TCP reset, which can make the peer discard the last bytes written.
    socket.removeAllListeners('data').resume().end();
  }

  destroy(): void {
    this.#socket.destroy();
  }
}

import type { Address } from '../model/address.ts';

/** Receives the events of a {@link Socket}. */
export interface SocketHandler {
  /** The handler owns `chunk`: its memory is not reused. */
  onData(chunk: Buffer): void;
  /** The write buffer has been flushed, after a `write` that returned false. */
  onDrain(): void;
  /** Called exactly once, as the last event, and never synchronously from a method of the socket. */
  onClose(error?: Error): void;
}

/** One end of a byte stream. After it has closed, its methods do nothing. */
export interface Socket {
  /** The address of the remote end. */
  readonly remote: Address;
  /** The subject of the client's certificate, if it presented one and that was verified. */
  readonly principal?: string | undefined;
  /** The number of bytes in the write buffer. */
  readonly queuedBytes: number;
  /** Starts delivery. Call it once, in the event loop iteration in which the socket was received. */
  attach(handler: SocketHandler): void;
  /** Takes ownership of `bytes`. Returns false if the caller should wait for `onDrain`. */
  write(bytes: Uint8Array): boolean;
  /** Stops `onData` until `resume`. */
  pause(): void;
  /** Resumes `onData` after `pause`. */
  resume(): void;
  /** Allows writes after the remote end has finished sending, which otherwise closes the socket. */
  allowHalfOpen?(): void;
  /** Flushes the write buffer and then closes, within a bounded time. */
  end(): void;
  /** Closes immediately and discards the write buffer. */
  destroy(): void;
}

/** A listening socket. */
export interface Listener {
  /** The bound address, with the assigned port if port 0 was requested. */
  readonly address: Address;
  /** Stops accepting, and destroys the sockets that are still open. Idempotent. */
  close(): Promise<void>;
}

/** Opens and accepts connections. Failures are `NetworkError`s that name the address and the cause. */
export interface Network {
  /** Listens on `address`, and calls `accept` for each connection. */
  listen(address: Address, accept: (socket: Socket) => void): Promise<Listener>;
  /** Resolves the host without caching, and connects. `signal` aborts the attempt, but not a socket already returned. */
  dial(address: Address, signal: AbortSignal): Promise<Socket>;
}

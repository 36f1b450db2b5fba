import type { Runtime } from '../runtime/runtime.ts';

/** The maximum frame size of a {@link Transport}: 5 MiB. It should close a link that receives a larger frame. */
export const MAX_PEER_FRAME_BYTES = 5 * 1024 * 1024;

/**
 * The callbacks of a {@link Link}. They do not throw, and may call the methods of any link. They must therefore never
 * be called from inside `attach`, `send` or `close` of any link.
 */
export interface LinkHandler {
  /**
   * Receives frames in the order sent. Any grouping into calls is valid, but fewer calls are faster. The handler may
   * retain the frames indefinitely, so their memory must not be reused.
   */
  onFrames(frames: readonly Uint8Array[]): void;
  /**
   * The final callback, called exactly once: after `close` on either end, or after a failure, whose `error` is logged.
   * Call it as early as possible, because failover waits for it.
   */
  onClose(error?: Error): void;
}

/**
 * One end of a connection between two servers. The peer receives a prefix of the frames sent: complete, unmodified, in
 * order and once each. A link that cannot guarantee this closes, and never reconnects. It needs no heartbeats or
 * timeouts of its own. Its methods never throw, and have no effect after it has closed.
 */
export interface Link {
  /**
   * The approximate number of sent bytes still buffered in this process: 0 once all are flushed. This is the only
   * back-pressure signal. The caller closes a link on which it grows too large, so under-reporting lets one slow peer
   * exhaust the server's memory.
   */
  readonly queuedBytes: number;
  /**
   * Starts delivery. Called once, before `send`: inside `accept`, or as soon as `dial` resolves. Frames or a close that
   * arrived earlier must still be delivered. A link may be closed without having been attached.
   */
  attach(handler: LinkHandler): void;
  /**
   * Queues frames of 1 byte to 5 MiB, regardless of `queuedBytes`, and sends them without delay. A frame may be a view
   * of a larger buffer, and may be sent on several links. The link may retain it; it is never modified.
   */
  send(frames: readonly Uint8Array[]): void;
  /** Closes immediately, without waiting for the peer. Both ends receive `onClose`. Queued frames may be lost. */
  close(): void;
}

/** A listener that accepts links at one address. */
export interface LinkListener {
  /**
   * Stops accepting and releases the address, within a bounded time even if links are open. It may close those links or
   * leave them open. Idempotent.
   */
  close(): Promise<void>;
}

/**
 * Connects the servers of an ensemble. Addresses are the strings in `members`, and the transport defines their format.
 * The server handles retries, heartbeats, timeouts and peer identification. Two servers may have several links at once,
 * and several servers may share one transport instance.
 *
 * @remarks The peer of a link is trusted as a server, and can read and overwrite all data. A transport that untrusted
 * parties can reach must authenticate both ends. Errors are logged, so they must not contain credentials. Test a
 * transport with `transportConformance` from `quorate/testing`.
 */
export interface Transport {
  /**
   * The PEM root certificates whose holders it accepts as servers, if it uses mutual TLS. `serve` rejects a client CA
   * that shares one of them.
   */
  readonly peerCa?: string | undefined;
  /**
   * Called with each member's address at start-up, which waits for it. Rejects if the address is permanently unusable,
   * so that the server fails to start. It must not reject for an unreachable host or a name that does not resolve yet.
   */
  check?(address: string): Promise<void>;
  /**
   * Listens at this server's `address`, and calls `accept` with each link once its peer is authenticated. Resolves when
   * the address can be dialled. Rejects with the cause if it is in use or cannot be bound. `runtime` provides the
   * server's logger and clock.
   */
  listen(address: string, accept: (link: Link) => void, runtime: Runtime): Promise<LinkListener>;
  /**
   * Makes one connection attempt, resolving any host name again and blocking no other attempt. Resolves once the peer
   * is authenticated. If the connection is refused or the peer rejects it, it either rejects with the cause or returns
   * a link that then closes. It needs no timeout: aborting `signal` makes it release its resources and reject, but does
   * not affect a link that it has already returned.
   */
  dial(address: string, signal: AbortSignal, runtime: Runtime): Promise<Link>;
}

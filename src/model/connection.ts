import type { Request } from './request.ts';
import type { Result } from './result.ts';
import type { WatchEvent } from './watch.ts';
import type { Zxid } from './zxid.ts';

/** The length of a session password. */
export const PASSWORD_BYTES = 16;

/** The session parameters in a handshake and in its reply. */
export interface SessionParameters {
  readonly sessionId: bigint;
  readonly password: Uint8Array;
  readonly timeoutMs: number;
}

/** quorate's addition to the handshake reply. A server that sends it also supports `checkCzxid`. */
export interface ConnectResponseExtension {
  /** How long the client must wait before it starts a hold. It is zero unless the ensemble is new. */
  readonly holdDelayMs: number;
}

/** A server's reply to a handshake. */
export interface ConnectResponse extends SessionParameters {
  /** Present if the handshake had `requestsExtension` and the server supports it. */
  readonly extension?: ConnectResponseExtension | undefined;
}

/** A request to resume a session, or to create one if `sessionId` is 0. */
export interface Handshake extends SessionParameters {
  /** The latest zxid that the client has seen. A server whose last zxid is lower rejects the connection. */
  readonly lastZxidSeen: bigint;
  /** Whether the client can read a {@link ConnectResponseExtension}. Standard ZooKeeper clients can't. */
  readonly requestsExtension?: boolean | undefined;
}

/** Receives the callbacks of a {@link Connection}, in order. `Tag` is the sender's context for each request. */
export interface ConnectionListener<Tag, S> {
  /** The session has been created or resumed. Requests may be sent after this call. */
  onOpen(grant: ConnectResponse): void;
  /** Replies arrive in request order. `zxid` is the server's last applied zxid, if the reply has one. */
  onReply(tag: Tag, result: Result<S>, zxid: Zxid | undefined): void;
  /** An event arrives after the reply that set its watch, and before any reply that reflects the change. */
  onEvent(event: WatchEvent, zxid: Zxid | undefined): void;
  /**
   * The final callback, called once unless `close` was called first. Pending requests have an unknown outcome. If
   * `expired` is true the session has ended; otherwise it may be resumed.
   */
  onClose(reason: string, expired: boolean): void;
}

/** A session's connection to a replica, in process or over TCP. Watches and identities are scoped to it. */
export interface Connection<Tag, R = Request> {
  send(request: R, tag: Tag): void;
  /** Closes the connection and stops all callbacks. The session remains until it is closed or expires. */
  close(): void;
}

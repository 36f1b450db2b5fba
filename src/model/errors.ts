import { QuorateError, type ErrorContext } from './error-base.ts';

/** Optional properties of a {@link RefusalError}. */
export interface RefusalContext extends ErrorContext {
  /** The index of the failed operation in a `multi`. */
  readonly operationIndex?: number | undefined;
  /** @internal Advice that names an option of the library. It is appended to the message. */
  readonly optionHint?: string | undefined;
}

/** The base class of the errors for a request that was rejected. Nothing was changed. */
export abstract class RefusalError extends QuorateError {
  /** The index of the failed operation, if the call was a `multi`. */
  readonly operationIndex: number | undefined;
  readonly #messageWithoutHint: string | undefined;

  constructor(message: string, context: RefusalContext = {}) {
    const { operationIndex, optionHint } = context;
    super(optionHint === undefined ? message : `${message} ${optionHint}`, context);
    this.operationIndex = operationIndex;
    this.#messageWithoutHint = optionHint === undefined ? undefined : message;
  }

  /** @internal Defined only if the message ends in an `optionHint`, which the CLI replaces with its own hint. */
  get messageWithoutHint(): string | undefined {
    return this.#messageWithoutHint;
  }
}

/** The znode, or the parent of one being created, doesn't exist. */
export class NoNodeError extends RefusalError {
  readonly code = 'NO_NODE';
}

/** A znode with that path already exists. */
export class NodeExistsError extends RefusalError {
  readonly code = 'NODE_EXISTS';
}

/** The expected version does not match the znode's current version. */
export class BadVersionError extends RefusalError {
  readonly code = 'BAD_VERSION';
}

/** The znode has children, so it can't be deleted. */
export class NotEmptyError extends RefusalError {
  readonly code = 'NOT_EMPTY';
}

/** An ephemeral znode can't have children. */
export class NoChildrenForEphemeralsError extends RefusalError {
  readonly code = 'NO_CHILDREN_FOR_EPHEMERALS';
}

/** The ACL does not grant this client the required permission. */
export class NoAuthError extends RefusalError {
  readonly code = 'NO_AUTH';
}

/** The server rejected the ACL as invalid. */
export class InvalidAclError extends RefusalError {
  readonly code = 'INVALID_ACL';
}

/** A quota, or the server's limit on data or watches, has been reached. */
export class QuotaExceededError extends RefusalError {
  readonly code = 'QUOTA_EXCEEDED';
}

/** Too many requests are pending, in this client or on the server. A later retry may succeed. */
export class ThrottledError extends RefusalError {
  readonly code = 'THROTTLED';
}

/** The server returned an error code that has no dedicated class. The message contains the code. */
export class ServerRefusedError extends RefusalError {
  readonly code = 'SERVER_REFUSED';
}

/** The request exceeds the server's size limit, and was not sent. */
export class RequestTooLargeError extends QuorateError {
  readonly code = 'REQUEST_TOO_LARGE';
}

/** A write was sent but no reply arrived. It may have been applied, so read the current state before retrying. */
export class OutcomeUnknownError extends QuorateError {
  readonly code = 'OUTCOME_UNKNOWN';
}

/** The call failed because there was no connection. It changed nothing, and is safe to retry. */
export class ConnectionLossError extends QuorateError {
  readonly code = 'CONNECTION_LOSS';
}

/** The session of the call has ended, which deletes its ephemeral znodes. The client opens a new session. */
export class SessionExpiredError extends QuorateError {
  readonly code = 'SESSION_EXPIRED';
}

/** The client, or the handle that was used, has been closed. */
export class ClosedError extends QuorateError {
  readonly code = 'CLOSED';
}

/** A wait exceeded its `timeoutMs`. */
export class TimeoutError extends QuorateError {
  readonly code = 'TIMEOUT';
}

/** A lock or another hold has ended, or can no longer be confirmed. Stop the work that it protected. */
export class HoldLostError extends QuorateError {
  readonly code = 'HOLD_LOST';
}

/** The reason why connecting to one server failed. */
export interface ConnectFailure {
  /** The server, as `host:port`. */
  readonly address: string;
  /** The cause of the most recent failure. */
  readonly reason: string;
}

/** No server granted a session within the timeout of `connect`. */
export class ConnectFailedError extends QuorateError {
  readonly code = 'CONNECT_FAILED';
  /** One entry for each server. */
  readonly failures: readonly ConnectFailure[];

  constructor(timeoutMs: number, failures: readonly ConnectFailure[]) {
    const lines = failures.map(({ address, reason }) => `\n  ${address}: ${reason}`).join('');
    super(`No session within ${timeoutMs} ms. Check the addresses, and that a majority of the servers is up.${lines}`);
    this.failures = failures;
  }
}

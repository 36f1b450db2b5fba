/** Optional properties of a {@link QuorateError}. */
export interface ErrorContext {
  /** The path of the affected znode. */
  readonly path?: string | undefined;
  /** The underlying error. */
  readonly cause?: unknown;
}

/** The base class of all quorate errors. Check `code` or the class, because messages may change. */
export abstract class QuorateError extends Error {
  /** A stable identifier of the error type. */
  abstract readonly code: string;
  /** The path of the affected znode, if any. */
  readonly path: string | undefined;

  constructor(message: string, { path, cause }: ErrorContext = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.name = new.target.name;
    this.path = path;
  }
}

/** An argument, option or setting is invalid. Nothing was changed, and a retry fails in the same way. */
export class BadArgumentsError extends QuorateError {
  readonly code = 'BAD_ARGUMENTS';
}

/** A port could not be bound, or an address could not be reached. */
export class NetworkError extends QuorateError {
  readonly code = 'NETWORK';
}

/** Bytes from a socket or a file do not match the expected format. */
export class MalformedDataError extends QuorateError {
  readonly code = 'MALFORMED_DATA';
}

/**
 * Returns `thrown` if it is an `Error`, and otherwise wraps it in one. If a disposal failed after another error, returns
 * that first error, since the `SuppressedError` that holds both names neither in its message.
 */
export function toError(thrown: unknown): Error {
  if (thrown instanceof SuppressedError) return toError(thrown.suppressed);
  return thrown instanceof Error ? thrown : new Error(String(thrown));
}

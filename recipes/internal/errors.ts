import {
  BadVersionError,
  ClosedError,
  NoChildrenForEphemeralsError,
  NodeExistsError,
  NoNodeError,
  NotEmptyError,
  QuorateError,
  type RefusalError,
} from 'quorate';

const WRITE_RACE_ERRORS = [NoNodeError, NodeExistsError, BadVersionError];
const CONFLICT_ERRORS = [...WRITE_RACE_ERRORS, NotEmptyError, NoChildrenForEphemeralsError];

/**
 * A semaphore, double barrier or partitioner is already in use with a different size. The caller's znode is deleted, and
 * the existing users are unaffected.
 */
export class SizeMismatchError extends QuorateError {
  readonly code = 'SIZE_MISMATCH';
}

export function createHandleClosedError(path: string): ClosedError {
  return new ClosedError(`The handle for ${path} is closed. Create a new handle.`, { path });
}

/** Whether a write was rejected because the znodes changed after they were read. */
export function isConflictError(error: unknown): error is RefusalError {
  return CONFLICT_ERRORS.some((errorClass) => error instanceof errorClass);
}

/** Whether a write was rejected because of a concurrent create, set or delete of the same znode. */
export function isWriteRaceError(error: unknown): boolean {
  return WRITE_RACE_ERRORS.some((errorClass) => error instanceof errorClass);
}

/** Creates a `catch` handler that returns undefined for instances of `errorClasses`, and rethrows other errors. */
export function ignoreErrors(
  ...errorClasses: (abstract new (...args: never[]) => Error)[]
): (error: unknown) => undefined {
  return (error) => {
    if (!errorClasses.some((errorClass) => error instanceof errorClass)) throw error;
    return undefined;
  };
}

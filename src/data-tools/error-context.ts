import { toError } from '../model/error-base.ts';
import { StorageError } from '../model/storage-error.ts';

/** Wraps an error from `task` in a `StorageError` prefixed with `context`. A `StorageError` already has its context. */
export async function withErrorContext<T>(context: string, task: () => Promise<T>): Promise<T> {
  try {
    return await task();
  } catch (cause) {
    throw cause instanceof StorageError ? cause : new StorageError(`${context}: ${toError(cause).message}`, { cause });
  }
}

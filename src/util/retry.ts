import {
  ConnectionLossError,
  NoNodeError,
  OutcomeUnknownError,
  SessionExpiredError,
  ThrottledError,
} from '../model/errors.ts';
import type { Clock } from '../runtime/clock.ts';

/** The delay before retrying a request that failed with a `ThrottledError`. */
export const THROTTLED_RETRY_MS = 100;

/** Whether a request failed only because its connection was lost. Its session may still be alive. */
export function isConnectionError(error: unknown): boolean {
  return error instanceof OutcomeUnknownError || error instanceof ConnectionLossError;
}

/** Whether a request failed because of connection loss, session expiry or throttling, so that a retry may succeed. */
export function isTransientError(error: unknown): boolean {
  return isConnectionError(error) || error instanceof SessionExpiredError || error instanceof ThrottledError;
}

/** Retries an idempotent `task` after each connection error. `signal` must abort when the session ends. */
export async function retryOnConnectionLoss<T>(signal: AbortSignal, task: () => Promise<T>): Promise<T> {
  for (;;) {
    try {
      return await task();
    } catch (error) {
      signal.throwIfAborted();
      if (!isConnectionError(error)) throw error;
    }
  }
}

/**
 * Retries `deleteZnode` after connection errors and throttling, until an ephemeral znode is deleted. It also resolves
 * on a `NoNodeError`, and once `sessionSignal` has aborted, because the znode is deleted with its session.
 */
export async function deleteWithRetry(
  clock: Clock,
  sessionSignal: AbortSignal,
  deleteZnode: () => Promise<void>,
): Promise<void> {
  const hasSessionEnded = (): boolean => sessionSignal.aborted;
  while (!hasSessionEnded()) {
    try {
      await deleteZnode();
      return;
    } catch (error) {
      if (error instanceof NoNodeError || hasSessionEnded()) return;
      if (error instanceof ThrottledError)
        await new Promise<void>((resolve) => clock.after(THROTTLED_RETRY_MS, resolve));
      else if (!isConnectionError(error)) throw error;
    }
  }
}

import { ThrottledError } from '../model/errors.ts';
import type { Clock } from '../runtime/clock.ts';
import { isTransientError, THROTTLED_RETRY_MS } from './retry.ts';
import { sleep } from './timers.ts';
import { createTimeoutError, type WaitOptions } from './wait-options.ts';

type SessionTask<Session, T> = (signal: AbortSignal, session: Session) => Promise<T>;

/** The members of `Client` that {@link retryAcrossSessions} uses. */
interface SessionTaskRunner<Session> {
  readonly runtime: { readonly clock: Clock };
  readonly session: Session;
  within<T>(path: string, options: WaitOptions, task: SessionTask<NoInfer<Session>, T>): Promise<T>;
}

/**
 * Like `client.within`, but restarts an idempotent `task` after each transient error, in a new session if necessary.
 * It rejects when `timeoutMs` elapses, `signal` aborts or the client closes.
 */
export async function retryAcrossSessions<Session, T>(
  client: SessionTaskRunner<Session>,
  path: string,
  { signal, timeoutMs }: WaitOptions,
  task: SessionTask<NoInfer<Session>, T>,
): Promise<T> {
  const { clock } = client.runtime;
  const startMs = clock.monotonicMs();
  for (let remainingMs = timeoutMs, isThrottled = false; ;) {
    try {
      return await client.within(path, { signal, timeoutMs: remainingMs }, async (attemptSignal, session) => {
        if (isThrottled) await sleep(clock, THROTTLED_RETRY_MS, attemptSignal);
        return task(attemptSignal, session);
      });
    } catch (error) {
      if (signal?.aborted) throw signal.reason;
      if (!isTransientError(error)) throw error;
      isThrottled = error instanceof ThrottledError;
      if (timeoutMs === undefined) continue;
      remainingMs = startMs + timeoutMs - clock.monotonicMs();
      if (remainingMs <= 0) throw createTimeoutError(path, timeoutMs, error);
    }
  }
}

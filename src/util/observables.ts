import { firstValueFrom, Observable, takeUntil, throwIfEmpty } from 'rxjs';
import { ClosedError } from '../model/errors.ts';
import { addAbortCallback } from './abort.ts';

/** Emits `signal.reason` and completes when `signal` aborts, or on subscription if it already has. */
export function fromAbortSignal(signal: AbortSignal): Observable<unknown> {
  return new Observable((subscriber) => {
    const emitReason = (): void => {
      subscriber.next(signal.reason);
      subscriber.complete();
    };
    return signal.aborted ? emitReason() : addAbortCallback(signal, emitReason);
  });
}

/**
 * Resolves to the first value of `source`, and unsubscribes. Rejects if `signal` aborts or `source` completes first.
 * If `signal` has already aborted, `source` is never subscribed to, so use `raceWithSignal` for a promise that may reject.
 */
export async function waitForFirstValue<T>(source: Observable<T>, signal: AbortSignal): Promise<T> {
  signal.throwIfAborted();
  const createError = (): unknown =>
    signal.aborted ? signal.reason : new ClosedError('The client or handle was closed while an operation was waiting.');
  return firstValueFrom(source.pipe(takeUntil(fromAbortSignal(signal)), throwIfEmpty(createError)));
}

import { firstValueFrom, from, merge, Observable } from 'rxjs';
import type { Clock } from '../runtime/clock.ts';
import { waitForFirstValue } from './observables.ts';

/** The longest time that closing a client or a recipe's handle waits for pending work. */
export const CLOSE_TIMEOUT_MS = 3000;

/** Emits once, `delayMs` after subscription by `clock`. It does not complete. */
export function fromTimer(clock: Clock, delayMs: number): Observable<void> {
  return new Observable((subscriber) => clock.after(delayMs, () => subscriber.next()));
}

/** Resolves after `delayMs` by `clock`. Rejects if `signal` aborts first. */
export function sleep(clock: Clock, delayMs: number, signal: AbortSignal): Promise<void> {
  return waitForFirstValue(fromTimer(clock, delayMs), signal);
}

/** Resolves when `work` settles or `timeoutMs` elapses. It never rejects, and does not cancel `work`. */
export async function waitUntilSettled(clock: Clock, work: unknown, timeoutMs = CLOSE_TIMEOUT_MS): Promise<void> {
  await firstValueFrom(merge(from(Promise.allSettled([work])), fromTimer(clock, timeoutMs)));
}

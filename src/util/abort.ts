import { BadArgumentsError } from '../model/error-base.ts';
import type { Cancel } from '../runtime/clock.ts';

const abortCallbacks = new WeakMap<AbortSignal, Set<() => void>>();

function createCallbackSet(): Set<() => void> {
  return new Set();
}

function runAbortCallbacks(this: AbortSignal): void {
  for (const callback of abortCallbacks.get(this) ?? []) callback();
}

/**
 * Calls `callback` when `signal` aborts, and returns a function that removes it. All callbacks of a signal share one
 * event listener, because Node prints a warning for a signal with more than ten.
 */
export function addAbortCallback(signal: AbortSignal, callback: () => void): Cancel {
  const callbacks = abortCallbacks.getOrInsertComputed(signal, createCallbackSet);
  if (callbacks.size === 0) signal.addEventListener('abort', runAbortCallbacks);
  callbacks.add(callback);
  return () => {
    if (callbacks.delete(callback) && callbacks.size === 0) signal.removeEventListener('abort', runAbortCallbacks);
  };
}

/** Returns `signal` if it is an `AbortSignal` or undefined, and otherwise throws a `BadArgumentsError`. */
export function validateSignal(signal: unknown, label = 'signal', path?: string): AbortSignal | undefined {
  if (signal === undefined || signal instanceof AbortSignal) return signal;
  throw new BadArgumentsError(`${label} must be an AbortSignal, such as the signal of an AbortController.`, { path });
}

/** Settles like `promise`, or rejects with `signal.reason` as soon as `signal` aborts. */
export function raceWithSignal<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    if (signal.aborted) abort();
    void promise.then(resolve, reject).finally(addAbortCallback(signal, abort));
  });
}

/**
 * Runs `task` with a signal that aborts when any of `signals` does. Unlike `AbortSignal.any`, it detaches from them
 * when `task` settles, so a long-lived source signal retains no memory.
 */
export async function withCombinedSignal<T>(
  signals: readonly (AbortSignal | undefined)[],
  task: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  for (const signal of signals) validateSignal(signal);
  const controller = new AbortController();
  using callbacks = new DisposableStack();
  for (const signal of signals) {
    if (signal?.aborted) controller.abort(signal.reason);
    else if (signal) callbacks.defer(addAbortCallback(signal, () => controller.abort(signal.reason)));
  }
  return await task(controller.signal);
}

import { BadArgumentsError } from '../model/error-base.ts';
import { TimeoutError } from '../model/errors.ts';
import type { Cancel, Clock } from '../runtime/clock.ts';
import { addAbortCallback, validateSignal } from './abort.ts';
import { ANY_VALUE_RULE, createPredicateRule } from './option-rules.ts';
import { createOptionsValidator } from './validate-options.ts';

/** The timeout and abort signal of an operation that waits. */
export interface WaitOptions {
  /** Aborts the wait, which rejects with the signal's reason. */
  readonly signal?: AbortSignal | undefined;
  /** The wait rejects with a `TimeoutError` after this many milliseconds. */
  readonly timeoutMs?: number | undefined;
}

function validateTimeout(timeoutMs: unknown, label: string, path?: string): number {
  if (typeof timeoutMs === 'number' && timeoutMs >= 0) return timeoutMs;
  throw new BadArgumentsError(`${label} must be a non-negative number, got ${String(timeoutMs)}.`, { path });
}

/** The rules for {@link WaitOptions}, to spread into an option table. */
export const WAIT_OPTION_RULES = { signal: validateSignal, timeoutMs: validateTimeout };

/** The rules for the options of a write: {@link WAIT_OPTION_RULES} and `guard`. */
export const WRITE_OPTION_RULES = {
  ...WAIT_OPTION_RULES,
  guard: createPredicateRule<{ readonly path: string; readonly isHeld: boolean }>(
    (guard) => typeof (guard as { isHeld?: unknown } | null)?.isHeld === 'boolean',
    'a held lock or another hold. Check for a missing await',
  ),
};

/** Validates the options of an operation that takes only `signal` and `timeoutMs`. */
export const validateWaitOptions = createOptionsValidator<WaitOptions>('WaitOptions', WAIT_OPTION_RULES);

/** Validates only the option names, so that `close` still closes if its `timeoutMs` is, say, negative after a deadline. */
export const validateCloseOptions = createOptionsValidator<WaitOptions>('close', {
  signal: ANY_VALUE_RULE,
  timeoutMs: ANY_VALUE_RULE,
});

/** Whether `options` has a signal or a timeout. */
export function isInterruptible({ signal, timeoutMs }: WaitOptions): boolean {
  return signal !== undefined || timeoutMs !== undefined;
}

/** Creates the error of a wait on `path` that has reached `timeoutMs`. */
export function createTimeoutError(path: string | undefined, timeoutMs: number, cause?: unknown): TimeoutError {
  const subject = path === undefined ? '' : ` waiting for ${path}`;
  return new TimeoutError(`Timed out after ${timeoutMs} ms${subject}.`, { path, cause });
}

/**
 * Calls `interrupt` when `timeoutMs` elapses or `signal` aborts, and returns a function that cancels both. Throws if
 * `signal` has already aborted. The caller must have validated the options.
 */
export function interruptOnTimeoutOrAbort(
  clock: Clock,
  { signal, timeoutMs }: WaitOptions,
  path: string | undefined,
  interrupt: (reason: unknown) => void,
): Cancel {
  signal?.throwIfAborted();
  const removeCallback = signal && addAbortCallback(signal, () => interrupt(signal.reason));
  const cancelTimer =
    timeoutMs === undefined ? undefined : clock.after(timeoutMs, () => interrupt(createTimeoutError(path, timeoutMs)));
  return () => {
    removeCallback?.();
    cancelTimer?.();
  };
}

import type { Client, Hold, WaitOptions } from 'quorate';
import { validateWaitOptions } from '../../src/util/wait-options.ts';
import { validateTask } from '../internal/arguments.ts';
import { acquireLock, type AcquireMode } from './acquire-lock.ts';
import { DerivedHold, type SharedHold } from './derived-hold.ts';
import type { LockNodeSpec } from './lock-nodes.ts';

/** The methods that acquire a lock or a permit. They are not re-entrant: each call is a separate contender. */
export interface Acquirable<Held> {
  /**
   * Acquires, runs `task`, and releases when it settles. `options` apply only to the acquisition. Rejects with a
   * `HoldLostError` if the hold was lost before `task` resolved, because the work may have overlapped another holder's.
   */
  run<T>(task: (held: Held) => T | PromiseLike<T>, options?: WaitOptions): Promise<T>;
  /** Waits for the lock or permit. The caller must release the hold. A lost hold deletes its znode automatically. */
  acquire(options?: WaitOptions): Promise<Held>;
  /** Like `acquire`, but returns undefined instead of waiting for another contender. */
  tryAcquire(options?: WaitOptions): Promise<Held | undefined>;
}

const ACQUIRE_MODE: AcquireMode = { isNonBlocking: false, keepUntilReleased: false };
const TRY_ACQUIRE_MODE: AcquireMode = { isNonBlocking: true, keepUntilReleased: false };
/** Waits, and keeps the lock node until the caller's task has settled. */
export const RUN_MODE: AcquireMode = { isNonBlocking: false, keepUntilReleased: true };

/** Implements {@link Acquirable} with `acquireHold`, which returns undefined only in a non-blocking mode. */
export function createAcquirable<Held extends SharedHold>(
  path: string,
  acquireHold: (mode: AcquireMode, options: WaitOptions) => Promise<Held | undefined>,
): Acquirable<Held> {
  async function validateAndAcquire(mode: AcquireMode, options: WaitOptions = {}): Promise<Held | undefined> {
    validateWaitOptions(options);
    return await acquireHold(mode, options);
  }
  return {
    acquire: (options) => validateAndAcquire(ACQUIRE_MODE, options) as Promise<Held>,
    tryAcquire: (options) => validateAndAcquire(TRY_ACQUIRE_MODE, options),
    async run(task, options) {
      validateTask(task, path);
      const held = (await validateAndAcquire(RUN_MODE, options)) as Held;
      // Not `await using`: it would wrap the task's error in a SuppressedError if the release also failed.
      try {
        const result = await task(held);
        if (!held.isHeld && !held.isReleased) held.signal.throwIfAborted();
        return result;
      } finally {
        await held.release();
      }
    },
  };
}

/** For a mutex or a write lock, whose holds have a fencing token. */
export function createExclusiveAcquirable(client: Client, spec: LockNodeSpec): Acquirable<Hold> {
  return createAcquirable(spec.path, (mode, options) => acquireLock(client, spec, mode, options));
}

/** For a read lock or a semaphore, whose holds have no fencing token. */
export function createSharedAcquirable(client: Client, spec: LockNodeSpec): Acquirable<SharedHold> {
  return createAcquirable(spec.path, async (mode, options) => {
    const hold = await acquireLock(client, spec, mode, options);
    return hold && new DerivedHold([hold]);
  });
}

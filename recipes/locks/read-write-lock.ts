import type { Client, Hold } from 'quorate';
import { validateClientAndPath } from '../internal/arguments.ts';
import { createExclusiveAcquirable, createSharedAcquirable, type Acquirable } from './acquirable.ts';
import { listContenders, type WaitingLine } from './contenders.ts';
import type { SharedHold } from './derived-hold.ts';
import { createLockNodeSpec } from './lock-nodes.ts';
import { validateLockOptions, type LockOptions } from './lock-options.ts';

/** A fair lock for many readers or one writer. */
export interface ReadWriteLock extends WaitingLine {
  /** The shared lock. A reader waits for all earlier writers. */
  readonly read: Acquirable<SharedHold>;
  /** The exclusive lock. A writer waits for all earlier readers and writers. */
  readonly write: Acquirable<Hold>;
}

/**
 * Creates a handle for the read-write lock at `path`. While a writer has `isHeld` true, no other contender does. Readers
 * and writers share one FIFO queue and wait only for earlier contenders, so neither can starve the other.
 *
 * @remarks Holds are lost in the same cases as those of {@link lock}. There is no upgrade: a holder that acquires again
 * joins the end of the queue.
 * @example
 * await readWriteLock(client, '/locks/index').read.run((held) => search(query, held.signal));
 */
export function readWriteLock(client: Client, path: string, options: LockOptions = {}): ReadWriteLock {
  validateClientAndPath('readWriteLock', client, path);
  validateLockOptions(options);
  return {
    read: createSharedAcquirable(client, createLockNodeSpec(path, 'read', options)),
    write: createExclusiveAcquirable(client, createLockNodeSpec(path, 'write', options)),
    contenders: (waitOptions) => listContenders(client, path, waitOptions),
  };
}

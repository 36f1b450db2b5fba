import type { Client, Hold } from 'quorate';
import { validateClientAndPath } from '../internal/arguments.ts';
import { createExclusiveAcquirable, type Acquirable } from './acquirable.ts';
import { listContenders, type WaitingLine } from './contenders.ts';
import { createLockNodeSpec } from './lock-nodes.ts';
import { validateLockOptions, type LockOptions } from './lock-options.ts';

/** A fair, exclusive lock. */
export interface Lock extends Acquirable<Hold>, WaitingLine {}

/**
 * Creates a handle for the lock at `path`. At most one contender has `isHeld` true at any moment, and waiters acquire
 * it in FIFO order.
 *
 * @remarks A hold survives a short disconnection. If no session renewal is confirmed in time, `held.signal` aborts
 * before the next waiter can acquire the lock. A process can still be paused between a check and a write, so pass
 * `{ guard: held }` to znode writes, and have other resources reject a `token` lower than one they have seen.
 * @example
 * await lock(client, '/locks/ledger').run((held) => client.set('/ledger', row, { guard: held }));
 */
export function lock(client: Client, path: string, options: LockOptions = {}): Lock {
  validateClientAndPath('lock', client, path);
  validateLockOptions(options);
  return {
    ...createExclusiveAcquirable(client, createLockNodeSpec(path, 'mutex', options)),
    contenders: (waitOptions) => listContenders(client, path, waitOptions),
  };
}

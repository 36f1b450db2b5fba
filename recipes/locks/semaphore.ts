import type { Client } from 'quorate';
import { DATA_RULE, createIntegerRule } from '../../src/util/option-rules.ts';
import { createOptionsParser, makeRequired, withDefault, type OptionRules } from '../../src/util/validate-options.ts';
import { validateClientAndPath } from '../internal/arguments.ts';
import { createSharedAcquirable, type Acquirable } from './acquirable.ts';
import { listContenders, type WaitingLine } from './contenders.ts';
import type { SharedHold } from './derived-hold.ts';
import { createPermitNodeSpec } from './lock-nodes.ts';
import type { ContenderOptions } from './lock-options.ts';

/** Options of {@link semaphore}. */
export interface SemaphoreOptions extends ContenderOptions {
  /** The number of permits. Every client of a path must pass the same value. */
  readonly size: number;
}

const parseSemaphoreOptions = createOptionsParser('semaphore', {
  size: makeRequired(createIntegerRule(1)),
  data: withDefault(DATA_RULE, ''),
} satisfies OptionRules<SemaphoreOptions>);

/** A fair semaphore. Each call acquires one permit. */
export interface Semaphore extends Acquirable<SharedHold>, WaitingLine {}

/**
 * Creates a handle for the semaphore at `path`. At most `size` contenders have `isHeld` true at any moment, and waiters
 * acquire permits in FIFO order.
 *
 * @remarks Holds are lost in the same cases as those of {@link lock}. A contender whose `size` differs from that of the
 * first contender in the queue fails with a {@link SizeMismatchError}.
 * @example
 * await semaphore(client, '/limits/export', { size: 3 }).run((held) => exportReport(held.signal));
 */
export function semaphore(client: Client, path: string, options: SemaphoreOptions): Semaphore {
  validateClientAndPath('semaphore', client, path);
  // The copy makes omitted options an error about `size`.
  const { size, data } = parseSemaphoreOptions({ ...options });
  return {
    ...createSharedAcquirable(client, createPermitNodeSpec(path, size, data)),
    contenders: (waitOptions) => listContenders(client, path, waitOptions),
  };
}

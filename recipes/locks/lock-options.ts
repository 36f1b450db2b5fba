import type { Data } from 'quorate';
import { DATA_RULE, createEnumRule } from '../../src/util/option-rules.ts';
import { createOptionsValidator } from '../../src/util/validate-options.ts';

/** Options of every recipe that creates a lock node. */
export interface ContenderOptions {
  /** The data of this contender's znode, such as a host name. `contenders()` returns it. Empty by default. */
  readonly data?: Data | undefined;
}

/** Options of the locks and the election. */
export interface LockOptions extends ContenderOptions {
  /**
   * The library whose lock node names to use, so that its clients recognise this contender. The default is `curator`.
   * quorate recognises the names of both.
   */
  readonly dialect?: 'curator' | 'kazoo' | undefined;
}

export const validateLockOptions = createOptionsValidator<LockOptions>('LockOptions', {
  data: DATA_RULE,
  dialect: createEnumRule('curator', 'kazoo'),
});

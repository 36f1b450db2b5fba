import type { Acl } from '../model/acl.ts';
import { BadArgumentsError } from '../model/error-base.ts';
import { MAX_ACL_ENTRIES, MAX_TTL_MS } from '../model/limits.ts';
import {
  BOOLEAN_RULE,
  DATA_RULE,
  createIntegerRule,
  OBJECT_RULE,
  createEnumRule,
  createPredicateRule,
  createStringRule,
} from '../util/option-rules.ts';
import { createOptionsValidator, makeNullable, type OptionRules } from '../util/validate-options.ts';
import { WAIT_OPTION_RULES, WRITE_OPTION_RULES, type WaitOptions } from '../util/wait-options.ts';

import type {
  CreateOperation,
  CreateOptions,
  DeleteOptions,
  EventOptions,
  HoldOptions,
  SetOperation,
  VersionOperation,
  VersionOptions,
  WriteOptions,
} from './options.ts';

/** Checks that a value is an array of an allowed length. `copyAcl` validates the entries. */
export const ACL_RULE = createPredicateRule<Acl>(
  (acl) => Array.isArray(acl) && acl.length <= MAX_ACL_ENTRIES,
  `an array of at most ${MAX_ACL_ENTRIES} ACL entries`,
);
const VERSION_RULE = createIntegerRule(-(2 ** 31), 2 ** 31 - 1);

const ZNODE_RULES = {
  ephemeral: BOOLEAN_RULE,
  sequential: BOOLEAN_RULE,
  container: BOOLEAN_RULE,
  ttlMs: createIntegerRule(1, MAX_TTL_MS),
  acl: ACL_RULE,
};

/** Also rejects an explicit `guard: undefined`, which would otherwise make the write unconditional. */
function createWriteValidator<Options extends WriteOptions>(
  subject: string,
  rules: OptionRules<Options>,
): (options: Options) => void {
  const validate = createOptionsValidator(subject, rules);
  return (options) => {
    validate(options);
    if (options.guard === undefined && 'guard' in options) {
      throw new BadArgumentsError(
        `${subject}: guard is undefined. Did tryAcquire fail? To write without a guard, omit the option.`,
      );
    }
  };
}

export const validateCreateOptions = createWriteValidator<CreateOptions>('create', {
  ...ZNODE_RULES,
  parents: createEnumRule(true, false, 'container'),
  ...WRITE_OPTION_RULES,
});

export const validateSetOptions = createWriteValidator<VersionOptions & WriteOptions>('set', {
  version: VERSION_RULE,
  ...WRITE_OPTION_RULES,
});

export const validateDeleteOptions = createWriteValidator<DeleteOptions>('delete', {
  version: VERSION_RULE,
  recursive: BOOLEAN_RULE,
  ...WRITE_OPTION_RULES,
});

export const validateMultiOptions = createWriteValidator<WriteOptions>('multi', WRITE_OPTION_RULES);

export const validateSetAclOptions = createOptionsValidator<VersionOptions & WaitOptions>('setAcl', {
  version: VERSION_RULE,
  ...WAIT_OPTION_RULES,
});

export const validateHoldOptions = createOptionsValidator<HoldOptions>('hold', {
  stat: makeNullable(OBJECT_RULE),
  keepUntilReleased: BOOLEAN_RULE,
  ...WAIT_OPTION_RULES,
});

export const validateEventOptions = createOptionsValidator<EventOptions>('events', { recursive: BOOLEAN_RULE });

export const validateCreateOperation = createOptionsValidator<CreateOperation>('create in a multi', {
  op: createEnumRule('create'),
  path: createStringRule(),
  data: makeNullable(DATA_RULE),
  ...ZNODE_RULES,
});

export const validateSetOperation = createOptionsValidator<SetOperation>('set in a multi', {
  op: createEnumRule('set'),
  path: createStringRule(),
  data: DATA_RULE,
  version: VERSION_RULE,
});

export const validateVersionOperation = createOptionsValidator<VersionOperation>('delete or check in a multi', {
  op: createEnumRule('delete', 'check'),
  path: createStringRule(),
  version: VERSION_RULE,
});

/** Whether an option is truthy. Safe to call before `options` has been validated. */
export function isOptionSet<Options>(options: Options, name: keyof Options): boolean {
  return Boolean(options?.[name]);
}

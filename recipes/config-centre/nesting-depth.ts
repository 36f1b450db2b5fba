import { exceedsMaxDepth, MAX_NESTING_DEPTH } from '../internal/json-depth.ts';
import { createInvalidConfigError } from './errors.ts';

/** Throws an `InvalidConfigError` if `value` is nested too deeply. Call it before any recursive step. */
export function validateNestingDepth(path: string, value: unknown, subject = 'The value'): void {
  if (exceedsMaxDepth(value)) {
    throw createInvalidConfigError(path, `${subject} exceeds the maximum nesting depth of ${MAX_NESTING_DEPTH} levels`);
  }
}

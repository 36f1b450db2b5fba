import { BadArgumentsError } from '../model/error-base.ts';

/** Returns `value` if it is an integer from `min` to `max`, and otherwise throws a `BadArgumentsError` about `name`. */
export function validateInteger(
  name: string,
  value: unknown,
  min: number,
  max = Number.MAX_SAFE_INTEGER,
  path?: string,
): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max) return value;
  const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`;
  const actual = typeof value === 'string' ? JSON.stringify(value) : String(value);
  throw new BadArgumentsError(`${name} must be an integer ${range}, got ${actual}`, { path });
}

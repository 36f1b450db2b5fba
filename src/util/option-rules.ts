// Rules for option tables. Only `integerRule` puts the value in its message: any other value may be a secret.
import { isUint8Array } from 'node:util/types';
import { BadArgumentsError } from '../model/error-base.ts';
import type { Logger } from '../runtime/logger.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { validateInteger } from './validate-integer.ts';
import { makeNullable, type Rule } from './validate-options.ts';

/** Accepts the values for which `isValid` is true. `expected` completes the message "… must be". */
export function createPredicateRule<T>(isValid: (value: unknown) => boolean, expected: string): Rule<T> {
  return (value, label, path) => {
    if (isValid(value)) return value as T;
    throw new BadArgumentsError(`${label} must be ${expected}.`, { path });
  };
}

/** Accepts an integer from `min` to `max`. */
export function createIntegerRule(min: number, max?: number): Rule<number> {
  return (value, label, path) => validateInteger(label, value, min, max, path);
}

/** Accepts a string of `minLength` to `maxLength` UTF-16 code units. */
export function createStringRule(minLength = 0, maxLength = Infinity): Rule<string> {
  let expected = 'a string';
  if (maxLength < Infinity) expected += ` of ${minLength} to ${maxLength} characters`;
  else if (minLength === 1) expected = 'a non-empty string';
  else if (minLength > 1) expected += ` of at least ${minLength} characters`;
  return createPredicateRule(
    (value) => typeof value === 'string' && value.length >= minLength && value.length <= maxLength,
    expected,
  );
}

/** Accepts one of `choices`. */
export function createEnumRule<const Choices extends readonly unknown[]>(...choices: Choices): Rule<Choices[number]> {
  const expected = choices.map((choice) => JSON.stringify(choice)).join(' or ');
  return createPredicateRule((value) => choices.includes(value), expected);
}

/** Accepts an object that has all of the named methods. */
export function createInterfaceRule<T>(...methodNames: readonly (keyof T & string)[]): Rule<T> {
  return (value, label, path) => {
    const candidate = value as Partial<T> | null | undefined;
    if (methodNames.every((name) => typeof candidate?.[name] === 'function')) return value as T;
    throw new BadArgumentsError(`${label} must have the methods ${methodNames.join(', ')}.`, { path });
  };
}

/** Accepts an array, and returns a copy with `itemRule` applied to each item. */
export function createArrayRule<T>(itemRule: Rule<T>): Rule<T[]> {
  return (value, label, path) => {
    if (!Array.isArray(value)) throw new BadArgumentsError(`${label} must be an array.`, { path });
    return Array.from(value, (item, index) => itemRule(item, `${label}[${index}]`, path));
  };
}

export const BOOLEAN_RULE: Rule<boolean> = createEnumRule(true, false);

export const BIGINT_RULE = createPredicateRule<bigint>((value) => typeof value === 'bigint', 'a bigint');

export const OBJECT_RULE = createPredicateRule<object>(
  (value) => typeof value === 'object' && value !== null,
  'an object',
);

export const FUNCTION_RULE = createPredicateRule<(...parameters: never[]) => unknown>(
  (value) => typeof value === 'function',
  'a function',
);

/** Accepts a string or bytes. `instanceof` would reject bytes from another realm, such as a test runner's sandbox. */
export const DATA_RULE = createPredicateRule<string | Uint8Array>(
  (value) => typeof value === 'string' || isUint8Array(value),
  'a string or bytes (a Uint8Array)',
);

/** For an option of which every value is valid, such as a payload. */
export const ANY_VALUE_RULE: Rule<unknown> = (value) => value;

/** A logger is first called from a socket handler, where a missing method would crash the process. */
export const LOGGER_RULE = createInterfaceRule<Logger>('debug', 'info', 'warn', 'error');

/** The rules for `RuntimeOptions`, to spread into an option table. */
export const RUNTIME_OPTION_RULES = { logger: LOGGER_RULE, runtime: makeNullable<Partial<Runtime>>(OBJECT_RULE) };

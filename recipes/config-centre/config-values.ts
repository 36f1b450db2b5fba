// Merge and diff of config values. Both recurse, so callers must first call `validateNestingDepth`.
import { isDeepStrictEqual } from 'node:util';
import { isRecord } from '../internal/json.ts';
import type { ConfigChange } from './types.ts';

/** Pairs the own fields of two objects by key, so that a key such as `constructor` never reads an inherited value. */
function pairFields(left: object, right: object): [key: string, left: unknown, right: unknown][] {
  const leftFields = new Map<string, unknown>(Object.entries(left));
  const rightFields = new Map<string, unknown>(Object.entries(right));
  const keys = new Set([...leftFields.keys(), ...rightFields.keys()]);
  return [...keys].map((key) => [key, leftFields.get(key), rightFields.get(key)]);
}

function mergeValues(base: unknown, override: unknown): unknown {
  if (override === undefined) return base;
  if (!isRecord(base) || !isRecord(override)) return override;
  return Object.fromEntries(pairFields(base, override).map(([key, lower, upper]) => [key, mergeValues(lower, upper)]));
}

/** Objects merge field by field, and any other value replaces the lower one. Undefined if no layer has a value. */
export function mergeLayers(lowestFirst: readonly unknown[]): unknown {
  return lowestFirst.reduce(mergeValues, undefined);
}

export function diffValues(before: unknown, after: unknown, fieldPath: readonly string[] = []): ConfigChange[] {
  if (isRecord(before) && isRecord(after)) {
    return pairFields(before, after).flatMap(([key, left, right]) => diffValues(left, right, [...fieldPath, key]));
  }
  return isDeepStrictEqual(before, after) ? [] : [{ field: fieldPath.join('.'), before, after }];
}

/**
 * The maximum number of nested objects and arrays in a JSON value. Merging, diffing, `isDeepStrictEqual`,
 * `structuredClone` and recursive schemas all recurse, and the first of them overflows Node's default stack at 750 to
 * 1,000 levels.
 */
export const MAX_NESTING_DEPTH = 500;

/** Returns the value that `JSON.stringify` would serialize in place of `value`. */
function applyToJson(value: unknown): unknown {
  const { toJSON } = (value ?? {}) as { toJSON?: unknown };
  return typeof toJSON === 'function' ? toJSON.call(value) : value;
}

/** Recurses at most `maxDepth` levels. Throws a `TypeError` for a circular reference. */
export function exceedsMaxDepth(value: unknown, maxDepth = MAX_NESTING_DEPTH, ancestors = new Set<object>()): boolean {
  const container = typeof value === 'object' ? applyToJson(value) : value;
  if (typeof container !== 'object' || container === null) return false;
  if (ancestors.has(container)) throw new TypeError('The value contains a circular reference');
  if (ancestors.size === maxDepth) return true;
  ancestors.add(container);
  for (const child of Object.values(container)) if (exceedsMaxDepth(child, maxDepth, ancestors)) return true;
  ancestors.delete(container);
  return false;
}

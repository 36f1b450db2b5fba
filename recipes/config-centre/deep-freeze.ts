const FREEZABLE_PROTOTYPES = new Set<unknown>([null, Object.prototype, Array.prototype, Map.prototype, Set.prototype]);

function isFreezable(value: unknown): value is object {
  return (
    typeof value === 'object' &&
    value !== null &&
    (Array.isArray(value) || FREEZABLE_PROTOTYPES.has(Object.getPrototypeOf(value)))
  );
}

function throwFrozenError(): never {
  throw new TypeError('Cannot modify a frozen config value');
}

/** `Object.freeze` does not protect the entries of a Map or a Set. */
function disableMutators(collection: Map<unknown, unknown> | Set<unknown>): void {
  for (const name of ['set', 'add', 'delete', 'clear', 'getOrInsert', 'getOrInsertComputed']) {
    if (name in collection) Reflect.defineProperty(collection, name, { value: throwFrozenError });
  }
}

/**
 * Freezes the plain objects, arrays, Maps and Sets in `value`. Other class instances are skipped, since freezing breaks
 * those with internal state. It also descends into objects that a schema has already frozen shallowly.
 */
export function deepFreeze<T>(value: T): T {
  // Iteration over a Set also visits the items that are added during it, once each.
  const values = new Set<unknown>([value]);
  for (const current of values) {
    if (!isFreezable(current)) continue;
    const isCollection = current instanceof Map || current instanceof Set;
    if (isCollection) disableMutators(current);
    Object.freeze(current);
    const children: unknown[] = isCollection ? [...current] : Object.values(current);
    for (const child of children) if (typeof child === 'object') values.add(child);
  }
  return value;
}

/** Copies what {@link deepFreeze} would freeze, and shares the rest, which `structuredClone` would reject or change. */
export function cloneFreezable(value: unknown, copies = new Map<unknown, object>()): unknown {
  if (!isFreezable(value)) return value;
  if (copies.has(value)) return copies.get(value);
  const clone = (child: unknown): unknown => cloneFreezable(child, copies);
  if (value instanceof Map) return new Map([...value].map(([key, child]) => [clone(key), clone(child)]));
  if (value instanceof Set) return new Set([...value].map(clone));
  const prototype = Object.getPrototypeOf(value) as object | null;
  const copy = (Array.isArray(value) ? [] : Object.create(prototype)) as Record<string, unknown>;
  copies.set(value, copy);
  for (const [key, child] of Object.entries(value)) copy[key] = clone(child);
  return copy;
}

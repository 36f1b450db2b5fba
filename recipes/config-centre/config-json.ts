import { isRecord, LossyJsonError, stringifyLossless } from '../internal/json.ts';
import { createInvalidConfigError, InvalidConfigError } from './errors.ts';
import { validateNestingDepth } from './nesting-depth.ts';
import type { Labels } from './types.ts';

// Prototype pollution: code that copies this key by assignment, as a schema library may, sets an object's prototype.
const UNSAFE_KEY = '__proto__';

export function isLabels(value: unknown): value is Labels {
  return (
    isRecord(value) && Object.entries(value).every(([key, label]) => key !== UNSAFE_KEY && typeof label === 'string')
  );
}

/** Returns `value` after a JSON round trip, as readers will receive it. Throws an `InvalidConfigError`. */
export function cloneAsJson(path: string, value: unknown): unknown {
  try {
    validateNestingDepth(path, value);
    return JSON.parse(stringifyLossless(value, UNSAFE_KEY));
  } catch (error) {
    if (error instanceof InvalidConfigError) throw error;
    if (!(error instanceof LossyJsonError))
      throw createInvalidConfigError(path, 'The value is not JSON-serializable', error);
    throw new InvalidConfigError(path, [{ field: error.field, message: error.message }]);
  }
}

/** Iterates, since the depth of `json` is not yet validated. A `JSON.parse` reviver would recurse. */
function containsUnsafeKey(json: unknown): boolean {
  for (const stack = [json]; stack.length > 0;) {
    const value = stack.pop();
    if (typeof value !== 'object' || value === null) continue;
    if (Object.hasOwn(value, UNSAFE_KEY)) return true;
    for (const child of Object.values(value)) stack.push(child);
  }
  return false;
}

/** Parses stored JSON of any depth. Throws an `InvalidConfigError` for a syntax error or a `__proto__` key. */
export function parseConfigJson(path: string, text: string): unknown {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    // The parser's error is dropped because it quotes the data, which may be secret.
    throw createInvalidConfigError(path, 'The data is not valid JSON');
  }
  // Fast path: the key can appear only literally or with a Unicode escape.
  if ((text.includes(UNSAFE_KEY) || text.includes('\\u')) && containsUnsafeKey(json)) {
    throw createInvalidConfigError(path, `The data has a key named ${UNSAFE_KEY}`);
  }
  return json;
}

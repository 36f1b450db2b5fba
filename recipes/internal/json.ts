import { BadArgumentsError } from 'quorate';
import { exceedsMaxDepth, MAX_NESTING_DEPTH } from './json-depth.ts';

/** A value would not survive a JSON round trip. */
export class LossyJsonError extends Error {
  /** The path of the offending field, such as `limits.0.rate`. Empty for the root value. */
  readonly field: string;

  constructor(field: string, message: string) {
    super(message);
    this.field = field;
  }
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === '[object Object]';
}

/** `converted` is the result of `original.toJSON()`, or `original` itself if it has no such method. */
function isRepresentable(original: unknown, converted: unknown): boolean {
  if (converted === null) return !(original instanceof Date);
  if (typeof converted === 'object') {
    return !ArrayBuffer.isView(original) && (Array.isArray(converted) || isRecord(converted));
  }
  return typeof converted === 'string' || typeof converted === 'boolean' || Number.isFinite(converted);
}

/**
 * Like `JSON.stringify`, but throws a {@link LossyJsonError} for a key named `forbiddenKey`, and for a value that JSON
 * would silently change, such as NaN or a Map.
 */
export function stringifyLossless(value: unknown, forbiddenKey?: string): string {
  const fieldPrefixes = new Map<unknown, string>();
  function validateField(this: Record<string, unknown>, key: string, fieldValue: unknown): unknown {
    const prefix = fieldPrefixes.get(this);
    const field = (prefix ?? '') + key;
    const isOmitted = fieldValue === undefined && prefix !== undefined && !Array.isArray(this);
    if (key === forbiddenKey) throw new LossyJsonError(field, 'The key is not allowed');
    if (!isOmitted && !isRepresentable(this[key], fieldValue)) {
      throw new LossyJsonError(field, 'JSON cannot represent the value');
    }
    if (typeof fieldValue === 'object') fieldPrefixes.set(fieldValue, prefix === undefined ? '' : `${field}.`);
    return fieldValue;
  }
  return JSON.stringify(value, validateField);
}

/**
 * Like {@link stringifyLossless}, but limits the depth, and throws a `BadArgumentsError` whose message starts with
 * `requirement`. `envelopeDepth` is the number of levels that the recipe has wrapped around the caller's value.
 */
export function stringifyArgument(path: string, value: unknown, requirement: string, envelopeDepth = 0): string {
  try {
    if (exceedsMaxDepth(value, MAX_NESTING_DEPTH + envelopeDepth)) {
      throw new RangeError(`The value exceeds the maximum nesting depth of ${MAX_NESTING_DEPTH} levels`);
    }
    return stringifyLossless(value);
  } catch (cause) {
    const location = cause instanceof LossyJsonError && cause.field !== '' ? ` at ${JSON.stringify(cause.field)}` : '';
    const reason = cause instanceof Error ? cause.message : 'Serialisation failed';
    throw new BadArgumentsError(`${requirement}. ${reason}${location}.`, { path, cause });
  }
}

/** Returns undefined if `data` is not valid JSON. */
export function tryParseJson(data: Buffer | string): unknown {
  try {
    return JSON.parse(data.toString());
  } catch {
    return undefined;
  }
}

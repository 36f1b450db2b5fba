// The envelope of the JSON that recipes store in znodes: an object whose first key, `format`, is a version number.
import { isRecord } from './json.ts';

/** The result of {@link decodeVersionedJson}. */
export type VersionedJsonResult =
  | { readonly status: 'ok'; readonly fields: Record<string, unknown> }
  /** `parse` threw `cause`. */
  | { readonly status: 'invalid-json'; readonly cause: unknown }
  /** A later release wrote the data, so it must not be treated as corrupt and overwritten. */
  | { readonly status: 'newer-format'; readonly format: number }
  /** The value is not an object, or its `format` is missing, lower or not a number. */
  | { readonly status: 'unknown-format' };

/** Serialises `format`, followed by `fields` in their own order. */
export function encodeVersionedJson(
  format: number,
  fields: object,
  stringify: (value: object) => string = JSON.stringify,
): string {
  return stringify({ format, ...fields });
}

/** Parses `data` and compares its version with `format`. Never throws. */
export function decodeVersionedJson(
  format: number,
  data: Buffer | string,
  parse: (text: string) => unknown = JSON.parse,
): VersionedJsonResult {
  let fields: unknown;
  try {
    fields = parse(data.toString());
  } catch (cause) {
    return { status: 'invalid-json', cause };
  }
  if (!isRecord(fields)) return { status: 'unknown-format' };
  const storedFormat = fields.format;
  if (storedFormat === format) return { status: 'ok', fields };
  return typeof storedFormat === 'number' && storedFormat > format
    ? { status: 'newer-format', format: storedFormat }
    : { status: 'unknown-format' };
}

/** Returns the fields of `data`, or undefined unless it is a JSON object with version `format`. */
export function tryDecodeVersionedJson(format: number, data: Buffer | string): Record<string, unknown> | undefined {
  const result = decodeVersionedJson(format, data);
  return result.status === 'ok' ? result.fields : undefined;
}

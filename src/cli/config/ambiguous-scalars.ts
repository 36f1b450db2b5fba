// No message quotes the value, which may be a secret.
import type { Scalar } from 'yaml';

export const NO_BREAK_SPACE_MESSAGE =
  'A no-break space (U+00A0) is not YAML whitespace. Use a normal space, or quote it';

/** Spellings that parse as a number, but are as likely to be an identifier, such as a phone number or a commit hash. */
const AMBIGUOUS_NUMBERS: readonly (readonly [pattern: RegExp, message: string])[] = [
  [/^[-+]?0\d/, 'A value with a leading zero may be octal, decimal or a string. Remove the zero, or quote it'],
  [/^\+\d+$/, 'An integer with a plus sign may be a number or a string. Remove the sign, or quote it'],
  [
    /^[-+]?0x[\da-f_]{3}/i,
    'A value of more than two hexadecimal digits may be a number or a string. Write it in decimal, or quote it',
  ],
  // Normalized scientific notation, such as 5e6, is a number.
  [
    /^(?![1-9]e[1-9]\d?$)\d+e\d+$/i,
    'Digits around an "e" may be a number or a string. Add a sign to the exponent (25e+3), or quote it',
  ],
  // A number only in a document that declares YAML 1.1.
  [/:/, 'Digits around a colon may be a base 60 number or a string. Quote it'],
];

function findNumberAmbiguity(value: number, source: string): string | undefined {
  const ambiguity = AMBIGUOUS_NUMBERS.find(([pattern]) => pattern.test(source));
  if (ambiguity) return ambiguity[1];
  if (!Number.isFinite(value)) return 'JSON cannot represent an infinite number or NaN. Quote it';
  // Only a float in scientific notation, such as 6.02e23 or 1e+21, is expected to be approximate.
  const isApproximate = /\..*e|e[-+]/i.test(source);
  const isOverflow = !isApproximate && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  const isUnderflow = value === 0 && /^[^e]*[1-9]/i.test(source);
  return isOverflow || isUnderflow ? 'The number would be rounded. Quote it' : undefined;
}

function findPlainStringAmbiguity(value: string): string | undefined {
  if (/^\u00a0|[:-]\u00a0/.test(value)) return NO_BREAK_SPACE_MESSAGE;
  // Most tools follow YAML 1.1, which parses these as booleans and numbers. As a string, "no" would be truthy.
  if (/^(?:yes|no|on|off)$/i.test(value)) {
    return 'An unquoted yes, no, on or off may be a boolean or a string. Write true or false, or quote it';
  }
  if (/^[-+]?\d+(?:_\d+)+(?:\.\d+)?$/.test(value)) {
    return 'Digits with underscores may be a number or a string. Remove the underscores, or quote it';
  }
  return undefined;
}

/** Returns why a scalar is ambiguous or would change when converted to JSON, or undefined if it is safe. */
export function findScalarAmbiguity({ value, source = '', type, tag }: Scalar): string | undefined {
  if (typeof value === 'number') return findNumberAmbiguity(value, source);
  if (typeof value === 'string' && type === 'PLAIN' && tag === undefined) return findPlainStringAmbiguity(value);
  return typeof value === 'object' && value !== null ? 'JSON cannot represent this value. Quote it' : undefined;
}

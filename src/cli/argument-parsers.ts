import { InvalidArgumentError } from 'commander';

const MAX_DURATION_MS = 2 ** 31 - 1;
const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** Creates a parser for an integer from `min` to `max`. */
export function createIntegerParser(min: number, max = 2 ** 31 - 1): (text: string) => number {
  return (text) => {
    const value = /^-?\d+$/.test(text) ? Number(text) : NaN;
    if (value >= min && value <= max) return value;
    throw new InvalidArgumentError(`Expected an integer from ${min} to ${max}.`);
  };
}

/** Parses a duration into milliseconds. The default unit is seconds. */
export function parseDurationMs(text: string): number {
  const [, amount, unit = 's'] = /^(\d+\.?\d*|\.\d+)(ms|s|m|h)?$/.exec(text) ?? [];
  const ms = Math.ceil(Number(amount) * (UNIT_MS[unit] ?? NaN));
  if (ms <= MAX_DURATION_MS) return ms;
  throw new InvalidArgumentError('Expected seconds (2.5) or a number with a unit (500ms, 10m, 1h), up to 24 days.');
}

/** Removes the trailing slash that users and tab completion leave on a znode path. */
export function parseZnodePath(text: string): string {
  return text.replace(/(?<=[^/])\/$/, '');
}

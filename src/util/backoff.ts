import type { Random } from '../runtime/random.ts';

/** Returns twice `previousMs`, clamped to the range from `minMs` to `maxMs`. */
export function doubleBackoff(previousMs: number, minMs: number, maxMs: number): number {
  return Math.min(maxMs, Math.max(minMs, 2 * previousMs));
}

/** Returns `baseMs * factor ** exponent`, capped at `maxMs`. */
export function getExponentialBackoffMs(baseMs: number, factor: number, exponent: number, maxMs: number): number {
  return Math.min(maxMs, baseMs * factor ** exponent);
}

/** Returns a random delay from 0 up to `delayMs`. */
export function applyFullJitter(delayMs: number, random: Pick<Random, 'fraction'>): number {
  return delayMs * random.fraction();
}

/** Returns a random delay from half of `delayMs` up to `delayMs`. */
export function applyEqualJitter(delayMs: number, random: Pick<Random, 'fraction'>): number {
  return (delayMs * (1 + random.fraction())) / 2;
}

/** Returns a random delay from `delayMs` up to `delayMs * (1 + ratio)`. */
export function addProportionalJitter(delayMs: number, ratio: number, random: Pick<Random, 'fraction'>): number {
  return delayMs * (1 + random.fraction() * ratio);
}

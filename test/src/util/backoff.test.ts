import { expect, test, vi } from 'vitest';
import {
  addProportionalJitter,
  applyEqualJitter,
  applyFullJitter,
  doubleBackoff,
  getExponentialBackoffMs,
} from '../../../src/util/backoff.ts';

test('doubleBackoff stays between the minimum and the maximum', () => {
  expect([0, 10, 30, 60].map((previousMs) => doubleBackoff(previousMs, 10, 100))).toEqual([10, 20, 60, 100]);
});

test('getExponentialBackoffMs is capped, even when the power overflows', () => {
  expect([0, 2, 3, 5000].map((exponent) => getExponentialBackoffMs(10, 3, exponent, 100))).toEqual([10, 90, 100, 100]);
});

test.each([
  [0, [0, 50, 100]],
  [0.5, [50, 75, 112.5]],
])('each jitter function draws one random fraction (%d)', (value, expectedDelaysMs) => {
  const random = { fraction: vi.fn(() => value) };
  expect([
    applyFullJitter(100, random),
    applyEqualJitter(100, random),
    addProportionalJitter(100, 0.25, random),
  ]).toEqual(expectedDelaysMs);
  expect(random.fraction).toHaveBeenCalledTimes(3);
});

import { expect, test } from 'vitest';
import { nodeRandom } from '../../../src/runtime/node/random.ts';

test.each([12, 16, 4096, 5000])(
  'random buffers of %i bytes are distinct, and are not overwritten by later draws',
  (length) => {
    const values = Array.from({ length: 1000 }, () => nodeRandom.bytes(length));
    expect(new Set(values.map((value) => value.length))).toEqual(new Set([length]));
    expect(new Set(values.map((value) => value.toString('hex', length - 8))).size).toBe(1000);
  },
);

import { randomBytes, randomFillSync } from 'node:crypto';
import type { Random } from '../random.ts';

// A CSPRNG call costs about the same for 16 bytes as for 4,096, and every lock znode's name needs 16, so bytes are pooled.
const pool = Buffer.alloc(4096);
let poolOffset = pool.length;

function getRandomBytes(length: number): Buffer {
  if (length > pool.length) return randomBytes(length);
  if (poolOffset + length > pool.length) {
    randomFillSync(pool);
    poolOffset = 0;
  }
  const bytes = Buffer.alloc(length);
  for (let index = 0; index < length; index++) bytes[index] = pool[poolOffset++] as number;
  return bytes;
}

export const nodeRandom: Random = { fraction: () => Math.random(), bytes: getRandomBytes };

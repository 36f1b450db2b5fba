// Clients choose the keys, and can make any number of them collide in a fast hash. So keys that collide in `hashString`
// are separated by `rehashString`, which is cryptographic. Neither has a seed: the layout of a map, and with it a
// snapshot, is the same in every process, and there is no secret for timing to reveal.
import { computeSha256Prefix } from '../model/digest.ts';

/** FNV-1a, with a final mix so that every group of bits depends on every character. */
export function hashString(key: string): number {
  let hash = 0x811c9dc5 | 0;
  for (let index = 0; index < key.length; index++) hash = Math.imul(hash ^ key.charCodeAt(index), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  return hash ^ (hash >>> 13);
}

/** Returns 32 bits of SHA-256 that are independent for each `depth`. */
export function rehashString(key: string, depth: number): number {
  // JSON escapes lone surrogates, which UTF-8 would encode identically.
  const encodedKey = key.isWellFormed() ? `:${key}` : JSON.stringify(key);
  return computeSha256Prefix(`${depth}${encodedKey}`);
}

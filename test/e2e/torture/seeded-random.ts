import { createHash } from 'node:crypto';

/** A deterministic random source. `seed` may be a number or a string. */
export class SeededRandom {
  #seed;
  #drawCount = 0;

  constructor(seed) {
    this.#seed = seed;
  }

  /** Returns an integer in [0, `limit`). */
  randomInt(limit) {
    return createHash('sha256').update(`${this.#seed} ${this.#drawCount++}`).digest().readUInt32BE() % limit;
  }

  /** Returns true with probability 1 / `count`. */
  oneIn(count) {
    return this.randomInt(count) === 0;
  }

  pick(items) {
    return items[this.randomInt(items.length)];
  }

  shuffle(items) {
    const remaining = [...items];
    return items.map(() => remaining.splice(this.randomInt(remaining.length), 1)[0]);
  }
}

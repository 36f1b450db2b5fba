/** A source of randomness. */
export interface Random {
  /** Returns a number in [0, 1), for jitter and shuffling. */
  fraction(): number;
  /** Returns cryptographically secure random bytes. */
  bytes(length: number): Buffer;
}

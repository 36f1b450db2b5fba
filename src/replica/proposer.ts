import { ByteWriter } from '../codec/byte-writer.ts';
import { MAX_ENTRY_BYTES } from '../replication/adapter.ts';
import type { Clock } from '../runtime/clock.ts';
import type { Command } from '../tree/command.ts';
import { writeEntry } from './log-entry.ts';

/** Encodes commands, and appends them to the log in one call per event loop iteration. */
export class Proposer {
  readonly #clock: Clock;
  readonly #append: (entries: Uint8Array[]) => void;
  readonly #writer = new ByteWriter();
  #entries: Uint8Array[] = [];

  constructor(clock: Clock, append: (entries: Uint8Array[]) => void) {
    this.#clock = clock;
    this.#append = append;
  }

  /** Returns false, and proposes nothing, if the encoded command exceeds `MAX_ENTRY_BYTES`. */
  propose(command: Command): boolean {
    writeEntry(this.#writer, command);
    const entry = this.#writer.take();
    if (entry.length > MAX_ENTRY_BYTES) return false;
    if (this.#entries.push(entry) === 1) this.#clock.soon(this.#flush);
    return true;
  }

  /** Drops the entries not yet appended. They must not commit after earlier entries that the log may have lost. */
  discard(): void {
    this.#entries = [];
  }

  readonly #flush = (): void => {
    const entries = this.#entries;
    this.#entries = [];
    if (entries.length > 0) this.#append(entries);
  };
}

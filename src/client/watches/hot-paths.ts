import { MAX_MULTI_OPERATIONS, MAX_MULTI_READ_BYTES, MAX_REQUEST_BYTES } from '../../model/limits.ts';

const MAX_IDLE_ROUNDS = 32;
// An upper bound on the fixed-size fields of a multiRead, and of each of its operations.
const MAX_FIXED_BYTES = 20;

/** The znodes that have changed since a tree watcher's last view, and so are likely to change again. */
export class HotPaths {
  /** The round of each server path's last change, oldest first. */
  readonly #roundsByPath = new Map<string, number>();

  recordChange(serverPath: string, round: number): void {
    this.#roundsByPath.delete(serverPath);
    this.#roundsByPath.set(serverPath, round);
  }

  clear(): void {
    this.#roundsByPath.clear();
  }

  /** Returns the most recently changed paths that fit in one multiRead, and forgets the others. */
  selectPaths(round: number, estimateDataBytes: (serverPath: string) => number): Set<string> {
    const selectedPaths = new Set<string>();
    let requestBytes = MAX_FIXED_BYTES;
    let replyBytes = 0;
    for (const [path, changedRound] of [...this.#roundsByPath].reverse()) {
      const dataBytes = estimateDataBytes(path);
      const pathBytes = MAX_FIXED_BYTES + Buffer.byteLength(path);
      const fits =
        selectedPaths.size < MAX_MULTI_OPERATIONS &&
        requestBytes + pathBytes <= MAX_REQUEST_BYTES &&
        replyBytes + dataBytes <= MAX_MULTI_READ_BYTES;
      if (fits && round - changedRound <= MAX_IDLE_ROUNDS) {
        selectedPaths.add(path);
        requestBytes += pathBytes;
        replyBytes += dataBytes;
      } else {
        this.#roundsByPath.delete(path);
      }
    }
    return selectedPaths;
  }
}

import { NoNodeError } from 'quorate';
import { decodeHead, getLatestRelease, type ConfigHead } from './znode-format.ts';

/** Distinguishes a layer whose releases were lost from one that never had any. Both have an empty head. */
export class DataLossDetector {
  /** The last head of each layer that the reader accepted or found in its cache file. */
  readonly #knownHeads = new Map<string, ConfigHead>();
  readonly #lostPaths = new Set<string>();
  readonly #isRollback: (path: string, release: number) => Promise<boolean>;

  /** `isRollback` looks a release up in its layer's history. */
  constructor(isRollback: (path: string, release: number) => Promise<boolean>) {
    this.#isRollback = isRollback;
  }

  /** Records a head that was accepted, or that is in the cache file, even if the schema now rejects it. */
  recordHead(path: string, head: ConfigHead): void {
    this.#knownHeads.set(path, head);
    this.#lostPaths.delete(path);
  }

  /** Like `recordHead`, but ignores corrupt data, which is no evidence of a release. */
  recordCachedHead(path: string, text: string): void {
    try {
      this.recordHead(path, decodeHead(path, text));
    } catch {
      this.#knownHeads.delete(path);
    }
  }

  /** Throws a `NoNodeError` for the first layer that has lost its release. */
  async validateHeads(headsByPath: ReadonlyMap<string, ConfigHead>): Promise<void> {
    const lostPaths: string[] = [];
    for (const [path, head] of headsByPath) if (await this.#isLost(path, head)) lostPaths.push(path);
    for (const path of lostPaths) this.#lostPaths.add(path);
    const [path] = lostPaths;
    if (path === undefined) return;
    throw new NoNodeError(
      `The configuration at ${path} is missing: its znode was deleted or emptied, or the servers lost their data. The last valid value stays in use until a release is published to all instances.`,
      { path },
    );
  }

  async #isLost(path: string, head: ConfigHead): Promise<boolean> {
    const known = this.#knownHeads.get(path);
    if (known === undefined || head.value !== undefined) return false;
    // After a loss, a canary or its withdrawal has no stable value only because there was none to retain.
    if (this.#lostPaths.has(path)) return true;
    if (known.value === undefined) return getLatestRelease(head) === 0 && getLatestRelease(known) > 0;
    // Only a rollback to the withdrawal of a first canary removes the value. A withdrawal after an unseen loss has the same head.
    return head.release <= known.release || !(await this.#isRollback(path, head.release));
  }
}

import { RefusalError, RequestTooLargeError, type Client, type Operation, type Stat } from 'quorate';
import { ignoreErrors } from '../internal/errors.ts';

// A multi can't add to a number, but each set increments a znode's version. A second znode counts in units of 16, which
// reduces the number of sets.
const UNITS = [1, 16] as const;
/** A version takes every 32-bit value except -1. */
const VERSION_COUNT = 2 ** 32 - 1;
/** Limits on the multi that restarts the versions. An operation takes 21 bytes besides its path. */
const MAX_RESTART_OPERATIONS = 8192;
const MAX_RESTART_BYTES = 512 * 1024;
const OPERATION_BYTES = 21;
/** A restart conflicts with any concurrent update, so a handle attempts one per this many updates. */
const RESTART_INTERVAL = 2 ** 16;

type Direction = 'added' | 'removed';

/** Whether the reads may have been on both sides of a reset: one znode was created after another's last update. */
function maySpanReset(stats: readonly (Stat | undefined)[]): boolean {
  return stats.some((stat) => stat?.version && stats.some((other) => other && other.czxid > stat.mzxid));
}

/** Counts waiting and delayed jobs. It is updated in the multis that move them, and updates never conflict. */
export class LengthCounter {
  readonly paths: readonly string[];
  readonly #client: Client;
  readonly #rootPath: string;
  #lastRestartPeriod: number | undefined;

  constructor(client: Client, rootPath: string) {
    this.#client = client;
    this.#rootPath = rootPath;
    // Removals are read first, so that a read during concurrent updates overestimates the length.
    const directions = ['removed', 'added'] as const;
    this.paths = directions.flatMap((direction) => UNITS.map((unit) => this.#getCounterPath(direction, unit)));
  }

  /** Returns the operations that add `delta` to the length. */
  buildUpdate(delta: number): Operation[] {
    const direction = delta < 0 ? 'removed' : 'added';
    const count = Math.abs(delta);
    return UNITS.flatMap((unit) => {
      const increment: Operation = { op: 'set', path: this.#getCounterPath(direction, unit), data: '' };
      return Array<Operation>(unit === 1 ? count % 16 : Math.floor(count / 16)).fill(increment);
    });
  }

  /** Returns the operations that set the length to zero. With `versions`, they fail if the length has been updated. */
  buildReset(versions: readonly number[] = []): Operation[] {
    return this.paths.flatMap((path, index): Operation[] => [
      { op: 'delete', path, version: versions[index] },
      { op: 'create', path },
    ]);
  }

  async readLength(signal: AbortSignal): Promise<number> {
    let stats = await this.#readStats(signal);
    if (maySpanReset(stats)) stats = await this.#readStats(signal);
    const versions = stats.map((stat) => stat?.version ?? 0);
    const [removed = 0, removed16 = 0, added = 0, added16 = 0] = versions.map((version) => version >>> 0);
    // Versions wrap around, so their difference must too.
    const difference = added - removed + 16 * (added16 - removed16);
    const length = difference - VERSION_COUNT * Math.round(difference / VERSION_COUNT);
    if (versions.some((version) => version < 0)) await this.#tryRestartVersions(versions, length, signal);
    return length;
  }

  #readStats(signal: AbortSignal): Promise<(Stat | undefined)[]> {
    return Promise.all(this.paths.map((path) => this.#client.exists(path, { signal })));
  }

  /**
   * Some servers skip -1 when a version wraps around and others do not, and a client cannot tell which. So from halfway
   * there, the znodes are recreated with the lowest versions that give the same length.
   */
  async #tryRestartVersions(versions: readonly number[], length: number, signal: AbortSignal): Promise<void> {
    const period = Math.floor(versions.reduce((sum, version) => sum + version) / RESTART_INTERVAL);
    const operationBytes = OPERATION_BYTES + Buffer.byteLength(this.#getCounterPath('removed', 16));
    const maxLength = 16 * Math.min(MAX_RESTART_OPERATIONS, MAX_RESTART_BYTES / operationBytes);
    // A delete that expects version -1 is unconditional.
    if (period === this.#lastRestartPeriod || Math.abs(length) > maxLength || versions.includes(-1)) return;
    this.#lastRestartPeriod = period;
    await this.#client
      .multi([...this.buildReset(versions), ...this.buildUpdate(length)], { signal })
      .catch(ignoreErrors(RefusalError, RequestTooLargeError));
  }

  #getCounterPath(direction: Direction, unit: number): string {
    return `${this.#rootPath}/${direction}-${unit}`;
  }
}

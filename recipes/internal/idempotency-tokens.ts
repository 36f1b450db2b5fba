import { NodeExistsError, NoNodeError, type Client, type CreatedZnode } from 'quorate';
import { joinPath } from '../../src/model/path.ts';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { ignoreErrors } from './errors.ts';
import { getChildrenOrEmpty } from './znodes.ts';

const TOKEN_NAME_PREFIX = 'ticket-v1-';
const HOUR_MS = 3_600_000;
const SWEEP_INTERVAL_MS = HOUR_MS;
const TOKEN_RETENTION_MS = 24 * HOUR_MS;
const MAX_CHECKS_PER_SWEEP = 64;
const SWEEP_BATCH_SIZE = 4;

/**
 * Up to this age, a missing token must have been consumed by its multi, not deleted by a sweep. The margin below
 * `TOKEN_RETENTION_MS` allows for steps of the server's wall clock.
 */
export const TOKEN_VALIDITY_MS = TOKEN_RETENTION_MS / 2;

/**
 * An idempotency token is a znode that a multi deletes as its first operation, so a resent multi is applied at most once.
 * It is persistent, because the outcome of a write may stay unknown beyond the session. Its stat also gives the writer the
 * server's current zxid and time.
 */
export class IdempotencyTokens {
  readonly #client: Client;
  readonly #parentPath: string;
  readonly #createParent: (signal: AbortSignal) => Promise<unknown>;
  #nextSweepAtMs = 0;

  constructor(client: Client, parentPath: string, createParent: (signal: AbortSignal) => Promise<unknown>) {
    this.#client = client;
    this.#parentPath = parentPath;
    this.#createParent = createParent;
  }

  generatePath(): string {
    return joinPath(this.#parentPath, TOKEN_NAME_PREFIX + this.#client.runtime.random.bytes(16).toString('hex'));
  }

  /** Creates the token at `path`, unless it exists. Idempotent. */
  async create(path: string, signal: AbortSignal): Promise<CreatedZnode> {
    const client = this.#client;
    for (;;) {
      try {
        const created = await client.createWithStat(path, '', { signal }).catch(ignoreErrors(NodeExistsError));
        const stat = created?.stat ?? (await client.exists(path, { signal }));
        if (stat === undefined) continue;
        if (stat.ctime >= this.#nextSweepAtMs) this.#sweepExpired(path, stat.ctime, signal).catch(() => undefined);
        return { path, stat };
      } catch (error) {
        if (!(error instanceof NoNodeError)) throw error;
        await this.#createParent(signal);
      }
    }
  }

  /** Deletes the token at `path` if it exists, retrying until the client closes. Never rejects. */
  async discard(path: string): Promise<void> {
    const client = this.#client;
    await retryAcrossSessions(client, path, {}, (signal) => client.delete(path, { signal })).catch(() => undefined);
  }

  /** Deletes the expired tokens of crashed writers. Stops at the first batch that has none; later sweeps check the rest. */
  async #sweepExpired(ownPath: string, nowMs: number, signal: AbortSignal): Promise<void> {
    const client = this.#client;
    this.#nextSweepAtMs = nowMs + SWEEP_INTERVAL_MS;
    const names = await getChildrenOrEmpty(client, this.#parentPath, signal);
    const paths = names
      .filter((name) => name.startsWith(TOKEN_NAME_PREFIX))
      .map((name) => joinPath(this.#parentPath, name));
    const deleteIfExpired = async (path: string): Promise<boolean> => {
      const stat = await client.exists(path);
      if (stat === undefined || nowMs - stat.ctime <= TOKEN_RETENTION_MS) return false;
      await client.delete(path);
      return true;
    };
    // Names are random, so starting after `ownPath` makes each writer check different tokens.
    const rotatedPaths = [...paths.filter((path) => path > ownPath), ...paths.filter((path) => path < ownPath)];
    for (let offset = 0; offset < MAX_CHECKS_PER_SWEEP; offset += SWEEP_BATCH_SIZE) {
      const wasDeleted = await Promise.all(rotatedPaths.slice(offset, offset + SWEEP_BATCH_SIZE).map(deleteIfExpired));
      if (!wasDeleted.includes(true)) return;
    }
  }
}

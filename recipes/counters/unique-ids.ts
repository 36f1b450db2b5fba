import type { Client, WaitOptions } from 'quorate';
import { raceWithSignal } from '../../src/util/abort.ts';
import { createIntegerRule } from '../../src/util/option-rules.ts';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { createOptionsParser, withDefault, type OptionRules } from '../../src/util/validate-options.ts';
import { validateWaitOptions } from '../../src/util/wait-options.ts';
import { validateClientAndPath } from '../internal/arguments.ts';
import { createHandleClosedError } from '../internal/errors.ts';
import { createCounterWriter, type CounterWriter } from './counter.ts';

const DEFAULT_BLOCK_SIZE = 1000;
const MAX_BLOCK_SIZE = 2 ** 32;

/** Options of {@link uniqueIds}. */
export interface UniqueIdsOptions {
  /** The number of ids to reserve at a time. The default is 1,000. */
  readonly blockSize?: number | undefined;
}

/** A generator of ids that are unique across processes. */
export interface UniqueIds extends AsyncDisposable {
  /** Returns the next id. Ids start at 1. It contacts the servers only when the current block is exhausted. */
  next(options?: WaitOptions): Promise<bigint>;
  /** Discards the rest of the block, and rejects pending calls. Idempotent. */
  close(): Promise<void>;
}

const parseUniqueIdsOptions = createOptionsParser('uniqueIds', {
  blockSize: withDefault(createIntegerRule(1, MAX_BLOCK_SIZE), DEFAULT_BLOCK_SIZE),
} satisfies OptionRules<UniqueIdsOptions>);

class BlockIdAllocator implements UniqueIds {
  readonly #client: Client;
  readonly #path: string;
  readonly #writer: CounterWriter;
  readonly #blockSize: number;
  #lastIssuedId = 0n;
  #lastReservedId: bigint | undefined;
  #waiterCount = 0;
  #pendingReservation: { readonly promise: Promise<void>; readonly controller: AbortController } | undefined;
  #isClosed = false;

  constructor(client: Client, path: string, blockSize: number) {
    this.#client = client;
    this.#path = path;
    this.#writer = createCounterWriter(client, path);
    this.#blockSize = blockSize;
  }

  async next(options: WaitOptions = {}): Promise<bigint> {
    validateWaitOptions(options);
    options.signal?.throwIfAborted();
    const availableId = this.#takeReservedId();
    if (availableId !== undefined) return availableId;
    this.#waiterCount++;
    try {
      return await retryAcrossSessions(this.#client, this.#path, options, async (signal) => {
        for (;;) {
          const id = this.#takeReservedId();
          if (id !== undefined) return id;
          await raceWithSignal(this.#ensureReservation(), signal);
        }
      });
    } finally {
      if (--this.#waiterCount === 0) this.#cancelReservation();
    }
  }

  close(): Promise<void> {
    this.#isClosed = true;
    this.#cancelReservation();
    return this.#writer.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #takeReservedId(): bigint | undefined {
    if (this.#isClosed) throw createHandleClosedError(this.#path);
    return this.#lastIssuedId < (this.#lastReservedId ?? 0n) ? ++this.#lastIssuedId : undefined;
  }

  #cancelReservation(): void {
    this.#pendingReservation?.controller.abort();
    this.#pendingReservation = undefined;
  }

  /** Starts a reservation unless one is pending, and returns its promise. */
  #ensureReservation(): Promise<void> {
    if (this.#pendingReservation === undefined) {
      const controller = new AbortController();
      this.#pendingReservation = { promise: this.#reserveBlocks(controller.signal), controller };
      // Prevents an unhandled rejection if every waiter has aborted before it fails.
      this.#pendingReservation.promise.catch(() => undefined);
    }
    return this.#pendingReservation.promise;
  }

  async #reserveBlocks(signal: AbortSignal): Promise<void> {
    // Defers by one microtask, so that one write reserves ids for all synchronous callers.
    await Promise.resolve();
    const idCount = BigInt(Math.ceil(this.#waiterCount / this.#blockSize) * this.#blockSize);
    // The counter is below this handle's last block if it was reset, or if the servers lost their data.
    const minValue = this.#lastReservedId;
    const reserveIds = (value: bigint): bigint =>
      (minValue !== undefined && value < minValue ? minValue : value) + idCount;
    try {
      [, this.#lastReservedId] = await this.#writer.write(reserveIds, { signal });
      this.#lastIssuedId = this.#lastReservedId - idCount;
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      if (!signal.aborted) this.#pendingReservation = undefined;
    }
  }
}

/**
 * Creates an id generator that reserves blocks from the counter at `path`. No id is issued twice, and the ids of one
 * handle increase.
 *
 * @remarks A block belongs to its handle, not to a session, so it stays valid while disconnected. Its unused ids are
 * lost when the process exits. Ids therefore have gaps, and are not ordered across handles.
 * @example
 * const orderIds = uniqueIds(client, '/ids/orders');
 * const id = await orderIds.next();
 */
export function uniqueIds(client: Client, path: string, options: UniqueIdsOptions = {}): UniqueIds {
  validateClientAndPath('uniqueIds', client, path);
  return new BlockIdAllocator(client, path, parseUniqueIdsOptions(options).blockSize);
}

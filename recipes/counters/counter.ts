import {
  BadArgumentsError,
  MalformedDataError,
  NodeExistsError,
  type Client,
  type Operation,
  type WaitOptions,
} from 'quorate';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { validateWaitOptions } from '../../src/util/wait-options.ts';
import { validateClientAndPath } from '../internal/arguments.ts';
import { ignoreErrors } from '../internal/errors.ts';
import { ExactlyOnceWriter, type BatchPlan } from '../internal/exactly-once-writer.ts';
import { getZnodeIfExists } from '../internal/znodes.ts';

const VALUE_BYTES = 8;
const MAX_UPDATES_PER_BATCH = 4096;

/** A distributed signed 64-bit counter. */
export interface Counter extends AsyncDisposable {
  /** Returns the value, including every update that completed before this call. The initial value is 0. */
  get(options?: WaitOptions): Promise<bigint>;
  /** Adds `amount`, which is 1 by default and may be negative, and returns the new value. */
  add(amount?: bigint | number, options?: WaitOptions): Promise<bigint>;
  /** Sets the value to `next` if it equals `expected`, and returns whether it did. */
  compareAndSet(expected: bigint | number, next: bigint | number, options?: WaitOptions): Promise<boolean>;
  /** Waits up to 3 s for pending updates, and rejects new ones. Idempotent. */
  close(): Promise<void>;
}

type CounterUpdate = (value: bigint) => bigint;
type UpdateResult = readonly [before: bigint, after: bigint];
export type CounterWriter = ExactlyOnceWriter<CounterUpdate, UpdateResult>;

function isInt64(value: bigint): boolean {
  return BigInt.asIntN(64, value) === value;
}

function parseInt64(parameterName: string, value: bigint | number): bigint {
  if ((typeof value === 'bigint' && isInt64(value)) || Number.isSafeInteger(value)) return BigInt(value);
  throw new BadArgumentsError(
    `${parameterName} must be a safe integer or a signed 64-bit bigint, got ${String(value)}.`,
  );
}

function decodeValue(path: string, data: Buffer): bigint {
  if (data.length === VALUE_BYTES) return data.readBigInt64BE();
  // The znode may have been created with empty data, as the parent of another znode.
  if (data.length === 0) return 0n;
  const message = `${path} is not a counter: its data is ${data.length} bytes, expected ${VALUE_BYTES}. Use another path.`;
  throw new MalformedDataError(message, { path });
}

async function planUpdates(
  client: Client,
  path: string,
  updates: readonly CounterUpdate[],
  signal: AbortSignal,
): Promise<BatchPlan<UpdateResult>> {
  const { data, stat } = await client.get(path, { signal });
  let value = decodeValue(path, data);
  const results = updates.map((update): UpdateResult | Error => {
    const [before, after] = [value, update(value)];
    if (!isInt64(after)) {
      return new BadArgumentsError(`Updating ${path} from ${before} to ${after} would overflow 64 bits.`, { path });
    }
    value = after;
    return [before, after];
  });
  const newData = Buffer.alloc(VALUE_BYTES);
  newData.writeBigInt64BE(value);
  const operations: Operation[] = [{ op: 'set', path, data: newData, version: stat.version }];
  // Older servers wrap the version to -1, which matches any and would let two writers succeed. A second set skips it.
  if (stat.version === -2) operations.push({ op: 'set', path, data: newData });
  // Each active writer, including this one, has one idempotency token under the counter.
  return { operations, results, contenderCount: stat.numChildren - 1 };
}

/** Creates a writer that applies each update to the counter at `path` exactly once. */
export function createCounterWriter(client: Client, path: string): CounterWriter {
  return new ExactlyOnceWriter(client, {
    path,
    tokenParentPath: path,
    createTokenParent: (signal) =>
      client.create(path, Buffer.alloc(VALUE_BYTES), { parents: true, signal }).catch(ignoreErrors(NodeExistsError)),
    getBatchFraction: () => 1 / MAX_UPDATES_PER_BATCH,
    planBatch: (updates, _tokenStat, signal) => planUpdates(client, path, updates, signal),
  });
}

/**
 * Creates a handle for the counter at `path`, in the format of Curator's `DistributedAtomicLong`. An update that resolves
 * was applied exactly once.
 *
 * @remarks An update is retried after conflicts, lost replies and session expiry. If its `signal` or `timeoutMs` ends
 * the wait while a sent write has no reply, it rejects with an `OutcomeUnknownError`. Any other error means that the
 * update was not applied. Concurrent updates through one handle are batched into one write.
 * @example
 * const invoiceNumber = await counter(client, '/counters/invoices').add();
 */
export function counter(client: Client, path: string): Counter {
  validateClientAndPath('counter', client, path);
  const writer = createCounterWriter(client, path);
  return {
    async get(options = {}) {
      validateWaitOptions(options);
      writer.throwIfClosed();
      return retryAcrossSessions(client, path, options, async (signal) => {
        await client.sync(path, { signal });
        const znode = await getZnodeIfExists(client, path, signal);
        return znode === undefined ? 0n : decodeValue(path, znode.data);
      });
    },
    async add(amount = 1n, options = {}) {
      validateWaitOptions(options);
      const delta = parseInt64('amount', amount);
      const [, after] = await writer.write((value) => value + delta, options);
      return after;
    },
    async compareAndSet(expected, next, options = {}) {
      validateWaitOptions(options);
      const expectedValue = parseInt64('expected', expected);
      const nextValue = parseInt64('next', next);
      const [before] = await writer.write((value) => (value === expectedValue ? nextValue : value), options);
      return before === expectedValue;
    },
    close: () => writer.close(),
    [Symbol.asyncDispose]: () => writer.close(),
  };
}

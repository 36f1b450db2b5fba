import type { StatSource } from '../model/stat.ts';
import type { Clock } from '../runtime/clock.ts';
import { getHeapShareBytes } from '../runtime/node/heap.ts';
import { BytePool, type PoolConnection } from './byte-pool.ts';

/** The memory of a connection's unsent replies and events. */
export interface UnsentUsage {
  /** Encoded bytes, and the requests that queued replies retain, beyond the connection's allowance. */
  readonly replyBytes: number;
  /** The objects of the queued messages, beyond the connection's allowance. */
  readonly backlogBytes: number;
  readonly retainsZnodes: boolean;
}

/** A connection whose memory counts towards a {@link MemoryBudget}. */
export interface BudgetedConnection extends PoolConnection {
  readonly unsent: UnsentUsage;
}

const MIB = 1024 * 1024;
/** A request of up to this size needs no admission, so that pings and locks work on an overloaded server. */
export const SMALL_REQUEST_BYTES = 32 * 1024;

/**
 * Bounds the memory that one server's connections use for requests and replies. A large request waits for admission,
 * once to be received and once to be executed. The pools are separate, so received requests cannot block execution.
 */
export class MemoryBudget {
  /** Large frames that are being received, or that wait for the execution pool. */
  readonly receivePool: BytePool;
  /** Large requests in flight, and unsent replies and events. */
  readonly executionPool: BytePool<BudgetedConnection>;
  readonly #maxBytes: number;
  readonly #getTreeBytes: () => number;
  readonly #unsentBytesByConnection = new Map<BudgetedConnection, number>();
  readonly #referenceCountByZnode = new Map<StatSource, number>();
  #inFlightBytes = 0;
  #unsentBytes = 0;
  #retainedDataBytes = 0;

  constructor(
    clock: Clock,
    getTreeBytes: () => number,
    maxBytes = Math.max(16 * MIB, Math.min(256 * MIB, getHeapShareBytes(8))),
  ) {
    const description = `other clients are waiting for the server's budget of ${maxBytes} bytes for requests and replies`;
    this.receivePool = new BytePool(clock, maxBytes / 2, description);
    this.executionPool = new BytePool(clock, maxBytes / 2, description, (holder) =>
      this.#unsentBytesByConnection.has(holder),
    );
    this.#maxBytes = maxBytes;
    this.#getTreeBytes = getTreeBytes;
  }

  /** While true, each connection is limited to one request in flight and a small write buffer. */
  get isUnderPressure(): boolean {
    return this.#inFlightBytes + this.#unsentBytes >= this.#maxBytes / 8;
  }

  addRequest(requestBytes: number): void {
    this.#inFlightBytes += requestBytes;
    if (requestBytes > SMALL_REQUEST_BYTES) this.executionPool.addUsage(requestBytes);
  }

  removeRequests(totalBytes: number, largeRequestBytes: number): void {
    this.#inFlightBytes -= totalBytes;
    if (largeRequestBytes > 0) this.executionPool.addUsage(-largeRequestBytes);
  }

  /** Counts a znode that an unsent reply references. Many replies for one version of it count once. */
  addZnodeReference(node: StatSource, delta: 1 | -1): void {
    const count = (this.#referenceCountByZnode.get(node) ?? 0) + delta;
    if (count === 0) this.#referenceCountByZnode.delete(node);
    else this.#referenceCountByZnode.set(node, count);
    if (count === (delta === 1 ? 1 : 0)) this.#retainedDataBytes += delta * (node.data?.length ?? 0);
  }

  /** Records the current value of `connection.unsent`. */
  updateUnsent(connection: BudgetedConnection): void {
    const { replyBytes, backlogBytes, retainsZnodes } = connection.unsent;
    // Capped, because a single reply, such as a long list of children, may exceed the whole budget.
    const bytes = Math.min(replyBytes, this.#maxBytes / 4) + backlogBytes;
    const deltaBytes = bytes - (this.#unsentBytesByConnection.get(connection) ?? 0);
    if (bytes === 0) this.#unsentBytesByConnection.delete(connection);
    else this.#unsentBytesByConnection.set(connection, bytes);
    this.#unsentBytes += deltaBytes;
    this.executionPool.addUsage(deltaBytes);
    this.executionPool.setHolder(connection, bytes > 0 || retainsZnodes);
    if (deltaBytes > 0 || retainsZnodes) this.#enforceHardLimits();
  }

  /**
   * Events and the writes of other servers cannot be delayed, so admission alone does not bound the unsent messages or
   * the old znode versions that they retain. Closes the connections whose clients have gone longest without reading.
   */
  #enforceHardLimits(): void {
    for (const holder of this.executionPool.holders) {
      const exceedsUnsentLimit = this.#unsentBytes > this.#maxBytes;
      // Up to the size of the tree, the retained data may all be current, and cost nothing.
      const exceedsRetainedLimit = this.#retainedDataBytes > this.#getTreeBytes() + this.#maxBytes;
      if (!exceedsUnsentLimit && !exceedsRetainedLimit) return;
      if (
        (exceedsUnsentLimit && this.#unsentBytesByConnection.has(holder)) ||
        (exceedsRetainedLimit && holder.unsent.retainsZnodes)
      ) {
        holder.abort(
          `its client has gone longest without reading, and the server's budget of ${this.#maxBytes} bytes for requests and replies is exhausted`,
        );
      }
    }
  }
}

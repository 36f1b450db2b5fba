import { compareZxids, INITIAL_STAMP } from '../model/zxid.ts';
import { getHeapShareBytes } from '../runtime/node/heap.ts';
import { RESERVED_RATIO } from '../tree/tree-transaction.ts';
import type { Tree } from '../tree/tree.ts';
import { doubleBackoff } from '../util/backoff.ts';

/** Longer than a replica's view of the capacity can be stale. */
const MIN_INCREASE_BACKOFF_MS = 10_000;

interface ProposedIncrease {
  readonly limitBytes: number;
  readonly proposedAtMs: number;
  readonly backoffMs: number;
}

/** Returns a replica's `maxTreeBytes` option, or its default. */
export function getMaxTreeBytes(configuredBytes: number | undefined): number {
  return configuredBytes ?? getHeapShareBytes(4);
}

/**
 * Decides when a replica proposes a new size limit for the tree, which is stored in the log.
 *
 * On a log of servers, the leader's limit applies. On a log that reports a capacity, any process can be the leader, so
 * leadership is irrelevant: a replica raises the limit to its own, and lowers it only to a configured `maxTreeBytes` or
 * to the capacity. A small heap therefore never makes the writes of another process fail.
 */
export class TreeLimitPolicy {
  readonly #configuredBytes: number | undefined;
  /** An increase that another replica reverts is retried with exponential backoff, since that replica may have stopped. */
  #lastIncrease: ProposedIncrease | undefined;

  constructor(configuredBytes: number | undefined) {
    this.#configuredBytes = configuredBytes;
  }

  /** Returns the limit to propose when the replica becomes available or changes its role, if any. */
  getInitialProposal(
    tree: Tree,
    isLeader: boolean,
    capacityBytes: number | undefined,
    nowMs: number,
  ): number | undefined {
    this.#lastIncrease = undefined;
    const isNewLog = compareZxids(tree.stamp, INITIAL_STAMP) === 0;
    if (capacityBytes !== undefined && !isNewLog) return this.getProposal(tree, capacityBytes, nowMs);
    if (capacityBytes === undefined && !isLeader) return undefined;
    const limitBytes = Math.min(getMaxTreeBytes(this.#configuredBytes), capacityBytes ?? Infinity);
    return limitBytes === tree.maxBytes ? undefined : limitBytes;
  }

  /** Returns the limit to propose on a tick, if any. */
  getProposal(tree: Tree, capacityBytes: number | undefined, nowMs: number): number | undefined {
    if (capacityBytes === undefined) return undefined;
    // A tree that exceeds the capacity takes no more data, but keeps the reserve that locks use.
    const reserveLimitBytes = Math.ceil(tree.bytes * (1 + RESERVED_RATIO));
    const upperBoundBytes = Math.min(this.#configuredBytes ?? Infinity, Math.max(capacityBytes, reserveLimitBytes));
    if (tree.maxBytes > upperBoundBytes) return upperBoundBytes;
    // Writes that commit just before a decrease can leave the tree above its limit, with no reserve.
    const minLimitBytes = tree.bytes > tree.maxBytes ? Math.min(reserveLimitBytes, upperBoundBytes) : 0;
    const limitBytes = Math.max(minLimitBytes, Math.min(getMaxTreeBytes(this.#configuredBytes), capacityBytes));
    const previous = this.#lastIncrease?.limitBytes === limitBytes ? this.#lastIncrease : undefined;
    if (previous !== undefined && nowMs - previous.proposedAtMs < previous.backoffMs) return undefined;
    const backoffMs = doubleBackoff(previous?.backoffMs ?? 0, MIN_INCREASE_BACKOFF_MS, Infinity);
    this.#lastIncrease = tree.maxBytes < limitBytes ? { limitBytes, proposedAtMs: nowMs, backoffMs } : undefined;
    return this.#lastIncrease?.limitBytes;
  }
}

import type { Client, WaitOptions } from 'quorate';
import { joinPath } from '../../src/model/path.ts';
import { mapConcurrently } from '../../src/util/concurrency.ts';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { validateWaitOptions } from '../../src/util/wait-options.ts';
import { getChildrenOrEmpty, getZnodeIfExists } from '../internal/znodes.ts';
import { findNodeToWatch, getSortedLockNodes, MAX_CONCURRENT_READS } from './lock-nodes.ts';

/** A snapshot of one holder or waiter. */
export interface Contender {
  /** The path of its lock node. */
  readonly path: string;
  /** Its `data` option. */
  readonly data: Buffer;
  /** The session that owns the lock node. */
  readonly sessionId: bigint;
  /** The creation time of the lock node, by the server's clock. */
  readonly joinedAtMs: number;
  /** Whether it requests a read lock or a semaphore permit, which others can hold concurrently. */
  readonly isShared: boolean;
  /** Whether it holds the lock or a permit. False for a waiter. */
  readonly isHolder: boolean;
}

/** The FIFO wait queue of a lock, a semaphore or an election. */
export interface WaitingLine {
  /** Lists the holders and the waiters in queue order. It costs one read per contender. */
  contenders(options?: WaitOptions): Promise<Contender[]>;
}

export async function listContenders(client: Client, path: string, options: WaitOptions = {}): Promise<Contender[]> {
  validateWaitOptions(options);
  return retryAcrossSessions(client, path, options, async (signal) => {
    await client.sync(path, { signal });
    const listedNodes = await getSortedLockNodes(client, path, await getChildrenOrEmpty(client, path, signal), signal);
    const readResults = await mapConcurrently(listedNodes, MAX_CONCURRENT_READS, async (node) => {
      const znode = await getZnodeIfExists(client, joinPath(path, node.name), signal);
      return znode && { node, znode };
    });
    const existing = readResults.filter((result) => result !== undefined);
    const nodes = existing.map(({ node }) => node);
    const firstWaiterIndex = nodes.findIndex((_, index) => findNodeToWatch(nodes, index) !== undefined);
    return existing.map(({ node, znode: { data, stat } }, index) => ({
      path: joinPath(path, node.name),
      data,
      sessionId: stat.ephemeralOwner,
      joinedAtMs: stat.ctime,
      isShared: node.isReader || node.semaphoreSize !== undefined,
      isHolder: firstWaiterIndex < 0 || index < firstWaiterIndex,
    }));
  });
}

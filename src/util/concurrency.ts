import { raceWithSignal } from './abort.ts';

/**
 * Runs `task` for each item in order, with at most `limit` running at a time. At the first failure, or when `signal`
 * aborts, it rejects without waiting for the running tasks and starts no more.
 */
export async function forEachConcurrently<T>(
  items: readonly T[],
  limit: number,
  task: (item: T, index: number) => Promise<unknown>,
  signal?: AbortSignal,
): Promise<void> {
  let nextIndex = 0;
  const runWorker = async (): Promise<void> => {
    try {
      while (nextIndex < items.length) {
        signal?.throwIfAborted();
        const index = nextIndex++;
        await task(items[index] as T, index);
      }
    } finally {
      // Stops the other workers after a failure.
      nextIndex = items.length;
    }
  };
  const workers = Promise.all(Array.from({ length: Math.min(limit, items.length) }, runWorker));
  await (signal === undefined ? workers : raceWithSignal(workers, signal));
}

/** Like {@link forEachConcurrently}, and returns the results in the order of `items`. */
export async function mapConcurrently<T, Result>(
  items: readonly T[],
  limit: number,
  task: (item: T) => Promise<Result>,
  signal?: AbortSignal,
): Promise<Result[]> {
  const results = new Array<Result>(items.length);
  await forEachConcurrently(items, limit, async (item, index) => (results[index] = await task(item)), signal);
  return results;
}

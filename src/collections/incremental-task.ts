/**
 * A computation that can be suspended between event loop iterations. Each step yields its cost, where 1 is roughly the
 * cost of processing one child name.
 */
export type IncrementalTask<T> = Generator<number, T, undefined>;

/** Runs all remaining steps of `task` synchronously. */
export function runToCompletion<T>(task: IncrementalTask<T>): T {
  for (;;) {
    const step = task.next();
    if (step.done === true) return step.value;
  }
}

/** Returns a factory of tasks that share `task`. Each one advances it, and any of them may be abandoned. */
export function shareTask<T>(task: IncrementalTask<T>): () => IncrementalTask<T> {
  let lastStep: IteratorResult<number, T> | undefined;
  return function* () {
    while (lastStep?.done !== true) if ((lastStep = task.next()).done !== true) yield lastStep.value;
    return lastStep.value;
  };
}

import type { IncrementalTask } from './incremental-task.ts';

/** The number of keys that are collected, sorted or merged in one step. */
const RUN_LENGTH = 2048;
const COST_PER_SORTED_KEY = 2;
const COST_PER_MERGED_KEY = 1 / 4;

/** Sorts `keys` in the order of `Array.prototype.sort`. */
export function* sortIncrementally(keys: Iterable<string>): IncrementalTask<string[]> {
  const runs: string[][] = [];
  let run: string[] = [];
  for (const key of keys) {
    if (run.push(key) < RUN_LENGTH) continue;
    runs.push(run.sort());
    run = [];
    yield RUN_LENGTH * COST_PER_SORTED_KEY;
  }
  runs.push(run.sort());
  while (runs.length > 1) runs.push(yield* mergeIncrementally(runs.shift() as string[], runs.shift() as string[]));
  return runs[0] as string[];
}

/** The progress of a merge. */
interface MergeState {
  indexA: number;
  indexB: number;
  readonly merged: string[];
}

/** Merges two sorted lists into their symmetric difference: a key that is in both is omitted. */
export function* mergeIncrementally(a: readonly string[], b: readonly string[]): IncrementalTask<string[]> {
  const state: MergeState = { indexA: 0, indexB: 0, merged: [] };
  while (state.indexA < a.length && state.indexB < b.length) yield mergeNextRun(a, b, state) * COST_PER_MERGED_KEY;
  return state.merged.concat(a.slice(state.indexA), b.slice(state.indexB));
}

/** Merges up to `RUN_LENGTH` keys, and returns the number of comparisons. */
function mergeNextRun(a: readonly string[], b: readonly string[], state: MergeState): number {
  let comparedCount = 0;
  for (; comparedCount < RUN_LENGTH && state.indexA < a.length && state.indexB < b.length; comparedCount++) {
    const keyA = a[state.indexA] as string;
    const keyB = b[state.indexB] as string;
    if (keyA < keyB) {
      state.merged.push(keyA);
      state.indexA++;
    } else {
      if (keyA === keyB) state.indexA++;
      else state.merged.push(keyB);
      state.indexB++;
    }
  }
  return comparedCount;
}

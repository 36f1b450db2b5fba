import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { forEachConcurrently, mapConcurrently } from '../../../src/util/concurrency.ts';

/** Returns a task that stays pending until the test settles its entry in `started`. */
function createManualTask() {
  const started = [];
  const task = () => started[started.push(Promise.withResolvers()) - 1].promise;
  return { started, task };
}

test('a task starts as soon as any other finishes, and results are in input order', async () => {
  const { started, task } = createManualTask();
  const results = mapConcurrently([0, 1, 2], 2, task);
  expect(started).toHaveLength(2);
  started[1].resolve('b');
  await setImmediate();
  started[2].resolve('c');
  started[0].resolve('a');
  expect(await results).toEqual(['a', 'b', 'c']);
  expect(await mapConcurrently([], 2, task)).toEqual([]);
});

test.each(['failure', 'abort'])('at the first %s it rejects and starts no more tasks', async (cause) => {
  const { started, task } = createManualTask();
  const controller = new AbortController();
  const result = forEachConcurrently([0, 1, 2], 2, task, controller.signal);
  if (cause === 'abort') controller.abort(cause);
  else started[0].reject(cause);
  await expect(result).rejects.toBe(cause);
  started[1].resolve();
  await setImmediate();
  expect(started).toHaveLength(2);
});

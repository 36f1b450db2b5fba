import { filter, firstValueFrom } from 'rxjs';

const IN_FLIGHT = 500;
const CREATES_PER_MULTI = 1000;

export const range = (count) => Array.from({ length: count }, (_, index) => index);
export const waitForValue = (source$, predicate) => firstValueFrom(source$.pipe(filter(predicate)));

/** Calls `task` with each index below `count`, at most `inFlight` at a time. */
export async function runConcurrently(count, task, inFlight = IN_FLIGHT) {
  let next = 0;
  const runLoop = async () => {
    while (next < count) await task(next++);
  };
  await Promise.all(range(Math.min(count, inFlight)).map(runLoop));
}

/** Creates `parent` with `count` children, each named by its index. */
export async function createChildren(client, parent, count, options = {}) {
  await client.create(parent);
  const createOperation = (index) => ({ op: 'create', path: `${parent}/${index}`, data: 'x'.repeat(100), ...options });
  for (let first = 0; first < count; first += CREATES_PER_MULTI) {
    await client.multi(
      range(Math.min(CREATES_PER_MULTI, count - first)).map((index) => createOperation(first + index)),
    );
  }
}

/** `waitForCount(total)` waits until `increment` has been called `total` times in all. */
export function createEventCounter() {
  let [count, expectedCount, resolveWait] = [0, 0, undefined];
  return {
    increment: () => void (++count === expectedCount && resolveWait()),
    waitForCount: (total) =>
      count >= total || new Promise((resolve) => ([expectedCount, resolveWait] = [total, resolve])),
  };
}

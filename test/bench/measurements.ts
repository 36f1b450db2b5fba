// A row of the benchmark is `{ name, value, unit, target }`, where the target is the ratio to the peer that we aim for.

export function getMedian(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

export async function measureElapsedMs(task) {
  const startMs = performance.now();
  await task();
  return performance.now() - startMs;
}

/** quorate's advantage: above 1 is better, whether the unit is a rate or a cost. */
export function getRatio({ unit, peer, quorate }) {
  if (peer === undefined || quorate === undefined) return undefined;
  return unit === '/s' ? quorate / peer : peer / quorate;
}

export function formatNumber(value) {
  return value?.toLocaleString('en', { maximumSignificantDigits: 3 }) ?? '';
}

/** Calls `task(worker)` repeatedly in each of `workers` loops, and returns the calls per second. */
export async function measureCallRate(workers, seconds, task) {
  const startMs = performance.now();
  let calls = 0;
  const runLoop = async (_, worker) => {
    for (; performance.now() < startMs + seconds * 1000; calls++) await task(worker);
  };
  await Promise.all(Array.from({ length: workers }, runLoop));
  return (calls * 1000) / (performance.now() - startMs);
}

// Throughput and latency on 10,000 znodes.
import { getMedian } from './measurements.ts';
import { createKeys, runLoad, withEnsemble } from './servers.ts';

const KEYS = 10_000;
const RUNS = 3;

/** Name, load options, and the target ratios on three servers and on one. */
const LOADS = [
  ['Writes', { mode: 'mix:0' }, 3, 2],
  ['10 reads to 1 write', { mode: 'mix:91' }, 6, 4],
  ['Reads', { mode: 'mix:100' }, 6, 4],
  ['Writes of 1 KiB', { mode: 'mix:0', bytes: 1024, parent: '/b1024' }, 2.5, 2],
  ['Create and delete', { mode: 'churn' }, 3, 2],
  ['200 unpipelined clients, 10 to 1', { mode: 'mix:91', connections: 200, window: 1 }, 2, 2],
  ['One write at a time', { mode: 'mix:0', connections: 1, window: 1 }, 1.5, 1.5],
];

export function measure(kind, options) {
  const { size, seconds, warmUp } = options;
  return withEnsemble(kind, options, async function* (ensemble) {
    const defaults = { keys: KEYS, seconds, parent: '/b100' };
    for (const bytes of [100, 1024]) await createKeys(ensemble, `/b${bytes}`, KEYS, bytes);
    await runLoad(ensemble, { ...defaults, mode: 'mix:50', seconds: warmUp });
    for (const [name, loadOptions, threeServerTarget, oneServerTarget] of LOADS) {
      const runs = [];
      // The first run of each load is a warm-up.
      while (runs.length <= RUNS) runs.push(await runLoad(ensemble, { ...defaults, ...loadOptions }));
      const getFieldMedian = (field) => getMedian(runs.slice(1).map((result) => result[field]));
      yield {
        name,
        value: getFieldMedian('ops_per_s'),
        unit: '/s',
        target: size === 1 ? oneServerTarget : threeServerTarget,
      };
      yield { name: `${name}, 99th percentile`, value: getFieldMedian('p99_ms'), unit: 'ms', target: 1 };
    }
  });
}

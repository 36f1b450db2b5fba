import { fork } from 'node:child_process';
import { join } from 'node:path';
import { InvalidArgumentError } from 'commander';

const WORKER_PATH = join(import.meta.dirname, 'worker.ts');
// A young generation that fits one seed's garbage saves time. The old space limit ends a runaway loop.
const NODE_FLAGS = ['--max-semi-space-size=32', '--max-old-space-size=512'];

export function parsePositiveInteger(text) {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Expected an integer from 1 to 999999999.');
}

/**
 * Simulates `seeds` consecutive seeds, starting at `from`, on `jobs` processes. `mutationIndex` selects one of
 * `MUTATIONS` to apply. `onResult` is called for each seed, and returns true to stop early.
 */
export async function runSeeds({ from, seeds, jobs, withTrace, mutationIndex }, onResult) {
  let nextSeed = from;
  let endSeed = from + seeds;
  const runWorker = () =>
    new Promise((resolve, reject) => {
      const child = fork(WORKER_PATH, mutationIndex === undefined ? [] : [String(mutationIndex)], {
        execArgv: [...process.execArgv, ...NODE_FLAGS],
        // Selects immer's production code paths.
        env: { ...process.env, NODE_ENV: 'production' },
      });
      let seed;
      const sendNextSeed = () =>
        nextSeed < endSeed ? child.send({ seed: (seed = nextSeed++), withTrace }) : child.disconnect();
      child.on('message', (result) => {
        if (onResult(result)) endSeed = nextSeed;
        sendNextSeed();
      });
      child.on('error', reject);
      child.on('exit', (code, signal) => {
        if (code === 0) return resolve();
        endSeed = nextSeed;
        reject(new Error(`A simulator worker exited with ${signal ?? `code ${code}`} at seed ${seed}`));
      });
      sendNextSeed();
    });
  await Promise.all(Array.from({ length: Math.min(jobs, seeds) }, runWorker));
}

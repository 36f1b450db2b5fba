import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { Worker } from 'node:worker_threads';
import { expect, test } from 'vitest';

const MIB = 2 ** 20;
const HEAP_MODULE_URL = new URL('../../../src/runtime/node/heap.ts', import.meta.url);
const IMPORT_HEAP_MODULE = `const { getHeapShareBytes } = await import(${JSON.stringify(HEAP_MODULE_URL)});`;

/** Returns the old generation limit, in MiB, that a new process computes after it has run `setupCode`. */
async function getLimitInProcess(flags, { nodeOptions = '', setupCode = '' } = {}) {
  const code = `${setupCode}; ${IMPORT_HEAP_MODULE} process.stdout.write(String(getHeapShareBytes(1)));`;
  const env = { ...process.env, NODE_OPTIONS: nodeOptions };
  const { stdout } = await promisify(execFile)(process.execPath, [...flags, '--input-type=module', '-e', code], {
    env,
  });
  return Number(stdout) / MIB;
}

/** Returns the limit that a worker thread computes, and the one that V8 reports to it, in MiB. */
async function getLimitsInWorker(resourceLimits) {
  const code = `import { parentPort, resourceLimits } from 'node:worker_threads'; ${IMPORT_HEAP_MODULE}
    parentPort.postMessage([getHeapShareBytes(1) / ${MIB}, resourceLimits.maxOldGenerationSizeMb]);`;
  const url = new URL(`data:text/javascript,${encodeURIComponent(code)}`);
  await using worker = new Worker(url, { resourceLimits, execArgv: [], env: {} });
  const [[computedMib, reportedMib]] = await once(worker, 'message');
  return { computedMib, reportedMib };
}

test.each([
  ['--max-old-space-size=128', 128],
  ['--max-old-space-size=100 --max-semi-space-size=1', 100],
  ['--max_old_space_size=100 --max_semi_space_size=100', 100],
  ['--max-old-space-size=100 --max-semi-space-size=64 --max-semi-space-size=5', 100],
  ['--max-old-space-size=100 --max-semi-space-size=0', 100],
  ['--max-heap-size=200', 200 - 3 * 8],
  ['--max-heap-size=200 --max-semi-space-size=2', 200 - 3 * 2],
  ['--max-heap-size=200 --max-old-space-size=150', 150],
])('with %s, the old generation limit is %i MiB', async (flags, expectedMib) => {
  expect(await getLimitInProcess(flags.split(' '))).toBe(expectedMib);
});

test('flags are read from NODE_OPTIONS, and the command line overrides them', async () => {
  const nodeOptions = '--max-old-space-size=200 --max-semi-space-size=64';
  expect(await getLimitInProcess([], { nodeOptions })).toBe(200);
  expect(await getLimitInProcess(['--max-semi-space-size=4'], { nodeOptions })).toBe(200);
});

test('a heap size that is set in NODE_OPTIONS after startup, for child processes, has no effect', async () => {
  const setupCode = "process.env.NODE_OPTIONS = '--max-old-space-size=64'";
  expect(await getLimitInProcess([], { nodeOptions: '--max-old-space-size=300', setupCode })).toBe(300);
});

test("without flags, the limit is V8's default for this machine", async () => {
  // A worker thread gets the same defaults as the main thread, and unlike the main thread it reports them.
  const { computedMib, reportedMib } = await getLimitsInWorker({});
  expect([computedMib, await getLimitInProcess([])]).toEqual([reportedMib, reportedMib]);
});

test("a worker thread's limit follows its resourceLimits", async () => {
  const { computedMib } = await getLimitsInWorker({ maxOldGenerationSizeMb: 100, maxYoungGenerationSizeMb: 10 });
  expect(computedMib).toBe(100);
});

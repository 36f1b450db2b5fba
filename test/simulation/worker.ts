// A child process that simulates each seed that it receives, and replies with the result. Its optional argument is the
// index in `MUTATIONS` of a mutation to apply.
import { readFileSync } from 'node:fs';
import { registerHooks } from 'node:module';
import { pathToFileURL } from 'node:url';
import { resolveRepositoryPath } from './repository-path.ts';

/** Makes Node load the patched text of each file that the mutation changes. */
async function registerMutation(index) {
  const { applyPatches, MUTATIONS } = await import('./mutations.ts');
  const mutation = MUTATIONS[index];
  const patchedSources = new Map(
    mutation.patches.map(([file]) => {
      const path = resolveRepositoryPath(file);
      return [pathToFileURL(path).href, applyPatches(mutation, file, readFileSync(path, 'utf8'))];
    }),
  );
  registerHooks({
    load(url, context, nextLoad) {
      const loaded = nextLoad(url, context);
      return patchedSources.has(url) ? { ...loaded, source: patchedSources.get(url) } : loaded;
    },
  });
}

if (process.argv[2] !== undefined) await registerMutation(Number(process.argv[2]));
// Imported dynamically, so that the hook is registered before any library code loads.
const { FAULT_TYPES } = await import('./fault-injector.ts');
const { simulateSeed } = await import('./simulate-seed.ts');
const ZERO_FAULT_COUNTS = Object.fromEntries(FAULT_TYPES.map((faultType) => [`fault: ${faultType}`, 0]));

process.on('message', async ({ seed, withTrace }) => {
  // Rejected requests and aborted dials are frequent, and capturing their stacks is expensive. `--trace` keeps them.
  if (!withTrace) Error.stackTraceLimit = 0;
  const { counts, violation, trace } = await simulateSeed(seed);
  const { check, detail, message } = violation ?? {};
  process.send({
    seed,
    counts: { ...ZERO_FAULT_COUNTS, ...counts },
    failure: violation && { check, detail, message },
    trace: withTrace ? trace : undefined,
  });
});

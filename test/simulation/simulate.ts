// The entry point of `npm run simulate`. See docs/internals/simulator.md.
import { availableParallelism } from 'node:os';
import { program } from 'commander';
import { parsePositiveInteger, runSeeds } from './run-seeds.ts';

/** A run of at least this many seeds fails unless every fault type was injected. */
const FULL_COVERAGE_SEED_COUNT = 300;
const PROGRESS_INTERVAL_MS = 10_000;

const options = program
  .description('Runs ZAB and the replica under random faults. A seed always gives the same run.')
  .option('--seeds <count>', 'the number of seeds to run', parsePositiveInteger, 1000)
  .option('--from <seed>', 'the first seed', parsePositiveInteger, 1)
  .option('--jobs <count>', 'the number of worker processes', parsePositiveInteger, availableParallelism())
  .option('--keep-going', 'list every failing seed, instead of stopping at the first')
  .option('--trace', 'print every event')
  .parse()
  .opts();

const totals = {};
const startMs = performance.now();
let [completedCount, failedCount, lastReportMs] = [0, 0, startMs];
const formatProgress = () =>
  `${completedCount} of ${options.seeds} seeds in ${((performance.now() - startMs) / 1000).toFixed(1)} s`;

function onResult({ seed, counts, failure, trace }) {
  completedCount++;
  for (const [name, count] of Object.entries(counts)) totals[name] = (totals[name] ?? 0) + count;
  if (trace) console.log(trace.join('\n'));
  if (performance.now() - lastReportMs > PROGRESS_INTERVAL_MS) {
    lastReportMs = performance.now();
    console.log(formatProgress());
  }
  if (!failure) return false;
  failedCount++;
  console.log(`Seed ${seed} fails. ${options.keepGoing ? failure.message.split('\n')[0] : failure.message}`);
  if (!options.keepGoing) console.log(`Replay it with: npm run simulate -- --from ${seed} --seeds 1 --trace`);
  return !options.keepGoing;
}

await runSeeds({ ...options, withTrace: options.trace }, onResult);

if (failedCount === 0 || options.keepGoing) {
  const isFault = (name) => name.startsWith('fault: ');
  const names = Object.keys(totals).sort((a, b) => isFault(a) - isFault(b) || a.localeCompare(b));
  for (const name of names) console.log(`${String(totals[name]).padStart(10)}  ${name}`);
}
const missingFaults =
  completedCount >= FULL_COVERAGE_SEED_COUNT ? Object.keys(totals).filter((name) => totals[name] === 0) : [];
for (const name of missingFaults) console.log(`Never injected: ${name}`);
console.log(`${formatProgress()}: ${failedCount} failed`);
process.exitCode = failedCount + missingFaults.length > 0 ? 1 : 0;

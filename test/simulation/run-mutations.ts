// The entry point of `npm run simulate:broken`. See docs/internals/simulator.md.
import { availableParallelism } from 'node:os';
import { program } from 'commander';
import { MUTATIONS } from './mutations.ts';
import { parsePositiveInteger, runSeeds } from './run-seeds.ts';

const options = program
  .description('Applies each mutation to the source in memory, and checks that the simulator catches it.')
  .option('--seeds <count>', 'the maximum number of seeds for each mutation', parsePositiveInteger, 3000)
  .option('--from <seed>', 'the first seed', parsePositiveInteger, 1)
  .option('--jobs <count>', 'the number of worker processes', parsePositiveInteger, availableParallelism())
  .option('--only <text>', 'mutate only the rules that contain this text', '')
  .parse()
  .opts();

/** Returns the result of the lowest failing seed, or undefined if all pass. */
async function findFirstFailure(overrides) {
  let firstFailure;
  await runSeeds({ ...options, ...overrides }, (result) => {
    if (result.failure && !(firstFailure?.seed < result.seed)) firstFailure = result;
    return firstFailure !== undefined;
  });
  return firstFailure;
}

const selected = MUTATIONS.filter(({ rule }) => rule.includes(options.only));
if (selected.length === 0) program.error(`No rule contains "${options.only}".`);
let caughtCount = 0;

for (const mutation of selected) {
  console.log(mutation.rule);
  if (mutation.coveredBy) console.log(`  mutated together with: ${mutation.coveredBy}`);
  const result = await findFirstFailure({ mutationIndex: MUTATIONS.indexOf(mutation) });
  if (!result) console.log(`  SURVIVED ${options.seeds} seeds`);
  else if (await findFirstFailure({ from: result.seed, seeds: 1 })) {
    console.log(`  INCONCLUSIVE: seed ${result.seed} also fails without the mutation`);
  } else {
    caughtCount++;
    console.log(`  seed ${result.seed} fails "${result.failure.check}": ${result.failure.detail.split('\n')[0]}`);
  }
}

console.log(`${caughtCount} of ${selected.length} mutations were caught`);
process.exitCode = caughtCount === selected.length ? 0 : 1;

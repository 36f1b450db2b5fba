// The entry point of `npm run torture`. See docs/internals/torture.md.
import { randomInt } from 'node:crypto';
import { inspect } from 'node:util';
import { Command, InvalidArgumentError, Option } from 'commander';
import { runCatchUpScenario } from './scenario-catch-up.ts';
import { runFaultScenario } from './scenario-faults.ts';
import { runSteadyScenario } from './scenario-steady.ts';
import { TortureRun } from './torture-run.ts';

const SCENARIOS = { faults: runFaultScenario, steady: runSteadyScenario, 'catch-up': runCatchUpScenario };
/** How far the run may exceed `--minutes` before it is treated as hung. */
const GRACE_PERIOD_MINUTES = 15;

const createNumberParser = (expected, isValid) => (text) => {
  if (!isValid(Number(text))) throw new InvalidArgumentError(`Expected ${expected}.`);
  return Number(text);
};
const parseMinutes = createNumberParser('a number above 0 and at most 10000', (value) => value > 0 && value <= 10_000);
const parseServerCount = createNumberParser('3 or 5', (value) => value === 3 || value === 5);
const parsePositiveInteger = createNumberParser(
  'a positive integer',
  (value) => Number.isSafeInteger(value) && value > 0,
);

const options = new Command('npm run torture --')
  .description('Runs real server processes under load and faults, and checks the history that their clients record')
  .addOption(new Option('--scenario <name>', 'the scenario to run').choices(Object.keys(SCENARIOS)).default('faults'))
  .option('--minutes <n>', 'the duration of the load (default: 0.5 for faults, 1 for steady)', parseMinutes)
  .option('--servers <n>', '3 or 5 (default: both for faults, otherwise 3)', parseServerCount)
  .option('--seed <n>', 'the seed of the fault schedule (default: random)', parsePositiveInteger)
  .option('--znodes <n>', "the follower's lag in catch-up, in znodes", parsePositiveInteger, 1_000_000)
  .parse()
  .opts();

const run = new TortureRun();
process.on('uncaughtException', (error) => run.fail(inspect(error)));
const timeoutMinutes = (options.minutes ?? 0) + GRACE_PERIOD_MINUTES;
setTimeout(() => run.fail(`The run timed out after ${timeoutMinutes} minutes.`), timeoutMinutes * 60_000).unref();

const summary = await SCENARIOS[options.scenario](run, { seed: randomInt(1, 1e9), ...options });
run.printProgress('Passed');
for (const [name, value] of Object.entries(summary)) console.log(`${`${value}`.padStart(12)}  ${name}`);
await run.close();

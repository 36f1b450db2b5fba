import { execFile } from 'node:child_process';
import { expect, test } from 'vitest';
import { selectTestSize } from '../support/test-size.ts';
import { resolveRepositoryPath } from './repository-path.ts';
import { simulateSeed } from './simulate-seed.ts';

function runSimulateCommand(...flags) {
  return new Promise((resolve) => {
    const args = [resolveRepositoryPath('test/simulation/simulate.ts'), ...flags];
    execFile(process.execPath, args, (error, stdout, stderr) => resolve({ error, output: stdout + stderr }));
  });
}

// At full size the command also fails unless every fault type was injected.
const SEED_COUNT = selectTestSize({ small: 30, full: 300 });

test(`${SEED_COUNT} seeds of random faults violate no invariant`, { timeout: 300_000 }, async () => {
  const { error, output } = await runSimulateCommand('--seeds', String(SEED_COUNT), '--jobs', '1');
  expect(error, output).toBeNull();
  expect(output).toMatch(new RegExp(`${SEED_COUNT} of ${SEED_COUNT} seeds .*: 0 failed`));
});

test('a seed replays exactly, in the same process or another', async () => {
  const [original, otherSeed, replay] = [await simulateSeed(7), await simulateSeed(8), await simulateSeed(7)];
  expect([replay.trace, replay.counts]).toEqual([original.trace, original.counts]);
  expect(otherSeed.trace).not.toEqual(original.trace);
  const { output } = await runSimulateCommand('--from', '7', '--seeds', '1', '--trace');
  expect(output).toContain(original.trace.join('\n'));
});

test('a non-numeric --seeds is rejected', async () => {
  const { error, output } = await runSimulateCommand('--seeds', 'many');
  expect(error.code).toBe(1);
  expect(output).toContain('Expected an integer');
});

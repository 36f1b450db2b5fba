// Every operation and recipe through every interface, at two sizes a factor of ten apart. An operation's cost is the CPU
// time of the client and all servers except Redis. The stall is the longest in any of their event loops.
// Idle sessions' heartbeats count too, so a busy machine inflates the cost of workloads with thousands of sessions.
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { formatNumber } from '../measurements.ts';
import { CLIENT_WORKLOADS } from './client-workloads.ts';
import { COMMAND_WORKLOADS } from './command-workloads.ts';
import { RECIPE_WORKLOADS } from './recipe-workloads.ts';

export const WORKLOADS = { ...CLIENT_WORKLOADS, ...RECIPE_WORKLOADS, ...COMMAND_WORKLOADS };

const DEFAULT_INTERFACES = ['memory', 'zab', 'redis', 'tcp'];
// These interfaces run an `isHeavy` workload at a tenth of its size, since its cost does not depend on the adapter.
const REDUCED_SIZE_INTERFACES = ['zab', 'redis'];
const RUNNER = fileURLToPath(new URL('run-workload.ts', import.meta.url));
const TIMEOUT_MS = 300_000;
const GROWTH_THRESHOLD = 2;
// Below this, one garbage collection can double a measurement.
const CPU_THRESHOLD_MS = 100;
// A sixth of the default session timeout, which is a client's heartbeat interval.
const STALL_THRESHOLD_MS = 10_000 / 6;

/** Runs in a child process, so that no workload inherits another's heap. */
function runWorkload(...args) {
  return new Promise((resolve) => {
    execFile(process.execPath, [RUNNER, ...args], { timeout: TIMEOUT_MS }, (error, output) => {
      const rows = new Map();
      for (const line of output.split('\n').filter(Boolean)) {
        const { name, round, ...values } = JSON.parse(line);
        rows.set(name, { ...rows.get(name), [round]: values });
      }
      resolve({ rows, error });
    });
  });
}

function printLine(name, ...cells) {
  console.log(name.padEnd(74) + cells.map((cell) => cell.padStart(11)).join(''));
}

function printRow(name, { small, large }) {
  const growth = large && large.costUs / small.costUs;
  const values = [small?.costUs, large?.costUs, growth, large?.stallMs].map(formatNumber);
  const notes = [
    growth > GROWTH_THRESHOLD && large.cpuMs > CPU_THRESHOLD_MS && 'grows',
    large?.stallMs > STALL_THRESHOLD_MS && 'stalls',
  ];
  printLine(`  ${name}`, ...values, ...notes.filter(Boolean));
}

export async function printReport({ workloads = Object.keys(WORKLOADS), interfaces, scale }) {
  const startMs = performance.now();
  for (const workload of workloads) {
    const {
      sizeUnit,
      size: defaultSize,
      isAtLimit,
      isHeavy,
      onlyInterfaces = DEFAULT_INTERFACES,
      extraInterfaces = [],
    } = WORKLOADS[workload];
    for (const interfaceName of [...onlyInterfaces, ...extraInterfaces].filter(
      (each) => interfaces?.includes(each) ?? true,
    )) {
      const sizeFactor =
        (isAtLimit ? Math.min(1, scale) : scale) /
        (isHeavy && REDUCED_SIZE_INTERFACES.includes(interfaceName) ? 10 : 1);
      const size = 10 * Math.ceil((defaultSize / 10) * sizeFactor);
      const title = `${workload} on ${interfaceName}: ${formatNumber(size / 10)} and ${formatNumber(size)} ${sizeUnit}`;
      console.log();
      printLine(title, 'small µs', 'large µs', 'growth', 'stall ms');
      const { rows, error } = await runWorkload(workload, interfaceName, size);
      for (const [name, row] of rows) printRow(name, row);
      if (!error) continue;
      console.log(`  Failed: ${error.killed ? `timed out after ${TIMEOUT_MS} ms` : error.message}`);
      process.exitCode = 1;
    }
  }
  console.log(`\nThe workloads took ${formatNumber((performance.now() - startMs) / 1000)} s.`);
}

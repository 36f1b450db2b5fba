// Measures this process's CPU time and longest event loop stall. Loaded by `--import`, it prints both on SIGUSR2 and at exit.
import { writeSync } from 'node:fs';

const TICK_MS = 5;

function getCpuMs() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

let [tickedAtMs, cpuAtTickMs, cpuAtReadingMs, stallMs] = [performance.now(), getCpuMs(), 0, 0];

/** A gap between ticks is capped at the CPU time used in it, so that being descheduled does not count as a stall. */
function updateStall() {
  const [nowMs, cpuNowMs] = [performance.now(), getCpuMs()];
  stallMs = Math.max(stallMs, Math.min(nowMs - tickedAtMs, cpuNowMs - cpuAtTickMs));
  [tickedAtMs, cpuAtTickMs] = [nowMs, cpuNowMs];
}

/** Returns the CPU time and the longest stall since the previous call. */
export function takeReading() {
  updateStall();
  const reading = { cpuMs: cpuAtTickMs - cpuAtReadingMs, stallMs };
  [cpuAtReadingMs, stallMs] = [cpuAtTickMs, 0];
  return reading;
}

export const CPU_PROBE_FLAGS = ['--import', import.meta.url];

/** Parses the readings in a process's output. */
export function parseReadings(output) {
  return [...output.matchAll(/^reading (.*)\n/gm)].map(([, json]) => JSON.parse(json));
}

export function startCpuProbe() {
  setInterval(updateStall, TICK_MS).unref();
}

if (process.execArgv.includes(import.meta.url)) {
  startCpuProbe();
  const print = () => writeSync(2, `reading ${JSON.stringify(takeReading())}\n`);
  process.on('SIGUSR2', print).on('exit', print);
}

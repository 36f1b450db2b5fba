// Runs one workload through one interface, and prints a line of JSON for each measurement. To profile one:
//   node --cpu-prof test/bench/scaling/run-workload.ts WORKLOAD INTERFACE SIZE
//
// A workload's context has its `size`, `isWarmUp`, its own `root` znode, a `client`, `openClient(options)`, and
// `measure(name, operationCount, task)`, inside which `addReadings(readings)` adds a child process's usage.
import { connect } from 'quorate';
import { INTERFACES } from './interfaces.ts';
import { startCpuProbe, takeReading } from './cpu-probe.ts';
import { WORKLOADS } from './report.ts';

const [workload, interfaceName, largeSize] = process.argv.slice(2);
const { target, takeReadings, close } = await INTERFACES[interfaceName]();
process.on('SIGTERM', () => void close().finally(() => process.exit(1)));

async function runRound(size, round) {
  const clients = [];
  let childReadings;
  async function openClient(options) {
    const client = await connect(target, options);
    clients.push(client);
    return client;
  }
  async function measure(name, operations, task) {
    childReadings = [];
    await takeReadings();
    takeReading();
    await task();
    const all = [takeReading(), ...(await takeReadings()), ...childReadings];
    const cpuMs = all.reduce((sum, reading) => sum + reading.cpuMs, 0);
    const stallMs = Math.max(...all.map((reading) => reading.stallMs));
    console.log(JSON.stringify({ name, round, cpuMs, costUs: (1000 * cpuMs) / operations, stallMs }));
  }
  const [client, root] = [await openClient(), `/${round}`];
  await client.create(root);
  await WORKLOADS[workload].run({
    size,
    isWarmUp: round === 'warm-up',
    root,
    target,
    client,
    openClient,
    measure,
    addReadings: (more) => childReadings.push(...more),
  });
  await Promise.all(clients.map((each) => each.close()));
}

startCpuProbe();
try {
  // Every command starts a new process, so a warm-up has no effect.
  if (interfaceName !== 'cli') await runRound(largeSize / 10, 'warm-up');
  await runRound(largeSize / 10, 'small');
  await runRound(Number(largeSize), 'large');
} finally {
  await close();
}

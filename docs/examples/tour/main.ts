// What `npm start` runs: a lock and a live config on three servers, through a leader failover.
import { EventEmitter, once } from 'node:events';
import { connect } from 'quorate';
import { configCentre } from 'quorate/recipes';
import { findLostWrites, findOverlappingHolds } from './audit.ts';
import { startEnsemble } from './ensemble.ts';
import { startWorker, WORKER_CONFIG, type HoldRecord } from './worker.ts';

const WORKERS = ['worker A', 'worker B', 'worker C'];
const holds: HoldRecord[] = [];
const progress = new EventEmitter();
const printHeading = (text: string) => console.log(`\n${text}`);

function recordHold(hold: HoldRecord): void {
  holds.push(hold);
  const outcome = hold.written ? `wrote ${hold.written.path}` : 'got no response to its write';
  // Holds are printed only while waitForHolds is listening.
  if (!progress.emit('hold')) return;
  console.log(
    `  ${hold.worker} held the lock (token 0x${hold.token.toString(16)}), ${outcome}, worked ${hold.workMs} ms`,
  );
}

async function waitForHolds(count: number): Promise<void> {
  while (count-- > 0) await once(progress, 'hold');
}

printHeading('Starting three servers on loopback, each a process with its own data directory.');
await using ensemble = await startEnsemble();
for (const server of ensemble.servers) {
  console.log(`  server ${server.id} on ${server.address} is a ${await server.getMode()}`);
}
const operator = await connect(ensemble.hosts);
await operator.create('/ledger');
const config = await configCentre(operator, '/config/worker', WORKER_CONFIG);

printHeading('Three workers, each with its own session, contend for one lock.');
const stopFunctions = await Promise.all(WORKERS.map((name) => startWorker(name, ensemble.hosts, recordHold)));
await waitForHolds(6);

printHeading('Publishing { workMs: 15 }. The workers apply the config without a restart.');
await config.publish({ workMs: 15 });
await waitForHolds(4);

const leader = await ensemble.waitForLeader();
printHeading(`Killing the leader, server ${leader.id}, with SIGKILL.`);
const killedAtMs = performance.now();
await leader.stop('SIGKILL');
const newLeader = await ensemble.waitForLeader();
console.log(`  server ${newLeader.id} leads, ${Math.round(performance.now() - killedAtMs)} ms later`);
await waitForHolds(6);
await Promise.all([operator.close(), ...stopFunctions.map((stopWorker) => stopWorker())]);

printHeading(`Restarting server ${leader.id}, then checking the history.`);
await ensemble.start();
const writes = holds.flatMap(({ written }) => written ?? []);
let violationCount = findOverlappingHolds(holds).length;
console.log(`  ${holds.length} holds, of which ${violationCount} overlapped another`);
for (const server of ensemble.servers) {
  await using client = await connect(server.address);
  const lostCount = (await findLostWrites(client, writes)).length;
  console.log(`  server ${server.id} has ${writes.length - lostCount} of the ${writes.length} acknowledged writes`);
  violationCount += lostCount;
}
const staleCount = WORKERS.filter((name) => holds.findLast(({ worker }) => worker === name)?.workMs !== 15).length;
console.log(`  ${WORKERS.length - staleCount} of the ${WORKERS.length} workers ended on the published config`);
violationCount += staleCount;
const isPassed = violationCount === 0;
printHeading(
  isPassed ? 'No hold overlapped and no acknowledged write was lost.' : `FAILED: ${violationCount} violations.`,
);
process.exitCode = isPassed ? 0 : 1;

import { ClientWorkload } from './client-workload.ts';
import { FaultInjector } from './fault-injector.ts';
import { ReconfigWorkload } from './reconfig-workload.ts';
import { RecoveryChecks } from './recovery-checks.ts';
import { SimulatedCluster } from './simulated-cluster.ts';
import { Simulation } from './simulation.ts';

const FAULT_PHASE_MS = 1500;
/** The approximate duration of a membership change. */
const RECONFIG_DURATION_MS = 20;
/** Slightly longer than seeded voters wait for absent ones before they bootstrap. */
const SEEDED_BOOTSTRAP_WAIT_MS = 2200;

/** Returns a random ensemble, with limits so small that snapshots, purges and zxid counter overflow are frequent. */
function createRandomCluster(simulation) {
  const { pickItem } = simulation;
  const windowBytes = pickItem([200, 2000, 100_000]);
  const cluster = new SimulatedCluster({
    simulation,
    voters: pickItem([1, 3, 3, 3, 3, 5, 5]),
    observers: pickItem([0, 0, 1]),
    replicas: { containerCheckIntervalMs: 100 },
    options: { snapshotAfterBytes: pickItem([1024, 16_384, 65_536]), retainSnapshots: pickItem([1, 2, 3]) },
    limits: {
      windowBytes,
      segmentBytes: pickItem([200, 1024, 4096, 4096]),
      maxCounter: pickItem([60, 2 ** 20, 2 ** 20, 2 ** 20]),
      maxQueuedBytes: windowBytes + pickItem([6000, 1e6, 1e6]),
    },
  });
  cluster.network.latencyMs = pickItem([0.2, 1, 5]);
  cluster.network.latencySpikeProbability = pickItem([0, 0, 0.01, 0.1]);
  for (const { disk } of cluster.servers) disk.latencyMs = pickItem([0.2, 1, 5]);
  return cluster;
}

/** Seeds the data directories of at least a majority of the voters. Returns a random subset of voters to start late. */
async function seedMajority({ simulation, servers }) {
  const voters = servers.filter(({ isVoter }) => isVoter);
  const selected = voters.filter(() => simulation.randomBoolean(0.7));
  const pending = new Set(selected.length * 2 > voters.length ? selected : voters);
  for (const server of pending) void server.seed().then(() => pending.delete(server));
  await simulation.waitUntil('the data directories are seeded', () => pending.size === 0);
  return voters.filter(() => simulation.randomBoolean(0.3));
}

async function runSimulation(simulation) {
  const { pickItem, randomBoolean, randomFloat, randomInt } = simulation;
  const cluster = createRandomCluster(simulation);
  const isSeeded = randomBoolean(0.1);
  const voters = cluster.servers.filter(({ isVoter }) => isVoter);
  // A standalone voter's bootstrap delay is longer than the fault phase.
  if (voters.length === 1 && !isSeeded) await cluster.waitForConvergence(voters);
  // A voter that missed the bootstrap is equivalent to a wiped one, and the ensemble is guaranteed to survive only one.
  const mayLoseData = !isSeeded && voters.length > 1 && randomBoolean(0.3);
  const absentServers = isSeeded ? await seedMajority(cluster) : [];
  const workload = new ClientWorkload(cluster, 2 + randomInt(3));
  const injector = new FaultInjector(cluster, mayLoseData);
  const reconfigWorkload = new ReconfigWorkload(cluster, mayLoseData);
  const scheduleRepeating = (meanIntervalMs, task) =>
    simulation.clock.after(randomFloat(0, 2 * meanIntervalMs), () => {
      if (!injector.isActive) return;
      task();
      scheduleRepeating(meanIntervalMs, task);
    });
  // Most faults have no effect on an ensemble without a leader.
  const leaderlessFaultProbability = pickItem([0.1, 0.1, 0.5, 1]);
  scheduleRepeating(pickItem([40, 100, 300]), () => {
    if (cluster.servers.some(({ isLeading }) => isLeading) || randomBoolean(leaderlessFaultProbability)) {
      // The burst ensures that requests are in flight when the fault occurs.
      workload.sendBurstTo(injector.injectFault());
    } else if (absentServers.length === 0) injector.healCluster();
  });
  scheduleRepeating(800, () => cluster.network.heal());
  scheduleRepeating(pickItem([10, 30]), () => workload.runStep());
  if (randomBoolean(0.5)) {
    const faultProbability = pickItem([0, 0.3]);
    scheduleRepeating(pickItem([20, 100]), () => {
      const server = reconfigWorkload.runStep();
      if (server) workload.sendBurstTo(server);
      if (server && randomBoolean(faultProbability)) injector.injectFault(RECONFIG_DURATION_MS);
    });
  }
  const getPresentServers = () => cluster.getOtherServers(...absentServers);
  for (const server of getPresentServers()) server.start();
  scheduleRepeating(pickItem([20, 200, 1000]) / cluster.servers.length, () => pickItem(getPresentServers())?.start());
  if (isSeeded) await simulation.run(SEEDED_BOOTSTRAP_WAIT_MS);
  absentServers.length = 0;
  await simulation.run(FAULT_PHASE_MS);
  injector.stop();

  const recovery = new RecoveryChecks(cluster, workload);
  if (cluster.referenceLog.entries.length > 0) {
    await recovery.checkMinimalQuorum(injector.dataLossTarget, reconfigWorkload.possibleVoterSets);
  }
  await recovery.checkFullRecovery(reconfigWorkload);
  await recovery.checkNoLeaks();
  await recovery.checkShutdown();
  simulation.counts.entries = cluster.referenceLog.entries.length;
}

/** Runs load under random faults, then the recovery checks. The seed has failed if the result has a `violation`. */
export async function simulateSeed(seed) {
  const simulation = new Simulation(seed);
  await runSimulation(simulation).catch((error) => simulation.fail('The simulation throws no exception', error.stack));
  return simulation;
}

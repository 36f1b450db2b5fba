// The fault types and their schedule.

const selectMinority = (servers) => servers.slice(0, servers.length >> 1);
const selectMajority = (servers) => servers.slice(0, (servers.length >> 1) + 1);
const selectFirst = (servers) => servers.slice(0, 1);
const selectAll = (servers) => servers;

const createStopFault = (select, signal) => (context) =>
  select(context.servers).forEach((server) => server.stop(signal));
const createPauseFault = (select) => (context) => select(context.servers).forEach((server) => server.pause());

function createPartitionFault(select, linkFault, directions = ['in', 'out']) {
  return ({ servers, proxy }) => {
    const isolated = select(servers);
    for (const { id } of isolated) {
      for (const other of servers.filter((server) => !isolated.includes(server))) {
        if (directions.includes('in')) proxy.setFault(other.id, id, linkFault);
        if (directions.includes('out')) proxy.setFault(id, other.id, linkFault);
      }
    }
  };
}

function stallOneLink({ servers: [a, b], proxy }) {
  proxy.setFault(a.id, b.id, 'stall');
  proxy.setFault(b.id, a.id, 'stall');
}

/** Each fault targets the first of `servers`. Writes must continue during a fault, unless it has `losesQuorum`. */
export const FAULTS = [
  { name: 'SIGKILL of one', inject: createStopFault(selectFirst, 'SIGKILL') },
  { name: 'SIGKILL of a majority', inject: createStopFault(selectMajority, 'SIGKILL'), losesQuorum: true },
  { name: 'SIGKILL of all', inject: createStopFault(selectAll, 'SIGKILL'), losesQuorum: true },
  { name: 'SIGTERM of one', inject: createStopFault(selectFirst, 'SIGTERM') },
  { name: 'SIGSTOP of a minority', inject: createPauseFault(selectMinority) },
  { name: 'SIGSTOP of a majority', inject: createPauseFault(selectMajority), losesQuorum: true },
  { name: 'SIGSTOP of a lock holder', inject: ({ workers }) => workers.pauseHolder() },
  { name: 'partition by stall', inject: createPartitionFault(selectMinority, 'stall') },
  { name: 'partition by reset', inject: createPartitionFault(selectMinority, 'reset') },
  { name: 'one-way partition, inbound', inject: createPartitionFault(selectMinority, 'stall', ['in']) },
  { name: 'one-way partition, outbound', inject: createPartitionFault(selectMinority, 'stall', ['out']) },
  { name: 'stall of one link', inject: stallOneLink },
];

/**
 * Yields shuffled passes over `FAULTS`, so no type repeats until all have occurred. A short run covers little more than
 * the first pass, so its faults are severe: each targets the leader, lasts longer than `silenceTimeoutMs`, and is not
 * combined with a second fault that could mask its effects.
 */
export function* generateFaults(random) {
  yield* random.shuffle(FAULTS).map((fault) => ({ ...fault, isSevere: true }));
  for (;;) yield* random.shuffle(FAULTS);
}

/** Plans one or two concurrent faults. The draws do not depend on server state, so a seed determines the schedule. */
export function planStep(random, faultSequence, serverCount) {
  const serverIndexes = Array.from({ length: serverCount }, (_, index) => index);
  const faultTypes = [faultSequence.next().value];
  const { isSevere } = faultTypes[0];
  if (!isSevere && random.oneIn(3)) faultTypes.push(faultSequence.next().value);
  const faults = faultTypes.map((faultType) => ({
    ...faultType,
    targetOrder: random.shuffle(serverIndexes),
    targetsLeader: isSevere || !random.oneIn(3),
  }));
  return {
    faults,
    // Both shorter and longer than the silence and session timeouts.
    durationMs: random.pick(isSevere ? [1100] : [100, 500, 1000, 1500, 2500]) + random.randomInt(200),
    // When false, the fault may end, and the next one start, during an election or a synchronisation.
    waitsForRecovery: !random.oneIn(3),
    cooldownMs: random.randomInt(isSevere ? 400 : 1200),
  };
}

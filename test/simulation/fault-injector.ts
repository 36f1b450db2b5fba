import { parseSegment } from '../../adapters/zab/storage/segment.ts';
import { getVoterIds } from './record-tree.ts';
import { SILENCE_TIMEOUT_MS } from './simulated-server.ts';

/** The messages of a leader change. They are rare, and most protocol bugs need a fault near one. */
const LEADER_CHANGE_MESSAGES = [
  'followerInfo',
  'leaderInfo',
  'ackEpoch',
  'diff',
  'newLeader',
  'ackNewLeader',
  'upToDate',
  'pause',
  'paused',
  'release',
  'reconfigResult',
  'repaired',
];

/** These are far more frequent, so each triggers a fault with a lower probability. */
const BROADCAST_MESSAGES = ['forward', 'proposal', 'ack'];

/** The name of every fault counter. */
export const FAULT_TYPES = [
  'kill',
  'power loss',
  'graceful shutdown',
  'crash before a disk operation',
  'crash after a disk operation',
  'unsynced write lost',
  'unsynced write torn',
  'unsynced write reordered',
  'unsynced rename reverted',
  'bit flip',
  'wiped data directory',
  'data directory rolled back',
  'ensemble moved to new disks',
  'disk error',
  'read error',
  'disk full',
  'short write',
  'slow disk',
  'pause',
  'clock step',
  'link closed',
  'link stalled',
  'one-way link',
  'partition',
  'abandoned session',
  'permanent fault',
];

/** Injects faults into a cluster. Each run enables a random subset (swarm testing), which finds more bugs than all at once. */
export class FaultInjector {
  cluster;
  simulation;
  network;
  isActive = true;
  /** The only server that may lose data, since no protocol survives a majority doing so. It can change after a repair. */
  dataLossTarget;
  #enabledFaults;
  /** By server: an earlier copy of its files, from a time when they were valid. */
  #copies = new Map();

  #faults = {
    kill: (server) => this.#kill(server),
    cutPower: (server) => this.#cutPower(server),
    shutDown: (server) => this.#shutDown(server),
    shutDownIsolated: (server) => this.#shutDownIsolated(server),
    cutClusterPower: () => {
      for (const server of this.cluster.servers) if (this.simulation.randomBoolean(0.8)) this.#cutPower(server);
    },
    crashAtDiskStep: (server) => this.#crashAtDiskStep(server),
    cutPowerMidWrite: (server) => this.#cutPowerMidWrite(server),
    cutClusterPowerMidWrite: () => this.cluster.servers.forEach((server) => this.#cutPowerMidWrite(server)),
    crashWhileSyncing: (server) => {
      this.#kill(server);
      for (const other of this.cluster.servers) if (this.simulation.randomBoolean(0.5)) this.#crashAtDiskStep(other);
    },
    failDisk: (server) => server.failDiskStep(() => this.simulation.randomBoolean(0.1)),
    failReads: ({ disk }) => {
      disk.readErrorProbability = 0.2;
      this.simulation.clock.after(this.#pickDurationMs(), () => (disk.readErrorProbability = 0));
    },
    fillDisk: ({ disk }) => (disk.fullUntilMs = this.simulation.nowMs + this.#pickDurationMs()),
    stallDisk: (server) => this.#stallDisk(server),
    pause: (server) => this.#pause(server),
    isolate: (server) => this.#partition([server]),
    partition: () => this.#partition(this.cluster.servers.filter(() => this.simulation.randomBoolean(0.5))),
    blockOneWay: ({ id }) => {
      this.simulation.countFault('one-way link');
      this.network.block(id, this.#pickServer().id);
    },
    stallLink: (server) => this.#stallLink(server, this.#pickServer()),
    closeLink: () => this.#closeLink(this.simulation.pickItem([...this.network.endpoints])),
    rejoinMidWrite: (server) => this.#rejoinMidWrite(server),
    stepClock: (server) => {
      this.simulation.countFault('clock step');
      server.skewMs = this.simulation.randomInt(7_200_000) - 3_600_000;
    },
    corruptData: (server) => this.#corruptData(server),
    rollBackQuorumMember: () => this.#rollBackQuorumMember(),
    moveEnsemble: () => this.#moveEnsemble(),
  };

  /** The faults that a message in flight can trigger on its link, its sender or its receiver. */
  #targetedFaults = [
    (endpoint) => this.#closeLink(endpoint),
    (endpoint) => this.#closeLink(endpoint.other),
    (endpoint) => this.#interruptCandidacy(endpoint),
    (_endpoint, from) => this.#corruptData(from),
    (_endpoint, from, to) => this.#stallLink(from, to),
    (_endpoint, from) => this.cluster.getOtherServers(from).forEach((other) => this.#stallLink(from, other)),
    (_endpoint, from, to) => this.#stallDisk(this.simulation.pickItem([from, to])),
    (_endpoint, from, to) => this.#pause(this.simulation.pickItem([from, to])),
    (_endpoint, from, to) => this.#cutPower(this.simulation.pickItem([from, to])),
    (_endpoint, from, to) => this.#cutPowerMidWrite(this.simulation.pickItem([from, to])),
    (_endpoint, from, to) => this.#crashAtDiskStep(this.simulation.pickItem([from, to]), 12),
  ];

  constructor(cluster, mayLoseData) {
    const { simulation, network } = cluster;
    const { pickItem, randomBoolean } = simulation;
    Object.assign(this, { cluster, simulation, network });
    if (mayLoseData) this.dataLossTarget = this.#pickServer();
    const enableProbability = pickItem([0.15, 0.3, 0.6]);
    this.#enabledFaults = Object.keys(this.#faults).filter(() => randomBoolean(enableProbability));
    // It rarely finds its preconditions, so it needs more attempts than the other faults.
    if (mayLoseData && randomBoolean(0.4)) this.#enabledFaults.push(...Array(4).fill('rollBackQuorumMember'));
    const targetedFaults = this.#targetedFaults.filter(() => randomBoolean(0.5));
    const triggerTypes = [...LEADER_CHANGE_MESSAGES, ...BROADCAST_MESSAGES].filter(() => randomBoolean(0.5));
    const triggerProbability = targetedFaults.length > 0 ? pickItem([0, 0.05, 0.2, 0.5]) : 0;
    cluster.checks.onMessageType = (endpoint, type) => {
      if (!this.isActive || !triggerTypes.includes(type)) return;
      if (!randomBoolean(BROADCAST_MESSAGES.includes(type) ? triggerProbability / 5 : triggerProbability)) return;
      const [from, to] = [cluster.getServer(endpoint.id), cluster.getServer(endpoint.other.id)];
      simulation.logEvent(`fault: triggered by ${type} from ${from.id} to ${to.id}`);
      this.#scheduleFault(() => pickItem(targetedFaults)(endpoint, from, to));
    };
  }

  /** Schedules a random fault on a random server within `maxDelayMs`, and returns the server. */
  injectFault(maxDelayMs = 3) {
    const { simulation, cluster } = this;
    const name = simulation.pickItem(this.#enabledFaults) ?? 'kill';
    const leader = simulation.randomBoolean(0.4) && cluster.servers.find(({ isLeading }) => isLeading);
    const server = leader || this.#pickServer();
    if (this.dataLossTarget) this.#copyFiles(this.#pickServer());
    simulation.logEvent(`fault: ${name} on ${server.id}`);
    this.#scheduleFault(() => this.#faults[name](server), maxDelayMs);
    return server;
  }

  /** Unblocks every link and starts every server. */
  healCluster() {
    this.network.heal();
    for (const server of this.cluster.servers) server.start();
  }

  /** Stops injecting faults. Stopped servers stay stopped, and blocked links stay blocked. */
  stop() {
    this.isActive = false;
    this.network.latencySpikeProbability = 0;
    for (const { disk } of this.cluster.servers) {
      Object.assign(disk, { intercept: undefined, fullUntilMs: 0, readErrorProbability: 0 });
    }
  }

  #scheduleFault(inject, maxDelayMs = 3) {
    const { simulation } = this;
    const delayMs = simulation.pickItem([0, 0.3, 1]) * simulation.randomFloat(0, maxDelayMs);
    simulation.clock.after(delayMs, () => this.isActive && inject());
  }

  #pickServer = () => this.simulation.pickItem(this.cluster.servers);
  #pickDurationMs = () => this.simulation.randomFloat(0, this.simulation.pickItem([0.2, 1, 3]) * SILENCE_TIMEOUT_MS);

  #kill(server) {
    if (!server.isUp) return;
    this.simulation.countFault('kill');
    server.kill();
  }

  #cutPower(server) {
    this.simulation.countFault('power loss');
    server.cutPower();
  }

  #shutDown(server) {
    if (!server.isUp || !server.replica) return;
    this.simulation.countFault('graceful shutdown');
    void server.close();
  }

  /** A leader then stops cleanly with records that no other server has, and that it will have to truncate. */
  #shutDownIsolated(server) {
    this.#partition([server]);
    this.simulation.clock.after(this.simulation.randomFloat(10, 40), () => {
      if (!this.isActive) return;
      for (const endpoint of [...this.network.endpoints]) {
        if (endpoint.id === server.id || endpoint.other?.id === server.id) this.#closeLink(endpoint);
      }
      this.#shutDown(server);
    });
  }

  #pause(server) {
    if (!server.isUp) return;
    this.simulation.countFault('pause');
    server.pause(this.#pickDurationMs());
  }

  #stallDisk({ disk }) {
    this.simulation.countFault('slow disk');
    disk.hangsUntilMs = this.simulation.nowMs + this.#pickDurationMs();
  }

  #partition(group) {
    this.simulation.countFault('partition');
    this.cluster.partition(group);
  }

  #closeLink(endpoint) {
    if (!endpoint || endpoint.isClosed) return;
    this.simulation.countFault('link closed');
    endpoint.close();
  }

  #closeAllLinks(serverId) {
    for (const endpoint of [...this.network.endpoints]) if (endpoint.id === serverId) this.#closeLink(endpoint);
  }

  #stallLink(a, b) {
    if (a === b) return;
    this.simulation.countFault('link stalled');
    this.cluster.partition([a], [b]);
    this.simulation.clock.after(this.#pickDurationMs(), () => {
      if (!this.isActive) return;
      this.network.unblock(a.id, b.id);
      this.network.unblock(b.id, a.id);
    });
  }

  #crashAtDiskStep(server, maxSteps = 60) {
    let remainingSteps = this.simulation.randomInt(maxSteps);
    server.interceptDiskStep(
      () => remainingSteps-- === 0,
      ({ isDone }) => {
        this.simulation.countFault(`crash ${isDone ? 'after' : 'before'} a disk operation`);
        if (this.simulation.randomBoolean(0.7)) server.cutPower();
        else server.kill();
      },
    );
  }

  /** Waits for a write, because a power loss at a random time rarely finds unsynced data. */
  #cutPowerMidWrite(server) {
    server.interceptDiskStep(
      ({ kind, isDone }) => kind === 'write' && !isDone,
      () => this.#cutPower(server),
    );
  }

  /** Disconnects one server and heals the rest, so that a better candidate appears and may pick the same epoch. */
  #interruptCandidacy(endpoint) {
    this.#closeAllLinks(endpoint.id);
    this.healCluster();
  }

  /** Makes `server` reconnect while the other servers are still writing what it last sent. */
  #rejoinMidWrite(server) {
    for (const other of this.cluster.getOtherServers(server)) this.#stallDisk(other);
    const delayMs = this.simulation.randomFloat(0, 40);
    this.simulation.clock.after(delayMs, () => this.isActive && this.#closeAllLinks(server.id));
  }

  #copyFiles(server) {
    if (server.hasValidData) this.#copies.set(server, server.disk.copyFiles());
  }

  /** Returns `preferredTarget`, the previous target if that is not fully repaired, or undefined if none may lose data. */
  #selectDataLossTarget(preferredTarget) {
    const { cluster, dataLossTarget } = this;
    if (!dataLossTarget || cluster.referenceLog.entries.length === 0) return undefined;
    // While other servers run on copies, an election may need this one's data.
    if (cluster.getOtherServers(dataLossTarget).some(({ isCopy }) => isCopy)) return undefined;
    if (dataLossTarget.hasValidData && !dataLossTarget.isCopy) this.dataLossTarget = preferredTarget;
    return this.dataLossTarget;
  }

  /** Returns false if there is no copy of the server's files. */
  #tryRollBack(server) {
    if (!this.#copies.has(server)) return false;
    this.simulation.countFault('data directory rolled back');
    server.rollBack(this.#copies.get(server));
    return true;
  }

  /** Commits writes on a minimal quorum, then rolls back one of its followers and leaves it with the other servers. */
  #rollBackQuorumMember() {
    const { cluster, simulation } = this;
    const leader = cluster.servers.find(({ isLeading }) => isLeading);
    if (!leader || !this.dataLossTarget) return;
    const followers = cluster.getOtherServers(leader).filter(({ isVoter, isServing }) => isVoter && isServing);
    const quorum = [leader, ...followers.slice(0, Math.ceil(followers.length / 2))];
    const target = quorum.at(-1);
    this.#copyFiles(target);
    for (const server of cluster.getOtherServers(...quorum)) this.#kill(server);
    this.#partition(quorum);
    simulation.clock.after(simulation.randomFloat(20, 200), () => {
      if (!this.isActive || this.#selectDataLossTarget(target) !== target || !this.#tryRollBack(target)) return;
      // A pause outlasts the healing of an ensemble that has no leader.
      for (const server of quorum) if (server.isUp) server.pause(2 * SILENCE_TIMEOUT_MS);
      this.healCluster();
    });
  }

  /** Copies every server's files to a new disk. If data may be lost, one server gets an outdated copy. */
  #moveEnsemble() {
    const { cluster, simulation } = this;
    for (const server of cluster.servers) this.#cutPower(server);
    const voterSets = cluster.possibleMemberships.map(getVoterIds);
    // The next election needs every voter's data, and a sole voter also waits for the voters that it is configured with.
    if (!voterSets.flat().every((id) => cluster.getServer(id).hasValidData)) return;
    const isStandalone = cluster.servers.length === 1 && !cluster.servers[0].members;
    if (!isStandalone && voterSets.some((ids) => ids.length === 1)) return;
    const outdatedServer = this.#selectDataLossTarget(this.#pickServer());
    if (outdatedServer) this.#tryRollBack(outdatedServer);
    simulation.countFault('ensemble moved to new disks');
    for (const server of cluster.servers) if (server.hasValidData) server.moveToNewDisk();
  }

  #corruptData(preferredTarget) {
    const target = this.#selectDataLossTarget(preferredTarget);
    if (!target || (this.simulation.randomBoolean(0.3) && this.#tryRollBack(target))) return;
    target.corruptDisk((targetDisk) => {
      if (this.simulation.randomBoolean(0.6)) return this.#flipRandomBit(targetDisk);
      this.simulation.countFault('wiped data directory');
      targetDisk.wipe();
    });
  }

  /** Avoids the log's last write, where a flipped bit is indistinguishable from a torn write: a documented limitation. */
  #flipRandomBit(disk) {
    const path = this.simulation.pickItem([...disk.files.keys()]);
    if (!path) return;
    const { durable } = disk.files.get(path);
    let { length } = durable;
    try {
      if (path.includes('/log-')) length = parseSegment(durable, path).lastWriteOffset;
    } catch {
      return;
    }
    this.simulation.countFault('bit flip');
    disk.flipBit(path, this.simulation.randomInt(length));
  }
}

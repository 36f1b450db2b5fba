import { Check } from './check-names.ts';
import { getVoterIds } from './record-tree.ts';
import { SILENCE_TIMEOUT_MS } from './simulated-server.ts';

const LIVENESS_TIMEOUT_MS = 15_000;
/** Long enough to outlast every wait of `checkMinimalQuorum`. */
const PERMANENT_FAULT_MS = 10 * LIVENESS_TIMEOUT_MS;
const POLL_INTERVAL_MS = 40;
const MAX_IDLE_ATTEMPTS = 20;

/** The checks that follow fault injection: progress with a minimal quorum, full recovery, idleness and shutdown. */
export class RecoveryChecks {
  cluster;
  workload;
  simulation;
  sessions;

  constructor(cluster, workload) {
    this.cluster = cluster;
    this.workload = workload;
    this.simulation = cluster.simulation;
    this.sessions = cluster.oracle.model.sessions;
  }

  /** Checks that a healthy, connected majority makes progress while the other servers stay faulty. */
  async checkMinimalQuorum(dataLossTarget, possibleVoterSets) {
    const { simulation, cluster, workload } = this;
    const quorum = this.#pickMinimalQuorum(dataLossTarget, possibleVoterSets);
    if (!quorum) return;
    cluster.network.heal();
    const hungServers = cluster.getOtherServers(...quorum).filter((server) => this.#injectPermanentFault(server));
    simulation.logEvent(`only servers ${quorum.map(({ id }) => id)} are guaranteed to be healthy`);

    const abandonedIds = workload.abandonedClients.map(({ session }) => Number(session?.sessionId));
    const unpaused = cluster.servers.filter(({ process }) => !process?.isPaused);
    const calls = unpaused.flatMap(({ connections }) => [...connections].flatMap(({ pendingCalls }) => pendingCalls));
    await this.#waitForCommit(quorum);
    await this.#waitUntil('every request has a reply or a closed connection', quorum, () =>
      calls.every(({ result }) => result),
    );
    await this.#waitUntil('abandoned sessions expire', quorum, () => !abandonedIds.some((id) => this.sessions.has(id)));
    for (const server of hungServers) {
      server.cutPower();
      server.disk.hangsUntilMs = 0;
    }
  }

  async checkFullRecovery(reconfigWorkload) {
    const { cluster } = this;
    const { servers } = cluster;
    cluster.network.heal();
    this.simulation.logEvent('all faults are healed');
    const isHealthy = ({ isServing, diskView }) => isServing && !diskView.state.repairing && !diskView.state.isCopy;
    const hasNoPendingChange = () => [...reconfigWorkload.pendingRequests].every(({ process }) => !process.isAlive);
    await this.#waitForCommit(servers);
    await this.#waitUntil('every member is repaired', servers, () => cluster.memberServers.every(isHealthy));
    await this.#waitUntil('every membership change has settled', servers, hasNoPendingChange);
    await this.#waitUntil('no joint membership remains', servers, () => !cluster.checks.records.lastCommitted.next);
    reconfigWorkload.checkRejectedChanges();
  }

  /** Closes all sessions, and checks that no session, connection, watch or old snapshot remains. */
  async checkNoLeaks() {
    const { cluster, workload } = this;
    for (const client of workload.clients.splice(0)) {
      client.isPingDisabled = true;
      if (client.isConnected) client.send({ op: 'closeSession' });
    }
    const hasNoClients = () =>
      this.sessions.size === 0 && cluster.servers.every(({ connections }) => !connections.size);
    await this.#waitUntil('every session and connection has closed', cluster.servers, hasNoClients);
    await this.#checkIdle();
    for (const server of cluster.memberServers) {
      cluster.oracle.checkState(server, true);
      const snapshotCount = [...server.disk.files.keys()].filter((path) => path.includes('/snapshot-')).length;
      // An interruption between saving a snapshot and purging the oldest leaves an extra one until the next purge.
      const maxCount = cluster.options.retainSnapshots + server.disk.interruptionCount;
      if (snapshotCount > maxCount)
        this.#reportLeak(server, `${snapshotCount} snapshots, expected at most ${maxCount}`);
      if (server.replica.watches.listPaths().length > 0) this.#reportLeak(server, 'watches without a connection');
    }
  }

  async checkShutdown() {
    const { simulation, cluster } = this;
    const running = cluster.servers.filter(({ isUp, replica }) => isUp && replica);
    for (const server of running) void server.close();
    await simulation.waitUntil('every server has closed', () => running.every(({ isUp }) => !isUp));
    for (const server of running) {
      if (server.disk.openFileCount > 0) this.#reportLeak(server, 'an open file after close');
      if (server.process.timerCount > 0) this.#reportLeak(server, 'a pending timer after close');
    }
    await simulation.run(0);
  }

  /** Returns a random minimal set of servers with a majority of each of `voterSets`, or undefined if there is none. */
  #pickMinimalQuorum(dataLossTarget, voterSets) {
    const isQuorum = (servers) =>
      voterSets.every((ids) => servers.filter(({ id }) => ids.includes(id)).length * 2 > ids.length);
    // A voter that has no bootstrap record, is being repaired or runs on a copy cannot count towards a quorum.
    const isEligible = ({ diskView: { state }, isCopy }) => state?.bootstrapRecord && !state.repairing && !isCopy;
    let quorum = this.cluster.servers.filter((server) => isEligible(server) && server !== dataLossTarget);
    if (!isQuorum(quorum)) return undefined;
    for (const candidate of quorum.map(() => this.simulation.pickItem(quorum)).concat(quorum)) {
      const remaining = quorum.filter((server) => server !== candidate);
      if (isQuorum(remaining)) quorum = remaining;
    }
    return quorum;
  }

  /** Returns true if the fault hangs the server, so that only a power cycle ends it. */
  #injectPermanentFault(server) {
    const { simulation, cluster } = this;
    const fault = simulation.pickItem(['links', 'links', 'power', 'pause', 'disk']);
    simulation.countFault('permanent fault');
    simulation.logEvent(`fault: permanent ${fault} fault on ${server.id}`);
    if (fault === 'power') server.cutPower();
    if (fault === 'pause' && server.isUp) server.pause(PERMANENT_FAULT_MS);
    if (fault === 'disk') server.disk.hangsUntilMs = simulation.nowMs + PERMANENT_FAULT_MS;
    for (const { id } of fault === 'links' ? cluster.servers : []) {
      if (simulation.randomBoolean(0.3)) cluster.network.block(server.id, id);
      if (simulation.randomBoolean(0.3)) cluster.network.block(id, server.id);
    }
    return fault === 'pause' || fault === 'disk';
  }

  async #waitForCommit(servers) {
    const [client] = this.workload.clients;
    let call;
    const hasCommitted = () => call?.result?.kind === 'done';
    await this.#waitUntil('a write commits', servers, hasCommitted, () => {
      if (!servers.includes(client.connection.server)) client.attach(this.simulation.pickItem(servers));
      else if (client.isConnected && (!call || call.result)) call = client.send({ op: 'sync', path: '/' });
    });
  }

  /** Keeps `servers` running, and the clients connected to them, until `condition` is true. */
  async #waitUntil(description, servers, condition, onPoll = () => {}) {
    const { simulation, workload } = this;
    for (const deadlineMs = simulation.nowMs + LIVENESS_TIMEOUT_MS; simulation.nowMs < deadlineMs && !condition();) {
      for (const server of servers) server.start();
      for (const client of workload.clients) workload.ensureConnected(client, servers);
      onPoll();
      await simulation.run(POLL_INTERVAL_MS, condition);
    }
    if (!condition()) for (const server of this.cluster.servers) simulation.logEvent(this.#describeServer(server));
    await simulation.waitUntil(description, condition, 0);
  }

  #describeServer({ id, isUp, adapter, diskView: { state, last, corruption } }) {
    const { members, next } = (last && this.cluster.checks.records.find(last)) ?? {};
    const voters = [members, next].filter(Boolean).map(getVoterIds).join(' and ');
    const epochs = `acceptedEpoch ${state?.acceptedEpoch}, currentEpoch ${state?.currentEpoch}`;
    const log = corruption ?? `last zxid ${last.epoch}:${last.counter}, voters ${voters}`;
    return `final state: ${id} is ${isUp ? adapter.status : 'down'}, ${epochs}${state?.repairing ? ', repairing' : ''}${state?.isCopy ? ', a copy' : ''}, ${log}`;
  }

  async #checkIdle() {
    const { simulation, cluster } = this;
    const countWrites = () => cluster.servers.reduce((sum, { disk }) => sum + disk.writeCount, 0);
    for (let attempt = 0; attempt < MAX_IDLE_ATTEMPTS; attempt++) {
      const { memberServers } = cluster;
      for (const nonMember of cluster.getOtherServers(...memberServers)) nonMember.kill();
      await cluster.waitForConvergence(memberServers);
      const previousWriteCount = countWrites();
      await simulation.run(SILENCE_TIMEOUT_MS / 2);
      if (previousWriteCount === countWrites() && cluster.memberServers.every(({ isServing }) => isServing)) return;
    }
    simulation.fail(Check.resourceBounds, 'an idle ensemble keeps writing to disk');
  }

  #reportLeak(server, resource) {
    this.simulation.fail(Check.resourceBounds, `server ${server.id} has ${resource}`);
  }
}

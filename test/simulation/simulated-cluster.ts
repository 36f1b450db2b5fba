import { parseMembers } from '../../src/model/membership.ts';
import { Oracle } from './oracle.ts';
import { ProtocolChecks } from './protocol-checks.ts';
import { getVoterIds } from './record-tree.ts';
import { ReferenceLog } from './reference-log.ts';
import { SimulatedClient } from './simulated-client.ts';
import { SimulatedNetwork } from './simulated-network.ts';
import { SimulatedServer } from './simulated-server.ts';
import { Simulation } from './simulation.ts';

export { SILENCE_TIMEOUT_MS } from './simulated-server.ts';

/**
 * An ensemble in virtual time, with all checks enabled. `options` are passed to `zab()`, and `limits` override its
 * internal limits. If `replicas` is `true` or an object of `startReplica` options, each server runs the production
 * replica; otherwise it runs a `NameSink`.
 */
export class SimulatedCluster {
  simulation;
  limits;
  options;
  replicaOptions;
  network;
  checks;
  referenceLog = new ReferenceLog();
  /** The initial `members` option. */
  members = {};
  servers = [];
  /** Supplies the expected replies, events and trees. Undefined without `replicas`. */
  oracle;
  /** `{ members, fromVersion }` for every membership change that an adapter has been asked to make. */
  #requestedChanges = [];

  constructor({
    seed = 1,
    simulation = new Simulation(seed),
    voters = 3,
    observers = 0,
    replicas = false,
    options,
    limits,
  } = {}) {
    this.simulation = simulation;
    this.limits = limits;
    this.options = { snapshotAfterBytes: 8192, ...options };
    this.replicaOptions = { maxTreeBytes: 2 ** 29, maxWatchBytes: 2 ** 29, ...replicas };
    if (replicas) this.oracle = new Oracle(this);
    this.network = new SimulatedNetwork(simulation);
    this.network.onFrame = (endpoint, frame) => this.checks.onFrame(endpoint, frame);
    for (let id = 1; id <= voters + observers; id++) {
      this.members[id] = { address: String(id), role: id <= voters ? 'voter' : 'observer' };
      this.servers.push(new SimulatedServer(this, id, id <= voters));
    }
    this.checks = new ProtocolChecks(this, parseMembers(this.members));
  }

  /** The servers in the latest committed membership. */
  get memberServers() {
    return this.checks.records.lastCommitted.members.map(({ id }) => this.getServer(id));
  }

  /** The member lists that are active or could still become active. */
  get possibleMemberships() {
    const version = this.referenceLog.entries.findLast(({ membership }) => membership)?.zxid ?? 0n;
    const pendingChanges = this.#requestedChanges.filter(({ fromVersion }) => fromVersion >= version);
    return [...this.checks.records.possibleMemberships, ...pendingChanges.map(({ members }) => members)];
  }

  onChangeRequested(members, fromVersion) {
    this.#requestedChanges.push({ members, fromVersion });
    for (const server of this.servers) server.isVoter ||= getVoterIds(members).includes(server.id);
  }

  /** Returns a new server that is not started and not a member, and is configured to join `members`. */
  addServer(members = this.checks.records.lastCommitted.members) {
    const server = new SimulatedServer(this, this.servers.length + 1, false);
    server.members = this.createMembersOption(members, server.id);
    this.servers.push(server);
    return server;
  }

  /** Returns the `members` option with which the server `joiningId` joins `members`. */
  createMembersOption(members, joiningId) {
    return { ...Object.fromEntries(members.map(({ id, ...member }) => [id, member])), [joiningId]: String(joiningId) };
  }

  getServer = (id) => this.servers[id - 1];
  getOtherServers = (...servers) => this.servers.filter((server) => !servers.includes(server));

  /** Blocks all traffic between `group` and `otherGroup`, in both directions. */
  partition(group, otherGroup = this.getOtherServers(...group)) {
    for (const a of group) {
      for (const b of otherGroup) {
        this.network.block(a.id, b.id);
        this.network.block(b.id, a.id);
      }
    }
  }

  /** Starts `servers`, waits until all serve the latest committed state, and returns them with the leader first. */
  async waitForConvergence(servers = this.servers) {
    await this.simulation.waitUntil('the servers converge', () => {
      for (const server of servers) if (!server.isUp) this.simulation.clock.soon(() => server.start());
      const isCurrent = (server) => server.isServing && server.adapter.logIndex === this.referenceLog.entries.length;
      return servers.every(isCurrent) && servers.filter((server) => server.isLeading).length === 1;
    });
    return servers.toSorted((a, b) => b.isLeading - a.isLeading);
  }

  /** Appends `names` through `server`, and waits until they commit. For a cluster without `replicas`. */
  async write(server, ...names) {
    server.sink.append(...names);
    await this.simulation.waitUntil(`${names.at(-1)} commits`, () => server.sink.names.includes(names.at(-1)));
  }

  /** Returns a client with a new session on `server`. For a cluster with `replicas`. */
  async connect(server, options = {}) {
    const client = new SimulatedClient(this, options);
    if (await client.moveTo(server)) return client;
    throw new Error(`Cannot open a session on server ${server.id}: ${client.connection.closeReason}`);
  }
}

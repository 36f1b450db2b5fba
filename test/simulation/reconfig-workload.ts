import { Check } from './check-names.ts';
import { getVoterIds } from './record-tree.ts';

const MAX_SERVERS = 6;
/** The error codes that guarantee that a change was not applied. */
const REJECTION_CODES = ['BAD_ARGUMENTS', 'BAD_VERSION', 'CHANGE_IN_PROGRESS', 'NO_QUORUM', 'CLOSED'];

/** Requests random membership changes through any server, without waiting for the previous change to complete. */
export class ReconfigWorkload {
  cluster;
  simulation;
  mustTolerateDataLoss;
  pendingRequests = new Set();
  #requestCount = 0;
  /** The labels of the rejected changes. A change stores its label in the `clientAddress` of the members that it adds. */
  #rejectedLabels = [];

  /** With `mustTolerateDataLoss`, every membership can survive the loss of one more disk. */
  constructor(cluster, mustTolerateDataLoss) {
    this.cluster = cluster;
    this.simulation = cluster.simulation;
    this.mustTolerateDataLoss = mustTolerateDataLoss;
  }

  /** Performs one random action, and returns the serving server that it used, if any. */
  runStep() {
    const { cluster } = this;
    const { pickItem, randomBoolean } = this.simulation;
    const server = pickItem(cluster.servers.filter(({ isServing, process }) => isServing && !process.isPaused));
    if (!server) return undefined;
    const { members } = server.replica.membership;
    if (this.#tryRestartStandaloneVoter(cluster.getServer(1))) return undefined;
    if (cluster.servers.length < MAX_SERVERS && randomBoolean(0.25)) cluster.addServer(members).start();
    else if (randomBoolean(0.1)) this.#wipeIfNonMember(pickItem(cluster.servers), members);
    else this.#requestChange(server);
    return server;
  }

  /** The voter sets that are or could become active. A change without `version` can be applied after any other. */
  get possibleVoterSets() {
    const toKey = (ids) => [...new Set(ids)].sort().join();
    const parseKey = (key) => key.split(',').map(Number);
    const keys = new Set(this.cluster.possibleMemberships.map((members) => toKey(getVoterIds(members))));
    const unconditionalChanges = [...this.pendingRequests]
      .filter(({ process, change }) => process.isAlive && change.version === undefined)
      .map(({ change }) => change);
    // Iterating a Set also visits the keys that are added during the loop.
    for (const key of keys) {
      for (const { add, remove } of unconditionalChanges) {
        const unchangedIds = parseKey(key).filter((id) => !remove.includes(id) && !(id in add));
        const addedIds = Object.keys(add).filter((id) => add[id].role === 'voter');
        const voterIds = [...unchangedIds, ...addedIds.map(Number)];
        if (voterIds.length > 0) keys.add(toKey(voterIds));
      }
    }
    return [...keys].map(parseKey);
  }

  /** Checks that no rejected change was applied. */
  checkRejectedChanges() {
    const committedMembers = this.cluster.referenceLog.entries.flatMap(({ membership }) => membership?.members ?? []);
    const isApplied = (label) => committedMembers.some(({ clientAddress }) => clientAddress === label);
    const label = this.#rejectedLabels.find(isApplied);
    if (label) this.simulation.fail(Check.linearizability, `the membership change ${label} was rejected but applied`);
  }

  /** A standalone voter accepts a second voter only after a restart with one in `members`. Returns true if it restarted. */
  #tryRestartStandaloneVoter(server) {
    const { cluster, simulation } = this;
    if (server.members || cluster.members[2]?.role === 'voter' || !simulation.randomBoolean(0.3)) return false;
    server.members = { ...cluster.members, 2: '2' };
    server.kill();
    server.start();
    return true;
  }

  #requestChange(server) {
    const { simulation, cluster, mustTolerateDataLoss } = this;
    const { pickItem, randomBoolean } = simulation;
    const { members, version } = server.replica.membership;
    const label = `change:${++this.#requestCount}`;
    const change = { add: {}, remove: [], version: mustTolerateDataLoss || randomBoolean(0.5) ? version : undefined };
    const roles = new Map(members.map(({ id, role }) => [id, role]));
    const changeProbability = pickItem([0.2, 0.2, 0.7]);
    for (const { id, isServing, lostDiskViews } of cluster.servers.filter(() => randomBoolean(changeProbability))) {
      const role = pickItem(['voter', 'voter', 'observer', undefined]);
      // A leader may still mistake a wiped server for its previous incarnation, so it must be serving before it can vote.
      const mayVote = isServing || !(mustTolerateDataLoss || lostDiskViews.length > 0);
      if (role === roles.get(id) || (role === 'voter' && !mayVote)) continue;
      if (role) change.add[id] = { address: String(id), role, clientAddress: label };
      else change.remove.push(id);
      roles.set(id, role);
    }
    if (change.remove.length + Object.keys(change.add).length === 0) return;
    if (mustTolerateDataLoss && [...roles.values()].filter((role) => role === 'voter').length < 3) return;
    simulation.logEvent(
      `${server.id} requests ${label}: ${[...roles].map(([id, role]) => `${id} ${role ?? 'removed'}`)}`,
    );
    const request = { server, process: server.process, change };
    this.pendingRequests.add(request);
    server.replica
      .changeMembership(change)
      .then(
        (membership) => this.#onChangeResolved(label, change, version, membership),
        (error) => this.#onChangeFailed(label, error),
      )
      .finally(() => this.pendingRequests.delete(request));
  }

  #onChangeResolved(label, { add, remove }, fromVersion, { version }) {
    const { simulation, cluster } = this;
    simulation.countEvent('membership changes');
    simulation.logEvent(`${label} is applied`);
    const hasChange = ({ membership }) =>
      membership?.version > fromVersion &&
      membership.version <= version &&
      Object.entries(add).every(([id, { role }]) =>
        membership.members.some((member) => member.id === +id && member.role === role),
      ) &&
      !membership.members.some(({ id }) => remove.includes(id));
    if (cluster.referenceLog.entries.some(hasChange)) return;
    simulation.fail(Check.linearizability, `the membership change ${label} resolved but was not applied`);
  }

  #onChangeFailed(label, error) {
    this.simulation.logEvent(`${label} fails with ${error.code}`);
    if (REJECTION_CODES.includes(error.code)) this.#rejectedLabels.push(label);
    else if (error.code !== 'OUTCOME_UNKNOWN') this.simulation.fail(Check.noUnexpectedStop, error.stack);
  }

  /** Wipes `server` if it is in no possible membership, so that it can rejoin as a new server. */
  #wipeIfNonMember(server, members) {
    const isBeingAdded = [...this.pendingRequests].some(({ change }) => server.id in change.add);
    if (isBeingAdded || this.cluster.possibleMemberships.flat().some(({ id }) => id === server.id)) return;
    server.corruptDisk((disk) => disk.wipe());
    server.members = this.cluster.createMembersOption(members, server.id);
  }
}

import { isDeepStrictEqual } from 'node:util';
import { RemovedError } from '../../../src/model/membership.ts';
import { formatZxid, compareZxids } from '../../../src/model/zxid.ts';
import type { QuorumMembership } from '../format/quorum-membership.ts';
import { findMember, getAllMembers, hasAddresses, NO_ADDRESS } from './membership.ts';
import type { ReplicationContext, RoleContext } from './role-context.ts';
import type { Role } from './role.ts';

interface MembershipTrackerContext extends RoleContext, Pick<ReplicationContext, 'saveState'> {
  readonly role: Role;
}

// Delays the shutdown of a removed server, so that the response reaches a client that requested the change through it.
const REMOVAL_GRACE_MS = 100;

/**
 * Combines the memberships in the local log with those that peers report, to decide which addresses to dial and whether
 * this server has been removed. It is never used to compute a quorum.
 */
export class MembershipTracker {
  readonly #context: MembershipTrackerContext;
  /** The latest membership that a peer has reported as applied. */
  #peerMembership: QuorumMembership | undefined;
  #removedMs = 0;
  #hasCheckedConfiguration = false;

  constructor(context: MembershipTrackerContext) {
    this.#context = context;
  }

  /** The latest membership that is known to be committed. */
  get #latestCommitted(): QuorumMembership {
    const { appliedMembership } = this.#context.history;
    const reported = this.#peerMembership;
    return reported && compareZxids(reported.version, appliedMembership.version) > 0 ? reported : appliedMembership;
  }

  /** Whether a peer has applied a membership that the local log lacks. This server then must not lead. */
  get isLogOutdated(): boolean {
    const reported = this.#peerMembership;
    return reported !== undefined && compareZxids(reported.version, this.#context.history.membership.version) > 0;
  }

  /** False for a server that has never been a member: it is waiting to be added. */
  get isRemoved(): boolean {
    const { id, state, history, notifications } = this.#context;
    const latest = this.#latestCommitted;
    if (!state.joinedAtZxid || compareZxids(latest.version, state.joinedAtZxid) <= 0) return false;
    if (findMember(latest, id)) return false;
    // A reconfiguration that adds this server again may need its vote to commit.
    const isCurrent = ({ version }: QuorumMembership): boolean => compareZxids(version, latest.version) >= 0;
    if (isCurrent(history.membership) && findMember(history.membership, id)) return false;
    return !notifications.values().some(({ voters, membership }) => voters.includes(id) && isCurrent(membership));
  }

  /** The addresses to dial for each peer id, the most recent first. */
  get peerAddresses(): Map<number, string[]> {
    const { id: ownId, history, settings, role } = this.#context;
    const latest = this.#latestCommitted;
    const memberships = [
      ...(latest === history.appliedMembership ? [] : [latest]),
      ...history.memberships.toReversed(),
    ];
    const members = memberships.flatMap(getAllMembers);
    // The configured addresses are the fallback for a server whose stored addresses are all out of date.
    const fallbacks = settings.configuredMembership.members.filter(
      ({ id }) => !role.isServing || members.some((member) => member.id === id),
    );
    const addressesById = new Map<number, string[]>();
    for (const { id, address } of [...members, ...fallbacks]) {
      if (id === ownId || address === NO_ADDRESS) continue;
      const addresses = addressesById.getOrInsert(id, []);
      if (!addresses.includes(address)) addresses.push(address);
    }
    return addressesById;
  }

  /** Records the membership that a peer of the same ensemble has applied. */
  onPeerMembership(membership: QuorumMembership): void {
    if (compareZxids(membership.version, this.#latestCommitted.version) > 0) this.#peerMembership = membership;
  }

  /**
   * Saves `joinedAtZxid` the first time that the applied membership lists this server. Call only while serving, because
   * an older membership may list a previous server with the same id.
   */
  recordJoin(): void {
    const context = this.#context;
    const { version, members } = context.history.appliedMembership;
    const isMember = members.some(({ id }) => id === context.id);
    if (isMember && !context.state.joinedAtZxid) {
      context.saveState({ joinedAtZxid: version }, () => context.broadcastNotification());
    }
    if (!this.#hasCheckedConfiguration) this.#checkConfiguration(isMember);
  }

  #checkConfiguration(isMember: boolean): void {
    const { history, settings, effects } = this.#context;
    const { members } = history.appliedMembership;
    this.#hasCheckedConfiguration = true;
    if (!isMember) effects.log('warn', 'Following without a vote until a membership change adds this server', {});
    else if (
      hasAddresses(history.appliedMembership) &&
      !isDeepStrictEqual(members, settings.configuredMembership.members)
    ) {
      effects.log('warn', 'The configured members differ from the stored membership, which takes precedence', {
        members,
      });
    }
  }

  /** Throws a `RemovedError` once this server has been removed and has finished its part in the reconfiguration. */
  onTick(elapsedMs: number): void {
    const { id, role, history, notifications, settings } = this.#context;
    const latest = this.#latestCommitted;
    const isFinishing = role.peerState === 'leading' || (role.isServing && latest !== history.appliedMembership);
    this.#removedMs = this.isRemoved && !isFinishing ? this.#removedMs + elapsedMs : 0;
    if (this.#removedMs <= REMOVAL_GRACE_MS) return;
    // A later reconfiguration may have added this server again. Only a leader's notification rules that out.
    const isLeaderConnected = notifications.values().some(({ peerState }) => peerState === 'leading');
    if (!isLeaderConnected && this.#removedMs <= settings.silenceTimeoutMs) return;
    throw new RemovedError(
      `Server ${id} was removed from its ensemble: membership version ${formatZxid(latest.version)} does not ` +
        'list it. To rejoin, empty its data directory, start it and add it again.',
    );
  }
}

import { compareZxids, type Zxid } from '../../../src/model/zxid.ts';
import type { Notification } from '../format/messages.ts';
import { ABSENT_VOTER_WAIT_MS, tryBootstrap } from './bootstrap.ts';
import { getVoterIds, hasAddresses, isQuorum, isSoleVoter, isVoter } from './membership.ts';
import type { ElectionContext, LocalServerView } from './role-context.ts';
import type { Role } from './role.ts';

// A connected peer with a higher vote normally becomes the candidate, but it may be unable to reach a quorum.
const HIGHER_VOTE_WAIT_MS = 200;
const NO_LEADER_WARNING_MS = 5000;

/** The end of a server's history. */
interface HistoryEnd {
  readonly currentEpoch: number;
  readonly last: Zxid;
}

/** Returns a positive number if `a` has the more recent history, and a negative one if `b` has. */
export function compareHistories(a: HistoryEnd, b: HistoryEnd): number {
  return a.currentEpoch - b.currentEpoch || compareZxids(a.last, b.last);
}

/** Orders the votes of servers that follow no leader: by history, then by server id. */
function isHigherVote(a: Notification, b: Notification): boolean {
  return (compareHistories(a, b) || a.leader - b.leader) > 0;
}

function isEligibleToVote({ bootstrapRecord, repairing }: Notification): boolean {
  return bootstrapRecord !== undefined && !repairing;
}

/** Whether the server has a valid log, although possibly an outdated copy. */
function hasValidData(vote: Notification): boolean {
  return isEligibleToVote(vote) || vote.isCopy === true;
}

/**
 * Returns the id of a peer whose history shows that a sole voter's copy is outdated. An observer's longer log in the
 * same epoch does not, because a leader sends records before they are durable on its own disk.
 */
function findMoreRecentPeerId({ notification: ownVote, notifications }: LocalServerView): number | undefined {
  return notifications
    .entries()
    .find(
      ([id, vote]) =>
        vote.currentEpoch > ownVote.currentEpoch || (vote.voters.includes(id) && compareHistories(vote, ownVote) > 0),
    )?.[0];
}

/** Returns the connected voters that run release 0.1.0, which does not send `isCopy`. */
function findOldReleaseVoterIds({ history, notifications }: LocalServerView): number[] {
  return getVoterIds(history.membership).filter((id) => {
    const vote = notifications.get(id);
    return vote !== undefined && vote.isCopy === undefined;
  });
}

function describeRequiredVoters(context: ElectionContext): string {
  const { id: ownId, state, history, notification, notifications, membershipTracker } = context;
  const { bootstrapRecord, origin } = state;
  const isSoleCopy = state.isCopy && isSoleVoter(history.membership, ownId);
  if (membershipTracker.isLogOutdated || (isSoleCopy && findMoreRecentPeerId(context) !== undefined)) {
    return "a majority of its current voters, and a peer has reported a more recent history than this server's";
  }
  if (notification.isCopy || notifications.values().some(({ isCopy }) => isCopy)) {
    const requirement = 'a majority of voters whose data directories are not copies, or every voter with valid data';
    const oldVoterIds = findOldReleaseVoterIds(context);
    if (oldVoterIds.length === 0) return requirement;
    return `${requirement}. Upgrade server ${oldVoterIds.join(' and server ')}: release 0.1.0 does not vote with a copy`;
  }
  if (bootstrapRecord) return 'a majority of voters with valid data';
  if (origin) return `a majority of voters restored from backup ${origin.id}`;
  return 'every voter to bootstrap, or a majority seeded with quorate init';
}

/** Whether server `id` is eligible, and either follows this server or is looking with a lower vote. */
function isSupporter(context: LocalServerView, id: number, isEligible: (vote: Notification) => boolean): boolean {
  const ownVote = context.notification;
  const vote = id === context.id ? ownVote : context.notifications.get(id);
  if (!vote || !isEligible(vote) || !isEligible(ownVote)) return false;
  return vote.leader === context.id || (vote.peerState === 'looking' && isHigherVote(ownVote, vote));
}

export function hasQuorumSupport(context: LocalServerView): boolean {
  return isQuorum(context.history.membership, (id) => isSupporter(context, id, isEligibleToVote));
}

/**
 * Whether every voter supports this server, including those whose data directories are copies. An election among all of
 * them keeps every committed record that any voter still has.
 */
export function hasUnanimousSupport(context: LocalServerView): boolean {
  const { id: ownId, history, settings, notifications, notification: ownVote } = context;
  if (!getVoterIds(history.membership).every((id) => isSupporter(context, id, hasValidData))) return false;
  // Release 0.1.0 never follows a candidate that is a copy.
  if (ownVote.isCopy && findOldReleaseVoterIds(context).length > 0) return false;
  if (!isSoleVoter(history.membership, ownId)) return true;
  // A sole voter's copy may predate the addition of other voters, whether or not they are in its configuration.
  if (findMoreRecentPeerId(context) !== undefined) return false;
  return getVoterIds(settings.configuredMembership).every((id) => {
    const vote = id === ownId ? ownVote : notifications.get(id);
    return vote !== undefined && compareHistories(vote, ownVote) <= 0;
  });
}

/**
 * The role of a server without a leader. A peer's vote is its latest notification on an open link, so it is discarded
 * when the link closes and needs no round number. An election only nominates a candidate: safety comes from discovery
 * and synchronisation.
 */
export class Election implements Role {
  peerState: 'draining' | 'looking' = 'draining';
  readonly leaderId: number;
  readonly isServing = false;
  readonly #context: ElectionContext;
  #sinceLastNotificationMs = 0;
  /** Time in this role. */
  #lookingMs = 0;
  #reportedReason: string | undefined;

  constructor(context: ElectionContext) {
    this.#context = context;
    this.leaderId = context.id;
  }

  start(): void {
    // The previous role's writes must be durable before this server reports its last zxid in a vote.
    this.#context.write({ kind: 'drain' }, () => {
      if (this.#context.isClosing) return;
      this.peerState = 'looking';
      this.#context.broadcastNotification();
    });
  }

  onNotification(): void {
    this.#sinceLastNotificationMs = 0;
  }

  onMessage(): void {
    // Any message was addressed to an earlier role.
  }

  append(): void {
    // Entries appended while unavailable are dropped.
  }

  onTick(elapsedMs: number): void {
    this.#sinceLastNotificationMs += elapsedMs;
    this.#lookingMs += elapsedMs;
    if (this.#lookingMs < NO_LEADER_WARNING_MS) return;
    const { notifications, effects, appendRouter } = this.#context;
    const reason = `No leader elected: the ensemble needs ${describeRequiredVoters(this.#context)}`;
    if (reason === this.#reportedReason) return;
    this.#reportedReason = reason;
    effects.log('warn', reason, { reachable: [...notifications.keys()] });
    appendRouter.reportUnavailable(reason);
  }

  advance(): void {
    if (this.peerState === 'draining' || this.#context.membershipTracker.isRemoved) return;
    if (this.#context.state.bootstrapRecord) this.#castVote();
    else this.#tryJoinEnsemble();
  }

  #tryJoinEnsemble(): void {
    const joinState = tryBootstrap(this.#context, this.#lookingMs);
    if (joinState) this.#context.joinEnsemble(joinState);
  }

  /** Follows an established leader or a candidate with a higher vote, or else becomes a candidate if it can win. */
  #castVote(): void {
    const context = this.#context;
    const { id, notification: ownVote } = context;
    const leader = this.#findHighestVote(({ peerState }) => peerState === 'leading');
    if (leader) return context.becomeFollower(leader.leader);
    if (!hasValidData(ownVote)) return;
    // Uses the candidate's voter list, because this server's log may lack the record that makes it a voter.
    const candidate = this.#findHighestVote(
      (vote) => vote.peerState === 'candidate' && vote.voters.includes(id),
      hasValidData,
    );
    if (candidate && isHigherVote(candidate, ownVote)) context.becomeFollower(candidate.leader);
    else if (this.#canBecomeCandidate(ownVote) && this.#hasSupport()) context.becomeCandidate();
  }

  /** A candidate that needs every voter waits, so that it does not compete with one that needs only a quorum. */
  #hasSupport(): boolean {
    const context = this.#context;
    if (hasQuorumSupport(context)) return true;
    const hasWaited = context.notifications.size === 0 || this.#sinceLastNotificationMs >= HIGHER_VOTE_WAIT_MS;
    return hasWaited && hasUnanimousSupport(context);
  }

  #canBecomeCandidate(ownVote: Notification): boolean {
    const { id, history, membershipTracker } = this.#context;
    if (membershipTracker.isLogOutdated || this.#isWaitingForAddedVoters()) return false;
    // A voter being removed may hold the only copy of the `final` record, so it stays eligible until that commits.
    if (!history.memberships.some((membership) => isVoter(membership, id))) return false;
    const contender = this.#findHighestVote(
      ({ peerState, leader }) => peerState === 'looking' && isVoter(history.membership, leader),
    );
    return !contender || !isHigherVote(contender, ownVote) || this.#sinceLastNotificationMs >= HIGHER_VOTE_WAIT_MS;
  }

  /** A sole voter's copy may predate the addition of other voters, in which case they are about to dial it. */
  #isWaitingForAddedVoters(): boolean {
    const { id, state, history, settings, wasMigrated } = this.#context;
    if (this.#lookingMs >= ABSENT_VOTER_WAIT_MS || !(state.isCopy || wasMigrated)) return false;
    return (
      isSoleVoter(history.membership, id) && [history.membership, settings.configuredMembership].some(hasAddresses)
    );
  }

  /** Returns the highest vote among the eligible peers that match `predicate`. */
  #findHighestVote(
    predicate: (vote: Notification) => boolean,
    isEligible = isEligibleToVote,
  ): Notification | undefined {
    return [...this.#context.notifications.values()]
      .filter((vote) => isEligible(vote) && predicate(vote))
      .sort((a, b) => (isHigherVote(a, b) ? -1 : 1))[0];
  }
}

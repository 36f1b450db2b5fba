import type { BootstrapRecord, Origin } from '../format/bootstrap-record.ts';
import { LOG_START } from '../format/log-record.ts';
import type { Notification } from '../format/messages.ts';
import type { QuorumMembership } from '../format/quorum-membership.ts';
import type { HardState, JoinState } from './hard-state.ts';
import { getVoterIds, hasAddresses, isQuorum } from './membership.ts';
import type { LocalServerView } from './role-context.ts';

type EnsembleIdentity = Pick<HardState, 'bootstrapRecord' | 'origin'>;

// Allows time for a link to open to any absent voter that is running, because it may hold data.
export const ABSENT_VOTER_WAIT_MS = 2000;

const isEmpty = ({ bootstrapRecord, origin }: EnsembleIdentity): boolean => !bootstrapRecord && !origin;
const hasSameOrigin = (a: EnsembleIdentity, b: EnsembleIdentity): boolean => a.origin?.id === b.origin?.id;
const describeOrigin = ({ origin }: EnsembleIdentity): string => (origin ? `backup ${origin.id}` : 'an empty tree');

/** Returns the reason why `peer` cannot be in this server's ensemble, or undefined if it can. */
export function findEnsembleMismatch({ settings, state }: LocalServerView, peer: Notification): string | undefined {
  if (state.bootstrapRecord && peer.bootstrapRecord) {
    const [localId, peerId] = [state.bootstrapRecord.ensembleId, peer.bootstrapRecord.ensembleId];
    if (localId === peerId) return undefined;
    return `The peer's data belongs to ensemble ${peerId}, but this server's belongs to ensemble ${localId}`;
  }
  if (!isEmpty(state) && !isEmpty(peer) && !hasSameOrigin(state, peer)) {
    return `The peer's data originates from ${describeOrigin(peer)}, but this server's from ${describeOrigin(state)}`;
  }
  if (state.bootstrapRecord ?? peer.bootstrapRecord) return undefined;
  const [localVoters, peerVoters] = [getVoterIds(settings.configuredMembership).join(', '), peer.voters.join(', ')];
  if (localVoters === peerVoters) return undefined;
  return `The peer's configured voters are ${peerVoters}, but this server's are ${localVoters}`;
}

function createJoinState(
  { state, needsSnapshot }: LocalServerView,
  bootstrapRecord: BootstrapRecord,
  origin: Origin | undefined,
): JoinState {
  const isInitialVoter = bootstrapRecord.incarnations.includes(state.incarnation);
  const joinedAtZxid = isInitialVoter ? LOG_START : undefined;
  return { bootstrapRecord, origin, isSeeded: false, repairing: needsSnapshot || !isInitialVoter, joinedAtZxid };
}

/**
 * For a server without an ensemble, returns the state with which it joins a peer's ensemble or bootstraps a new one.
 * Returns undefined if it can do neither yet.
 */
export function tryBootstrap(context: LocalServerView, lookingMs: number): JoinState | undefined {
  for (const { bootstrapRecord, origin } of context.notifications.values()) {
    if (bootstrapRecord) return createJoinState(context, bootstrapRecord, origin);
  }

  const { id, state, settings } = context;
  const membership = settings.configuredMembership;
  const readyVoters = getReadyVoters(context);
  if (selectBootstrapVoter(readyVoters, membership, lookingMs) !== id) return undefined;
  const incarnations = readyVoters.map(({ incarnation }) => incarnation);
  // Takes the highest epoch: an unused directory from an earlier restore has one that its ensemble has already used.
  const [latestOrigin] = readyVoters.flatMap(({ origin }) => origin ?? []).sort((a, b) => b.epoch - a.epoch);
  return createJoinState(context, { ensembleId: state.incarnation, membership, incarnations }, latestOrigin);
}

/** Returns the notifications of the connected voters, including this server, that are ready, sorted by id. */
function getReadyVoters({ id, state, settings, notifications, notification }: LocalServerView): Notification[] {
  return getVoterIds(settings.configuredMembership)
    .map((voterId) => (voterId === id ? notification : notifications.get(voterId)))
    .filter((voter): voter is Notification => voter?.peerState === 'looking' && !voter.repairing)
    .filter((voter) => hasSameOrigin(state, voter));
}

/** Returns the id of the voter that may create the bootstrap record now, if there is one. */
function selectBootstrapVoter(
  readyVoters: readonly Notification[],
  membership: QuorumMembership,
  lookingMs: number,
): number | undefined {
  const voterIds = getVoterIds(membership);
  const hasWaited = lookingMs >= ABSENT_VOTER_WAIT_MS;
  // A sole voter may have been wiped after its ensemble grew, in which case the other members are about to dial it.
  if (voterIds.length === 1 && hasAddresses(membership) && !hasWaited) return undefined;
  if (readyVoters.length === voterIds.length) return voterIds[0];
  // An absent voter might hold data. Only an operator can rule that out, by seeding a majority of the data directories.
  const seededIds = readyVoters.filter(({ isSeeded }) => isSeeded).map(({ leader }) => leader);
  return hasWaited && isQuorum(membership, (voterId) => seededIds.includes(voterId)) ? seededIds[0] : undefined;
}

/**
 * Returns the state with which this server moves to the ensemble of `peer`, or undefined if it must stay.
 *
 * Seeded voters that are partitioned may bootstrap two ensembles. A server without history loses nothing by switching,
 * so it joins an ensemble that has had a leader. If neither has had one it chooses the lower ensemble id, unless:
 *
 * - it has accepted an epoch. This ensures that at most one of the two gathers a quorum and elects a leader; or
 * - it would lose its vote, which would not help the other ensemble and might leave both without a quorum.
 */
export function trySwitchEnsemble(context: LocalServerView, peer: Notification): JoinState | undefined {
  const { state, history, needsSnapshot } = context;
  const { bootstrapRecord, origin, currentEpoch } = peer;
  // Restored data does not count as history if the other ensemble has the same origin.
  const sharedEpoch = state.origin && hasSameOrigin(state, peer) ? state.origin.epoch : 0;
  const mayHaveHistory = state.currentEpoch > 0 || history.last.epoch > sharedEpoch || needsSnapshot;
  if (!bootstrapRecord || !state.bootstrapRecord || mayHaveHistory) return undefined;
  const hasHadLeader = currentEpoch > 0;
  const canChoose =
    state.acceptedEpoch === 0 && (state.repairing || bootstrapRecord.incarnations.includes(state.incarnation));
  const isPreferred = canChoose && bootstrapRecord.ensembleId < state.bootstrapRecord.ensembleId;
  return hasHadLeader || isPreferred ? createJoinState(context, bootstrapRecord, origin) : undefined;
}

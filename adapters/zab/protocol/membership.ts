// Queries on a membership, including all quorum arithmetic.
import type { Member } from '../../../src/model/membership.ts';
import { compareZxids, type Zxid } from '../../../src/model/zxid.ts';
import type { QuorumMembership } from '../format/quorum-membership.ts';

/** The address of a standalone server that was started without `members`. */
export const NO_ADDRESS = '';

/** Returns the new members, if a reconfiguration is in progress, then the old. A server in both sets appears twice. */
export function getAllMembers({ members, next }: QuorumMembership): readonly Member[] {
  return next ? [...next, ...members] : members;
}

export function findMember(membership: QuorumMembership, id: number): Member | undefined {
  return getAllMembers(membership).find((member) => member.id === id);
}

export function hasAddresses({ members }: QuorumMembership): boolean {
  return members[0]?.address !== NO_ADDRESS;
}

export function getVoterIds(membership: QuorumMembership): number[] {
  return [...new Set(getAllMembers(membership).flatMap(({ id, role }) => (role === 'voter' ? [id] : [])))];
}

export function isVoter(membership: QuorumMembership, id: number): boolean {
  return getAllMembers(membership).some((member) => member.id === id && member.role === 'voter');
}

export function isSoleVoter(membership: QuorumMembership, id: number): boolean {
  return getVoterIds(membership).every((voterId) => voterId === id);
}

/** Whether more than half of the voters in `members` match `predicate`. It is not called for observers. */
export function isMajority(members: readonly Member[], predicate: (id: number) => boolean): boolean {
  let margin = 0;
  for (const { id, role } of members) if (role === 'voter') margin += predicate(id) ? 1 : -1;
  return margin > 0;
}

/** Whether a majority matches `predicate`: of both voter sets, during a reconfiguration. */
export function isQuorum({ members, next }: QuorumMembership, predicate: (id: number) => boolean): boolean {
  return isMajority(members, predicate) && (next === undefined || isMajority(next, predicate));
}

/** Returns the greatest zxid that a quorum has acknowledged, or undefined if no quorum has acknowledged any. */
export function getQuorumZxid(
  membership: QuorumMembership,
  getAckedZxid: (id: number) => Zxid | undefined,
): Zxid | undefined {
  let greatest: Zxid | undefined;
  for (const member of getAllMembers(membership)) {
    const candidate = getAckedZxid(member.id);
    if (!candidate || (greatest && compareZxids(candidate, greatest) <= 0)) continue;
    const hasAcked = (id: number): boolean => {
      const zxid = getAckedZxid(id);
      return zxid !== undefined && compareZxids(zxid, candidate) >= 0;
    };
    if (isQuorum(membership, hasAcked)) greatest = candidate;
  }
  return greatest;
}

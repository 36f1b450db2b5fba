import { BadArgumentsError } from '../model/error-base.ts';
import { BadVersionError } from '../model/errors.ts';
import {
  validateEnsemble,
  parseMemberId,
  parseMembers,
  type Member,
  type Membership,
  type MembersById,
} from '../model/membership.ts';
import { formatHex } from '../model/zxid.ts';
import { BIGINT_RULE, OBJECT_RULE, createPredicateRule } from '../util/option-rules.ts';
import { createOptionsValidator } from '../util/validate-options.ts';

/** The argument of {@link Replica.changeMembership}. */
export interface MembershipChange {
  /** Servers to add. An id that is already a member updates that member's address or role. */
  readonly add?: MembersById | undefined;
  /** The ids of servers to remove. */
  readonly remove?: readonly number[] | undefined;
  /** The expected membership version. The change fails with a `BadVersionError` if the current version differs. */
  readonly version?: bigint | undefined;
}

/** Throws a `BadArgumentsError` for a change that is not an object, or has an unknown or invalid field. */
export const validateMembershipChange = createOptionsValidator<MembershipChange>('changeMembership', {
  add: OBJECT_RULE,
  remove: createPredicateRule(Array.isArray, 'an array of ids, such as [1]'),
  version: BIGINT_RULE,
});

/** Returns the members that result from applying a change to `current`. Throws if they are not a valid ensemble. */
export function applyMembershipChange(
  current: Membership,
  { add = {}, remove = [], version }: MembershipChange,
): Member[] {
  if (version !== undefined && version !== current.version) {
    throw new BadVersionError(
      `The membership is at version ${formatHex(current.version)}, expected ${formatHex(version)}. Read it again, then retry.`,
    );
  }
  const added = parseMembers(add);
  const removed = remove.map((id) => parseMemberId('Each id in remove', id));
  if (added.length + removed.length === 0)
    throw new BadArgumentsError('A membership change must add or remove a server');
  for (const id of removed) {
    if (added.some((member) => member.id === id)) throw new BadArgumentsError(`Server ${id} is both added and removed`);
    if (!current.members.some((member) => member.id === id))
      throw new BadArgumentsError(`Server ${id} is not a member`);
  }
  const unchangedMembers = current.members.filter(
    ({ id }) => !removed.includes(id) && !added.some((member) => member.id === id),
  );
  return validateEnsemble([...unchangedMembers, ...added]);
}

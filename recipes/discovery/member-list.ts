import { findPartitionPoint } from '../../src/util/binary-search.ts';

/** The new member for a znode name, or undefined to remove that name. */
export type MemberChange<Member> = readonly [name: string, member: Member | undefined];

/** An immutable list of members sorted by znode name, and its difference from the previous version. */
export interface MemberList<Member> {
  readonly names: readonly string[];
  /** Parallel to `names`. */
  readonly members: readonly Member[];
  readonly added: readonly string[];
  readonly removed: readonly (readonly [name: string, member: Member])[];
}

export const EMPTY_MEMBER_LIST: MemberList<never> = { names: [], members: [], added: [], removed: [] };

/** Merges `changes`, whose names must be unique, into a copy of `previous`. */
export function applyMemberChanges<Member>(
  previous: MemberList<Member>,
  changes: readonly MemberChange<Member>[],
): MemberList<Member> {
  const names: string[] = [];
  const members: Member[] = [];
  const added: string[] = [];
  const removed: [string, Member][] = [];
  let readIndex = 0;
  const copyUnchanged = (endIndex: number): void => {
    for (; readIndex < endIndex; readIndex++) {
      names.push(previous.names[readIndex] as string);
      members.push(previous.members[readIndex] as Member);
    }
  };
  for (const [name, member] of changes.toSorted(([a], [b]) => (a < b ? -1 : 1))) {
    copyUnchanged(findPartitionPoint(previous.names, (other) => other < name));
    const oldMember = previous.names[readIndex] === name ? previous.members[readIndex++] : undefined;
    if (member !== undefined) {
      names.push(name);
      members.push(member);
      if (oldMember === undefined) added.push(name);
    } else if (oldMember !== undefined) removed.push([name, oldMember]);
  }
  copyUnchanged(previous.names.length);
  return { names, members, added, removed };
}

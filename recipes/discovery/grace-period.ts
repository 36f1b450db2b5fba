import type { Cancel, Clock } from 'quorate';
import { map, Observable, type OperatorFunction } from 'rxjs';
import { applyMemberChanges, EMPTY_MEMBER_LIST, type MemberList } from './member-list.ts';

/** The members that subscribers see. */
export interface VisibleMembers<Member> {
  readonly members: readonly Member[];
  /** Whether `members` includes members whose znodes have been deleted. */
  readonly isInGracePeriod: boolean;
}

/**
 * Creates an operator that masks a mass session expiry. If more than half of the members are removed within `graceMs`, it
 * keeps listing them until they return or are replaced, for at most `graceMs`.
 */
export function applyGracePeriod<Member>(
  clock: Clock,
  graceMs: number,
): OperatorFunction<MemberList<Member>, VisibleMembers<Member>> {
  if (graceMs === 0) return map(({ members }) => ({ members, isInGracePeriod: false }));
  return (source) =>
    new Observable((subscriber) => {
      const recentRemovals = new Map<string, { readonly member: Member; readonly removedAtMs: number }>();
      let currentList: MemberList<Member> = EMPTY_MEMBER_LIST;
      // Defined exactly during a grace period.
      let cancelGraceTimer: Cancel | undefined;
      const endGracePeriod = (): void => {
        cancelGraceTimer?.();
        cancelGraceTimer = undefined;
        recentRemovals.clear();
        subscriber.next({ members: currentList.members, isInGracePeriod: false });
      };
      const handleList = (list: MemberList<Member>): void => {
        const nowMs = clock.monotonicMs();
        if (!cancelGraceTimer) {
          for (const [name, { removedAtMs }] of recentRemovals) {
            if (removedAtMs + graceMs <= nowMs) recentRemovals.delete(name);
          }
        }
        for (const [name, member] of list.removed) recentRemovals.set(name, { member, removedAtMs: nowMs });
        // Each new member replaces one removed member. Otherwise a rolling deployment would look like an outage.
        const newNames = list.added.filter((name) => !recentRemovals.delete(name));
        for (const name of [...recentRemovals.keys()].slice(0, newNames.length)) recentRemovals.delete(name);
        currentList = list;
        if (recentRemovals.size === 0) return endGracePeriod();
        if (recentRemovals.size > list.members.length) cancelGraceTimer ??= clock.after(graceMs, endGracePeriod);
        if (!cancelGraceTimer) return subscriber.next({ members: list.members, isInGracePeriod: false });
        const retainedMembers = [...recentRemovals].map(([name, { member }]) => [name, member] as const);
        subscriber.next({ members: applyMemberChanges(list, retainedMembers).members, isInGracePeriod: true });
      };
      subscriber.add(() => cancelGraceTimer?.());
      return source.subscribe({
        next: handleList,
        error: (error) => subscriber.error(error),
        complete: () => subscriber.complete(),
      });
    });
}

import type { Map as PersistentMap } from 'immutable';
import type { StringMapDraft } from '../collections/persistent-string-map.ts';
import { StringSet } from '../collections/string-set.ts';
import type { SessionId } from '../model/stat.ts';
import type { ChangeType } from '../model/watch.ts';
import type { CommitStamp } from '../model/zxid.ts';
import type { Effect } from './command.ts';
import type { SessionRecord, Tree } from './tree.ts';
import { getNodeFootprint, isExpiryCandidate, isNearVersionWrap, type Znode } from './znode.ts';

export const RESERVED_RATIO = 1 / 16;

type UndoRecord = readonly [path: string, before: Znode | undefined, after: Znode | undefined];

/**
 * A mutable draft of the next tree. It shares all unchanged structure with the original tree, never modifies that tree,
 * and copies each collection node at most once.
 */
export class TreeTransaction {
  readonly nodes: StringMapDraft<Znode>;
  readonly sessions: PersistentMap<SessionId, SessionRecord>;
  readonly lastRenewals: PersistentMap<SessionId, CommitStamp>;
  readonly ephemerals: PersistentMap<SessionId, StringSet>;
  readonly effects: Effect[] = [];
  stamp: CommitStamp;
  lastSessionId: SessionId;
  maxBytes: number;
  /** From the request that is being applied. */
  skipsAnyVersion = false;
  #bytes: number;
  #nearVersionWrapCount: number;
  #expiryCandidates: StringSet;
  #undoLog: UndoRecord[] | undefined;
  /** The number of znodes with data that the current multi has deleted, and may therefore recreate as a move. */
  #moveCredits = 0;

  constructor(tree: Tree) {
    this.nodes = tree.nodes.edit();
    this.sessions = tree.sessions.asMutable();
    this.lastRenewals = tree.lastRenewals.asMutable();
    this.ephemerals = tree.ephemerals.asMutable();
    this.stamp = tree.stamp;
    this.lastSessionId = tree.lastSessionId;
    this.maxBytes = tree.maxBytes;
    this.#bytes = tree.bytes;
    this.#nearVersionWrapCount = tree.nearVersionWrapCount;
    this.#expiryCandidates = tree.expiryCandidates;
  }

  /**
   * Whether the size limit allows replacing `before` with `after`. A change that does not grow the tree is always
   * allowed. The last `RESERVED_RATIO` of the limit is reserved for empty znodes and for moves (a delete and a create
   * in one multi), so that locks still work and queues still drain in a full tree.
   */
  isWithinQuota(path: string, before: Znode | undefined, after: Znode): boolean {
    const growthBytes = getNodeFootprint(path, after) - getNodeFootprint(path, before);
    const freeRatio = 1 - (this.#bytes + growthBytes) / this.maxBytes;
    if (growthBytes <= 0 || freeRatio >= RESERVED_RATIO) return true;
    const addsData = (after.data?.length ?? 0) > (before?.data?.length ?? 0);
    // A move can also add data, so moves may use only half of the reserve.
    return addsData ? freeRatio >= RESERVED_RATIO / 2 && this.#takeMoveCredit() : freeRatio >= 0;
  }

  /** Adds, updates or deletes a znode, and updates the derived state. All changes to znodes go through it. */
  replaceNode(path: string, before: Znode | undefined, after: Znode | undefined): void {
    this.#undoLog?.push([path, before, after]);
    if (this.#undoLog && after === undefined && before?.data) this.#moveCredits++;
    if (after === undefined) this.nodes.delete(path);
    else this.nodes.set(path, after);
    this.updateDerivedState(path, before, after);
  }

  /** Updates only the derived state, for a caller that builds the znode map separately. */
  updateDerivedState(path: string, before: Znode | undefined, after: Znode | undefined): void {
    this.#bytes += getNodeFootprint(path, after) - getNodeFootprint(path, before);
    if (isNearVersionWrap(after)) this.#nearVersionWrapCount++;
    if (isNearVersionWrap(before)) this.#nearVersionWrapCount--;

    const owner = (before ?? after)?.owner ?? null;
    if (owner !== null && (before === undefined || after === undefined)) {
      const ownedPaths = this.ephemerals.get(owner);
      const updated = after === undefined ? ownedPaths?.delete(path) : (ownedPaths ?? StringSet.EMPTY).add(path);
      if (updated === undefined || updated.size === 0) this.ephemerals.delete(owner);
      else this.ephemerals.set(owner, updated);
    }

    const isCandidate = isExpiryCandidate(after);
    if (isCandidate !== isExpiryCandidate(before)) {
      this.#expiryCandidates = isCandidate ? this.#expiryCandidates.add(path) : this.#expiryCandidates.delete(path);
    }
  }

  #takeMoveCredit(): boolean {
    if (this.#moveCredits === 0) return false;
    this.#moveCredits--;
    return true;
  }

  emitChange(type: ChangeType, path: string, node: Znode): void {
    this.effects.push({ kind: 'change', type, path, stamp: this.stamp, acl: node.acl });
  }

  /** Runs `operation`, and rolls back its znode changes and effects unless `isSuccess` returns true for its result. */
  runAtomically<T>(operation: () => T, isSuccess: (result: T) => boolean): T {
    const effectCount = this.effects.length;
    const undoLog: UndoRecord[] = (this.#undoLog = []);
    const result = operation();
    this.#undoLog = undefined;
    this.#moveCredits = 0;
    if (!isSuccess(result)) {
      for (const [path, before, after] of undoLog.reverse()) this.replaceNode(path, after, before);
      this.effects.length = effectCount;
    }
    return result;
  }

  /** Returns the new tree. The transaction must not be used afterwards. */
  commit(): Tree {
    return {
      stamp: this.stamp,
      nodes: this.nodes.finish(),
      sessions: this.sessions.asImmutable(),
      lastRenewals: this.lastRenewals.asImmutable(),
      lastSessionId: this.lastSessionId,
      maxBytes: this.maxBytes,
      bytes: this.#bytes,
      ephemerals: this.ephemerals.asImmutable(),
      expiryCandidates: this.#expiryCandidates,
      nearVersionWrapCount: this.#nearVersionWrapCount,
    };
  }
}

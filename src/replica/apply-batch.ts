// Pure functions from what an adapter delivers to the next tree. A replica applies the same actions through its
// CommitProcessor, which also routes their results to connections.
import type { Membership } from '../model/membership.ts';
import { CONFIG_PATH } from '../model/path.ts';
import { CommitStamp, compareZxids, INITIAL_STAMP, splitZxid } from '../model/zxid.ts';
import { formatMembership } from '../protocol/server-lines.ts';
import type { Batch } from '../replication/adapter.ts';
import { apply } from '../tree/apply.ts';
import type { Command, StampedAction } from '../tree/command.ts';
import type { Tree } from '../tree/tree.ts';
import { readEntry } from './log-entry.ts';

/** Returns the tree after `batch`. Throws a `MalformedDataError` if an entry cannot be decoded. */
export function applyBatch(tree: Tree, batch: Batch): Tree {
  const actions: StampedAction[] = [];
  decodeBatch(tree, batch, (stamp, action) => actions.push({ stamp, action }));
  return apply(tree, actions).tree;
}

/** Returns the tree after a `LogSink.onMembership` call with these arguments. */
export function applyMembership(tree: Tree, membership: Membership, timeMs: number): Tree {
  const action = createMembershipAction(tree, membership, timeMs);
  return action === undefined ? tree : apply(tree, [action]).tree;
}

/** Calls `onCommand` with each command of a batch, in order. `endsSessions` first expires every session of `tree`. */
export function decodeBatch(
  tree: Tree,
  { firstZxid, timeMs, entries, endsSessions }: Batch,
  onCommand: (stamp: CommitStamp, command: Command) => void,
): void {
  const { epoch, counter: firstCounter } = splitZxid(firstZxid);
  if (endsSessions === true) {
    const stamp = new CommitStamp(epoch, firstCounter, timeMs);
    tree.lastRenewals.forEach((lastRenewal, session) => onCommand(stamp, { kind: 'expire', session, lastRenewal }));
  }
  let counter = firstCounter;
  for (const entry of entries) onCommand(new CommitStamp(epoch, counter++, timeMs), readEntry(entry));
}

/**
 * Creates the action that writes `membership` to the config znode. Returns undefined if `tree` has already applied it,
 * as when an adapter repeats the membership after a snapshot.
 */
export function createMembershipAction(tree: Tree, membership: Membership, timeMs: number): StampedAction | undefined {
  const version = splitZxid(membership.version);
  const isNewer = compareZxids(version, tree.stamp) > 0;
  // Version 0, the initial membership, is never newer. Comparing the data would not work: a client may have set it.
  if (!isNewer && !(membership.version === 0n && isConfigUnmodified(tree))) return undefined;
  const stamp = isNewer ? new CommitStamp(version.epoch, version.counter, timeMs) : tree.stamp;
  return { stamp, action: { kind: 'setConfig', data: Buffer.from(formatMembership(membership)).toString('latin1') } };
}

/** Whether the config znode has not been written since the tree was created or restored. */
function isConfigUnmodified(tree: Tree): boolean {
  const config = tree.nodes.get(CONFIG_PATH);
  return config?.data === '' && compareZxids(config.modified, INITIAL_STAMP) === 0;
}

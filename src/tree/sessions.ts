import { createErrorResult, DONE, type ErrorResult } from '../model/result.ts';
import type { SessionId } from '../model/stat.ts';
import { compareZxids, type Zxid } from '../model/zxid.ts';
import type { ActionResult, AttachCommand, Caller, RequestCommand } from './command.ts';
import type { TreeTransaction } from './tree-transaction.ts';
import type { SessionRecord, Tree } from './tree.ts';
import { forceDeleteNodes } from './writes.ts';
import { immer, type Mutable } from './znode.ts';

const MIN_SESSION_LIMIT = 10_000;
const TREE_BYTES_PER_SESSION = 4096;

/**
 * Returns the maximum number of open sessions. They are not counted in `bytes`, so a full tree can still be emptied.
 */
export function getSessionLimit(maxTreeBytes: number): number {
  return Math.max(MIN_SESSION_LIMIT, Math.floor(maxTreeBytes / TREE_BYTES_PER_SESSION));
}

const IDS_PER_MILLISECOND = 1024;

/** Returns a log time by which the first session of `tree` had been opened, or Infinity if none ever was. */
export function getFirstSessionTimeBoundMs({ sessions, lastSessionId }: Tree): number {
  return lastSessionId === 0 ? Infinity : Math.floor((sessions.keySeq().min() ?? lastSessionId) / IDS_PER_MILLISECOND);
}

export function attachSession(transaction: TreeTransaction, command: AttachCommand): ActionResult {
  const session = command.session === 0 ? openSession(transaction, command) : resumeSession(transaction, command);
  if ('kind' in session) return session;
  transaction.sessions.set(session.id, session);
  transaction.lastRenewals.set(session.id, transaction.stamp);
  return { kind: 'attached', session };
}

function openSession(
  transaction: TreeTransaction,
  { timeoutMs, passwordHash, identities }: AttachCommand,
): SessionRecord | ErrorResult {
  if (transaction.sessions.size >= getSessionLimit(transaction.maxBytes)) return createErrorResult('QUOTA_EXCEEDED');
  // Deriving ids from the timestamp prevents their reuse after a log is recreated from scratch.
  transaction.lastSessionId = Math.max(transaction.lastSessionId + 1, transaction.stamp.timeMs * IDS_PER_MILLISECOND);
  return { id: transaction.lastSessionId, timeoutMs, passwordHash, connectionEpoch: 0, identities };
}

function resumeSession(transaction: TreeTransaction, command: AttachCommand): SessionRecord | ErrorResult {
  const session = transaction.sessions.get(command.session);
  if (session?.passwordHash !== command.passwordHash) return createErrorResult('SESSION_EXPIRED');
  return immer.produce(session, (draft: Mutable<SessionRecord>) => {
    // Never shorten the timeout: a client that misses the reply still trusts its locks for the previous timeout.
    draft.timeoutMs = Math.max(session.timeoutMs, command.timeoutMs);
    draft.connectionEpoch += 1;
    draft.identities = command.identities;
  });
}

/** Renews the sender's session and returns the caller, or returns an error if the session has expired or moved. */
export function validateSession(transaction: TreeTransaction, command: RequestCommand): Caller | ErrorResult {
  const session = transaction.sessions.get(command.session);
  if (session === undefined) return createErrorResult('SESSION_EXPIRED');
  if (session.connectionEpoch !== command.connectionEpoch) return createErrorResult('SESSION_MOVED');
  transaction.lastRenewals.set(command.session, transaction.stamp);
  if (command.identities.length === 0) return session;
  return { id: session.id, identities: session.identities.concat(command.identities) };
}

export function renewSessions(transaction: TreeTransaction, sessions: readonly SessionId[]): void {
  for (const id of sessions) if (transaction.sessions.has(id)) transaction.lastRenewals.set(id, transaction.stamp);
}

export function expireSession(transaction: TreeTransaction, id: SessionId, expectedRenewal: Zxid): ActionResult {
  const lastRenewal = transaction.lastRenewals.get(id);
  if (lastRenewal === undefined) return createErrorResult('SESSION_EXPIRED');
  if (compareZxids(lastRenewal, expectedRenewal) > 0) return createErrorResult('BAD_VERSION');
  return closeSession(transaction, id);
}

export function closeSession(transaction: TreeTransaction, id: SessionId): ActionResult {
  const ownedPaths = transaction.ephemerals.get(id)?.toSortedArray() ?? [];
  // Deleting the whole set first avoids removing each path from it individually.
  transaction.ephemerals.delete(id);
  forceDeleteNodes(transaction, ownedPaths);
  transaction.sessions.delete(id);
  transaction.lastRenewals.delete(id);
  return DONE;
}

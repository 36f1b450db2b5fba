import type { SessionId } from '../model/stat.ts';
import type { CommitStamp } from '../model/zxid.ts';
import { isExpired } from '../tree/znode.ts';
import { splitIntoChunks } from '../util/chunks.ts';
import type { CommitProcessor } from './commit-processor.ts';
import type { ReplicaSettings } from './options.ts';

interface SessionDeadline {
  readonly lastRenewal: CommitStamp;
  readonly deadlineMs: number;
}

// 100 paths of the maximum length fit in one log entry.
const PATHS_PER_COMMAND = 100;
// Limits each tick's scan, so that a million TTL znodes neither block requests nor flood the log.
const CANDIDATES_PER_TICK = 5000;
// When many sessions time out together, deleting their ephemerals must not delay the renewals of other sessions.
const MAX_PENDING_EPHEMERAL_DELETES = 20_000;
const EXPIRY_PROPOSED = Infinity;

/**
 * Proposes the leader's commands: session expiry, and deletion of expired container and TTL znodes.
 * Each leadership term has a new instance, so every session starts with a full timeout.
 */
export class LeaderTasks {
  readonly #processor: CommitProcessor;
  readonly #settings: ReplicaSettings;
  readonly #sessionDeadlines = new Map<SessionId, SessionDeadline>();
  #nextScanMs: number;
  /** The remaining expiry candidates of the scan in progress. */
  #candidateScan: Iterator<string> | undefined;

  constructor(processor: CommitProcessor, settings: ReplicaSettings, nowMs: number) {
    this.#processor = processor;
    this.#settings = settings;
    this.#nextScanMs = nowMs + settings.containerCheckIntervalMs;
  }

  tick(nowMs: number, wallMs: number): void {
    this.#expireIdleSessions(nowMs);
    if (this.#candidateScan === undefined && nowMs >= this.#nextScanMs) {
      this.#nextScanMs = nowMs + this.#settings.containerCheckIntervalMs;
      this.#candidateScan = this.#processor.tree.expiryCandidates[Symbol.iterator]();
    }
    for (const paths of splitIntoChunks(this.#scanExpiredNodes(wallMs), PATHS_PER_COMMAND))
      this.#processor.propose({ kind: 'deleteExpired', paths });
  }

  /** Returns paths that are probably expired. The log's timestamp decides, so clock skew deletes nothing early. */
  #scanExpiredNodes(wallMs: number): string[] {
    const { nodes, stamp } = this.#processor.tree;
    const timeMs = Math.max(wallMs, stamp.timeMs);
    const expiredPaths: string[] = [];
    for (
      let scannedCount = 0;
      this.#candidateScan !== undefined && scannedCount < CANDIDATES_PER_TICK;
      scannedCount++
    ) {
      const next = this.#candidateScan.next();
      if (next.done === true) this.#candidateScan = undefined;
      else if (isExpired(nodes.get(next.value), timeMs)) expiredPaths.push(next.value);
    }
    return expiredPaths;
  }

  #expireIdleSessions(nowMs: number): void {
    const { sessions, lastRenewals, ephemerals } = this.#processor.tree;
    const countEphemerals = (session: SessionId): number => ephemerals.get(session)?.size ?? 0;
    const timedOutSessions: [SessionId, CommitStamp][] = [];
    let pendingDeleteCount = 0;
    lastRenewals.forEach((lastRenewal, session) => {
      const deadline = this.#sessionDeadlines.get(session);
      if (deadline?.lastRenewal !== lastRenewal) {
        this.#sessionDeadlines.set(session, {
          lastRenewal,
          deadlineMs: nowMs + (sessions.get(session)?.timeoutMs ?? 0),
        });
      } else if (deadline.deadlineMs === EXPIRY_PROPOSED) pendingDeleteCount += countEphemerals(session);
      else if (nowMs >= deadline.deadlineMs) timedOutSessions.push([session, lastRenewal]);
    });
    // Sessions with the fewest ephemerals go first, so that a lock handover does not wait for a bulk deletion.
    for (const [session, lastRenewal] of timedOutSessions.sort(([a], [b]) => countEphemerals(a) - countEphemerals(b))) {
      if (pendingDeleteCount >= MAX_PENDING_EPHEMERAL_DELETES) break;
      pendingDeleteCount += countEphemerals(session);
      this.#sessionDeadlines.set(session, { lastRenewal, deadlineMs: EXPIRY_PROPOSED });
      this.#processor.propose({ kind: 'expire', session, lastRenewal });
    }
    if (this.#sessionDeadlines.size === sessions.size) return;
    for (const session of this.#sessionDeadlines.keys())
      if (!sessions.has(session)) this.#sessionDeadlines.delete(session);
  }
}

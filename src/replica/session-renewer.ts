import type { SessionId } from '../model/stat.ts';
import { formatHex, type CommitStamp } from '../model/zxid.ts';
import { splitIntoChunks } from '../util/chunks.ts';
import type { CommitProcessor } from './commit-processor.ts';
import type { LocalConnection } from './local-connection.ts';

interface RenewalState {
  /** The last committed renewal. `committedAtMs` is when this replica first observed it. */
  lastCommitted: CommitStamp | undefined;
  committedAtMs: number;
  proposedAtMs: number;
  /** When the oldest uncommitted renewal was proposed, or Infinity if there is none. */
  pendingSinceMs: number;
}

const SESSIONS_PER_HEARTBEAT = 10_000;

function formatStalledRenewalReason(id: SessionId, elapsedMs: number, timeoutMs: number): string {
  const [elapsed, timeout] = [elapsedMs, timeoutMs].map((durationMs) => Math.round(durationMs).toLocaleString('en-US'));
  return `No renewal of session ${formatHex(BigInt(id))} committed for ${elapsed} ms (session timeout ${timeout} ms)`;
}

/**
 * Proposes renewals for the sessions that are active on this replica, and closes a connection whose renewals stop
 * committing. Otherwise a partitioned replica would keep serving pings and reads for an expired session.
 */
export class SessionRenewer {
  readonly #processor: CommitProcessor;
  readonly #renewalStates = new WeakMap<LocalConnection, RenewalState>();

  constructor(processor: CommitProcessor) {
    this.#processor = processor;
  }

  /** `tickMs` is the interval until the next call. */
  tick(nowMs: number, tickMs: number): void {
    const { connectionsBySession, pendingRenewals, tree } = this.#processor;
    const activeSessions = [...pendingRenewals];
    pendingRenewals.clear();
    for (const [id, connection] of connectionsBySession) {
      const timeoutMs = connection.session?.timeoutMs ?? 0;
      const state = this.#updateRenewalState(connection, tree.lastRenewals.get(id), nowMs);
      // The second condition exempts a client that was idle, and whose renewal has not had time to commit.
      if (
        nowMs + 2 * tickMs - state.committedAtMs >= (2 * timeoutMs) / 3 &&
        nowMs - state.pendingSinceMs >= timeoutMs / 6
      ) {
        connection.drop(formatStalledRenewalReason(id, nowMs - state.committedAtMs, timeoutMs));
      } else if (connection.hasRecentActivity && nowMs - state.proposedAtMs >= timeoutMs / 10) {
        connection.hasRecentActivity = false;
        state.proposedAtMs = nowMs;
        state.pendingSinceMs = Math.min(state.pendingSinceMs, nowMs);
        activeSessions.push(id);
      }
    }
    for (const sessions of splitIntoChunks(activeSessions, SESSIONS_PER_HEARTBEAT))
      this.#processor.propose({ kind: 'heartbeat', sessions });
  }

  #updateRenewalState(connection: LocalConnection, lastRenewal: CommitStamp | undefined, nowMs: number): RenewalState {
    let state = this.#renewalStates.get(connection);
    if (state === undefined) {
      state = { lastCommitted: lastRenewal, committedAtMs: nowMs, proposedAtMs: -Infinity, pendingSinceMs: Infinity };
      this.#renewalStates.set(connection, state);
    } else if (state.lastCommitted !== lastRenewal) {
      state.lastCommitted = lastRenewal;
      state.committedAtMs = nowMs;
      state.pendingSinceMs = Infinity;
    }
    return state;
  }
}

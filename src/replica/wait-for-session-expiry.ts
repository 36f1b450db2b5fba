import type { Replica } from './replica.ts';

const POLL_INTERVAL_MS = 50;

/**
 * While `replica` is the leader, waits until each overdue session that owns ephemerals has expired or been renewed.
 *
 * A new leader gives every session a full timeout. If all replicas run in short-lived processes, none leads for that
 * long, and the lock of a crashed process would never be released. The log's time only selects the sessions to wait
 * for; it never expires one.
 */
export async function waitForSessionExpiry(replica: Replica): Promise<void> {
  const { clock } = replica.runtime;
  const { sessions, lastRenewals, ephemerals, stamp } = replica.tree;
  const overdueSessions: number[] = [];
  lastRenewals.forEach(({ timeMs }, id) => {
    const isOverdue = stamp.timeMs - timeMs > (sessions.get(id)?.timeoutMs ?? 0);
    if (isOverdue && (ephemerals.get(id)?.size ?? 0) > 0) overdueSessions.push(id);
  });
  const isUnrenewed = (id: number): boolean => replica.tree.lastRenewals.get(id) === lastRenewals.get(id);
  // The wait is zero unless the log sets `maxSessionTimeoutMs`, which bounds it.
  const deadlineMs = clock.monotonicMs() + 2 * replica.recoveryDelayMs;
  while (replica.status === 'leading' && clock.monotonicMs() < deadlineMs && overdueSessions.some(isUnrenewed)) {
    await new Promise<void>((resolve) => clock.after(POLL_INTERVAL_MS, resolve));
  }
}

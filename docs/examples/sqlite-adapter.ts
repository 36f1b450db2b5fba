// A ReplicationAdapter on one SQLite file, for the processes of one machine.
// SQLite serialises write transactions, which gives the log its total order.
import { DatabaseSync, type SQLInputValue } from 'node:sqlite';
import type { Cancel, LogStatus, ReplicationAdapter, Snapshot } from 'quorate';

const INITIAL_ZXID = 2 ** 32; // Epoch 1, counter 0.
const SCHEMA = `
  PRAGMA busy_timeout = 5000;
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = FULL;
  CREATE TABLE IF NOT EXISTS log_v1 (zxid INTEGER PRIMARY KEY, timeMs INTEGER, bytes BLOB);
  CREATE TABLE IF NOT EXISTS snapshot_v1 (position INTEGER PRIMARY KEY, zxid INTEGER, bytes BLOB);
  CREATE TABLE IF NOT EXISTS lease_v1 (id INTEGER PRIMARY KEY, owner TEXT, untilMs INTEGER);`;

type Row = { zxid: number; timeMs: number; bytes: Uint8Array };
type Lease = { owner: string; untilMs: number };

/** Every process that opens `file` shares one tree. Each polls for new entries every `pollMs`. */
export function sqlite(
  file: string,
  { pollMs = 20, leaseMs = 2000, snapshotAfterBytes = 8 * 2 ** 20 } = {},
): ReplicationAdapter {
  return {
    async open(sink, { clock, random }) {
      const db = new DatabaseSync(file);
      const replicaId = random.bytes(16).toString('hex');
      let deliveredZxid = 0;
      let pendingEntries: Uint8Array[] = [];
      let pendingSnapshot: Snapshot | undefined;
      let status: LogStatus | undefined;
      let cancelPoll: Cancel | undefined;

      const selectRows = <T = Row>(sql: string, ...values: SQLInputValue[]) => db.prepare(sql).all(...values) as T[];
      const getSnapshotZxid = () => selectRows('SELECT zxid FROM snapshot_v1 LIMIT 1')[0]?.zxid ?? 0;

      // If `run` throws, `closeLog` closes the database, which rolls the transaction back.
      function runTransaction<T>(mode: 'DEFERRED' | 'IMMEDIATE', run: () => T): T {
        db.exec(`BEGIN ${mode}`);
        const result = run();
        db.exec('COMMIT');
        return result;
      }

      function insertEntries(entries: Uint8Array[]): void {
        const [last] = selectRows('SELECT zxid FROM log_v1 ORDER BY zxid DESC LIMIT 1');
        let zxid = last?.zxid ?? Math.max(getSnapshotZxid(), INITIAL_ZXID);
        const insert = db.prepare('INSERT INTO log_v1 VALUES (?, ?, ?)');
        for (const entry of entries) insert.run(++zxid, clock.wallMs(), entry);
      }

      function compactLog({ zxid, chunks }: Snapshot): void {
        if (zxid <= getSnapshotZxid()) return;
        db.exec('DELETE FROM snapshot_v1');
        const insert = db.prepare('INSERT INTO snapshot_v1 (zxid, bytes) VALUES (?, ?)');
        for (const chunk of chunks) insert.run(zxid, chunk);
        db.prepare('DELETE FROM log_v1 WHERE zxid <= ?').run(zxid);
      }

      // Two leaders are redundant but safe, so the lease needs neither a lock nor synchronised clocks.
      function tryAcquireLease(): boolean {
        const [lease] = selectRows<Lease>('SELECT * FROM lease_v1');
        const isOwner = lease?.owner === replicaId;
        if ((lease?.untilMs ?? 0) - clock.wallMs() > (isOwner ? leaseMs / 2 : 0)) return isOwner;
        db.prepare('REPLACE INTO lease_v1 VALUES (1, ?, ?)').run(replicaId, clock.wallMs() + leaseMs);
        return true;
      }

      function syncWithDatabase(): void {
        // One transaction, so that the entries commit together and in order, or not at all.
        if (pendingEntries.length > 0) runTransaction('IMMEDIATE', () => insertEntries(pendingEntries.splice(0)));
        const snapshot = pendingSnapshot;
        pendingSnapshot = undefined;
        if (snapshot) runTransaction('IMMEDIATE', () => compactLog(snapshot));
        // One transaction, so that no other process compacts between the two queries.
        const { chunks, entries } = runTransaction('DEFERRED', () => ({
          chunks: selectRows('SELECT * FROM snapshot_v1 WHERE zxid > ? ORDER BY position', deliveredZxid),
          entries: selectRows('SELECT * FROM log_v1 WHERE zxid > ? ORDER BY zxid', deliveredZxid),
        }));
        if (chunks[0]) {
          const loader = sink.onSnapshot(BigInt((deliveredZxid = chunks[0].zxid)));
          for (const { bytes } of chunks) loader.write(bytes);
          loader.finish();
        }
        for (const { zxid, timeMs, bytes } of entries) {
          if (!db.isOpen) return;
          sink.onBatch({ firstZxid: BigInt((deliveredZxid = zxid)), timeMs, entries: [bytes] });
        }
        if (!db.isOpen) return;
        const nextStatus = tryAcquireLease() ? 'leading' : 'following';
        if (nextStatus !== status) sink.onStatus((status = nextStatus));
      }

      // The sink is called only from this timer, and so never from inside a method of the log.
      function schedulePoll(delayMs: number): void {
        cancelPoll?.();
        if (!db.isOpen) return;
        cancelPoll = clock.after(delayMs, () => {
          schedulePoll(pollMs);
          try {
            syncWithDatabase();
          } catch (error) {
            closeLog(); // Continuing after a failed write would leave a gap in the log.
            sink.onFailure(error as Error);
          }
        });
      }

      function closeLog(): void {
        cancelPoll?.();
        if (db.isOpen) db.close();
      }

      try {
        db.exec(SCHEMA);
      } catch (error) {
        closeLog();
        throw error;
      }
      schedulePoll(0);
      return {
        snapshotAfterBytes,
        append(entries) {
          if (status === undefined) return; // Entries appended while the log is unavailable are dropped.
          if (pendingEntries.length === 0) schedulePoll(0);
          pendingEntries = pendingEntries.concat(entries);
        },
        saveSnapshot: (snapshot) => void (pendingSnapshot = snapshot),
        close: async () => closeLog(),
      };
    },
  };
}

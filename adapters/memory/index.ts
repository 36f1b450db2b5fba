/**
 * Replication within one process.
 *
 * @module quorate/adapters/memory
 */
import type { ReplicationAdapter } from '../../src/replication/adapter.ts';
import { MemoryLog } from './memory-log.ts';

/**
 * Creates an in-memory log, for tests and single-process programs. Clients and replicas of the same adapter instance
 * share one tree, which lives as long as the instance. Each call of `memory()`, and each process, has a separate tree,
 * so a lock excludes only clients of the same instance.
 */
export function memory(): ReplicationAdapter {
  const log = new MemoryLog();
  return { open: (sink, { clock }) => Promise.resolve().then(() => log.addSink(sink, clock)) };
}

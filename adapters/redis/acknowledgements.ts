import { NetworkError } from '../../src/model/error-base.ts';
import type { ConnectionScope } from './connection-scope.ts';
import { REMOVE_REPLICA_HINT } from './failover.ts';
import type { RedisSettings } from './options.ts';
import type { Connection } from './redis-client.ts';

/**
 * Waits until `requiredAcks` Redis replicas have this connection's earlier writes and, if `confirmsSync`, until they and
 * the primary have synced them. It sends its commands synchronously, so they are pipelined behind the write.
 */
export async function waitForAcknowledgements(
  scope: ConnectionScope,
  connection: Connection,
  settings: RedisSettings,
  requiredAcks: number,
  confirmsSync: boolean,
): Promise<void> {
  const waitForReplication = async (): Promise<void> => {
    const timeoutMs = Math.floor(settings.commandTimeoutMs / 2);
    const ackCount = await scope.sendCommand(() => connection.wait(requiredAcks, timeoutMs));
    if (ackCount >= requiredAcks) return;
    const hint = requiredAcks > settings.replicas ? `. ${REMOVE_REPLICA_HINT}` : '';
    throw new NetworkError(
      `Only ${ackCount} of ${requiredAcks} Redis replicas acknowledged a write within ${timeoutMs} ms${hint}`,
    );
  };
  const waitForSync = async (): Promise<void> => {
    // With `appendfsync everysec` a sync takes just over a second, and a replica's report of it up to another.
    const timeoutMs = Math.floor((settings.commandTimeoutMs * 3) / 4);
    const reply = await scope.sendCommand(() => connection.call('WAITAOF', 1, requiredAcks, timeoutMs));
    const [primaryCount, replicaCount] = reply as [number, number];
    if (primaryCount === 1 && replicaCount >= requiredAcks) return;
    const subject =
      primaryCount === 1 ? `Only ${replicaCount} of ${requiredAcks} Redis replicas synced` : 'Redis did not sync';
    throw new NetworkError(
      `${subject} a write to disk within ${timeoutMs} ms. Each server needs appendonly yes, appendfsync always and a ` +
        'completed first AOF rewrite',
    );
  };
  // WAIT goes first. A replica answers the first request before it syncs, and WAITAOF alone would then wait a second
  // for its periodic report.
  await Promise.all([requiredAcks > 0 ? waitForReplication() : undefined, confirmsSync ? waitForSync() : undefined]);
}

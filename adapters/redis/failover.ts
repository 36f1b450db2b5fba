// A primary's INFO lists only its connected replicas. A partitioned replica is the one that could be promoted without the
// latest writes, so the adapter also queries whichever system performs the failover.
import type { ConnectionScope } from './connection-scope.ts';
import { createSentinelConnector, type Connection, type RedisClient } from './redis-client.ts';

/** Appended to errors about a replica that Sentinel or Cluster still counts. */
export const REMOVE_REPLICA_HINT = 'If a replica was decommissioned, remove it with SENTINEL RESET or CLUSTER FORGET';

export function canFailOver(client: RedisClient): boolean {
  return client.isCluster === true || Array.isArray(client.options.sentinels);
}

/** Counts the primary's replicas according to the sentinel that `attemptIndex` selects. Returns 0 without Sentinel. */
export async function countSentinelReplicas(
  scope: ConnectionScope,
  client: RedisClient,
  attemptIndex: number,
): Promise<number> {
  const createConnection = createSentinelConnector(client, attemptIndex);
  if (createConnection === undefined) return 0;
  const sentinel = await scope.openConnection(createConnection);
  const replicas = await scope.sendCommand(() => sentinel.call('SENTINEL', 'REPLICAS', client.options.name ?? ''));
  scope.closeConnection(sentinel);
  // A failed primary is listed too, with `master-host` set to `?` until it has returned as a replica.
  return (replicas as string[][]).filter((fields) => fields[fields.indexOf('master-host') + 1] !== '?').length;
}

/** Counts the replicas of `primary` in its cluster's node table. Returns 0 without Cluster. */
export async function countClusterReplicas(
  scope: ConnectionScope,
  client: RedisClient,
  primary: Connection,
): Promise<number> {
  if (client.isCluster !== true) return 0;
  const nodeTable = String(await scope.sendCommand(() => primary.call('CLUSTER', 'NODES')));
  const nodes = nodeTable.split('\n').map((line) => {
    const [id, , flags = '', primaryId] = line.split(' ');
    return { id, primaryId, isMyself: flags.split(',').includes('myself') };
  });
  const ownId = nodes.find(({ isMyself }) => isMyself)?.id ?? '';
  return nodes.filter(({ primaryId }) => primaryId === ownId).length;
}

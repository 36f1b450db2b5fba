import { BadArgumentsError, NetworkError } from '../../src/model/error-base.ts';
import type { ConnectionScope } from './connection-scope.ts';
import { REMOVE_REPLICA_HINT } from './failover.ts';
import type { RedisSettings } from './options.ts';
import type { Connection, Connector } from './redis-client.ts';
import { ignoreDisabledCommand, listOnlineReplicas, readInfo, type InfoFields } from './server-info.ts';

/** The result of checking a Redis server. */
export interface ServerInfo {
  readonly info: InfoFields;
  /** Changes with every restart and failover. */
  readonly runId: string;
  /** How many Redis replicas must acknowledge an entry before it is applied. */
  readonly requiredAcks: number;
  /**
   * When WAITAOF confirms that the log is synced. `periodically` suffices for a primary without replicas that is known
   * to sync before it replies.
   */
  readonly confirmsSync: 'always' | 'periodically' | 'never';
}

/** An open connection to the log's primary. */
export interface PrimaryConnection {
  readonly scope: ConnectionScope;
  readonly connection: Connection;
  readonly createConnection: Connector;
  readonly canFailOver: boolean;
  /** Whether the log is durable, and the server has WAITAOF and permits it. */
  readonly usesWaitAof: boolean;
  /** The primary's replica count according to Sentinel or Cluster at connection time, including disconnected replicas. */
  readonly knownReplicaCount: number;
}

const REQUIRED_FSYNC_CONFIG = { appendfsync: 'always', 'no-appendfsync-on-rewrite': 'no' };

// A script's ACL error is "The user executing the script…" on Redis 7.0, and "ACL failure in script" on later versions.
const CONFIGURATION_ERROR =
  /\b(WRONGPASS|NOAUTH|NOPERM|WRONGTYPE)\b|ERR (unknown command|Unknown \w+ command|DB index|The user executing|ACL failure)/;

/** Converts an error that only a configuration change can fix into a `BadArgumentsError`. Returns others unchanged. */
export function classifyError(error: Error): Error {
  if (!CONFIGURATION_ERROR.test(error.message)) return error;
  // No cause is attached, because ioredis errors contain their command's arguments, which may include a password.
  return new BadArgumentsError(
    `Redis rejected a command. Check the client's credentials, database and ACL permissions, and the name option. ${error.message}`,
  );
}

export function createDataLossError(changes: readonly string[]): BadArgumentsError {
  return new BadArgumentsError(
    `This Redis could lose acknowledged writes, including locks. To fix that: ${changes.join('; ')}. ` +
      "Or pass durability: 'volatile' to accept the risk.",
  );
}

export async function supportsWaitAof(scope: ConnectionScope, connection: Connection): Promise<boolean> {
  const reply = await scope.sendCommand(() => connection.call('WAITAOF', 0, 0, 1)).catch(ignoreDisabledCommand);
  return reply !== undefined;
}

/**
 * Throws a `BadArgumentsError` that lists the required changes if Redis could lose acknowledged writes. If the log
 * `hasBeenAvailable`, an additional Redis replica is not an error, and its acknowledgement is required too.
 */
export async function checkServer(
  primary: PrimaryConnection,
  settings: RedisSettings,
  hasBeenAvailable: boolean,
): Promise<ServerInfo> {
  const { scope, connection, knownReplicaCount, usesWaitAof } = primary;
  const info = await readInfo(scope, connection);
  const runId = info.get('run_id');
  if (runId === undefined) {
    throw new BadArgumentsError("Redis's INFO reply has no run_id, so the adapter could not detect a restart.");
  }
  if (info.get('role') !== 'master') {
    throw new NetworkError('The Redis server is a replica, but the adapter requires the primary');
  }
  const replicaCount = Math.max(knownReplicaCount, listOnlineReplicas(info).length);
  const requiredAcks = settings.replicas === 0 ? 0 : Math.max(settings.replicas, replicaCount);
  if (settings.isVolatile) return { info, runId, requiredAcks, confirmsSync: 'never' };

  const fsyncChanges = await listFsyncChanges(scope, connection);
  const changes = listRequiredConfigChanges(info, fsyncChanges ?? (usesWaitAof ? [] : undefined));
  if (replicaCount > settings.replicas && (!hasBeenAvailable || settings.replicas === 0)) {
    const hint = knownReplicaCount > settings.replicas ? `. ${REMOVE_REPLICA_HINT}` : '';
    changes.push(`pass replicas: ${replicaCount}, so that a failover to any replica loses nothing${hint}`);
  } else if (primary.canFailOver && settings.replicas === 0) {
    changes.push('add Redis replicas and pass their number as replicas, since Sentinel and Cluster can fail over');
  }
  if (changes.length > 0) throw createDataLossError(changes);
  if (!usesWaitAof) return { info, runId, requiredAcks, confirmsSync: 'never' };
  const isReplySufficient = fsyncChanges !== undefined && requiredAcks === 0;
  return { info, runId, requiredAcks, confirmsSync: isReplySufficient ? 'periodically' : 'always' };
}

/** Lists the changes that make a server sync each write before it replies. Returns undefined if CONFIG is disabled. */
export async function listFsyncChanges(scope: ConnectionScope, connection: Connection): Promise<string[] | undefined> {
  const changes: string[] = [];
  for (const [name, expected] of Object.entries(REQUIRED_FSYNC_CONFIG)) {
    const reply = await scope.sendCommand(() => connection.config('GET', name)).catch(ignoreDisabledCommand);
    const actual = reply?.[1];
    if (actual === undefined) return undefined;
    if (actual !== expected) changes.push(`set ${name} to ${expected} (it is ${actual})`);
  }
  return changes;
}

/** Adds the changes that `info` shows to be required to the result of {@link listFsyncChanges}. */
export function listRequiredConfigChanges(info: InfoFields, fsyncChanges: readonly string[] | undefined): string[] {
  const changes: string[] = [];
  const policy = info.get('maxmemory_policy') ?? 'unknown';
  if (policy !== 'noeviction') changes.push(`set maxmemory-policy to noeviction (it is ${policy})`);
  if (info.get('aof_enabled') !== '1') changes.push('set appendonly to yes (it is no)');
  return changes.concat(fsyncChanges ?? 'allow CONFIG GET, so that appendfsync can be checked, or WAITAOF (Redis 7.2)');
}

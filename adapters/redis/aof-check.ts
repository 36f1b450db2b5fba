import { BadArgumentsError, NetworkError, toError } from '../../src/model/error-base.ts';
import type { ConnectionScope } from './connection-scope.ts';
import { REMOVE_REPLICA_HINT } from './failover.ts';
import type { Connection, RedisAddress } from './redis-client.ts';
import {
  createDataLossError,
  listFsyncChanges,
  listRequiredConfigChanges,
  type PrimaryConnection,
  type ServerInfo,
} from './server-check.ts';
import { getInfoNumber, listOnlineReplicas, readInfo, type InfoFields } from './server-info.ts';

/** An observation that a server's AOF was complete. */
interface AofObservation {
  /** Changes whenever replication may have restarted the AOF. */
  readonly replicationState: string;
  readonly configSetCount: number;
}

/**
 * Verifies, for a Redis without WAITAOF, that the primary and each of its replicas sync every write to a complete AOF.
 *
 * After `CONFIG SET appendonly yes` or a full resync, a server has no AOF until its first rewrite ends. INFO doesn't
 * distinguish that rewrite from a routine one, so a rewrite counts as routine only if neither event can have caused it.
 */
export class AofCheck {
  /** The latest observation of each server, by `run_id`. */
  #observations = new Map<string, AofObservation>();

  /** Throws a `BadArgumentsError` for an unsafe setting, and a `NetworkError` for a condition that may end by itself. */
  async verify(primary: PrimaryConnection, { info, requiredAcks }: ServerInfo): Promise<void> {
    const { scope, connection } = primary;
    const runIds = [await this.#verifyAofIsComplete(scope, connection)];
    const addresses = requiredAcks === 0 ? [] : listOnlineReplicas(info);
    // Otherwise a replica that came online later could acknowledge writes unchecked.
    if (addresses.length < requiredAcks) {
      throw new NetworkError(
        `Only ${addresses.length} of ${requiredAcks} Redis replicas are online. ${REMOVE_REPLICA_HINT}`,
      );
    }
    for (const address of addresses) runIds.push(await this.#verifyReplica(primary, address, info));
    this.#observations = new Map(this.#observations.entries().filter(([runId]) => runIds.includes(runId)));
  }

  async #verifyReplica(primary: PrimaryConnection, address: RedisAddress, primaryInfo: InfoFields): Promise<string> {
    const { scope } = primary;
    const label = `the Redis replica ${address.host}:${address.port}`;
    try {
      const connection = await scope.openConnection(() => primary.createConnection(address));
      const info = await readInfo(scope, connection);
      // A replica disables its AOF while it loads a full resync.
      if (info.get('master_link_status') !== 'up') throw new NetworkError('it is not yet in sync with the primary');
      const changes = listRequiredConfigChanges(info, await listFsyncChanges(scope, connection));
      if (changes.length > 0) throw createDataLossError(changes.map((change) => `on ${label}, ${change}`));
      const runId = await this.#verifyAofIsComplete(scope, connection, getInfoNumber(primaryInfo, 'sync_full'));
      scope.closeConnection(connection);
      return runId;
    } catch (error) {
      if (error instanceof BadArgumentsError) throw error;
      throw new NetworkError(`Could not verify that ${label} syncs its writes: ${toError(error).message}`);
    }
  }

  /** `fullSyncCount` is the primary's count of full resyncs, if the server is a replica. Returns its `run_id`. */
  async #verifyAofIsComplete(scope: ConnectionScope, connection: Connection, fullSyncCount?: number): Promise<string> {
    // One reply, so that no CONFIG SET falls between the state of the AOF and the count of calls.
    const info = await readInfo(scope, connection, 'all');
    if (info.get('aof_enabled') !== '1') throw new NetworkError('Redis disabled its AOF while it was being checked');
    const runId = info.get('run_id') ?? '';
    const setCalls = /calls=(\d+)/.exec(info.get('cmdstat_config|set') ?? '')?.[1];
    const current: AofObservation = {
      replicationState: `${info.get('master_replid')}:${fullSyncCount}`,
      // Redis 6 doesn't count subcommands, so one call is assumed there.
      configSetCount: Number(setCalls ?? (info.has('cmdstat_config') ? 1 : 0)),
    };
    const isRewriting =
      info.get('aof_rewrite_in_progress') === '1' ||
      info.get('aof_rewrite_scheduled') === '1' ||
      info.get('aof_last_bgrewrite_status') === 'err';
    if (isRewriting && !isRoutineRewrite(info, current, this.#observations.get(runId))) {
      throw new NetworkError(
        'Redis may not have completed its first AOF rewrite, before which a crash loses every write. Writes resume ' +
          'when INFO persistence shows no running, scheduled or failed rewrite',
      );
    }
    this.#observations.set(runId, current);
    return runId;
  }
}

function isRoutineRewrite(info: InfoFields, current: AofObservation, previous: AofObservation | undefined): boolean {
  // Disabling and enabling an existing AOF takes two calls of CONFIG SET. CONFIG RESETSTAT lowers the count.
  if (previous !== undefined) {
    const callCount = current.configSetCount - previous.configSetCount;
    return current.replicationState === previous.replicationState && callCount >= 0 && callCount < 2;
  }
  const hasBeenReplica = info.get('role') !== 'master' || info.get('second_repl_offset') !== '-1';
  return !hasBeenReplica && current.configSetCount < (getInfoNumber(info, 'aof_base_size') > 0 ? 2 : 1);
}

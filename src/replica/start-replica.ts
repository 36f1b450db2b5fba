import { BadArgumentsError } from '../model/error-base.ts';
import type { ReplicationAdapter } from '../replication/adapter.ts';
import { runInRootContext } from '../util/async-context.ts';
import type { ReplicaOptions } from './options.ts';
import type { Replica } from './replica.ts';

let replicaModule: Promise<{ Replica: typeof Replica }> | undefined;

/** Imports the replica on first use, so that a client of remote servers never loads the tree. */
export function importReplica(): Promise<{ Replica: typeof Replica }> {
  return (replicaModule ??= import('./replica.ts'));
}

export function isAdapter(value: unknown): value is ReplicationAdapter {
  return typeof (value as Partial<ReplicationAdapter> | undefined)?.open === 'function';
}

/**
 * Starts a replica of the adapter's log. It resolves once the local state is loaded, without waiting for a quorum;
 * `connect` waits for that.
 *
 * @example
 * const replica = await startReplica(zab({ id: 1, dataDir, members, transport: tcp({ secret }) }));
 * const client = await connect(replica);
 */
export async function startReplica(adapter: ReplicationAdapter, options: ReplicaOptions = {}): Promise<Replica> {
  if (!isAdapter(adapter)) {
    throw new BadArgumentsError(
      'startReplica: adapter must have an open method, like the result of memory() or zab({ … })',
    );
  }
  const { Replica } = await importReplica();
  return runInRootContext(() => Replica.start(adapter, options));
}

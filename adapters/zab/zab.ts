import { BadArgumentsError } from '../../src/model/error-base.ts';
import type { ReplicationAdapter } from '../../src/replication/adapter.ts';
import { resolveRuntime } from '../../src/runtime/runtime.ts';
import { Driver } from './driver.ts';
import { resolveSettings, type ZabOptions } from './options.ts';
import { isVoter } from './protocol/membership.ts';
import { ServerStorage } from './storage/server-storage.ts';

/**
 * Creates the adapter for one server of an ensemble that replicates with ZooKeeper Atomic Broadcast. An entry commits
 * once a majority of the voters have synced it to disk.
 *
 * @remarks A new ensemble bootstraps when all of its voters are running; after that, a majority is enough. Opening the
 * adapter rejects if an option is invalid, the port or data directory is in use, or the directory is another server's.
 * @example
 * const members = { 1: 'h1:2888', 2: 'h2:2888', 3: 'h3:2888' };
 * const replica = await startReplica(zab({ id: 1, dataDir: '/var/lib/app', members, transport: tcp({ secret }) }));
 */
export function zab(options: ZabOptions): ReplicationAdapter {
  return { open: async (sink, runtime) => new Driver(resolveSettings(options), sink, runtime).open() };
}

/**
 * Seeds one voter's empty data directory, as `quorate init` does. A new ensemble then bootstraps without all of its
 * voters, once a majority run on seeded directories. The seed is cleared when its server joins an ensemble.
 *
 * @remarks Rejects with a `StorageError`, and changes nothing, if the directory contains data or is in use. Call it
 * once, manually: seeding at every start would let a majority that lost its disks restart with an empty tree.
 */
export async function seedFolder(options: ZabOptions): Promise<void> {
  const settings = resolveSettings(options);
  if (!isVoter(settings.configuredMembership, settings.id)) {
    throw new BadArgumentsError(`Cannot seed server ${settings.id}: it is an observer. Seed only the voters.`);
  }
  const storage = new ServerStorage(settings, resolveRuntime());
  await storage.seed().finally(() => storage.close());
}

import { NEVER, type Observable } from 'rxjs';
import { formatAddress } from '../../model/address.ts';
import type { Connection, ConnectionListener, Handshake } from '../../model/connection.ts';
import { BadArgumentsError } from '../../model/error-base.ts';
import { ROOT_PATH } from '../../model/path.ts';
import type { Stat } from '../../model/stat.ts';
import type { Replica } from '../../replica/replica.ts';
import { isAdapter, startReplica } from '../../replica/start-replica.ts';
import { waitForSessionExpiry } from '../../replica/wait-for-session-expiry.ts';
import type { ReplicationAdapter } from '../../replication/adapter.ts';
import { resolveRuntime, type Runtime, type RuntimeOptions } from '../../runtime/runtime.ts';
import { Chroot } from '../chroot.ts';
import { parseConnectionString } from './connection-string.ts';
import { InProcessConnection } from './in-process-connection.ts';
import { TcpConnection } from './tcp-connection.ts';

/** What a client connects to: a connection string such as `'zk1:2181,zk2:2181/app'`, an adapter, or an in-process replica. */
export type Target = string | ReplicationAdapter | Replica;

/** A server or an in-process replica. */
export interface Endpoint {
  readonly name: string;
  /** Never calls `listener` synchronously. */
  open<Tag>(handshake: Handshake, listener: ConnectionListener<Tag, Stat>): Connection<Tag>;
}

/** The endpoints and resources behind a {@link Target}. */
export interface ResolvedTarget {
  readonly runtime: Runtime;
  readonly endpoints: readonly Endpoint[];
  readonly chroot: Chroot;
  /** Completes or fails when the target has closed permanently. */
  readonly lifetime$: Observable<unknown>;
  /** How long the target's adapter may deliberately delay new sessions after it starts. */
  readonly recoveryDelayMs?: number;
  /** Called once, when the client has closed. */
  release(): Promise<void>;
}

/** The reference-counted replica that the clients of one adapter share. */
interface SharedReplica {
  readonly startPromise: Promise<Replica>;
  clientCount: number;
  closePromise?: Promise<void>;
}

const sharedReplicas = new WeakMap<ReplicationAdapter, SharedReplica>();

/** Uses duck typing, because `instanceof` would load the replica's code into every client. */
function isReplica(target: Target): target is Replica {
  return typeof (target as Partial<Replica> | undefined)?.openConnection === 'function';
}

function resolveConnectionString(connectionString: string, runtime: Runtime): ResolvedTarget {
  const { addresses, chroot } = parseConnectionString(connectionString);
  // Shuffled, so that clients spread over the servers.
  const endpoints = addresses
    .map((address) => ({ address, sortKey: runtime.random.fraction() }))
    .sort((a, b) => a.sortKey - b.sortKey)
    .map(({ address }): Endpoint => ({
      name: formatAddress(address),
      open: (handshake, listener) => new TcpConnection(runtime.network, address, handshake, listener),
    }));
  return { runtime, endpoints, chroot: new Chroot(chroot), lifetime$: NEVER, release: () => Promise.resolve() };
}

function resolveReplica(replica: Replica, runtime: Runtime, release: () => Promise<void>): ResolvedTarget {
  const endpoint: Endpoint = {
    name: 'the replica in this process',
    open: (handshake, listener) => new InProcessConnection(replica, handshake, listener),
  };
  const { status$: lifetime$, recoveryDelayMs } = replica;
  return { runtime, endpoints: [endpoint], chroot: new Chroot(ROOT_PATH), lifetime$, recoveryDelayMs, release };
}

function getSharedReplica(adapter: ReplicationAdapter, runtime: Runtime): SharedReplica {
  const existing = sharedReplicas.get(adapter);
  if (existing !== undefined && existing.clientCount > 0) return existing;
  // Waits for the previous replica to close, because it may still have the adapter's files open.
  const startPromise = Promise.allSettled([existing?.closePromise]).then(() => startReplica(adapter, { runtime }));
  const created = { startPromise, clientCount: 0 };
  sharedReplicas.set(adapter, created);
  return created;
}

async function resolveAdapter(adapter: ReplicationAdapter, runtime: Runtime): Promise<ResolvedTarget> {
  const shared = getSharedReplica(adapter, runtime);
  shared.clientCount++;
  try {
    const replica = await shared.startPromise;
    return resolveReplica(replica, runtime, async () => {
      if (shared.clientCount === 1) await waitForSessionExpiry(replica);
      if (--shared.clientCount === 0) await (shared.closePromise = replica.close());
    });
  } catch (error) {
    shared.clientCount--;
    throw error;
  }
}

/** Resolves the runtime options. For a client of a replica, the defaults are the replica's runtime. */
export function resolveClientRuntime(target: Target, { logger, runtime }: RuntimeOptions): Runtime {
  return resolveRuntime({ logger, runtime: isReplica(target) ? { ...target.runtime, ...runtime } : runtime });
}

export async function resolveTarget(target: Target, runtime: Runtime): Promise<ResolvedTarget> {
  if (typeof target === 'string') return resolveConnectionString(target, runtime);
  if (isReplica(target)) return resolveReplica(target, runtime, () => Promise.resolve());
  if (isAdapter(target)) return resolveAdapter(target, runtime);
  throw new BadArgumentsError(
    `connect: target must be a connection string such as "zk1:2181,zk2:2181", an adapter such as memory(), or a replica, got ${typeof target}. ` +
      'There is no default, because processes with private trees would not exclude each other.',
  );
}

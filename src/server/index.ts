/**
 * Serves a replica over ZooKeeper's client protocol.
 *
 * @module quorate/server
 */
import type { Replica } from '../replica/replica.ts';
import type { ServeOptions } from './options.ts';
import { openServer, type Server } from './server.ts';

export type { ServerTlsOptions } from '../runtime/tls-options.ts';
export type { PlaintextOptions, ServeOptions } from './options.ts';
export type { Server } from './server.ts';

/**
 * Opens a client port on `replica`, for any ZooKeeper client. While the replica is unavailable, connections are closed so
 * that clients fail over to another server. Rejects with a `NetworkError` if the port cannot be bound.
 *
 * @example
 * const server = await serve(replica, { port: 2181 });
 */
export async function serve(replica: Replica, options: ServeOptions = {}): Promise<Server> {
  return (await openServer(replica, options)).server;
}

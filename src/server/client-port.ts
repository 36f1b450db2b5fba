import { formatAddress } from '../model/address.ts';
import type { Replica } from '../replica/replica.ts';
import type { Socket } from '../runtime/network.ts';
import { ClientSocket, type SocketOwner } from './client-socket.ts';
import { MemoryBudget } from './memory-budget.ts';
import type { Installation } from './monitoring/server-state.ts';
import { ServerStats } from './monitoring/server-stats.ts';
import type { ServerSettings } from './options.ts';

/** The open sockets of one server. Enforces the connection limits, and flushes each socket once per event loop iteration. */
export class ClientPort implements SocketOwner {
  readonly replica: Replica;
  readonly settings: ServerSettings;
  readonly installation: Installation | undefined;
  readonly stats = new ServerStats();
  readonly budget: MemoryBudget;
  readonly clients = new Set<ClientSocket>();
  readonly ports: { plain?: number; secure?: number } = {};
  roleSinceMs = 0;
  readonly #connectionCountByAddress = new Map<string, number>();
  #pendingFlushes: ClientSocket[] = [];

  constructor(replica: Replica, settings: ServerSettings, installation: Installation | undefined) {
    this.replica = replica;
    this.budget = new MemoryBudget(replica.runtime.clock, () => replica.tree.bytes);
    this.settings = settings;
    this.installation = installation;
  }

  accept(socket: Socket): void {
    const { maxConnections, maxConnectionsPerAddress } = this.settings;
    const addressConnectionCount = this.#connectionCountByAddress.get(socket.remote.host) ?? 0;
    if (this.clients.size >= maxConnections || addressConnectionCount >= maxConnectionsPerAddress) {
      const limit =
        this.clients.size >= maxConnections
          ? `${maxConnections} connections in total`
          : `${maxConnectionsPerAddress} per client address`;
      this.replica.runtime.logger.warn(
        { client: formatAddress(socket.remote) },
        `Rejecting a connection: the limit is ${limit}`,
      );
      this.stats.rejectedConnections++;
      return socket.destroy();
    }
    this.#connectionCountByAddress.set(socket.remote.host, addressConnectionCount + 1);
    this.clients.add(new ClientSocket(socket, this));
  }

  removeClient(client: ClientSocket): void {
    const { host } = client.socket.remote;
    const remaining = (this.#connectionCountByAddress.get(host) ?? 0) - 1;
    if (remaining > 0) this.#connectionCountByAddress.set(host, remaining);
    else this.#connectionCountByAddress.delete(host);
    this.clients.delete(client);
  }

  scheduleFlush(client: ClientSocket): void {
    if (this.#pendingFlushes.push(client) === 1) this.replica.runtime.clock.soon(this.#flush);
  }

  closeAll(): void {
    this.#flush();
    for (const client of this.clients) client.destroy();
  }

  readonly #flush = (): void => {
    const clients = this.#pendingFlushes;
    this.#pendingFlushes = [];
    for (const client of clients) client.flush();
  };
}

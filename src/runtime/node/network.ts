import { once } from 'node:events';
import * as net from 'node:net';
import { formatAddress, type Address } from '../../model/address.ts';
import { NetworkError, toError } from '../../model/error-base.ts';
import { runInRootContext } from '../../util/async-context.ts';
import type { Listener, Network, Socket } from '../network.ts';
import { lookupHost } from './dns.ts';
import { NodeSocket } from './socket.ts';

// After an election all clients reconnect at once. Beyond Node's default of 511, they would wait 1 s for a SYN retransmit.
const LISTEN_BACKLOG = 4096;

const ERROR_DESCRIPTIONS: ReadonlyMap<string | undefined, string> = new Map([
  ['EADDRINUSE', 'the port is already in use'],
  ['EADDRNOTAVAIL', 'this machine does not have that address'],
  ['EACCES', 'permission denied'],
  ['ECONNREFUSED', 'connection refused'],
  ['ENOTFOUND', 'the host name is unknown'],
  ['EAI_AGAIN', 'the host name could not be resolved'],
]);

function createNetworkError(action: string, address: Address, cause: unknown): NetworkError {
  const { code, message } = toError(cause) as NodeJS.ErrnoException;
  const description = ERROR_DESCRIPTIONS.get(code);
  const reason = description === undefined ? message || String(code) : `${description} (${String(code)})`;
  return new NetworkError(`Cannot ${action} ${formatAddress(address)}: ${reason}`, { cause });
}

/** Makes a TCP or TLS server listen on `address`. */
export async function bindServer(server: net.Server, address: Address): Promise<Listener> {
  const sockets = new Set<net.Socket>();
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.once('close', () => sockets.delete(socket));
  });
  try {
    runInRootContext(() => server.listen({ port: address.port, host: address.host, backlog: LISTEN_BACKLOG }));
    await once(server, 'listening');
  } catch (error) {
    throw createNetworkError('listen on', address, error);
  }
  // A failed accept, such as EMFILE, affects only the incoming connection.
  server.on('error', () => undefined);
  const boundAddress = server.address() as net.AddressInfo;
  let closePromise: Promise<void> | undefined;
  return {
    address: { host: boundAddress.address, port: boundAddress.port },
    close: () =>
      (closePromise ??= new Promise((resolve) => {
        server.close(() => resolve());
        for (const socket of sockets) socket.destroy();
      })),
  };
}

/** Waits for `readyEvent` on a TCP or TLS socket that is connecting to `address`. */
export async function waitForConnection(
  socket: net.Socket,
  readyEvent: string,
  address: Address,
  signal: AbortSignal,
): Promise<Socket> {
  try {
    await once(socket, readyEvent, { signal });
    return new NodeSocket(socket);
  } catch (error) {
    socket.on('error', () => undefined).destroy();
    throw createNetworkError('connect to', address, signal.aborted ? signal.reason : error);
  }
}

export const nodeNetwork: Network = {
  listen: (address, accept) =>
    bindServer(
      net.createServer((socket) => accept(new NodeSocket(socket))),
      address,
    ),
  dial: (address, signal) =>
    waitForConnection(
      net.connect({ ...address, lookup: lookupHost, autoSelectFamily: true }),
      'connect',
      address,
      signal,
    ),
};

import type { Address } from '../model/address.ts';
import { BadArgumentsError } from '../model/error-base.ts';
import { Replica } from '../replica/replica.ts';
import type { Listener, Socket } from '../runtime/network.ts';
import { subscribeInRootContext } from '../util/async-context.ts';
import { ClientPort } from './client-port.ts';
import type { Installation, ServerState } from './monitoring/server-state.ts';
import { resolveServerSettings, type ServeOptions } from './options.ts';

/** An open client port. */
export interface Server extends AsyncDisposable {
  /** The listening address. */
  readonly address: Address;
  /** The address of the plaintext port, if the `plaintext` option was given. */
  readonly plaintextAddress: Address | undefined;
  /** Closes the port and its connections, but not their sessions or the replica. Idempotent. */
  close(): Promise<void>;
}

/** Implements `serve`, and also returns the state that monitoring reads. */
export async function openServer(
  replica: Replica,
  options: ServeOptions,
  installation?: Installation,
): Promise<{ server: Server; state: ServerState }> {
  if (!(replica instanceof Replica)) {
    throw new BadArgumentsError('serve requires a replica: pass `await startReplica(adapter)`');
  }
  const { runtime } = replica;
  const settings = resolveServerSettings(options);
  const port = new ClientPort(replica, settings, installation);
  const statusSubscription = replica.status$.pipe(subscribeInRootContext).subscribe({
    next: () => (port.roleSinceMs = runtime.clock.monotonicMs()),
    error: () => undefined,
  });
  const listeners: Listener[] = [];
  const close = async (): Promise<void> => {
    statusSubscription.unsubscribe();
    port.closeAll();
    await Promise.all(listeners.map((listener) => listener.close()));
  };
  const listen = async (address: Address, tls?: ServeOptions['tls']): Promise<Address> => {
    const accept = (socket: Socket): void => port.accept(socket);
    const listener = await (tls === undefined
      ? runtime.network.listen(address, accept)
      : (await import('../runtime/node/tls/client-tls.ts')).createTlsListenFunction(
          tls,
          runtime,
          replica.peerCa,
        )(address, accept));
    listeners.push(listener);
    port.ports[tls === undefined ? 'plain' : 'secure'] = listener.address.port;
    return listener.address;
  };
  try {
    const address = await listen(settings.address, options.tls);
    const plaintextAddress = settings.plaintextAddress && (await listen(settings.plaintextAddress));
    return { server: { address, plaintextAddress, close, [Symbol.asyncDispose]: close }, state: port };
  } catch (error) {
    await close();
    throw error;
  }
}

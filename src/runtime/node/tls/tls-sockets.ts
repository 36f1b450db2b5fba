import type { X509Certificate } from 'node:crypto';
import type * as net from 'node:net';
import * as tls from 'node:tls';
import { formatAddress, type Address } from '../../../model/address.ts';
import { NetworkError, toError } from '../../../model/error-base.ts';
import type { Cancel, Clock } from '../../clock.ts';
import type { Logger } from '../../logger.ts';
import type { Listener, Socket } from '../../network.ts';
import { lookupHost } from '../dns.ts';
import { bindServer, waitForConnection } from '../network.ts';
import { NodeSocket } from '../socket.ts';
import { formatX509Subject } from './x509-subject.ts';

/** The settings of a TLS client port or peer port. */
export interface TlsListenerConfig {
  /** Identifies the port in log messages. */
  readonly portName: string;
  readonly options: tls.TlsOptions;
  /** The most likely fix for a failed handshake, for log messages. */
  readonly failureHint: string;
  readonly maxPendingHandshakes: number;
  /** An additional check of a trusted certificate. Returns the reason to reject it, or undefined to accept it. */
  readonly getRejectionReason?: (certificate: X509Certificate) => string | undefined;
}

/** The part of the runtime that a TLS listener uses. */
export interface TlsRuntime {
  readonly clock: Clock;
  readonly logger: Logger;
}

type TlsError = Error & { readonly code?: string; readonly reason?: string };

const HANDSHAKE_TIMEOUT_MS = 10_000;
const WARNING_INTERVAL_MS = 60_000;

/** Listens for TLS connections. A certificate that the client presents must be trusted, even if none is required. */
export function listenTls(
  config: TlsListenerConfig,
  runtime: TlsRuntime,
  address: Address,
  accept: (socket: Socket) => void,
): Promise<Listener> {
  const server = tls.createServer(config.options);
  limitPendingHandshakes(server, config.maxPendingHandshakes, runtime.clock);
  const rejectConnection = createHandshakeErrorHandler(config, runtime);
  server.on('tlsClientError', rejectConnection);
  server.on('secureConnection', (socket) => {
    const certificate = socket.getPeerX509Certificate();
    if (certificate && !socket.authorized) return rejectConnection(new Error('The certificate is not trusted'), socket);
    const rejectionReason = certificate && config.getRejectionReason?.(certificate);
    if (rejectionReason) return rejectConnection(createCertificateError(rejectionReason), socket);
    let principal: string | undefined;
    try {
      principal = (certificate && formatX509Subject(certificate.raw)) || undefined;
    } catch {
      return rejectConnection(createCertificateError('The certificate is not valid DER'), socket);
    }
    accept(new NodeSocket(socket, principal));
  });
  return bindServer(server, address);
}

/** Connects to `address` over TLS. If the handshake fails, the error message ends with `failureHint`. */
export async function dialTls(
  options: tls.ConnectionOptions,
  failureHint: string,
  address: Address,
  signal: AbortSignal,
): Promise<Socket> {
  const lookupOptions = { lookup: lookupHost, autoSelectFamily: true };
  const socket = tls.connect({ ...options, ...address, ...lookupOptions });
  const state = { isTcpConnected: false };
  socket.once('connect', () => (state.isTcpConnected = true));
  try {
    return await waitForConnection(socket, 'secureConnect', address, signal);
  } catch (error) {
    if (!state.isTcpConnected || signal.aborted) throw error;
    const cause = toError(toError(error).cause);
    const reason = `the TLS handshake failed (${describeTlsError(cause)}). ${failureHint}`;
    throw new NetworkError(`Cannot connect to ${formatAddress(address)}: ${reason}`, { cause });
  }
}

/** The `ERR_SSL_` prefix of the code makes the handshake error handler log it. */
const createCertificateError = (message: string): TlsError =>
  Object.assign(new Error(message), { code: 'ERR_SSL_CERTIFICATE_REJECTED' });

/** Prefers `reason`, because OpenSSL's `message` is a dump of its error stack. */
const describeTlsError = (error: TlsError): string => error.reason ?? error.message;

/** Identifies a connection by its addresses, which are all that a TLS socket exposes of its underlying TCP socket. */
function getConnectionKey({ remoteAddress = '', remotePort = 0, localAddress = '' }: net.Socket): string {
  return `${formatAddress({ host: remoteAddress, port: remotePort })} ${localAddress}`;
}

/** Limits the duration and number of handshakes. The oldest is evicted, so that idle connections cannot block a peer. */
function limitPendingHandshakes(server: tls.Server, maxCount: number, clock: Clock): void {
  const pending = new Map<string, { readonly socket: net.Socket; readonly cancelTimeout: Cancel }>();
  const removePending = (key: string): net.Socket | undefined => {
    const handshake = pending.get(key);
    pending.delete(key);
    handshake?.cancelTimeout();
    return handshake?.socket;
  };
  server.on('connection', (socket: net.Socket) => {
    const key = getConnectionKey(socket);
    removePending(key)?.destroy();
    pending.set(key, { socket, cancelTimeout: clock.after(HANDSHAKE_TIMEOUT_MS, () => removePending(key)?.destroy()) });
    socket.once('close', () => pending.get(key)?.socket === socket && removePending(key));
    const [oldestKey = key] = pending.keys();
    if (pending.size > maxCount) removePending(oldestKey)?.destroy();
  });
  server.on('secureConnection', (socket) => removePending(getConnectionKey(socket)));
}

/** Returns a handler that destroys a socket whose handshake failed, and logs each distinct reason at most once a minute. */
function createHandshakeErrorHandler(
  { portName, failureHint }: TlsListenerConfig,
  { clock, logger }: TlsRuntime,
): (error: TlsError, socket: tls.TLSSocket) => void {
  const lastWarningMsByReason = new Map<string, number>();
  return (error, socket) => {
    // Node closes the connection on an untrusted certificate, and stores the error code here as a string.
    const authorizationError = socket.authorizationError as unknown as string | null;
    const [reason, from] = [authorizationError ?? describeTlsError(error), socket.remoteAddress];
    socket.destroy();
    // Health checks and port scans disconnect without a handshake, and are not worth a warning.
    if (authorizationError === null && !error.code?.startsWith('ERR_SSL_')) return;
    if (clock.monotonicMs() - (lastWarningMsByReason.get(reason) ?? -Infinity) < WARNING_INTERVAL_MS) return;
    lastWarningMsByReason.set(reason, clock.monotonicMs());
    logger.warn({ from, reason }, `Rejected a connection to the ${portName}: the TLS handshake failed. ${failureHint}`);
  };
}

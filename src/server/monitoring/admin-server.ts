import { createServer, type Server } from 'node:http';
import type { Socket } from 'node:net';
import { formatAddress } from '../../model/address.ts';
import { NetworkError, toError } from '../../model/error-base.ts';
import type { Logger } from '../../runtime/logger.ts';
import type { Listener } from '../../runtime/network.ts';
import { bindServer } from '../../runtime/node/network.ts';
import { DurationHistogram } from './duration-stats.ts';
import type { MetricsSource, ServerState } from './server-state.ts';
import type { AdminPortConfig } from '../config/admin-keys.ts';
import { handleAdminRequest, createTextResponse } from './admin-routes.ts';

const MAX_CONNECTIONS = 256;
const CONNECTION_TIMEOUT_MS = 10_000;
const EVENT_LOOP_SAMPLE_INTERVAL_MS = 100;

/**
 * Limits each connection to one request and a timeout. Above `MAX_CONNECTIONS` the oldest is closed, so that stalled
 * connections cannot block a liveness probe.
 */
function limitConnections(server: Server): void {
  server.maxRequestsPerSocket = 1;
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => {
    const timer = setTimeout(() => socket.destroy(), CONNECTION_TIMEOUT_MS);
    socket.once('close', () => {
      clearTimeout(timer);
      sockets.delete(socket);
    });
    const [oldest = socket] = sockets.add(socket);
    if (sockets.size > MAX_CONNECTIONS && sockets.delete(oldest)) oldest.destroy();
  });
}

/** The HTTP monitoring ports. They open before the data is loaded, so that liveness probes pass during a slow start. */
export class AdminServer implements MetricsSource, AsyncDisposable {
  /** Set once the client port is open. */
  state: ServerState | undefined;
  readonly eventLoopDelays = new DurationHistogram();
  readonly #logger: Logger;
  readonly #listeners: Listener[] = [];
  #sampleTimer: NodeJS.Timeout | undefined;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  /** Opens one port. Rejects with a `NetworkError` that names the zoo.cfg key to change. */
  async open(config: AdminPortConfig): Promise<void> {
    const listener = await this.#listen(config, config.port).catch((cause: unknown) => {
      const { message, cause: reason } = toError(cause);
      const isPortInUse = (reason as NodeJS.ErrnoException | undefined)?.code === 'EADDRINUSE';
      if (!config.isDefault || !isPortInUse) {
        throw new NetworkError(
          `${message}. Change ${isPortInUse ? config.keys.port : Object.values(config.keys).join(' or ')}.`,
          { cause },
        );
      }
      this.#logger.warn(
        {},
        `Port ${config.port} is in use, so a free port is used instead. To choose one, set ${config.keys.port}`,
      );
      return this.#listen(config, 0);
    });
    this.#listeners.push(listener);
    if (this.#sampleTimer === undefined) this.#sampleEventLoopDelay();
    const hint = config.host === undefined ? `. To accept remote connections, set ${config.keys.host}=0.0.0.0` : '';
    const url = `http://${formatAddress(listener.address)}`;
    this.#logger.info({ url }, `Serving metrics and health at ${url}${hint}`);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    clearTimeout(this.#sampleTimer);
    await Promise.all(this.#listeners.map((listener) => listener.close()));
  }

  #listen({ host = '127.0.0.1', commandPath }: AdminPortConfig, port: number): Promise<Listener> {
    const server = createServer(({ method, url = '/' }, response) => {
      const [path = '/'] = url.split('?', 1);
      void handleAdminRequest(method, path, this, commandPath)
        .catch((error: unknown) => {
          this.#logger.warn({ err: error }, 'A request to the admin port failed');
          return createTextResponse(500, 'Internal server error: see the server log');
        })
        .then(({ status, contentType, body }) =>
          response.writeHead(status, { 'content-type': contentType, connection: 'close' }).end(body),
        );
    });
    limitConnections(server);
    return bindServer(server, { host, port });
  }

  /** Records how late a timer fires, which is how long a request would have waited for the event loop. */
  #sampleEventLoopDelay(): void {
    const dueMs = performance.now() + EVENT_LOOP_SAMPLE_INTERVAL_MS;
    this.#sampleTimer = setTimeout(() => {
      this.eventLoopDelays.record(Math.max(0, performance.now() - dueMs));
      this.#sampleEventLoopDelay();
    }, EVENT_LOOP_SAMPLE_INTERVAL_MS);
  }
}

import type { Endpoint } from '../client/connection/resolve-target.ts';
import type { Connection, ConnectionListener, Handshake } from '../model/connection.ts';
import type { Stat } from '../model/stat.ts';
import type { Clock } from '../runtime/clock.ts';
import { DelayChannel } from './delay-channel.ts';
import { describeRequest, type SentRequest } from './sent-request.ts';

/** A blocked direction buffers its messages, as TCP does. `disconnected` closes connections and refuses new ones. */
export type ProxyFault = 'none' | 'blocked' | 'repliesBlocked' | 'disconnected';

interface DropRule {
  readonly matches: (request: SentRequest) => boolean;
  readonly onDropped: () => void;
}

/** The client's tag for a request, with the rule that will drop its reply, if any. */
interface ProxyTag<Tag> {
  readonly tag: Tag;
  readonly dropRule: DropRule | undefined;
}

interface ProxiedConnection {
  /** Resumes delivery in each direction that is no longer blocked. */
  scheduleDelivery(): void;
  /** Discards the messages in flight and notifies the client of the close. */
  reset(): void;
}

/** Sits between one client and its endpoints, and injects latency and faults. */
export class FaultProxy {
  /** Each is called with every request that the client sends. */
  readonly requestListeners = new Set<(request: SentRequest) => void>();
  readonly #clock: Clock;
  readonly #getLatencyMs: () => number;
  readonly #connections = new Set<ProxiedConnection>();
  readonly #dropRules = new Set<DropRule>();
  #fault: ProxyFault = 'none';
  #isPaused = false;

  constructor(clock: Clock, getLatencyMs: () => number) {
    this.#clock = clock;
    this.#getLatencyMs = getLatencyMs;
  }

  /** Returns an endpoint that reaches `endpoint` through this proxy. */
  wrapEndpoint(endpoint: Endpoint): Endpoint {
    return { name: endpoint.name, open: (handshake, listener) => this.#openConnection(endpoint, handshake, listener) };
  }

  setFault(fault: ProxyFault): void {
    this.#fault = fault;
    for (const connection of [...this.#connections]) {
      if (fault === 'disconnected') connection.reset();
      connection.scheduleDelivery();
    }
  }

  /** A paused client neither sends nor receives, regardless of the current fault. */
  setPaused(isPaused: boolean): void {
    this.#isPaused = isPaused;
    for (const connection of this.#connections) connection.scheduleDelivery();
  }

  /** Closes the connection instead of delivering the reply to the next matching request, and then resolves. */
  dropReply(matches: DropRule['matches']): Promise<void> {
    return new Promise((onDropped) => this.#dropRules.add({ matches, onDropped }));
  }

  clearDropRules(): void {
    this.#dropRules.clear();
  }

  #createChannel(...blockingFaults: ProxyFault[]): DelayChannel {
    return new DelayChannel(
      this.#clock,
      this.#getLatencyMs,
      () => this.#isPaused || blockingFaults.includes(this.#fault),
    );
  }

  #openConnection<Tag>(
    endpoint: Endpoint,
    handshake: Handshake,
    listener: ConnectionListener<Tag, Stat>,
  ): Connection<Tag> {
    const toServer = this.#createChannel('blocked');
    const toClient = this.#createChannel('blocked', 'repliesBlocked');
    let upstream: Connection<ProxyTag<Tag>> | undefined;
    let isOpen = true;
    const closeUpstream = (): void => {
      isOpen = false;
      toServer.clear();
      toClient.clear();
      upstream?.close();
    };
    const close = (): void => {
      closeUpstream();
      this.#connections.delete(connection);
    };
    const onClose = (reason: string, isExpired: boolean): void =>
      toClient.send(() => {
        if (!this.#connections.has(connection)) return;
        close();
        listener.onClose(reason, isExpired);
      });
    const connection: ProxiedConnection = {
      scheduleDelivery: () => [toServer, toClient].forEach((channel) => channel.scheduleDelivery()),
      reset: () => {
        closeUpstream();
        // Deferred, because the fault may have been injected from inside one of the client's listeners.
        queueMicrotask(() => onClose('the connection was closed by an injected fault', false));
      },
    };
    const openUpstream = (): void => {
      upstream = endpoint.open<ProxyTag<Tag>>(handshake, {
        onOpen: (grant) => toClient.send(() => listener.onOpen(grant)),
        onReply: ({ tag, dropRule }, result, zxid) =>
          toClient.send(() => {
            if (dropRule === undefined || !this.#dropRules.delete(dropRule)) return listener.onReply(tag, result, zxid);
            connection.reset();
            dropRule.onDropped();
          }),
        onEvent: (event, zxid) => toClient.send(() => listener.onEvent(event, zxid)),
        onClose,
      });
    };
    this.#connections.add(connection);
    if (this.#fault === 'disconnected') connection.reset();
    else toServer.send(openUpstream);
    return {
      send: (request, tag) => {
        const isInspecting = this.requestListeners.size + this.#dropRules.size > 0;
        const dropRule = isInspecting ? this.#inspectRequest(describeRequest(request)) : undefined;
        if (isOpen) toServer.send(() => upstream?.send(request, { tag, dropRule }));
      },
      close,
    };
  }

  /** Notifies the request listeners, and returns the first drop rule that matches `request`. */
  #inspectRequest(request: SentRequest): DropRule | undefined {
    for (const listener of this.requestListeners) listener(request);
    return this.#dropRules.values().find(({ matches }) => matches(request));
  }
}

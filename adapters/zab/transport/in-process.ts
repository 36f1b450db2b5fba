import { NetworkError } from '../../../src/model/error-base.ts';
import type { Link, LinkHandler, Transport } from '../../../src/replication/transport.ts';
import type { Clock } from '../../../src/runtime/clock.ts';

/** One end of a link. Frames and the close are delivered asynchronously, on its own server's clock. */
class InProcessLink implements Link {
  readonly #clock: Clock;
  /** Undefined once either end has closed. */
  #remote: InProcessLink | undefined;
  #handler: LinkHandler | undefined;
  #receiveQueue: Uint8Array[] = [];
  #receiveQueueBytes = 0;
  #isDeliveryScheduled = false;

  constructor(clock: Clock, remote?: InProcessLink) {
    this.#clock = clock;
    this.#remote = remote;
    if (remote) remote.#remote = this;
  }

  get queuedBytes(): number {
    return this.#remote ? this.#remote.#receiveQueueBytes : 0;
  }

  attach(handler: LinkHandler): void {
    this.#handler = handler;
    this.#scheduleDelivery();
  }

  send(frames: readonly Uint8Array[]): void {
    const remote = this.#remote;
    if (!remote) return;
    for (const frame of frames) {
      // Copy the frame, so that servers share no memory, as over a real network.
      remote.#receiveQueue.push(Buffer.from(frame));
      remote.#receiveQueueBytes += frame.length;
    }
    remote.#scheduleDelivery();
  }

  close(): void {
    const remote = this.#remote;
    this.#receiveQueue = [];
    if (!remote) return;
    this.#remote = remote.#remote = undefined;
    this.#scheduleDelivery();
    remote.#scheduleDelivery();
  }

  #scheduleDelivery(): void {
    if (this.#isDeliveryScheduled) return;
    this.#isDeliveryScheduled = true;
    this.#clock.soon(() => this.#deliverFrames());
  }

  #deliverFrames(): void {
    this.#isDeliveryScheduled = false;
    const handler = this.#handler;
    if (!handler) return;
    const frames = this.#receiveQueue;
    [this.#receiveQueue, this.#receiveQueueBytes] = [[], 0];
    if (frames.length > 0) handler.onFrames(frames);
    if (this.#remote) return;
    this.#handler = undefined;
    handler.onClose();
  }
}

/**
 * Connects servers that run in one process, without sockets. Each call creates a separate network, so pass the same
 * instance to every server of an ensemble. Any string is a valid address. It uses only the runtime's clock, so it works
 * in virtual time.
 *
 * @example
 * const [transport, members] = [inProcess(), { 1: 'a', 2: 'b', 3: 'c' }];
 * const start = (id: number) => startReplica(zab({ id, members, transport, dataDir: `data/${id}` }));
 * const replicas = await Promise.all([1, 2, 3].map(start));
 */
export function inProcess(): Transport {
  const listeners = new Map<string, { readonly accept: (link: Link) => void; readonly clock: Clock }>();
  return {
    listen(address, accept, { clock }) {
      if (listeners.has(address)) {
        return Promise.reject(new NetworkError(`Cannot listen on ${address}: the address is already in use`));
      }
      const listener = { accept, clock };
      listeners.set(address, listener);
      return Promise.resolve({
        close() {
          if (listeners.get(address) === listener) listeners.delete(address);
          return Promise.resolve();
        },
      });
    },
    async dial(address, signal, { clock }) {
      await new Promise<void>((resolve) => clock.soon(resolve));
      signal.throwIfAborted();
      const listener = listeners.get(address);
      if (!listener) {
        throw new NetworkError(`Cannot connect to ${address}: no server listens there on this inProcess() instance`);
      }
      const local = new InProcessLink(clock);
      listener.accept(new InProcessLink(listener.clock, local));
      return local;
    },
  };
}

const CLOSE_MARKER = Symbol('close');
const RETRANSMIT_MS = 60;
const LATENCY_SPIKE_MS = 250;

/** One end of a link. Its frames arrive in order and in random batches, and are delayed while the route is blocked. */
class LinkEndpoint {
  network;
  id;
  process;
  /** The endpoint at the other end of the link. */
  other;
  isClosed = false;
  queuedBytes = 0;
  #handler;
  #inFlight = [];
  #isDeliveryScheduled = false;

  /** `id` is that of the server that owns this endpoint. */
  constructor(network, id, process) {
    this.network = network;
    this.id = id;
    this.process = process;
    network.endpoints.add(this);
  }

  attach(handler) {
    this.#handler = handler;
  }

  send(frames) {
    if (this.isClosed || !this.process.isAlive) return;
    for (const frame of frames) {
      this.network.onFrame(this, frame);
      this.queuedBytes += frame.length;
      this.#inFlight.push(frame);
    }
    this.#scheduleDelivery();
  }

  /** Without `notifiesPeer`, as in a power loss, the peer detects the close only when it sends to the restarted host. */
  close(notifiesPeer = true) {
    if (this.isClosed) return;
    this.isClosed = true;
    this.network.endpoints.delete(this);
    this.#inFlight.length = this.network.simulation.randomInt(this.#inFlight.length + 1);
    if (notifiesPeer) this.#inFlight.push(CLOSE_MARKER);
    this.#scheduleDelivery();
    this.process.schedule(0, () => this.#handler?.onClose());
  }

  #scheduleDelivery(delayMs = this.network.pickLatencyMs()) {
    if (this.#isDeliveryScheduled || this.#inFlight.length === 0) return;
    this.#isDeliveryScheduled = true;
    const { simulation } = this.network;
    const batchSize = 1 + simulation.randomInt(this.#inFlight.length * 2);
    simulation.clock.after(delayMs, () => {
      this.#isDeliveryScheduled = false;
      this.#deliver(batchSize);
    });
  }

  #deliver(batchSize) {
    const { network, other } = this;
    if (this.isClosed && other.isClosed) return;
    if (network.isBlocked(this.id, other.id)) return this.#scheduleDelivery(RETRANSMIT_MS);
    if (other.isClosed) {
      if (other.process.isAlive || network.listeners.has(other.id)) other.#sendReset();
      return;
    }
    const remainingPauseMs = other.process.pausedUntilMs - network.simulation.nowMs;
    if (remainingPauseMs > 0) return this.#scheduleDelivery(remainingPauseMs + 0.01);
    const batch = this.#inFlight.splice(0, batchSize);
    const frames = batch.filter((frame) => frame !== CLOSE_MARKER);
    for (const frame of frames) this.queuedBytes -= frame.length;
    if (frames.length > 0) other.#handler.onFrames(frames);
    if (frames.length < batch.length) other.close(false);
    this.#scheduleDelivery();
  }

  #sendReset() {
    if (!this.#inFlight.includes(CLOSE_MARKER)) this.#inFlight.push(CLOSE_MARKER);
    this.#scheduleDelivery();
  }
}

/** The links between servers. A server's address is its id. */
export class SimulatedNetwork {
  simulation;
  endpoints = new Set();
  listeners = new Map();
  latencyMs = 0.5;
  /** The probability that a delivery is delayed by up to `LATENCY_SPIKE_MS`, which is below the silence timeout. */
  latencySpikeProbability = 0;
  onFrame = () => {};
  #blockedRoutes = new Set();

  constructor(simulation) {
    this.simulation = simulation;
  }

  isBlocked = (from, to) => this.#blockedRoutes.has(from * 100 + to);
  block = (from, to) => this.#blockedRoutes.add(from * 100 + to);
  unblock = (from, to) => this.#blockedRoutes.delete(from * 100 + to);
  heal = () => this.#blockedRoutes.clear();

  pickLatencyMs() {
    const { randomFloat, randomBoolean } = this.simulation;
    return randomFloat(0.1, 1) * (randomBoolean(this.latencySpikeProbability) ? LATENCY_SPIKE_MS : this.latencyMs);
  }

  onProcessExit(id, notifiesPeers) {
    this.listeners.delete(id);
    for (const endpoint of this.endpoints) if (endpoint.id === id) endpoint.close(notifiesPeers);
  }

  /** Returns the `Transport` for `process` on the server `id`. */
  createTransport(id, process) {
    return {
      listen: async (_address, accept) => {
        const listener = { accept, process };
        this.listeners.set(id, listener);
        return { close: async () => void (this.listeners.get(id) === listener && this.listeners.delete(id)) };
      },
      dial: async (address, signal) => {
        const peerId = Number(address);
        for (let delayMs = this.pickLatencyMs(); ; delayMs = RETRANSMIT_MS) {
          const endpoint = await process.runAfter(delayMs, () => this.#tryConnect(id, process, peerId, signal));
          if (endpoint) return endpoint;
        }
      },
    };
  }

  /** Returns undefined if the attempt gets no response and must be retransmitted. */
  #tryConnect(id, process, peerId, signal) {
    signal.throwIfAborted();
    if (this.isBlocked(id, peerId) || this.isBlocked(peerId, id)) return undefined;
    const listener = this.listeners.get(peerId);
    if (!listener) throw new Error('connection refused');
    if (listener.process.isPaused) return undefined;
    const [local, remote] = [new LinkEndpoint(this, id, process), new LinkEndpoint(this, peerId, listener.process)];
    [local.other, remote.other] = [remote, local];
    listener.accept(remote);
    return local;
  }
}

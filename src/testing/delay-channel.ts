import type { Clock } from '../runtime/clock.ts';
import { Fifo } from '../util/fifo.ts';

interface DelayedMessage {
  readonly dueMs: number;
  readonly deliver: () => void;
}

/** One direction of a connection. Messages are delivered in order, each after its latency, and buffered while blocked. */
export class DelayChannel {
  readonly #clock: Clock;
  readonly #getLatencyMs: () => number;
  readonly #isBlocked: () => boolean;
  readonly #messages = new Fifo<DelayedMessage>();
  #isScheduled = false;

  constructor(clock: Clock, getLatencyMs: () => number, isBlocked: () => boolean) {
    this.#clock = clock;
    this.#getLatencyMs = getLatencyMs;
    this.#isBlocked = isBlocked;
  }

  send(deliver: () => void): void {
    const latencyMs = this.#getLatencyMs();
    if (latencyMs === 0 && this.#messages.length === 0 && !this.#isBlocked()) return deliver();
    this.#messages.push({ dueMs: this.#clock.monotonicMs() + latencyMs, deliver });
    this.scheduleDelivery();
  }

  /** Call this when the channel may have become unblocked. It never delivers synchronously. */
  scheduleDelivery(): void {
    const next = this.#messages.at(0);
    if (next === undefined || this.#isScheduled || this.#isBlocked()) return;
    this.#isScheduled = true;
    this.#clock.after(next.dueMs - this.#clock.monotonicMs(), () => {
      const nowMs = Math.max(next.dueMs, this.#clock.monotonicMs());
      while (!this.#isBlocked() && (this.#messages.at(0)?.dueMs ?? Infinity) <= nowMs) {
        this.#messages.shift()?.deliver();
      }
      this.#isScheduled = false;
      this.scheduleDelivery();
    });
  }

  /** Discards the messages in flight. */
  clear(): void {
    this.#messages.drain();
  }
}

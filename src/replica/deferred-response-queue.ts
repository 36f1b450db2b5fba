import type { ConnectionListener, ConnectResponse } from '../model/connection.ts';
import type { Result } from '../model/result.ts';
import type { StatSource } from '../model/stat.ts';
import type { WatchEvent } from '../model/watch.ts';
import type { Zxid } from '../model/zxid.ts';
import type { Clock } from '../runtime/clock.ts';
import type { IncrementalRead } from '../tree/command.ts';
import { Fifo } from '../util/fifo.ts';

export type ReplicaConnectionListener = ConnectionListener<unknown, StatSource>;

/** The callbacks from a {@link DeferredResponseQueue} to its connection. */
interface QueueCallbacks {
  /** The queue is empty, so the connection can call the listener directly again. */
  onDrain(): void;
  /** The queue has exceeded its length or age limit. The connection must discard it. */
  onOverflow(reason: string): void;
}

interface DeferredResponse {
  readonly queuedAtMs: number;
  /** Performs one step, and returns its cost and whether the response has been delivered. */
  readonly advance: () => { readonly cost: number; readonly isDone: boolean };
}

const DELIVERED = { cost: 10, isDone: true };
const MAX_DEFERRED_RESPONSES = 100_000;

/**
 * Replaces a connection's listener while an incremental read is in progress. It queues that connection's later replies
 * and events to preserve their order, without blocking other connections.
 */
export class DeferredResponseQueue implements ReplicaConnectionListener {
  readonly #listener: ReplicaConnectionListener;
  readonly #clock: Clock;
  readonly #maxWaitMs: number;
  readonly #callbacks: QueueCallbacks;
  readonly #responses = new Fifo<DeferredResponse>();

  /** `maxWaitMs` bounds how long a queued response can retain an old version of the tree. */
  constructor(listener: ReplicaConnectionListener, clock: Clock, maxWaitMs: number, callbacks: QueueCallbacks) {
    this.#listener = listener;
    this.#clock = clock;
    this.#maxWaitMs = maxWaitMs;
    this.#callbacks = callbacks;
  }

  get hasPendingResponses(): boolean {
    return this.#responses.length > 0;
  }

  /** Queues an incremental read, whose reply is delivered when its task completes. */
  enqueueRead(tag: unknown, { task, replyCost }: IncrementalRead, zxid: Zxid): void {
    this.#enqueue(() => {
      const step = task.next();
      if (step.done !== true) return { cost: step.value, isDone: false };
      this.#listener.onReply(tag, step.value, zxid);
      return { cost: DELIVERED.cost + replyCost, isDone: true };
    });
  }

  onOpen(grant: ConnectResponse): void {
    this.#enqueueCallback(() => this.#listener.onOpen(grant));
  }

  onReply(tag: unknown, result: Result<StatSource>, zxid: Zxid | undefined): void {
    this.#enqueueCallback(() => this.#listener.onReply(tag, result, zxid));
  }

  onEvent(event: WatchEvent, zxid: Zxid | undefined): void {
    this.#enqueueCallback(() => this.#listener.onEvent(event, zxid));
  }

  onClose(reason: string, expired: boolean): void {
    this.#enqueueCallback(() => this.#listener.onClose(reason, expired));
  }

  /** Drops all queued responses. */
  discard(): void {
    this.#responses.drain();
  }

  checkOverflow(nowMs: number): void {
    const waitedMs = nowMs - (this.#responses.at(0)?.queuedAtMs ?? Infinity);
    const responseCount = this.#responses.length;
    if (waitedMs <= this.#maxWaitMs && responseCount <= MAX_DEFERRED_RESPONSES) return;
    this.#callbacks.onOverflow(
      `${responseCount} responses were queued for up to ${Math.round(waitedMs)} ms behind a large listing or a count ` +
        `of descendants (limits: ${MAX_DEFERRED_RESPONSES} responses, ${this.#maxWaitMs} ms)`,
    );
  }

  /** Delivers responses until the queue is empty or `budget` is spent. Returns the remaining budget. */
  processResponses(budget: number): number {
    let remainingBudget = budget;
    for (let oldest; remainingBudget > 0 && (oldest = this.#responses.at(0));) {
      const { cost, isDone } = oldest.advance();
      remainingBudget -= cost;
      if (isDone) this.#responses.shift();
    }
    if (!this.hasPendingResponses) this.#callbacks.onDrain();
    return remainingBudget;
  }

  #enqueueCallback(deliver: () => void): void {
    this.#enqueue(() => {
      deliver();
      return DELIVERED;
    });
  }

  #enqueue(advance: DeferredResponse['advance']): void {
    this.#responses.push({ queuedAtMs: this.#clock.monotonicMs(), advance });
  }
}

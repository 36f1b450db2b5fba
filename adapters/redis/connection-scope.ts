import { NetworkError, toError } from '../../src/model/error-base.ts';
import type { Cancel, Clock } from '../../src/runtime/clock.ts';
import type { RedisSettings } from './options.ts';
import type { Connection } from './redis-client.ts';

/**
 * Owns the connections, commands and timers of one connection attempt. The first error aborts the scope, which closes
 * its connections and rejects everything that is waiting on it.
 */
export class ConnectionScope {
  readonly #clock: Clock;
  readonly #settings: RedisSettings;
  readonly #connections = new Set<Connection>();
  /** Maps each pending command's `reject` function to the tick at which it was sent, oldest first. */
  readonly #pendingCommands = new Map<(error: Error) => void, number>();
  readonly #periodicTasks: { readonly intervalTicks: number; readonly run: () => Promise<unknown> }[] = [];
  #resolveWakeup: (() => void) | undefined;
  #tickCount = 0;
  #cancelTick: Cancel;
  #abortReason: Error | undefined;

  constructor(clock: Clock, settings: RedisSettings) {
    this.#clock = clock;
    this.#settings = settings;
    this.#cancelTick = clock.after(settings.tickMs, this.#onTick);
  }

  async openConnection(createConnection: () => Connection): Promise<Connection> {
    this.#throwIfAborted();
    const connection = createConnection();
    const onFailure = (message: string): void => {
      if (this.#connections.has(connection)) this.abort(new NetworkError(message));
    };
    this.#connections.add(connection);
    connection.on('error', (error) => onFailure(`Redis connection failed: ${describeError(error)}`));
    connection.on('end', () => onFailure('A connection to Redis was closed'));
    await this.sendCommand(() => Promise.resolve(connection.connect()));
    return connection;
  }

  /** Closes one connection without aborting the scope. */
  closeConnection(connection: Connection): void {
    this.#connections.delete(connection);
    connection.disconnect();
  }

  /** Calls `send` and returns its reply. Rejects on an error reply, or as soon as the scope aborts. */
  sendCommand<T>(send: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#throwIfAborted();
      const reply = send();
      this.#pendingCommands.set(reject, this.#tickCount);
      reply.then(
        (value) => {
          this.#pendingCommands.delete(reject);
          resolve(value);
        },
        (error: unknown) => {
          this.#pendingCommands.delete(reject);
          reject(toError(error));
        },
      );
    });
  }

  /** Calls `run` every `intervalTicks` ticks until the scope aborts. If `run` rejects, the scope aborts. */
  addPeriodicTask(intervalTicks: number, run: () => Promise<unknown>): void {
    this.#periodicTasks.push({ intervalTicks, run });
  }

  /** Waits for `wakeUp`, the next tick or `timeoutMs`, whichever is first. Only one caller may wait at a time. */
  async waitForWakeup(timeoutMs?: number): Promise<void> {
    this.#throwIfAborted();
    const cancelTimer = timeoutMs === undefined ? undefined : this.#clock.after(timeoutMs, () => this.wakeUp());
    await new Promise<void>((resolve) => (this.#resolveWakeup = resolve));
    cancelTimer?.();
    this.#throwIfAborted();
  }

  wakeUp(): void {
    this.#resolveWakeup?.();
    this.#resolveWakeup = undefined;
  }

  abort(reason: Error): void {
    if (this.#abortReason !== undefined) return;
    this.#abortReason = reason;
    this.#cancelTick();
    for (const connection of this.#connections) connection.disconnect();
    for (const reject of this.#pendingCommands.keys()) reject(reason);
    this.wakeUp();
  }

  #throwIfAborted(): void {
    if (this.#abortReason !== undefined) throw this.#abortReason;
  }

  // The command timeout counts ticks, not elapsed time, so that a pause of this process doesn't trigger it.
  readonly #onTick = (): void => {
    const { tickMs, commandTimeoutMs } = this.#settings;
    const [oldestSendTick = this.#tickCount] = this.#pendingCommands.values();
    if ((this.#tickCount++ - oldestSendTick) * tickMs >= commandTimeoutMs) {
      return this.abort(new NetworkError(`Redis command timed out after ${commandTimeoutMs} ms`));
    }
    this.#cancelTick = this.#clock.after(tickMs, this.#onTick);
    for (const { intervalTicks, run } of this.#periodicTasks) {
      if (this.#tickCount % intervalTicks === 0) run().catch((error: unknown) => this.abort(toError(error)));
    }
    this.wakeUp();
  };
}

/** Connecting to a hostname with several addresses fails with an `AggregateError`, which has a code but no message. */
function describeError(error: Error & { code?: string }): string {
  return error.message || String(error.code);
}

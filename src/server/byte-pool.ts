import type { Cancel, Clock } from '../runtime/clock.ts';

/** A connection that holds bytes of a {@link BytePool}, or waits to be admitted to it. */
export interface PoolConnection {
  /** False while the connection waits for the server, which does not count as a stall. */
  readonly isWaitingForClient: boolean;
  /** Retries `tryAdmit`. */
  resumeReading(): void;
  /** Closes the connection, which frees all its memory. */
  abort(reason: string): void;
}

const STALL_TIMEOUT_MS = 2000;
// Stalls are counted in ticks, so time in which the server's event loop is blocked counts for one tick at most.
const TICK_MS = 250;

/**
 * Admits connections in FIFO order while its usage is below a limit. While any of them waits, it closes the holders
 * whose clients have made no progress for `STALL_TIMEOUT_MS`.
 */
export class BytePool<Connection extends PoolConnection = PoolConnection> {
  readonly #clock: Clock;
  readonly #limitBytes: number;
  readonly #stallReason: string;
  readonly #usesBytes: (holder: Connection) => boolean;
  readonly #waiters = new Set<Connection>();
  /** In order of the last progress, oldest first. */
  readonly #stalledMsByHolder = new Map<Connection, number>();
  #usedBytes = 0;
  #resumedWaiter: Connection | undefined;
  #isAdmissionScheduled = false;
  #cancelTick: Cancel | undefined;

  /**
   * `description` completes "its client made no progress for 2000 ms, and ". A holder for which `usesBytes` is false is
   * not closed, because that would admit no waiter.
   */
  constructor(
    clock: Clock,
    limitBytes: number,
    description: string,
    usesBytes: (holder: Connection) => boolean = () => true,
  ) {
    this.#usesBytes = usesBytes;
    this.#clock = clock;
    this.#limitBytes = limitBytes;
    this.#stallReason = `its client made no progress for ${STALL_TIMEOUT_MS} ms, and ${description}`;
  }

  get usedBytes(): number {
    return this.#usedBytes;
  }

  /** The holders, least recent progress first. */
  get holders(): Iterable<Connection> {
    return this.#stalledMsByHolder.keys();
  }

  /** Whether `connection` may add to the usage now. If not, its `resumeReading` is called when it may. */
  tryAdmit(connection: Connection): boolean {
    if (connection === this.#resumedWaiter) {
      this.#resumedWaiter = undefined;
      return true;
    }
    if (this.#waiters.size === 0 && this.#usedBytes < this.#limitBytes) return true;
    this.#waiters.add(connection);
    this.#scheduleAdmission();
    return false;
  }

  addUsage(deltaBytes: number): void {
    this.#usedBytes += deltaBytes;
    if (deltaBytes < 0) this.#scheduleAdmission();
  }

  /** Sets whether `connection` uses memory that only its client's progress can free. */
  setHolder(connection: Connection, isHolder: boolean): void {
    if (isHolder) {
      this.#stalledMsByHolder.getOrInsert(connection, 0);
      this.#cancelTick ??= this.#clock.after(TICK_MS, this.#tick);
    } else if (this.#stalledMsByHolder.delete(connection) && this.#stalledMsByHolder.size === 0) {
      this.#cancelTick?.();
      this.#cancelTick = undefined;
    }
  }

  recordProgress(connection: Connection): void {
    if (this.#stalledMsByHolder.delete(connection)) this.#stalledMsByHolder.set(connection, 0);
  }

  remove(connection: Connection): void {
    this.#waiters.delete(connection);
    this.setHolder(connection, false);
  }

  readonly #tick = (): void => {
    this.#cancelTick = this.#clock.after(TICK_MS, this.#tick);
    for (const [holder, stalledMs] of this.#stalledMsByHolder) {
      this.#stalledMsByHolder.set(holder, holder.isWaitingForClient ? stalledMs + TICK_MS : 0);
    }
    this.#scheduleAdmission();
  };

  /** Admission is deferred, because memory is freed from the replica's callbacks, which must not re-enter it. */
  #scheduleAdmission(): void {
    if (this.#isAdmissionScheduled || this.#waiters.size === 0) return;
    this.#isAdmissionScheduled = true;
    this.#clock.soon(this.#admitWaiters);
  }

  readonly #admitWaiters = (): void => {
    this.#isAdmissionScheduled = false;
    if (this.#waiters.size === 0) return;
    for (const [holder, stalledMs] of this.#stalledMsByHolder) {
      if (this.#usedBytes < this.#limitBytes) break;
      if (stalledMs >= STALL_TIMEOUT_MS && this.#usesBytes(holder)) holder.abort(this.#stallReason);
    }
    let remainingCount = this.#waiters.size;
    for (const waiter of this.#waiters) {
      if (remainingCount-- === 0 || this.#usedBytes >= this.#limitBytes) return;
      this.#waiters.delete(waiter);
      this.#resumedWaiter = waiter;
      waiter.resumeReading();
      this.#resumedWaiter = undefined;
    }
  };
}

/** Classifies the disk as idle, busy or stalled from the progress of its writes. */
export class DiskMonitor {
  readonly #stallTimeoutMs: number;
  #pendingWriteCount = 0;
  /** Time since a write completed, or since a write started with none pending. */
  #inactiveMs = 0;

  constructor(stallTimeoutMs: number) {
    this.#stallTimeoutMs = stallTimeoutMs;
  }

  onWriteStarted(): void {
    if (this.#pendingWriteCount++ === 0) this.#inactiveMs = 0;
  }

  onWriteCompleted(): void {
    this.#pendingWriteCount--;
    this.#inactiveMs = 0;
  }

  /** Returns `idle` once no write has been pending for a full tick. */
  onTick(elapsedMs: number): 'idle' | 'busy' | 'stalled' {
    const wasInactive = this.#inactiveMs > 0;
    this.#inactiveMs += elapsedMs;
    if (this.#pendingWriteCount === 0) return wasInactive ? 'idle' : 'busy';
    return this.#inactiveMs > this.#stallTimeoutMs ? 'stalled' : 'busy';
  }
}

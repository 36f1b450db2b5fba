const WORKER_COUNT = 3;
export const WORKER_ZNODES = ['guarded', 'lock'];

/** The processes that contend for the lock. */
export class LockWorkers {
  operations = [];
  holds = [];
  /** How many paused holders lost the lock to another worker. */
  expiredHolderCount = 0;
  #readyCount = 0;
  #pauseRequestCount = 0;
  #children;
  /** The fencing token of each paused child. */
  #pausedTokens = new Map();

  /** `options` are passed to `connect`. */
  constructor(run, connectionString, rootPath, options) {
    this.#children = Array.from({ length: WORKER_COUNT }, (_, index) => {
      const name = `worker-${index + 1}`;
      const child = run.startProcess('worker-process.ts', name, { name, connectionString, rootPath, options });
      return child.on('message', ({ isReady, operation, hold, pausedToken }) => {
        if (isReady) this.#readyCount++;
        if (operation) this.#onWrite(operation);
        if (hold) this.holds.push(hold);
        if (pausedToken === undefined) return;
        this.#pausedTokens.set(child, pausedToken);
        run.logEvent(`${name} is paused while holding the lock`);
      });
    });
  }

  get areReady() {
    return this.#readyCount === WORKER_COUNT;
  }

  /** Requests that one worker sends itself SIGSTOP the next time that it holds the lock. */
  pauseHolder() {
    this.#children[this.#pauseRequestCount++ % WORKER_COUNT].send('pause');
  }

  async stop() {
    // SIGCONT is repeated, because a worker may be about to pause.
    const resumeTimer = setInterval(() => this.#children.forEach((child) => child.kill('SIGCONT')), 50);
    await Promise.all(this.#children.map((child) => child.stop('SIGTERM')));
    clearInterval(resumeTimer);
  }

  /** Resumes a paused holder in the worst case for fencing: while another worker is in its critical section. */
  #onWrite(operation) {
    this.operations.push(operation);
    for (const [child, token] of this.#pausedTokens) {
      if (operation.token <= token) continue;
      this.#pausedTokens.delete(child);
      this.expiredHolderCount++;
      child.kill('SIGCONT');
    }
  }
}

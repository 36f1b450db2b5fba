import { ClosedError, type Clock } from 'quorate';

// Starting every election in one event loop iteration would delay the process's session heartbeats.
const MAX_STARTS_PER_ITERATION = 256;

/** Runs the election of one shard until `signal` aborts. It must not reject. */
type RunElection = (shardIndex: number, signal: AbortSignal) => Promise<void>;

/** Runs one leader election per assigned shard. These keep ownership exclusive even if members disagree on the assignment. */
export class ShardElections {
  readonly #clock: Clock;
  readonly #runElection: RunElection;
  readonly #controllersByShard = new Map<number, AbortController>();
  /** Includes unassigned shards whose task has not yet settled. */
  readonly #electionsByShard = new Map<number, Promise<void>>();

  constructor(clock: Clock, runElection: RunElection) {
    this.#clock = clock;
    this.#runElection = runElection;
  }

  /** Aborts the elections of shards that are not in `shardIndexes`, and starts those of newly assigned shards. */
  setAssignedShards(shardIndexes: readonly number[]): void {
    const assignedShards = new Set(shardIndexes);
    // The aborts share one error, because creating an error costs more than an abort.
    const reason = new ClosedError('The shard is no longer assigned to this member.');
    for (const [index, controller] of this.#controllersByShard) {
      if (!assignedShards.has(index) && this.#controllersByShard.delete(index)) controller.abort(reason);
    }
    const addedShards = shardIndexes.filter((index) => !this.#controllersByShard.has(index));
    let startDelay = Promise.resolve();
    for (const [startedCount, index] of addedShards.entries()) {
      if (startedCount > 0 && startedCount % MAX_STARTS_PER_ITERATION === 0) {
        startDelay = startDelay.then(() => new Promise((resolve) => this.#clock.soon(resolve)));
      }
      const controller = new AbortController();
      this.#controllersByShard.set(index, controller);
      // Waits for the shard's previous election, whose task may have outlived its session.
      const election = Promise.all([this.#electionsByShard.get(index), startDelay]).then(async () => {
        await this.#runElection(index, controller.signal);
        if (this.#electionsByShard.get(index) === election) this.#electionsByShard.delete(index);
      });
      this.#electionsByShard.set(index, election);
    }
  }

  /** Aborts every election, and resolves when their tasks have settled. */
  close(): Promise<unknown> {
    this.setAssignedShards([]);
    return Promise.all(this.#electionsByShard.values());
  }
}

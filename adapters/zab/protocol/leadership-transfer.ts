import type { Learner } from './learner.ts';
import type { ProposalQueue } from './proposal-queue.ts';
import type { ReplicationContext } from './role-context.ts';

/**
 * The graceful step-down of an established leader. Every server buffers new entries while those in flight commit, then
 * sends its buffer to the next leader. All logs are then equal, so any voter can win the election.
 */
export class LeadershipTransfer {
  readonly #context: ReplicationContext;
  readonly #proposer: ProposalQueue;
  readonly #learners: ReadonlyMap<number, Learner>;
  #ageMs = 0;

  constructor(context: ReplicationContext, proposer: ProposalQueue, learners: ReadonlyMap<number, Learner>) {
    this.#context = context;
    this.#proposer = proposer;
    this.#learners = learners;
    context.effects.log('info', 'Transferring leadership', {});
    context.appendRouter.pauseAppends();
    for (const { id } of this.#servingLearners) context.effects.send(id, { type: 'pause' });
  }

  get #servingLearners(): Learner[] {
    return [...this.#learners.values()].filter(({ isUpToDate }) => isUpToDate);
  }

  onTick(elapsedMs: number): void {
    this.#ageMs += elapsedMs;
  }

  /** Steps down once every serving learner has paused and acknowledged the whole log, or after `transferTimeoutMs`. */
  advance(): void {
    const { history, settings, effects, appendRouter } = this.#context;
    const { isDrained } = this.#proposer;
    const isComplete =
      isDrained && this.#servingLearners.every((learner) => learner.isPaused && learner.hasAcked(history.last));
    if (!isComplete && this.#ageMs <= settings.transferTimeoutMs) return;
    if (isDrained) {
      appendRouter.releaseAppends();
      for (const { id, isPaused } of this.#servingLearners) if (isPaused) effects.send(id, { type: 'release' });
    }
    this.#context.startElection('this server stepped down in a leadership transfer');
  }
}

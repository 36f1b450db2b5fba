import type { Cancel, Clock } from '../runtime/clock.ts';
import type { Tree } from '../tree/tree.ts';
import type { CommitProcessor } from './commit-processor.ts';
import { LeaderTasks } from './leader-tasks.ts';
import type { ReplicaSettings } from './options.ts';
import { SessionRenewer } from './session-renewer.ts';
import { TreeLimitPolicy } from './tree-limit-policy.ts';

const MIN_TICK_MS = 10;
const MAX_TICK_MS = 200;
const TICKS_PER_TIMEOUT = 20;

/** Runs a replica's periodic tasks on one timer while its log is available. Requests need no timers of their own. */
export class ReplicaTicker {
  readonly #clock: Clock;
  readonly #processor: CommitProcessor;
  readonly #settings: ReplicaSettings;
  readonly #sessionRenewer: SessionRenewer;
  readonly #treeLimitPolicy: TreeLimitPolicy;
  readonly #getTreeCapacity: () => number | undefined;
  #leaderTasks: LeaderTasks | undefined;
  #cancelTimer: Cancel | undefined;
  #tickMs = MAX_TICK_MS;
  #lastSessions: Tree['sessions'] | undefined;
  /**
   * Elapsed time, excluding process stalls. After a stall, overdue timers run before pending input is read, so counting
   * the stall would expire live sessions.
   */
  #activeTimeMs = 0;

  constructor(
    clock: Clock,
    processor: CommitProcessor,
    settings: ReplicaSettings,
    getTreeCapacity: () => number | undefined,
  ) {
    this.#clock = clock;
    this.#processor = processor;
    this.#settings = settings;
    this.#sessionRenewer = new SessionRenewer(processor);
    this.#treeLimitPolicy = new TreeLimitPolicy(settings.maxTreeBytes);
    this.#getTreeCapacity = getTreeCapacity;
  }

  start(isLeader: boolean): void {
    this.#leaderTasks = isLeader ? new LeaderTasks(this.#processor, this.#settings, this.#activeTimeMs) : undefined;
    this.#proposeTreeLimit(
      this.#treeLimitPolicy.getInitialProposal(
        this.#processor.tree,
        isLeader,
        this.#getTreeCapacity(),
        this.#activeTimeMs,
      ),
    );
    this.#scheduleTick();
  }

  stop(): void {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
  }

  /** Shortens the tick interval immediately if a session that is about to open with `timeoutMs` requires it. */
  adjustToTimeout(timeoutMs: number): void {
    const tickMs = getTickIntervalMs(timeoutMs);
    if (tickMs >= this.#tickMs) return;
    this.#tickMs = tickMs;
    this.#scheduleTick();
  }

  #scheduleTick(): void {
    this.#cancelTimer?.();
    const startMs = this.#clock.monotonicMs();
    const tickMs = this.#tickMs;
    this.#cancelTimer = this.#clock.after(tickMs, () => {
      this.#activeTimeMs += Math.min(this.#clock.monotonicMs() - startMs, 2 * tickMs);
      this.#updateTickInterval();
      this.#scheduleTick();
      this.#sessionRenewer.tick(this.#activeTimeMs, this.#tickMs);
      this.#leaderTasks?.tick(this.#activeTimeMs, this.#clock.wallMs());
      this.#proposeTreeLimit(
        this.#treeLimitPolicy.getProposal(this.#processor.tree, this.#getTreeCapacity(), this.#activeTimeMs),
      );
    });
  }

  #proposeTreeLimit(maxBytes: number | undefined): void {
    if (maxBytes !== undefined) this.#processor.propose({ kind: 'setMaxBytes', maxBytes });
  }

  #updateTickInterval(): void {
    const { sessions } = this.#processor.tree;
    if (sessions === this.#lastSessions) return;
    this.#lastSessions = sessions;
    this.#tickMs = getTickIntervalMs(
      sessions.reduce((shortest, { timeoutMs }) => Math.min(shortest, timeoutMs), Infinity),
    );
  }
}

function getTickIntervalMs(timeoutMs: number): number {
  return Math.min(MAX_TICK_MS, Math.max(MIN_TICK_MS, timeoutMs / TICKS_PER_TIMEOUT));
}

import { BadArgumentsError } from 'quorate';
import { createIntegerRule, createEnumRule, createStringRule } from '../../src/util/option-rules.ts';
import { createOptionsParser, makeNullable, withDefault, type OptionRules } from '../../src/util/validate-options.ts';
import { compileCron } from './compile-cron.ts';

const DEFAULT_MAX_LATE_MS = 60_000;

/** The schedule of a job. A slot is one scheduled run. Pass exactly one of `cron` and `everyMs`. */
export interface ScheduleOptions {
  /** A cron expression: five fields, six with seconds first, or a name such as `@daily`. */
  readonly cron?: string | undefined;
  /** The IANA time zone of `cron`. The default is UTC, so that hosts with different settings agree. */
  readonly timeZone?: string | undefined;
  /** The interval. There is a slot at each multiple of it since the Unix epoch. */
  readonly everyMs?: number | undefined;
  /**
   * The policy for slots that did not start on time. `skip`, the default, drops a slot when the next is due or
   * `maxLateMs` has elapsed. `latest` runs the newest slot, however late. `all` runs every slot, oldest first.
   */
  readonly missed?: 'skip' | 'latest' | 'all' | undefined;
  /** The maximum start delay of a slot under `skip`. The default is 60,000, which covers a leader failover. */
  readonly maxLateMs?: number | undefined;
}

export const SCHEDULE_OPTION_RULES = {
  cron: createStringRule(),
  timeZone: makeNullable(createStringRule(1)),
  everyMs: createIntegerRule(1),
  missed: withDefault(createEnumRule('skip', 'latest', 'all'), 'skip'),
  maxLateMs: makeNullable(createIntegerRule(1)),
} satisfies OptionRules<ScheduleOptions>;

const parseScheduleOptions = createOptionsParser('singleton', SCHEDULE_OPTION_RULES);

/** Computes the slot times of a job, and applies its `missed` policy. It reads no clock. */
export class Schedule {
  /** Returns the time of the first slot after `afterMs`. */
  readonly getNextSlotMs: (afterMs: number) => number;
  /** Whether the policy runs a slot however late it is. */
  readonly runsMissedSlots: boolean;
  readonly #runsEverySlot: boolean;
  readonly #maxLateMs: number;

  constructor(options: ScheduleOptions, nowMs: number) {
    const { cron, timeZone, everyMs, missed, maxLateMs } = parseScheduleOptions(options);
    if (cron !== undefined && everyMs === undefined) {
      this.getNextSlotMs = compileCron(cron, timeZone ?? 'UTC', nowMs);
    } else if (everyMs !== undefined && cron === undefined && timeZone === undefined) {
      this.getNextSlotMs = (afterMs) => (Math.floor(afterMs / everyMs) + 1) * everyMs;
    } else {
      throw new BadArgumentsError('singleton: pass exactly one of cron and everyMs. timeZone requires cron.');
    }
    if (maxLateMs !== undefined && missed !== 'skip') {
      throw new BadArgumentsError(`singleton: maxLateMs requires missed to be 'skip', got '${missed}'.`);
    }
    this.runsMissedSlots = missed !== 'skip';
    this.#runsEverySlot = missed === 'all';
    this.#maxLateMs = missed === 'skip' ? (maxLateMs ?? DEFAULT_MAX_LATE_MS) : Number.MAX_SAFE_INTEGER;
  }

  /** Whether the policy drops the slot at `slotMs`, because it is too late or a newer slot is due. */
  isStale(slotMs: number, nowMs: number): boolean {
    return !this.#runsEverySlot && (nowMs - slotMs > this.#maxLateMs || this.getNextSlotMs(slotMs) <= nowMs);
  }

  /** Returns the time of the slot to run at `nowMs`, if any. Slots at or before `doneMs` are excluded. */
  findDueSlotMs(doneMs: number, nowMs: number): number | undefined {
    let slotMs = this.getNextSlotMs(doneMs);
    if (slotMs > nowMs) return undefined;
    if (this.#runsEverySlot) return slotMs;
    // Binary search for the newest due slot, because an outage may have missed millions.
    for (let upperBoundMs = nowMs; this.getNextSlotMs(slotMs) <= nowMs;) {
      const middleMs = Math.floor((slotMs + upperBoundMs) / 2);
      const candidateMs = this.getNextSlotMs(middleMs);
      if (candidateMs <= nowMs) slotMs = candidateMs;
      else upperBoundMs = middleMs;
    }
    return this.isStale(slotMs, nowMs) ? undefined : slotMs;
  }
}

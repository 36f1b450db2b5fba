import type { Client, Data, Hold, WaitOptions } from 'quorate';
import { joinPath } from '../../src/model/path.ts';
import { bindToCurrentContext } from '../../src/util/async-context.ts';
import { DATA_RULE } from '../../src/util/option-rules.ts';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { sleep } from '../../src/util/timers.ts';
import { createOptionsParser, withDefault, type OptionRules } from '../../src/util/validate-options.ts';
import { validateClientAndPath, validateTask } from '../internal/arguments.ts';
import { ScopedHold } from '../locks/derived-hold.ts';
import type { ContenderOptions } from '../locks/lock-options.ts';
import { election, type Election } from './election.ts';
import { Schedule, SCHEDULE_OPTION_RULES, type ScheduleOptions } from './schedule.ts';
import { SlotRecord } from './slot-record.ts';

// The server's time is read again at least this often, so that drift of the local clock does not accumulate.
const MAX_SLEEP_MS = 30_000;

/** Options of {@link singleton}. */
export interface SingletonOptions extends ScheduleOptions, ContenderOptions {}

const parseSingletonOptions = createOptionsParser('singleton', {
  ...SCHEDULE_OPTION_RULES,
  data: withDefault(DATA_RULE, ''),
} satisfies OptionRules<SingletonOptions>);

/** A hold on one scheduled run of a job. It lasts until the job settles, and its `token` increases with every run. */
export interface Slot extends Hold {
  /** The scheduled time, in milliseconds since the Unix epoch. It identifies the run across all processes. */
  readonly scheduledAtMs: number;
}

/** One candidate for running a scheduled job. The elected leader runs it. */
export interface Singleton extends Omit<Election, 'run'> {
  /**
   * Calls `job` sequentially, once for each slot that this process claims. It settles like an election's `run`, so a
   * job that throws removes this process from the election: catch errors that should not.
   */
  run(job: (slot: Slot) => unknown, options?: WaitOptions): Promise<void>;
}

interface SingletonContext {
  readonly client: Client;
  readonly path: string;
  readonly data: Data;
  readonly schedule: Schedule;
}

/** Claims and runs each due slot until `term` ends. */
async function runSlots(
  { client, path, data, schedule }: SingletonContext,
  term: Hold,
  job: (slot: Slot) => unknown,
): Promise<void> {
  const { clock } = client.runtime;
  const record = new SlotRecord(client, joinPath(path, 'slot'), term);
  let hasSkippedSlot = false;
  while (term.isHeld) {
    const { serverTimeMs, getElapsedMs, progress } = await retryAcrossSessions(
      client,
      path,
      { signal: term.signal },
      async (signal) => {
        // The mtime of a write gives the server's time. The local clocks measure only the time elapsed since then.
        const [sentAtMs, sentAtWallMs] = [clock.monotonicMs(), clock.wallMs()];
        const { mtime } = await client.set(term.path, data, { guard: term, signal });
        return {
          serverTimeMs: mtime,
          getElapsedMs: () => Math.max(clock.monotonicMs() - sentAtMs, clock.wallMs() - sentAtWallMs),
          progress: await record.readOrCreate(mtime, signal),
        };
      },
    );
    const slotMs = schedule.findDueSlotMs(progress.doneMs, serverTimeMs);
    if (slotMs === undefined) {
      hasSkippedSlot = false;
      const delayMs = schedule.getNextSlotMs(Math.max(progress.doneMs, serverTimeMs)) - serverTimeMs - getElapsedMs();
      await sleep(clock, Math.max(1, Math.min(delayMs, MAX_SLEEP_MS)), term.signal);
      continue;
    }
    // If slots become due faster than they can be claimed, always skipping to a newer one would run none.
    const mustRun = hasSkippedSlot && schedule.runsMissedSlots;
    hasSkippedSlot = true;
    const mayBeStale = (): boolean => !mustRun && schedule.isStale(slotMs, Math.floor(serverTimeMs + getElapsedMs()));
    // A slow reply overestimates the time. Read it again instead of claiming, which would consume the slot.
    if (mayBeStale()) continue;
    const claimStat = await record.claimSlot(slotMs, progress);
    // The process may have been paused since it read the time, but too briefly to lose its term.
    if (claimStat === undefined || mayBeStale()) continue;
    hasSkippedSlot = false;
    await using slot = Object.assign(new ScopedHold(term, claimStat.mzxid), { scheduledAtMs: slotMs });
    if (slot.isHeld) await job(slot);
  }
}

/**
 * Creates a scheduled job that runs on only one of several processes. Each slot is claimed at most once, and never
 * before its scheduled time by the server's clock.
 *
 * @remarks A slot is claimed before its job starts, so a crash in between loses that run. A process that resumes from a
 * pause starts no slot that has become stale.
 * @example
 * await singleton(client, '/jobs/report', { cron: '0 6 * * *', timeZone: 'Europe/Paris' }).run(sendReport);
 */
export function singleton(client: Client, path: string, options: SingletonOptions): Singleton {
  validateClientAndPath('singleton', client, path);
  const { data, ...scheduleOptions } = parseSingletonOptions(options);
  const context = { client, path, data, schedule: new Schedule(scheduleOptions, client.runtime.clock.wallMs()) };
  const candidate = election(client, joinPath(path, 'leader'), { data });
  return {
    ...candidate,
    async run(job, waitOptions) {
      validateTask(job, path);
      await candidate.run((term) => runSlots(context, term, bindToCurrentContext(job)), waitOptions);
    },
  };
}

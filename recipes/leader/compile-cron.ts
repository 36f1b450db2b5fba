import { Cron, CronPattern } from 'croner';
import { BadArgumentsError } from 'quorate';
import { TimeZone } from './time-zone.ts';

/** Returns the time of the first occurrence after `afterMs`, or Infinity if there is none. */
type GetNextOccurrenceMs = (afterMs: number) => number;

function getNextRunMs(pattern: Cron, afterMs: number): number {
  return pattern.nextRun(new Date(afterMs))?.getTime() ?? Infinity;
}

function createOccurrenceFinder(cron: string, timeZone: string): GetNextOccurrenceMs {
  // Croner would parse a string that contains a colon as a single date.
  if (cron.includes(':')) throw new Error('a cron expression cannot contain a colon');
  const zone = new TimeZone(timeZone);
  // A job that runs in every hour follows elapsed time, so a clock change costs it no run and adds none.
  const isHourly = new CronPattern(cron).hour.every(Boolean);
  // Without a callback, Croner sets no timer and reads no clock. `no-wildcard` runs each listed time once if it repeats.
  const pattern = new Cron(cron, { timezone: timeZone, fixedTimeRule: isHourly ? 'single-value' : 'no-wildcard' });
  if (isHourly) return (afterMs) => getNextRunMs(pattern, afterMs);
  // Croner drops a skipped time if the clock change ends at midnight, or if the expression has a step or a wildcard.
  // Without an offset, the pattern also matches local times that don't exist.
  const localPattern = new Cron(cron, { utcOffset: 0 });
  return (afterMs) => {
    const localMs = getNextRunMs(localPattern, afterMs + zone.getOffsetMs(afterMs));
    const transitionMs = localMs === Infinity ? undefined : zone.findSkippingTransitionMs(localMs);
    return Math.min(getNextRunMs(pattern, afterMs), transitionMs ?? Infinity);
  };
}

/** Throws a `BadArgumentsError` if `cron` or `timeZone` is invalid, or if `cron` matches no time after `nowMs`. */
export function compileCron(cron: string, timeZone: string, nowMs: number): GetNextOccurrenceMs {
  try {
    const getNextOccurrenceMs = createOccurrenceFinder(cron, timeZone);
    if (getNextOccurrenceMs(nowMs) === Infinity) throw new Error('it matches no future time');
    return getNextOccurrenceMs;
  } catch (cause) {
    const message = `singleton: invalid cron '${cron}' or timeZone '${timeZone}': ${(cause as Error).message}`;
    throw new BadArgumentsError(message, { cause });
  }
}

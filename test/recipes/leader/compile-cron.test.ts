import { describe, expect, test } from 'vitest';
import { compileCron } from '../../../recipes/leader/compile-cron.ts';

const QUARTER_HOUR_MS = 900_000;
const HOUR_MS = 3_600_000;
const WINDOW_MS = 26 * HOUR_MS;

const getZonedTime = (ms, timeZone) => Temporal.Instant.fromEpochMilliseconds(ms).toZonedDateTimeISO(timeZone);
const getLocalMs = (ms, timeZone) => ms + getZonedTime(ms, timeZone).offsetNanoseconds / 1e6;

/** Lists the clock changes of `year` in `timeZones`, one for each distinct pair of local times of day. */
function listTransitions(timeZones, year) {
  const transitions = new Map();
  for (const timeZone of timeZones) {
    let time = getZonedTime(Date.UTC(year, 0), timeZone);
    while ((time = time.getTimeZoneTransition('next'))?.year === year) {
      const localTimes = `${time.subtract({ seconds: 1 }).toPlainTime()} to ${time.toPlainTime()}`;
      transitions.set(localTimes, [timeZone, `${time.toPlainDate()} ${localTimes}`, time.epochMilliseconds]);
    }
  }
  return [...transitions.values()];
}

describe.each([
  ...listTransitions(Intl.supportedValuesOf('timeZone'), 2027),
  // Skipped 30 December.
  ...listTransitions(['Pacific/Apia'], 2011),
])('%s, %s', (timeZone, _description, transitionMs) => {
  const startMs = transitionMs - WINDOW_MS;
  const steps = Array.from({ length: (2 * WINDOW_MS) / QUARTER_HOUR_MS + 1 }, (_, index) => {
    const ms = startMs + index * QUARTER_HOUR_MS;
    return { ms, localMs: getLocalMs(ms, timeZone) };
  });

  /** The reference: steps a local clock, and runs the job whenever it passes a matching time. */
  function listExpectedSlots(matches, { runsSkipped, runsRepeated }) {
    let maxLocalMs = steps[0].localMs;
    return steps.slice(1).flatMap(({ ms, localMs }) => {
      let isDue = (runsRepeated || localMs > maxLocalMs) && matches(new Date(localMs));
      for (; maxLocalMs < localMs; maxLocalMs += QUARTER_HOUR_MS) {
        isDue ||= runsSkipped && matches(new Date(maxLocalMs + QUARTER_HOUR_MS));
      }
      return isDue ? [ms] : [];
    });
  }

  function expectSlots(cron, matches, rules) {
    const getNextMs = compileCron(cron, timeZone, startMs);
    const expected = listExpectedSlots(matches, rules);
    const slots = [];
    for (let ms = getNextMs(startMs); ms <= steps.at(-1).ms; ms = getNextMs(ms)) slots.push(ms);
    expect(slots, cron).toEqual(expected);
    // A new leader starts from any time, and must find the same slots.
    for (const offsetMs of [-HOUR_MS, -1, 0, 1, QUARTER_HOUR_MS, HOUR_MS]) {
      const afterMs = transitionMs + offsetMs;
      const expectedMs = expected.find((ms) => ms > afterMs);
      if (expectedMs) expect(getNextMs(afterMs), `${cron} from ${offsetMs} ms`).toBe(expectedMs);
    }
  }

  test('a listed time runs at the transition if it is skipped, and once if it is repeated', () => {
    const rules = { runsSkipped: true, runsRepeated: false };
    for (let quarter = -5; quarter <= 4; quarter++) {
      const time = new Date(getLocalMs(transitionMs, timeZone) + quarter * QUARTER_HOUR_MS);
      const [minute, hour, weekday] = [time.getUTCMinutes(), time.getUTCHours(), time.getUTCDay()];
      const isAt = (date, ...hours) => date.getUTCMinutes() === minute && hours.includes(date.getUTCHours());
      const otherHour = (hour + 12) % 24;
      expectSlots(`${minute} ${hour} * * *`, (date) => isAt(date, hour), rules);
      expectSlots(`${minute} ${hour},${otherHour} * * *`, (date) => isAt(date, hour, otherHour), rules);
      expectSlots(
        `${minute} ${hour} * * ${weekday}`,
        (date) => isAt(date, hour) && date.getUTCDay() === weekday,
        rules,
      );
    }
  });

  test('a job with a step runs once for its skipped times, and in both of the repeated hours', () => {
    const hour = new Date(getLocalMs(transitionMs, timeZone) - 1).getUTCHours();
    const rules = { runsSkipped: true, runsRepeated: true };
    expectSlots(`*/15 ${hour} * * *`, (date) => date.getUTCHours() === hour, rules);
    expectSlots('0 */2 * * *', (date) => date.getUTCMinutes() === 0 && date.getUTCHours() % 2 === 0, rules);
  });

  test.each(['30 * * * *', '30 0-23 * * *'])('%s follows elapsed time', (cron) => {
    expectSlots(cron, (date) => date.getUTCMinutes() === 30, { runsSkipped: false, runsRepeated: true });
  });
});

test('a daily time in a clock change that ends at midnight runs at the transition', () => {
  const afterMs = Date.parse('2027-03-27T12:00Z');
  expect(compileCron('30 23 * * *', 'America/Nuuk', afterMs)(afterMs)).toBe(Date.parse('2027-03-28T01:00Z'));
});

import { singleton } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { Schedule } from '../../../recipes/leader/schedule.ts';
import { createTestCluster, expectNoLeaks, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { runWithFaults } from '../../support/random-faults.ts';
import { expectStrictlyIncreasing, pauseClient, SEEDS } from '../contention.ts';

const START_MS = Date.parse('2027-01-01T00:00Z');

/** Starts one singleton per client. The recorded times are relative to `START_MS`. */
async function startSingletons(clientCount, options, clusterOptions) {
  const fixture = await createTestCluster(clientCount, clusterOptions);
  const runs = [];
  const members = fixture.clients.map((client) => singleton(client, '/job', options));
  const recordRun = ({ scheduledAtMs, token }) =>
    runs.push({ slotMs: scheduledAtMs - START_MS, atMs: fixture.cluster.clock.wallMs() - START_MS, token });
  const running = members.map((member) => member.run(recordRun));
  const close = () => fixture.run(Promise.all([...members.map((member) => member.close()), ...running]));
  return { ...fixture, runs, close, getSlotTimes: () => runs.map(({ slotMs }) => slotMs) };
}

test.each([
  {},
  { cron: '* * * * *', everyMs: 5 },
  { everyMs: 0 },
  { everyMs: 5, timeZone: 'UTC' },
  { cron: 'often' },
  { cron: 5 },
  { cron: '2030-01-01T00:00:00' },
  { cron: '0 0 30 2 *' },
  { cron: '@daily', timeZone: 'Mars/Olympus' },
  { cron: '@daily', timeZone: '' },
  { cron: '@daily', timeZone: ' ' },
  { cron: '@hourly', timeZone: 'BST' },
  { everyMs: 5, missed: 'some' },
  { everyMs: 5, missed: 'all', maxLateMs: 5 },
  { everyMs: 5, maxLateMs: -1 },
])('options %j are rejected', (options) => {
  expect(() => new Schedule(options, START_MS)).toThrow(expect.objectContaining({ code: 'BAD_ARGUMENTS' }));
});

test.each([
  ['a skipped time runs at the transition', '30 2 * * *', '03-13T12:00', ['03-14T07:00', '03-15T06:30']],
  ['a repeated time runs once', '30 1 * * *', '11-06T12:00', ['11-07T05:30', '11-08T06:30']],
  ['an hourly job runs in both of the repeated hours', '0 * * * *', '11-07T04:30', ['11-07T05:00', '11-07T06:00']],
])('daylight saving: %s', (_, cron, from, expected) => {
  const { getNextSlotMs } = new Schedule({ cron, timeZone: 'America/New_York' }, START_MS);
  const firstMs = getNextSlotMs(Date.parse(`2027-${from}Z`));
  expect([firstMs, getNextSlotMs(firstMs)]).toEqual(expected.map((time) => Date.parse(`2027-${time}Z`)));
});

test('findDueSlotMs finds the newest of decades of missed slots without enumerating them', () => {
  const schedule = new Schedule({ cron: '*/2 * * * * *', missed: 'latest' }, START_MS);
  expect(schedule.findDueSlotMs(0, START_MS + 1999)).toBe(START_MS);
});

test('a cron job runs on time in its time zone', async () => {
  const { cluster, runs } = await startSingletons(2, { cron: '31,33 5 * * *', timeZone: 'Asia/Kolkata' });
  await cluster.advance(200_000);
  expect(runs).toMatchObject([60_000, 180_000].map((ms) => ({ slotMs: ms, atMs: ms })));
});

test.each([
  [{ maxLateMs: 1000 }, [30, 150]],
  [{}, [30, 120, 150]],
  [{ missed: 'latest' }, [30, 120, 150]],
  [{ missed: 'all' }, [30, 60, 90, 120, 150]],
])('after an outage, %j runs the slots %j', async (options, seconds) => {
  const { cluster, getSlotTimes } = await startSingletons(2, { everyMs: 30_000, ...options });
  await cluster.advance(40_000);
  await cluster.stop();
  await cluster.advance(85_000);
  await cluster.start();
  await cluster.advance(30_000);
  expect(getSlotTimes()).toEqual(seconds.map((second) => second * 1000));
});

test.each([0.3, 3])(
  'a process that is paused for %f session timeouts at any step starts no stale slot',
  async (pauseTimeouts) => {
    for (let offsetMs = 0; offsetMs < 150; offsetMs += 15) {
      const { cluster, clients, runs } = await startSingletons(1, { everyMs: 500 }, { maxLatencyMs: 40 });
      await cluster.advance(START_MS + 2000 + offsetMs - cluster.clock.wallMs());
      await pauseClient(cluster, clients[0], pauseTimeouts * SESSION_TIMEOUT_MS);
      const previousRunCount = runs.length;
      await cluster.advance(3000);
      expect(runs.length).toBeGreaterThan(previousRunCount);
      expect(runs.filter(({ slotMs, atMs }) => atMs - slotMs >= 500)).toEqual([]);
    }
  },
);

test.each([86_400_000, -86_400_000])('a leader with a clock skew of %i ms runs the correct slots', async (offsetMs) => {
  const { cluster, clients, run } = await createTestCluster(1);
  cluster.stepWallClock(clients[0], offsetMs);
  await cluster.advance(SESSION_TIMEOUT_MS);
  const runTimes = [];
  const member = singleton(clients[0], '/job', { everyMs: 10_000, missed: 'all' });
  void member.run(({ scheduledAtMs }) => runTimes.push([scheduledAtMs - START_MS, cluster.clock.wallMs() - START_MS]));
  await cluster.advance(20_000);
  await run(member.close());
  expect(runTimes).toEqual([10_000, 20_000].map((ms) => [ms, ms]));
});

test.each(['skip', 'latest'])('a slow reply to the server time request loses no slot under %s', async (missed) => {
  const { cluster, clients, getSlotTimes } = await startSingletons(1, { everyMs: 1000, missed });
  await cluster.advance(2900);
  cluster.partition(clients[0]);
  await cluster.advance(1400);
  cluster.heal(clients[0]);
  await cluster.advance(1000);
  expect(getSlotTimes()).toEqual([1000, 2000, 4000, 5000]);
});

test("missed: 'latest' still runs slots that become due faster than they can be claimed", async () => {
  const { cluster, getSlotTimes } = await startSingletons(1, { everyMs: 5, missed: 'latest' }, { maxLatencyMs: 20 });
  await cluster.advance(2000);
  expect(getSlotTimes().length).toBeGreaterThan(10);
  expectStrictlyIncreasing(getSlotTimes());
});

test('a slot whose claim reply is lost runs exactly once', async () => {
  const { cluster, clients, run, getSlotTimes } = await startSingletons(1, { everyMs: 1000 });
  await cluster.advance(1500);
  const isClaim = ({ operations }) => operations.some(({ op, path }) => op === 'set' && path === '/job/slot');
  await run(cluster.dropNextReply(clients[0], isClaim));
  await cluster.advance(1500);
  expect(getSlotTimes()).toEqual([1000, 2000, 3000]);
});

test.each(SEEDS)(
  'under random faults, no slot runs twice, early or stale, and nothing leaks (seed %i)',
  async (seed) => {
    const { cluster, runs, getSlotTimes, close } = await startSingletons(
      3,
      { everyMs: 2000 },
      { seed, maxLatencyMs: 20 },
    );
    await runWithFaults(cluster, { seed, durationMs: 40 * SESSION_TIMEOUT_MS });
    expect(runs.length).toBeGreaterThan(20);
    expect(cluster.clock.wallMs() - START_MS - getSlotTimes().at(-1)).toBeLessThan(2500);
    expectStrictlyIncreasing(getSlotTimes());
    expectStrictlyIncreasing(runs.map(({ token }) => token));
    expect(runs.filter(({ slotMs, atMs }) => atMs < slotMs || atMs - slotMs >= 2000)).toEqual([]);
    await close();
    await expectNoLeaks(cluster, { znodes: ['/job', '/job/slot'] });
  },
);

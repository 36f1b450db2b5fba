import { getEventListeners } from 'node:events';
import { election } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { createTestCluster, expectNoLeaks, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { captureError, recordEmissions } from '../../support/observe.ts';
import { runWithFaults } from '../../support/random-faults.ts';
import { expectStrictlyIncreasing, SEEDS } from '../contention.ts';

test('a successor waits for the previous task to settle, but close waits only one session timeout', async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  const [first, second] = clients.map((client) => election(client, '/leader'));
  const terms = [];
  const running = [first.run(() => cluster.sleep(5 * SESSION_TIMEOUT_MS))];
  await cluster.advance(SESSION_TIMEOUT_MS);
  running.push(second.run((term) => terms.push(term)));
  await run(first.close(), SESSION_TIMEOUT_MS + 1);
  await cluster.advance(2 * SESSION_TIMEOUT_MS);
  expect(terms).toEqual([]);
  await cluster.advance(2 * SESSION_TIMEOUT_MS);
  expect(terms[0].isHeld).toBe(true);
  await run(Promise.all([second.close(), ...running]));
  await expect(first.run(() => {})).rejects.toMatchObject({ code: 'CLOSED' });
  await expectNoLeaks(cluster);
});

test('an abort ends the term and rejects run, and timeoutMs limits the wait for a term', async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  const [first, second] = clients.map((client) => election(client, '/leader'));
  const controller = new AbortController();
  let term;
  const running = captureError(first.run((newTerm) => (term = newTerm), { signal: controller.signal }));
  await cluster.advance(SESSION_TIMEOUT_MS);
  await expect(first.run(() => {})).rejects.toThrow('already in progress');
  await expect(run(second.run(() => {}, { timeoutMs: SESSION_TIMEOUT_MS }))).rejects.toMatchObject({ code: 'TIMEOUT' });
  controller.abort('abort reason');
  expect([term.isHeld, await run(running)]).toEqual([false, 'abort reason']);
  await expectNoLeaks(cluster);
});

test('candidates with one signal share one abort listener, because Node warns above ten', async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  const controller = new AbortController();
  const { signal } = controller;
  const runs = [...'abcdefghijkl'].map((name) =>
    captureError(election(clients[0], `/${name}`).run(() => {}, { signal })),
  );
  await cluster.advance(SESSION_TIMEOUT_MS);
  expect(getEventListeners(signal, 'abort')).toHaveLength(1);
  controller.abort('abort reason');
  expect(await run(Promise.all(runs))).toEqual(runs.map(() => 'abort reason'));
  expect(getEventListeners(signal, 'abort')).toEqual([]);
  await expectNoLeaks(cluster);
});

test('a leader and a waiter whose znodes are deleted both rejoin the election', async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  const terms = [];
  const candidates = clients.map((client) => election(client, '/leader'));
  for (const candidate of candidates) void candidate.run((term) => terms.push(term));
  await cluster.advance(SESSION_TIMEOUT_MS);
  const contenders = await run(candidates[0].contenders());
  await run(clients[0].multi(contenders.map(({ path }) => ({ op: 'delete', path }))));
  await cluster.advance(SESSION_TIMEOUT_MS);
  expect(terms.map(({ isHeld }) => isHeld)).toEqual([false, true]);
  expect(await run(candidates[0].contenders())).toHaveLength(2);
});

test.each(SEEDS)('under random faults, terms never overlap and nothing leaks (seed %i)', async (seed) => {
  const { cluster, clients, run } = await createTestCluster(3, { seed, maxLatencyMs: 20 });
  const terms = [];
  const overlaps = [];
  const activeTaskIndexes = new Set();
  const candidates = clients.map((client) => election(client, '/leader'));
  const leaders = candidates.map(({ leader$ }) => recordEmissions(leader$, (leader) => leader?.token));
  let haveFaultsEnded = false;
  const running = candidates.map((candidate, index) =>
    candidate.run(async (term) => {
      if (activeTaskIndexes.has(index) || terms.some(({ isHeld }) => isHeld)) overlaps.push(term);
      terms.push(term);
      activeTaskIndexes.add(index);
      await cluster.sleep(cluster.random.fraction() * SESSION_TIMEOUT_MS, clients[index]);
      activeTaskIndexes.delete(index);
      if (!haveFaultsEnded) await term.release();
    }),
  );
  await runWithFaults(cluster, { seed, durationMs: 40 * SESSION_TIMEOUT_MS });
  haveFaultsEnded = true;
  await cluster.advance(2 * SESSION_TIMEOUT_MS);
  expect([overlaps, terms.length > 10, terms.at(-1).isHeld]).toEqual([[], true, true]);
  expectStrictlyIncreasing(terms.map(({ token }) => token));
  expect(leaders.map((emissions) => emissions.last())).toEqual(clients.map(() => terms.at(-1).token));
  await run(Promise.all([...candidates.map((candidate) => candidate.close()), ...running]));
  await expectNoLeaks(cluster);
});

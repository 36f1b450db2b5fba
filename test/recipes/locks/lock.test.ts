import { lock } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { createTestCluster, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { captureError, waitForState, recordEmissions } from '../../support/observe.ts';
import { contendUnderFaults, expectStrictlyIncreasing, pauseClient, SEEDS } from '../contention.ts';

async function createHolderAndContender() {
  const { cluster, clients, run } = await createTestCluster(2);
  const [holder, contender] = clients;
  return { cluster, run, holder, contender, held: await run(lock(holder, '/lock').acquire()) };
}

test.each([0, 0.1, 0.3, 0.5, 0.7, 0.95, 3.4])(
  'a holder partitioned after %f session timeouts loses its hold before the next contender acquires',
  async (heldTimeouts) => {
    const { cluster, run, holder, contender, held } = await createHolderAndContender();
    await cluster.advance(heldTimeouts * SESSION_TIMEOUT_MS);
    const partitionedAtMs = cluster.clock.monotonicMs();
    const getMsSincePartition = () => cluster.clock.monotonicMs() - partitionedAtMs;
    const states = recordEmissions(holder.state$, (state) => [state, getMsSincePartition()]);
    let abortedAfterMs;
    held.signal.onabort = () => (abortedAfterMs = getMsSincePartition());
    cluster.partition(holder);
    await run(lock(contender, '/lock').acquire());
    expect(states.values[1][0]).toBe('suspended');
    expect(states.values[1][1]).toBeLessThanOrEqual((2 * SESSION_TIMEOUT_MS) / 3);
    expect(abortedAfterMs).toBeGreaterThan(SESSION_TIMEOUT_MS / 3);
    expect(abortedAfterMs).toBeLessThanOrEqual(0.9 * SESSION_TIMEOUT_MS);
    expect(abortedAfterMs).toBeLessThan(getMsSincePartition());
  },
);

test('a disconnected holder loses its hold by its own clock, and its calls settle', async () => {
  const { cluster, holder, held } = await createHolderAndContender();
  cluster.disconnect(holder);
  await cluster.advance();
  const codes = [];
  const recordErrorCode = (call) => captureError(call).then(({ code }) => codes.push(code));
  recordErrorCode(holder.get('/', { timeoutMs: 100 }));
  recordErrorCode(holder.get('/'));
  await cluster.advance(0.9 * SESSION_TIMEOUT_MS);
  expect([held.isHeld, ...codes]).toEqual([false, 'TIMEOUT']);
  await cluster.advance(0.2 * SESSION_TIMEOUT_MS);
  recordErrorCode(holder.get('/'));
  recordErrorCode(lock(holder, '/lock').acquire());
  await cluster.advance(SESSION_TIMEOUT_MS);
  expect(codes).toEqual(['TIMEOUT', 'SESSION_EXPIRED', 'CONNECTION_LOSS', 'CONNECTION_LOSS']);
});

test('a paused holder sees isHeld false on resuming, and its guarded write is rejected', async () => {
  const { cluster, run, holder, contender, held } = await createHolderAndContender();
  const next = lock(contender, '/lock').acquire();
  await pauseClient(cluster, holder, 2 * SESSION_TIMEOUT_MS);
  expect(held.isHeld).toBe(false);
  const write = captureError(holder.set('/', 'stale', { guard: held }));
  expect(await run(write)).toMatchObject({ code: 'HOLD_LOST' });
  expect((await next).token).toBeGreaterThan(held.token);
});

test('a holder sees isHeld false after a host suspend, although its monotonic clock did not advance', async () => {
  const { cluster, holder, held } = await createHolderAndContender();
  await pauseClient(cluster, holder, 2 * SESSION_TIMEOUT_MS);
  holder.runtime.clock.monotonicLagMs = 2 * SESSION_TIMEOUT_MS;
  expect(held.isHeld).toBe(false);
});

test('a backward wall clock step does not extend a hold, and a forward step only delays the next acquisition', async () => {
  const { cluster, run, holder, contender, held } = await createHolderAndContender();
  cluster.stepWallClock(holder, -3_600_000);
  await pauseClient(cluster, holder, 0.9 * SESSION_TIMEOUT_MS);
  expect(held.isHeld).toBe(false);
  cluster.stepWallClock(contender, 3_600_000);
  expect((await run(lock(contender, '/other').acquire())).isHeld).toBe(true);
});

test('a lock acquired after a wait of three session timeouts is valid immediately, and for three more', async () => {
  const { cluster, run, contender, held } = await createHolderAndContender();
  const waiting = lock(contender, '/lock').acquire();
  await cluster.advance(3 * SESSION_TIMEOUT_MS);
  expect(held.isHeld).toBe(true);
  await run(held.release());
  const releasedAtMs = cluster.clock.monotonicMs();
  const next = await run(waiting);
  expect([next.isHeld, cluster.clock.monotonicMs()]).toEqual([true, releasedAtMs]);
  await cluster.advance(3 * SESSION_TIMEOUT_MS);
  expect([next.isHeld, next.signal.aborted]).toEqual([true, false]);
});

test('a holder detects the deletion of its znode, and keeps its other locks', async () => {
  const { cluster, run, holder, contender, held } = await createHolderAndContender();
  const other = await run(lock(holder, '/other').acquire());
  await run(contender.delete(held.path));
  await cluster.advance(SESSION_TIMEOUT_MS / 6);
  expect(held.signal.reason.message).toContain('deleted');
  await cluster.advance(2 * SESSION_TIMEOUT_MS);
  expect(other.isHeld).toBe(true);
});

test('when a hold is lost in a live session, acquire deletes its znode immediately and run only after its task', async () => {
  const { cluster, run, holder, contender, held } = await createHolderAndContender();
  const { promise: taskPromise, resolve: finishTask } = Promise.withResolvers<void>();
  let runHold;
  const task = (hold) => ((runHold = hold), taskPromise);
  const outcome = captureError(lock(holder, '/run').run(task));
  await cluster.advance(2 * SESSION_TIMEOUT_MS);
  const { session } = holder;
  await pauseClient(cluster, holder, 0.7 * SESSION_TIMEOUT_MS);
  await cluster.advance(SESSION_TIMEOUT_MS);
  expect(holder.session.signal.aborted).toBe(false);
  expect([holder.session, held.isHeld, runHold.isHeld]).toEqual([session, false, false]);
  expect(await run(lock(contender, '/lock').tryAcquire())).toBeDefined();
  expect(await run(lock(contender, '/run').tryAcquire())).toBeUndefined();
  finishTask();
  expect(await run(outcome)).toMatchObject({ code: 'HOLD_LOST' });
  expect(await run(lock(contender, '/run').tryAcquire())).toBeDefined();
});

test('after a long outage, a client waits for the znode of its expired session instead of reusing it', async () => {
  const { cluster, run, holder, held } = await createHolderAndContender();
  await cluster.stop();
  await cluster.advance(3 * SESSION_TIMEOUT_MS);
  await cluster.start();
  await run(waitForState(holder, 'connected'));
  expect(await run(holder.exists(held.path))).toBeDefined();
  const next = await run(lock(holder, '/lock').acquire());
  expect(await run(holder.exists(held.path))).toBeUndefined();
  expect([held.isHeld, next.token > held.token]).toEqual([false, true]);
});

test('an uncontended lock costs a pipelined create and children request, and a delete', async () => {
  const { cluster, run, contender } = await createHolderAndContender();
  await run(contender.create('/free'));
  const requests = cluster.recordRequests(contender);
  const running = lock(contender, '/free').run(() => {});
  expect(requests.map(({ op }) => op)).toEqual(['create', 'children']);
  await run(running);
  expect(requests.map(({ op }) => op)).toEqual(['create', 'children', 'delete']);
});

test('1,000 waiters in two clients acquire in FIFO order, with no herd effect and few listings', async () => {
  const { cluster, run, holder, contender, held } = await createHolderAndContender();
  const requests = [holder, contender].map((client) => cluster.recordRequests(client));
  const order = [];
  const runs = [];
  const { signal } = new AbortController();
  for (let index = 0; index < 1000; index++) {
    runs.push(lock(index % 2 ? holder : contender, '/lock').run(() => order.push(index), { signal }));
    await cluster.advance(1);
  }
  await run(Promise.all([held.release(), ...runs]));
  expect(order).toEqual(runs.map((_, index) => index));
  expect(requests.flat().filter(({ op }) => op === 'children').length).toBeLessThan(40);
  expect(requests.flat().length).toBeLessThan(10 * 1000);
});

test('a release wakes only the next waiter', async () => {
  const { cluster, run, held } = await createHolderAndContender();
  const waiters = [];
  while (waiters.length < 5) {
    waiters.push(await cluster.connect());
    void lock(waiters.at(-1), '/lock').acquire();
  }
  await cluster.advance();
  const requests = waiters.map((client) => cluster.recordRequests(client));
  await run(held.release());
  await cluster.advance();
  expect(requests.map(({ length }) => length > 0)).toEqual([true, false, false, false, false]);
});

test.each(SEEDS)('under random faults, there is never a second holder and nothing leaks (seed %i)', async (seed) => {
  const grants = await contendUnderFaults(seed, (client) => [lock(client, '/a/lock')]);
  expect(grants.filter(({ holders }) => holders.length > 1)).toEqual([]);
  expectStrictlyIncreasing(grants.map(({ held }) => held.token));
});

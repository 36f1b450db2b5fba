import { barrier, doubleBarrier, lock } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { createTestCluster, expectNoLeaks, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { captureError } from '../../support/observe.ts';
import { runWithFaults } from '../../support/random-faults.ts';

test("a crashed party's unexpired znode is not counted, and does not block the other parties", async () => {
  const { cluster, clients, run } = await createTestCluster(4);
  const enter = (client) => doubleBarrier(client, '/b', { parties: 3 }).enter();
  void captureError(enter(clients[0]));
  await cluster.advance(10);
  cluster.pause(clients[0]);
  let enteredCount = 0;
  const waits = [clients[1], clients[2]].map((client) => enter(client).then(() => enteredCount++));
  await cluster.advance(3 * SESSION_TIMEOUT_MS);
  expect(enteredCount).toBe(0);
  await run(Promise.all([...waits, enter(clients[3])]));
});

test('an open() whose reply is lost does not undo a later block()', async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  const [ownBarrier, otherBarrier] = clients.map((client) => barrier(client, '/b'));
  await run(ownBarrier.block());
  const dropped = cluster.dropNextReply(clients[0], ({ op }) => op === 'delete');
  const opening = ownBarrier.open();
  await run(dropped.then(() => cluster.disconnect(clients[0])).then(() => otherBarrier.block()));
  cluster.heal();
  await run(opening);
  expect(cluster.leftovers().znodes).toEqual(['/b']);
});

test.each([
  ['was applied', 'repliesLost', false, 'DID_NOT_FAIL', true],
  ['never reached the server', 'requestLost', false, 'DID_NOT_FAIL', true],
  ['was followed by an open()', 'repliesLost', true, 'OUTCOME_UNKNOWN', false],
])(
  'an unconfirmed block() that %s is applied once, in the same session or the next',
  async (_, fault, isReopened, expectedCode, isBlocked) => {
    for (const [expiresSession, hasParent] of [
      [false, false],
      [false, true],
      [true, false],
      [true, true],
    ]) {
      const { cluster, clients, run } = await createTestCluster(2);
      if (hasParent) await run(clients[1].create('/barriers'));
      const [ownBarrier, otherBarrier] = clients.map((client) => barrier(client, '/barriers/b'));
      const sent = cluster.dropNextReply(clients[0], (request) => {
        // A missing parent is created in one multi with the barrier's znode.
        const operation = hasParent ? request : request.operations.at(-1);
        const isBarrierCreate = operation?.op === 'create' && operation.path === '/barriers/b';
        if (isBarrierCreate && fault === 'requestLost') cluster.disconnect(clients[0]);
        return isBarrierCreate;
      });
      void sent.then(() => cluster.disconnect(clients[0]));
      const outcome = captureError(ownBarrier.block());
      await cluster.advance(100);
      expect(cluster.leftovers().znodes.includes('/barriers/b')).toBe(fault === 'repliesLost');
      await run(clients[1].create('/unrelated'));
      if (isReopened) await run(otherBarrier.open());
      if (expiresSession) await cluster.expire(clients[0]);
      cluster.heal();
      expect((await run(outcome)).code).toBe(expectedCode);
      expect(cluster.leftovers().znodes.includes('/barriers/b')).toBe(isBlocked);
    }
  },
);

/** Starts a `block()` of `path`, and disconnects `client` before its create arrives, or after it has been applied. */
async function startUnconfirmedBlock(cluster, client, path, isApplied) {
  const sent = cluster.dropNextReply(client, (request) => {
    const isBarrierCreate = request.op === 'multi' && request.operations[0].path === '/jobs';
    if (isBarrierCreate && !isApplied) cluster.disconnect(client);
    return isBarrierCreate;
  });
  void sent.then(() => cluster.disconnect(client));
  const outcome = captureError(barrier(client, path).block());
  await cluster.advance(200);
  expect(cluster.leftovers().znodes.includes(path)).toBe(isApplied);
  return { outcome };
}

test('an unapplied block() is retried after another client has created its ancestors and a sibling', async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  const { outcome } = await startUnconfirmedBlock(cluster, clients[0], '/jobs/barriers/b', false);
  await run(barrier(clients[1], '/jobs/barriers/sibling').block());
  cluster.heal();
  expect((await run(outcome)).code).toBe('DID_NOT_FAIL');
  expect(cluster.leftovers().znodes).toContain('/jobs/barriers/b');
});

test.each([
  ['deleted', undefined],
  ['deleted and created again', '/jobs/barriers/sibling'],
])('an unconfirmed block() does not undo an open() after which its ancestors were %s', async (_, laterPath) => {
  const { cluster, clients, run } = await createTestCluster(2);
  const { outcome } = await startUnconfirmedBlock(cluster, clients[0], '/jobs/barriers/b', true);
  await run(barrier(clients[1], '/jobs/barriers/b').open());
  await cluster.advance(3 * SESSION_TIMEOUT_MS);
  expect(cluster.leftovers().znodes).toEqual([]);
  if (laterPath) await run(barrier(clients[1], laterPath).block());
  cluster.heal();
  expect((await run(outcome)).code).toBe('OUTCOME_UNKNOWN');
  expect(cluster.leftovers().znodes).not.toContain('/jobs/barriers/b');
});

test.each([1, 2])('under random faults, no waiter passes early or waits forever (seed %i)', async (seed) => {
  const { cluster, clients, run } = await createTestCluster(4, { seed, maxLatencyMs: 20 });
  const [controller, ...waiters] = clients;
  await run(barrier(controller, '/b').block());
  // `reopenPhase` is odd while a reopening multi is in flight.
  let [reopenPhase, passCount, isFinished] = [0, 0, false];
  const reopenLoop = (async () => {
    while (!isFinished) {
      await cluster.sleep(SESSION_TIMEOUT_MS);
      reopenPhase++;
      const reopenOperations = [
        { op: 'delete', path: '/b' },
        { op: 'create', path: '/b' },
      ];
      await captureError(controller.multi(reopenOperations));
      reopenPhase++;
    }
  })();
  const runIteration = async (client) => {
    const initialPhase = reopenPhase;
    await barrier(client, '/b').wait();
    expect(reopenPhase > initialPhase || initialPhase % 2 === 1).toBe(true);
    passCount++;
  };
  await runWithFaults(cluster, { seed, clients: waiters, durationMs: 30 * SESSION_TIMEOUT_MS, work: runIteration });
  isFinished = true;
  await run(reopenLoop.then(() => barrier(controller, '/b').open()));
  expect(passCount).toBeGreaterThan(20);
  await expectNoLeaks(cluster);
});

test.each([1, 2, 3])('under random faults, no party enters or leaves early (seed %i)', async (seed) => {
  const { cluster, clients } = await createTestCluster(3, { seed, maxLatencyMs: 20 });
  const parties = clients.map((client) => doubleBarrier(client, '/b', { parties: 3 }));
  const getNowMs = () => cluster.clock.monotonicMs();
  const participations = [];
  const runIteration = async (client, index) => {
    const participation = { index, session: client.session, fromMs: getNowMs(), untilMs: Infinity };
    participations.push(participation);
    const { code } = await captureError(parties[index].enter({ timeoutMs: 3 * SESSION_TIMEOUT_MS }));
    participation.untilMs = getNowMs();
    expect(['DID_NOT_FAIL', 'TIMEOUT', 'SESSION_EXPIRED', 'CONNECTION_LOSS']).toContain(code);
    if (code !== 'DID_NOT_FAIL') return cluster.sleep(100, client);
    const overlapping = participations.filter(({ untilMs }) => untilMs >= participation.fromMs);
    expect(new Set(overlapping.map((other) => other.index)).size).toBe(3);
    participation.isInside = participation.hasEntered = true;
    await cluster.sleep(cluster.random.fraction() * SESSION_TIMEOUT_MS, client);
    participation.isInside = false;
    const peers = overlapping.filter((other) => other.isInside && other.fromMs < participation.untilMs);
    const leaveResult = await captureError(parties[index].leave());
    expect(['DID_NOT_FAIL', 'SESSION_EXPIRED']).toContain(leaveResult.code);
    // A peer that is still inside must have lost its session, though it may not have detected that yet.
    const stillInside = leaveResult.code === 'DID_NOT_FAIL' ? peers.filter(({ isInside }) => isInside) : [];
    for (const peer of stillInside) peer.wasNotAwaited = true;
  };
  await runWithFaults(cluster, { seed, work: runIteration });
  expect(participations.filter(({ hasEntered }) => hasEntered).length).toBeGreaterThan(15);
  for (const { session } of participations.filter(({ wasNotAwaited }) => wasNotAwaited))
    expect(session.signal.aborted).toBe(true);
  await expectNoLeaks(cluster);
});

test('block and open forward their guard, and reject an undefined guard', async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  const guardedBarrier = barrier(clients[0], '/b');
  const held = await run(lock(clients[0], '/lock').acquire());
  expect((await run(captureError(guardedBarrier.block({ guard: undefined })))).code).toBe('BAD_ARGUMENTS');
  await run(guardedBarrier.block({ guard: held }));
  await run(held.release());
  expect((await run(captureError(guardedBarrier.open({ guard: undefined })))).code).toBe('BAD_ARGUMENTS');
  expect((await run(captureError(guardedBarrier.open({ guard: held })))).code).toBe('HOLD_LOST');
  await run(guardedBarrier.open());
  await expectNoLeaks(cluster);
});

test('a party that acknowledges again after the coordinator has left still waits for the rest of its round', async () => {
  const { cluster, clients, run } = await createTestCluster(3);
  const [flaky, slow, coordinator] = clients.map((client) => doubleBarrier(client, '/b', { parties: 3 }));
  // The flaky party's acknowledgement is applied, but the reply is lost.
  const multi = clients[0].multi.bind(clients[0]);
  clients[0].multi = (...args) => {
    clients[0].multi = multi;
    cluster.partition(clients[0], { oneWay: true });
    return multi(...args);
  };
  const entering = flaky.enter();
  await cluster.advance(10);
  await run(Promise.all([slow.enter(), cluster.sleep(10).then(() => coordinator.enter())]));
  await run(coordinator.close());
  cluster.disconnect(clients[0]);
  await cluster.advance(10);
  cluster.heal();
  await run(entering);
  let hasLeft = false;
  const leaving = flaky.leave().then(() => (hasLeft = true));
  await cluster.advance(SESSION_TIMEOUT_MS);
  expect(hasLeft).toBe(false);
  await run(Promise.all([leaving, slow.leave()]));
});

import { counter, uniqueIds } from 'quorate/recipes';
import { describe, expect, test } from 'vitest';
import { createTestCluster, expectNoLeaks, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { captureError } from '../../support/observe.ts';
import { range } from '../../support/queues.ts';
import { runWithFaults } from '../../support/random-faults.ts';

const isMulti = ({ op }) => op === 'multi';

describe('counter', () => {
  test.each([1, 2])(
    'under random faults, each add is applied once or reports an unknown outcome (seed %i)',
    async (seed) => {
      const { cluster, clients, run } = await createTestCluster(3, { seed, maxLatencyMs: 100 });
      const counters = clients.map((client) => counter(client, '/n'));
      const [values, codes] = [[], []];
      // Adds without a timeout use the high 32 bits, whose sum must therefore be exact.
      const runIteration = async (client, index) => {
        const addWithTimeout = captureError(counters[index].add(1, { timeoutMs: 700 }));
        values.push(await counters[index].add(2 ** 32));
        codes.push((await addWithTimeout).code);
        await cluster.sleep(300, client);
      };
      await runWithFaults(cluster, { seed, work: runIteration, durationMs: 30 * SESSION_TIMEOUT_MS });
      const total = await run(counters[0].get());
      const countCode = (expectedCode) => codes.filter((code) => code === expectedCode).length;
      expect(values.length).toBeGreaterThan(50);
      expect(values.map((value) => Number(value >> 32n) - 1).sort((a, b) => a - b)).toEqual(
        range(Number(total >> 32n)),
      );
      expect(new Set(codes)).toEqual(new Set(['DID_NOT_FAIL', 'TIMEOUT', 'OUTCOME_UNKNOWN']));
      expect(Number(total & 0xffffffffn)).toBeGreaterThanOrEqual(countCode('DID_NOT_FAIL'));
      expect(Number(total & 0xffffffffn)).toBeLessThanOrEqual(countCode('DID_NOT_FAIL') + countCode('OUTCOME_UNKNOWN'));
      await expectNoLeaks(cluster, { znodes: ['/n'] });
    },
  );

  test('with 60 concurrent writers, an add averages under 5 multis and at most 4 token checks', async () => {
    const { cluster, clients, run } = await createTestCluster(60, { maxLatencyMs: 2 });
    await run(counter(clients[0], '/n').add());
    const requests = clients.map((client) => cluster.recordRequests(client));
    await run(Promise.all(clients.map((client) => counter(client, '/n').add())));
    const countRequestsPerAdd = (expectedOp) =>
      requests.flat().filter(({ op }) => op === expectedOp).length / clients.length;
    expect(countRequestsPerAdd('multi')).toBeLessThan(5);
    expect(countRequestsPerAdd('exists')).toBeLessThanOrEqual(4);
  });

  test('an add whose reply is lost returns its own result, despite later adds', async () => {
    const { cluster, clients, run } = await createTestCluster(2);
    const [first, second] = clients.map((client) => counter(client, '/n'));
    await run(second.add(10));
    const dropped = cluster.dropNextReply(clients[0], isMulti).then(() => cluster.disconnect(clients[0]));
    const adding = first.add();
    await run(dropped);
    await cluster.advance(3 * SESSION_TIMEOUT_MS);
    expect(await run(second.add())).toBe(12n);
    cluster.heal(clients[0]);
    expect([await run(adding), await run(first.get())]).toEqual([11n, 12n]);
    await expectNoLeaks(cluster, { znodes: ['/n'] });
  });

  test("a write that stays unconfirmed beyond its token's validity rejects with OUTCOME_UNKNOWN", async () => {
    const { cluster, clients, run } = await createTestCluster(1);
    const dropped = cluster.dropNextReply(clients[0], isMulti);
    const adding = captureError(counter(clients[0], '/n').add());
    await run(dropped.then(() => cluster.stepWallClock(clients[0], 13 * 3_600_000)));
    expect((await run(adding)).code).toBe('OUTCOME_UNKNOWN');
  });

  test("a crashed writer's idempotency token is deleted after 24 hours, and not earlier", async () => {
    const { cluster, clients, run } = await createTestCluster(1, { sessionTimeoutMs: 40_000 });
    await run(clients[0].create('/n/ticket-v1-0', '', { parents: true }));
    await run(clients[0].close());
    const listTokensAfterHours = async (hours) => {
      await cluster.stop();
      await cluster.advance(hours * 3_600_000);
      await cluster.start();
      const client = await cluster.connect();
      await run(counter(client, '/n').add());
      await cluster.advance(100);
      const names = await run(client.children('/n'));
      await run(client.close());
      return names;
    };
    expect([await listTokensAfterHours(23), await listTokensAfterHours(2)]).toEqual([['ticket-v1-0'], []]);
  });

  test('close takes at most 3 s, and invalid arguments do not change the value', async () => {
    const { cluster, clients, run } = await createTestCluster(1);
    const handle = counter(clients[0], '/n');
    const invalidCalls = [handle.add(0.5), handle.add('1'), handle.add(2n ** 63n), handle.add(1, { timeoutMs: -1 })];
    for (const errorPromise of [...invalidCalls, counter(clients[0], 'n').add()].map(captureError)) {
      expect((await run(errorPromise)).code).toBe('BAD_ARGUMENTS');
    }
    expect((await run(captureError(handle.add(1, { signal: AbortSignal.abort() })))).name).toBe('AbortError');
    expect(await run(handle.add())).toBe(1n);
    cluster.partition(clients[0]);
    const adding = captureError(handle.add());
    await run(Promise.all([handle.close(), handle[Symbol.asyncDispose]()]), 3001);
    expect([(await adding).code, (await captureError(handle.get())).code]).toEqual(['CLOSED', 'CLOSED']);
    cluster.heal(clients[0]);
    expect(await run(counter(clients[0], '/n').get())).toBe(1n);
    await expectNoLeaks(cluster, { znodes: ['/n'] });
  });
});

describe('unique ids', () => {
  test.each([1])('under random faults, no id is repeated (seed %i)', async (seed) => {
    const { cluster, clients, run } = await createTestCluster(3, { seed, maxLatencyMs: 100 });
    const generators = clients.map((client) => uniqueIds(client, '/ids', { blockSize: 4 }));
    const issuedIds = clients.map(() => []);
    const runIteration = async (client, index) => {
      const requestId = (timeoutMs) =>
        generators[index].next({ timeoutMs }).then(
          (id) => issuedIds[index].push(id),
          (error) => expect(error.code).toBe('TIMEOUT'),
        );
      await Promise.all([100, 300, 900].map(requestId));
      await cluster.sleep(300, client);
    };
    await runWithFaults(cluster, { seed, work: runIteration, durationMs: 30 * SESSION_TIMEOUT_MS });
    expect(issuedIds.flat().length).toBeGreaterThan(100);
    expect(new Set(issuedIds.flat()).size).toBe(issuedIds.flat().length);
    await run(Promise.all(generators.map((generator) => generator.close())));
    await expectNoLeaks(cluster, { znodes: ['/ids'] });
  });

  test('concurrent callers share one write, and close rejects a pending call', async () => {
    const { cluster, clients, run } = await createTestCluster(1);
    expect(() => uniqueIds(clients[0], '/ids', { blockSize: 0 })).toThrow(/blockSize/);
    const ids = uniqueIds(clients[0], '/ids', { blockSize: 10 });
    const requests = cluster.recordRequests(clients[0]);
    expect(await run(Promise.all(range(100).map(() => ids.next())))).toEqual(range(100).map((id) => BigInt(id + 1)));
    expect(requests.filter(isMulti)).toHaveLength(1);
    cluster.partition(clients[0]);
    const waiting = captureError(ids.next());
    await cluster.advance(10);
    await run(ids.close(), 3001);
    expect((await run(waiting, 1)).code).toBe('CLOSED');
    cluster.heal(clients[0]);
    await expectNoLeaks(cluster, { znodes: ['/ids'] });
  });
});

test('a token that was swept while its writer was paused is not mistaken for a consumed token', async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  const [writer, sweeper] = clients;
  // 25 hours pass between the token's creation and the multi, whose error reply is then lost.
  const get = writer.get.bind(writer);
  writer.get = async (...args) => {
    writer.get = get;
    const [tokenName] = await sweeper.children('/n');
    await sweeper.delete(`/n/${tokenName}`);
    cluster.stepWallClock(writer, 25 * 3_600_000);
    void cluster.dropNextReply(writer, isMulti);
    return get(...args);
  };
  expect((await run(captureError(counter(writer, '/n').add()))).code).toBe('OUTCOME_UNKNOWN');
  expect(await run(counter(sweeper, '/n').get())).toBe(0n);
});

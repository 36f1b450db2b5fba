import { readFileSync } from 'node:fs';
import { election } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { captureError } from '../../support/observe.ts';
import { startVirtualEnsemble } from '../../support/virtual-ensemble.ts';

const AsyncFunction = (async () => {}).constructor;

test.each([
  ['whose server stays up', [0], [1, 2], false],
  ['whose server is down', [1], [0, 1], false],
  ['that is also partitioned', [2], [0, 1], true],
])(
  'with two of three servers down for three session timeouts, a leader %s ends its term by its own clock, and its calls settle in time',
  async (_description, ownRanks, downRanks, isPartitioned) => {
    const ensemble = await startVirtualEnsemble();
    const { clock, run } = ensemble;
    const serverIds = await ensemble.getIdsLeaderFirst();
    const [ownIds, downIds] = [ownRanks, downRanks].map((ranks) => ranks.map((rank) => serverIds[rank]));
    const [client, otherClient] = [await ensemble.connect(ownIds), await ensemble.connect()];
    const terms = [];
    const startCandidate = (candidateClient) =>
      void election(candidateClient, '/leader').run((term) => terms.push(term));
    startCandidate(client);
    await clock.advance(SESSION_TIMEOUT_MS);
    startCandidate(otherClient);
    await clock.advance(SESSION_TIMEOUT_MS);
    const [term] = terms;
    expect([terms.length, term.isHeld]).toEqual([1, true]);

    if (isPartitioned) ensemble.partition(client);
    await ensemble.stop(downIds);
    const codes = [];
    for (const call of [
      client.set('/', '', { timeoutMs: SESSION_TIMEOUT_MS / 2 }),
      client.sync('/', { timeoutMs: SESSION_TIMEOUT_MS / 2 }),
    ]) {
      void captureError(call).then(({ code }) => codes.push(code));
    }
    await clock.advance(SESSION_TIMEOUT_MS / 2);
    expect(codes).toEqual(Array(2).fill(expect.stringMatching(/^(TIMEOUT|OUTCOME_UNKNOWN|CONNECTION_LOSS)$/)));
    await clock.advance(0.4 * SESSION_TIMEOUT_MS);
    expect([term.signal.aborted, term.isHeld]).toEqual([true, false]);
    await clock.advance(2.1 * SESSION_TIMEOUT_MS);
    expect(terms).toHaveLength(1);

    await ensemble.start(downIds);
    await clock.advance(3 * SESSION_TIMEOUT_MS);
    await run(otherClient.sync());
    expect(terms.filter(({ isHeld }) => isHeld)).toEqual([terms.at(-1)]);
    expect(terms.at(-1).token).toBeGreaterThan(term.token);
  },
);

test('a session that only reads from a follower survives a leader failover, and a partitioned session gets a full new timeout', async () => {
  const ensemble = await startVirtualEnsemble();
  const { clock, run } = ensemble;
  const [leader, follower] = await ensemble.getIdsLeaderFirst();
  const [reader, partitioned] = [await ensemble.connect([follower]), await ensemble.connect([follower])];
  await run(
    Promise.all([
      reader.create('/reader', '', { ephemeral: true }),
      partitioned.create('/partitioned', '', { ephemeral: true }),
    ]),
  );
  const { session } = reader;
  const readThenCheckPartitionedZnode = async (durationMs) => {
    for (
      const endMs = clock.monotonicMs() + durationMs;
      clock.monotonicMs() < endMs;
      await clock.advance(SESSION_TIMEOUT_MS / 20)
    ) {
      await run(reader.get('/reader'));
    }
    return (await run(reader.exists('/partitioned'))) !== undefined;
  };
  await readThenCheckPartitionedZnode(2 * SESSION_TIMEOUT_MS);
  ensemble.partition(partitioned);
  await readThenCheckPartitionedZnode(SESSION_TIMEOUT_MS / 2);
  await ensemble.stop([leader]);
  expect(await readThenCheckPartitionedZnode(0.9 * SESSION_TIMEOUT_MS)).toBe(true);
  expect(await readThenCheckPartitionedZnode(1.6 * SESSION_TIMEOUT_MS)).toBe(false);
  expect([reader.session, session.signal.aborted]).toEqual([session, false]);
  expect((await run(reader.exists('/reader'))).ephemeralOwner).toBe(session.id);
});

test('the election example in the docs runs one work loop among three workers, through outages of 0.5, 3 and 20 session timeouts', async () => {
  const page = readFileSync(new URL('../../../docs/recipes/election.md', import.meta.url), 'utf8');
  const runExample = new AsyncFunction('election', 'client', 'indexNextBatch', /^```js\n(.*?)^```$/ms.exec(page)[1]);
  const ensemble = await startVirtualEnsemble();
  const { clock, run } = ensemble;
  const sleep = (delayMs) => new Promise((resolve) => clock.after(delayMs, resolve));
  const clients = [
    await ensemble.connect([1, 2, 3]),
    await ensemble.connect([2, 3, 1]),
    await ensemble.connect([3, 1, 2]),
  ];
  const overlaps = [];
  let [activeBatchCount, batchCount] = [0, 0];
  const workers = clients.map((client) =>
    runExample(election, client, async ({ signal }) => {
      if (++activeBatchCount > 1) overlaps.push(clock.monotonicMs());
      try {
        await client.set('/', '', { signal });
        await sleep(200);
        batchCount++;
      } finally {
        // An aborted batch keeps running until after the servers have restarted.
        if (signal.aborted) await sleep(2.5 * SESSION_TIMEOUT_MS);
        activeBatchCount--;
      }
    }),
  );
  for (const outageTimeouts of [0.5, 3, 20]) {
    await clock.advance(SESSION_TIMEOUT_MS);
    await ensemble.stop();
    await clock.advance(outageTimeouts * SESSION_TIMEOUT_MS);
    const countDuringOutage = batchCount;
    await ensemble.start();
    await clock.advance(3 * SESSION_TIMEOUT_MS);
    const countAfterRecovery = batchCount;
    await clock.advance(SESSION_TIMEOUT_MS);
    expect(
      [countAfterRecovery > countDuringOutage, batchCount - countAfterRecovery > 20],
      `after ${outageTimeouts} timeouts`,
    ).toEqual([true, true]);
  }
  expect(overlaps).toEqual([]);
  await run(Promise.all([...clients.map((client) => client.close()), ...workers]));
});

import { connect, OPEN_ACL, Permission, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { configCentre } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { createTestCluster, expectNoLeaks, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { captureError, recordEmissions } from '../../support/observe.ts';
import { runWithFaults } from '../../support/random-faults.ts';

const openConfig = (client, options) =>
  configCentre(client, '/config', { schema: z.string(), defaults: '', ...options });
const isRelease = ({ op, isWrite }) => op === 'multi' && isWrite;

async function openTwoCentres(options) {
  const { cluster, clients, run } = await createTestCluster(2);
  const [centre, otherCentre] = await run(Promise.all(clients.map((client) => openConfig(client, options))));
  await run(otherCentre.publish('first'));
  const listValues = async () => (await run(otherCentre.history())).map(({ value }) => value);
  /** Starts a publish that commits, drops its reply, and leaves its client disconnected. */
  const publishWithLostReply = async (waitOptions) => {
    const dropped = cluster.dropNextReply(clients[0], isRelease).then(() => cluster.disconnect(clients[0]));
    const outcome = captureError(centre.publish('second', waitOptions));
    await run(dropped);
    return { outcome };
  };
  return { cluster, run, client: clients[0], centre, otherCentre, listValues, publishWithLostReply };
}

test('a reader that starts on a lagging server begins with the latest release', async () => {
  const log = memory();
  const pendingBatches = [];
  // This replica receives committed batches only after it appends an entry itself.
  const laggingAdapter = {
    async open(sink, runtime) {
      const replicatedLog = await log.open({ ...sink, onBatch: (batch) => pendingBatches.push(batch) }, runtime);
      const catchUp = () => pendingBatches.splice(0).forEach(sink.onBatch);
      return {
        ...replicatedLog,
        append: (entries) => void (replicatedLog.append(entries), runtime.clock.soon(catchUp)),
      };
    },
  };
  await using writer = await connect(log);
  const publisher = await openConfig(writer);
  await publisher.publish('old');
  await using replica = await startReplica(laggingAdapter);
  await using client = await connect(replica);
  await publisher.publish('new');
  expect(String((await client.get('/config')).data)).toContain('old');
  expect((await openConfig(client)).value).toBe('new');
});

test('a publish whose reply is lost commits exactly one release, even across a session expiry', async () => {
  const { cluster, run, client, otherCentre, listValues, publishWithLostReply } = await openTwoCentres();
  const { outcome } = await publishWithLostReply();
  await run(otherCentre.publish('third'));
  await cluster.expire(client);
  expect([(await run(outcome)).value, await listValues()]).toEqual([2, ['third', 'second', 'first']]);
});

test.each([{}, { timeoutMs: 100 }])(
  'with no reachable server, a publish whose reply is lost has an unknown outcome (%o)',
  async (waitOptions) => {
    const { run, listValues, publishWithLostReply } = await openTwoCentres();
    const { outcome } = await publishWithLostReply(waitOptions);
    expect(await run(outcome, waitOptions.timeoutMs ?? 3 * SESSION_TIMEOUT_MS)).toMatchObject({
      code: 'OUTCOME_UNKNOWN',
    });
    expect(await listValues()).toEqual(['second', 'first']);
  },
);

test('a release that is trimmed from the history before its publisher can check it is not committed again', async () => {
  const { cluster, run, otherCentre, listValues, publishWithLostReply } = await openTwoCentres({ historyLimit: 1 });
  const { outcome } = await publishWithLostReply();
  await run(otherCentre.publish('third'));
  cluster.heal();
  expect([(await run(outcome)).code, await listValues()]).toEqual(['OUTCOME_UNKNOWN', ['third']]);
});

test('a rollback fails with a conflict if another release commits first', async () => {
  const { cluster, run, client, centre, otherCentre } = await openTwoCentres();
  void cluster
    .dropNextReply(client, ({ path }) => path === '/config/_releases/1')
    .then(() => cluster.disconnect(client));
  const outcome = captureError(centre.rollback(1));
  await cluster.advance(100);
  await run(otherCentre.publish('second'));
  cluster.heal();
  expect(await run(outcome)).toMatchObject({ code: 'RELEASE_CONFLICT', latest: 2 });
});

test('a release costs a reader one read, and the instance report is delayed', async () => {
  const { cluster, run, client, centre, otherCentre } = await openTwoCentres();
  await cluster.advance(SESSION_TIMEOUT_MS);
  const requests = cluster.recordRequests(client);
  const getSentOps = () => requests.filter(({ op }) => op !== 'ping').map(({ op }) => op);
  await run(otherCentre.publish('second'));
  await cluster.advance(200);
  expect([centre.value, getSentOps()]).toEqual(['second', ['get']]);
  await cluster.advance(800);
  expect(getSentOps()).toEqual(['get', 'set']);
});

test('an instance is listed under each layer, reports a rejection, and is listed again after a session expiry', async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  const base = await run(configCentre(clients[0], '/base', { schema: z.any(), defaults: '', instance: false }));
  const labels = { zone: 'a' };
  const service = await run(openConfig(clients[1], { layers: ['/base'], instance: 'web-1', labels }));
  await run(base.publish('good'));
  await run(base.publish(5));
  await cluster.expire(clients[1]);
  await cluster.advance(1000);
  expect(await run(base.instances())).toEqual([{ instance: 'web-1', labels, release: 1, isRejecting: true }]);
  cluster.disconnect(clients[1]);
  await run(service.close(), 0);
  cluster.heal();
  await cluster.advance(1000);
  expect(await run(base.instances())).toEqual([]);
});

test.each([1, 2, 3, 4, 5, 6])(
  'under random faults each release commits once, reads are monotonic, and nothing leaks (seed %i)',
  async (seed) => {
    const { cluster, clients, run } = await createTestCluster(3, { seed, maxLatencyMs: 30 });
    const createOptions = (index) => ({ instance: `${index}`, labels: { index: `${index}` }, historyLimit: 1000 });
    const centres = await run(Promise.all(clients.map((client, index) => openConfig(client, createOptions(index)))));
    const emissions = centres.map((centre) =>
      recordEmissions(centre.value$, (value) => ({ value, number: centre.release })),
    );
    const outcomes = [];
    let noteCount = 0;
    const work = async (client, index) => {
      const centre = centres[index];
      const note = `note ${noteCount++}`;
      const actions = [
        () => centre.publish(note, { note }),
        () => centre.publish(note, { note, timeoutMs: 300 }),
        () => centre.publish(note, { note, ifLatest: centre.release }),
        () => centre.publish(note, { note, canary: { index: '0' } }),
        () => centre.promote({ note }),
        () => centre.withdraw({ note }),
        () => centre.rollback(centre.release, { note }),
      ];
      const { code, value } = await captureError(actions[Math.floor(cluster.random.fraction() * actions.length)]());
      outcomes.push({ note, code, value });
      await cluster.sleep(cluster.random.fraction() * SESSION_TIMEOUT_MS * 0.5, client);
    };
    await runWithFaults(cluster, { seed, work });

    const lastRelease = await run(centres[0].publish('last'));
    const history = (await run(centres[0].history())).reverse();
    expect(history.map(({ number }) => number)).toEqual(Array.from({ length: lastRelease }, (_, index) => index + 1));
    expect(lastRelease).toBeGreaterThan(50);
    for (const { note, code, value } of outcomes) {
      const releaseNumbers = history.filter((release) => release.note === note).map(({ number }) => number);
      if (code === 'OUTCOME_UNKNOWN') expect(releaseNumbers.length).toBeLessThanOrEqual(1);
      else expect(releaseNumbers, code).toEqual(code === 'DID_NOT_FAIL' ? [value] : []);
      expect(code).toMatch(/^(DID_NOT_FAIL|OUTCOME_UNKNOWN|RELEASE_CONFLICT|TIMEOUT|NO_NODE)$/);
    }
    await cluster.advance(2000);
    for (const [index, { values }] of emissions.entries()) {
      const releases = values.filter(({ number }) => number > 0);
      const numbers = releases.map(({ number }) => number);
      expect(numbers).toEqual(numbers.toSorted((a, b) => a - b));
      expect(releases.map(({ value }) => value)).toEqual(numbers.map((number) => history[number - 1].value ?? ''));
      if (index > 0) expect(numbers.filter((number) => history[number - 1].kind === 'canary')).toEqual([]);
      expect([centres[index].value, recordEmissions(centres[index].stale$).last()]).toEqual(['last', false]);
    }
    expect((await run(centres[0].instances())).map(({ release }) => release)).toEqual([
      lastRelease,
      lastRelease,
      lastRelease,
    ]);
    await run(Promise.all(centres.map((centre) => centre.close())));
    const records = history.map(({ number }) => `/config/_releases/${number}`);
    await expectNoLeaks(cluster, {
      znodes: ['/config', '/config/_instances', '/config/_releases', ...records].sort(),
    });
  },
);

const createHangingSchema = (hangingValue) =>
  z.string().refine((value) => (value === hangingValue ? new Promise(() => {}) : true));

test('a schema that hangs rejects its release, and masks neither the next release nor a disconnection', async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  const operator = await run(openConfig(clients[0]));
  const reader = await run(openConfig(clients[1], { schema: createHangingSchema('hang') }));
  const [stale, rejected] = [recordEmissions(reader.stale$), recordEmissions(reader.rejected$)];
  await run(operator.publish('hang'));
  await cluster.advance(10);
  cluster.disconnect(clients[1]);
  await cluster.advance(10);
  expect(stale.last()).toBe(true);
  cluster.heal();
  await cluster.advance(10_000);
  expect([reader.value, stale.last(), rejected.last()?.code]).toEqual(['', true, 'INVALID_CONFIG']);
  await run(operator.publish('next'));
  await cluster.advance(10);
  expect([reader.value, stale.last()]).toEqual(['next', false]);
});

test('a schema that hangs on the defaults fails start-up, and leaks no timer when the client closes', async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  const startConfig = () => captureError(openConfig(clients[0], { schema: createHangingSchema('') }));
  expect((await run(startConfig(), 10_001)).code).toBe('INVALID_CONFIG');
  const pendingStart = startConfig();
  await cluster.advance(10);
  await cluster.close();
  expect(cluster.leftovers().timers).toBe(0);
  expect((await pendingStart).code).toBe('CLOSED');
});

test('a release at a mistyped path does not overwrite foreign data', async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  await run(clients[0].create('/config', 'the only copy'));
  const centre = await run(openConfig(clients[0]));
  expect((await run(captureError(centre.publish('first')))).code).toBe('NODE_EXISTS');
  expect([String((await run(clients[0].get('/config'))).data), cluster.leftovers().znodes]).toEqual([
    'the only copy',
    ['/config'],
  ]);
  await run(clients[0].set('/config', ''));
  expect(await run(centre.publish('first'))).toBe(1);
});

test('a canary over a corrupt head is rejected, since it would revert all other instances to the defaults', async () => {
  const { cluster, run, client, centre, otherCentre } = await openTwoCentres();
  await run(client.set('/config', 'corrupt'));
  const publishCanary = () => captureError(otherCentre.publish('trial', { canary: { track: 'canary' } }));
  const { code } = await run(publishCanary());
  await cluster.advance(10);
  expect([centre.value, code]).toEqual(['first', 'RELEASE_CONFLICT']);
  await run(otherCentre.rollback(1));
  expect((await run(publishCanary())).value).toBe(3);
});

/** Drops the connection during the next read of a path that matches `pattern`, with a write queued behind it. */
function dropNextReadReply(cluster, client, pattern) {
  const get = client.get.bind(client);
  client.get = (path, options) => {
    if (!pattern.test(path)) return get(path, options);
    client.get = get;
    void cluster.dropNextReply(client, ({ op }) => op === 'get');
    const pendingRead = get(path, options);
    void captureError(client.set('/', ''));
    return pendingRead;
  };
}

test.each([
  ['history', /_releases/, ({ centre }) => centre.history()],
  ['diff', /_releases/, ({ centre }) => centre.diff(1, 1)],
  ['instances', /_instances/, ({ centre }) => centre.instances()],
  ['start-up from the history', /_releases/, ({ client }) => openConfig(client, { schema: z.string().max(5) })],
])('%s succeeds across a short disconnection', async (_name, pattern, read) => {
  const harness = await openTwoCentres();
  await harness.run(harness.otherCentre.publish('second'));
  await harness.cluster.advance(SESSION_TIMEOUT_MS);
  dropNextReadReply(harness.cluster, harness.client, pattern);
  expect((await harness.run(captureError(read(harness)))).code).toBe('DID_NOT_FAIL');
});

test('a reader whose notifications stop without an error becomes stale, and then catches up', async () => {
  const { cluster, run, client, centre, otherCentre } = await openTwoCentres();
  const stale = recordEmissions(centre.stale$);
  cluster.partition(client, { oneWay: true });
  await run(otherCentre.publish('second'));
  await cluster.advance((2 * SESSION_TIMEOUT_MS) / 3 + 1);
  expect([centre.value, stale.last()]).toEqual(['first', true]);
  cluster.heal();
  await cluster.advance(SESSION_TIMEOUT_MS);
  expect([centre.value, stale.values]).toEqual(['second', [false, true, false]]);
});

test('a reader that loses read permission catches up once it is restored', async () => {
  const { cluster, run, client, centre, otherCentre } = await openTwoCentres();
  const [stale, rejected] = [recordEmissions(centre.stale$), recordEmissions(centre.rejected$, ({ code }) => code)];
  await run(client.setAcl('/config', [{ ...OPEN_ACL[0], perms: Permission.ADMIN }]));
  await cluster.expire(client);
  await cluster.advance(SESSION_TIMEOUT_MS);
  expect([stale.last(), rejected.values]).toEqual([true, ['NO_AUTH']]);
  await run(client.setAcl('/config', OPEN_ACL));
  await run(otherCentre.publish('second'));
  await cluster.advance(1000);
  expect([centre.value, stale.last()]).toEqual(['second', false]);
});

test('a closed handle is stale, and still emits its value to a new subscriber', async () => {
  const { run, centre } = await openTwoCentres();
  const stale = recordEmissions(centre.stale$);
  await run(centre.close());
  expect(stale).toMatchObject({ values: [false, true], isComplete: true });
  expect(recordEmissions(centre.stale$)).toMatchObject({ values: [true], isComplete: true });
  expect(recordEmissions(centre.value$)).toMatchObject({ values: ['first'], isComplete: true });
});

import { digestAclEntry, Permission } from 'quorate';
import { configCentre } from 'quorate/recipes';
import { expect } from 'vitest';
import { z } from 'zod';
import { captureError, recordEmissions, getText } from '../support/observe.ts';

const schema = z.object({ limits: z.object({ rate: z.number().min(1) }), beta: z.boolean().default(false) });
const createConfig = (rate) => ({ limits: { rate } });
const openConfig = (client, root, options) =>
  configCentre(client, `${root}/config/flags`, { schema, defaults: createConfig(1), ...options });
const getRate = (value) => value.limits.rate;

export function defineConfigCentreTests(test) {
  test('readers start from the defaults and receive each release', async ({ client, root, connectClient }) => {
    const publisher = await openConfig(client, root);
    const reader = await openConfig((await connectClient()).client, root);
    expect(reader.value).toEqual({ limits: { rate: 1 }, beta: false });
    const emissions = recordEmissions(reader.value$, getRate);
    for (const rate of [2, 3]) {
      await publisher.publish(createConfig(rate));
      expect(getRate(publisher.value)).toBe(rate);
      await expect.poll(emissions.last).toBe(rate);
    }
    expect(emissions.values).toEqual([1, 2, 3]);
    expect(getRate((await openConfig((await connectClient()).client, root)).value)).toBe(3);
    expect(getText(await client.get(`${root}/config/flags`))).toBe(
      '{"format":1,"release":2,"value":{"limits":{"rate":3}}}',
    );
    const rejected = recordEmissions(reader.rejected$);
    await client.set(`${root}/config/flags`, '');
    await expect.poll(rejected.last).toMatchObject({ code: 'NO_NODE' });
    await publisher.publish(createConfig(4));
    await expect.poll(() => emissions.values).toEqual([1, 2, 3, 4]);
  });

  test('concurrent publishers can both commit when there is no release yet', async ({
    client,
    root,
    connectClient,
  }) => {
    const centres = [await openConfig(client, root), await openConfig((await connectClient()).client, root)];
    const numbers = await Promise.all(centres.map((centre, index) => centre.publish(createConfig(index + 2))));
    expect(numbers.sort()).toEqual([1, 2]);
    await expect.poll(() => getRate(centres[0].value) - getRate(centres[1].value)).toBe(0);
  });

  test('an invalid value is rejected with the name of its field', async ({ client, root }) => {
    const centre = await openConfig(client, root);
    await expect(centre.publish(createConfig(0))).rejects.toMatchObject({
      code: 'INVALID_CONFIG',
      message: expect.stringContaining('limits.rate'),
      issues: [{ field: 'limits.rate' }],
    });
    expect(await client.children(root)).toEqual([]);
  });

  test('readers keep the last valid value after corrupt data and after a release from a newer schema', async ({
    client,
    root,
    connectClient,
  }) => {
    const reader = await openConfig((await connectClient()).client, root);
    await reader.publish(createConfig(5));
    const [rejected, stale, rates] = [
      recordEmissions(reader.rejected$),
      recordEmissions(reader.stale$),
      recordEmissions(reader.value$, getRate),
    ];
    await client.set(`${root}/config/flags`, '{"password": hunter2');
    await expect.poll(() => rejected.values).toHaveLength(1);
    expect(rejected.last().message).not.toContain('hunter2');
    await client.sync();
    const newer = await openConfig(client, root, { schema: z.object({ limits: z.object({ rate: z.any() }) }) });
    expect(recordEmissions(newer.rejected$).values).toHaveLength(1);
    expect(await newer.publish(createConfig('unlimited'))).toBe(2);
    await expect.poll(() => rejected.last().issues[0].field).toBe('limits.rate');
    const restarted = await openConfig(client, root);
    expect([getRate(restarted.value), restarted.release, recordEmissions(restarted.stale$).last()]).toEqual([
      5,
      1,
      true,
    ]);
    await newer.publish(createConfig(6));
    await expect.poll(() => rates.values).toEqual([5, 6]);
    expect(stale.values).toEqual([false, true, false]);
  });

  test('a rollback is a new, attributed release, and the history is bounded', async ({ client, root }) => {
    const centre = await openConfig(client, root, { historyLimit: 4 });
    for (const rate of [10, 20, 30, 40, 50]) await centre.publish(createConfig(rate), { author: 'deploy' });
    await expect(centre.rollback(1)).rejects.toMatchObject({ code: 'NO_NODE' });
    expect(await centre.diff(2, 5)).toEqual([{ field: 'limits.rate', before: 20, after: 50 }]);
    expect(await centre.rollback(2, { author: 'on-call', note: 'Too fast' })).toBe(6);
    expect([getRate(centre.value), centre.release]).toEqual([20, 6]);
    const history = await centre.history();
    expect(history.map(({ number }) => number)).toEqual([6, 5, 4, 3]);
    const { mtime: releasedAtMs } = await client.exists(`${root}/config/flags`);
    expect(history.slice(0, 2)).toMatchObject([
      { kind: 'rollback', source: 2, value: createConfig(20), author: 'on-call', note: 'Too fast', releasedAtMs },
      { kind: 'publish', value: createConfig(50), author: 'deploy', note: undefined },
    ]);
  });

  test('of a rollback and a publish that race, the loser gets a conflict', async ({ client, root, connectClient }) => {
    const [centre, otherPublisher] = [
      await openConfig(client, root),
      await openConfig((await connectClient()).client, root),
    ];
    for (const rate of [10, 20, 30, 40, 50]) await centre.publish(createConfig(rate));
    const race = [centre.rollback(2, { ifLatest: 5 }), otherPublisher.publish(createConfig(60), { ifLatest: 5 })];
    const outcomes = await Promise.all(race.map(captureError));
    expect(outcomes.toSorted((a, b) => a.code.localeCompare(b.code))).toMatchObject([
      { code: 'DID_NOT_FAIL', value: 6 },
      { code: 'RELEASE_CONFLICT', latest: 6 },
    ]);
    expect((await centre.history())[0]).toMatchObject({ number: 6, kind: outcomes[0].value ? 'rollback' : 'publish' });
  });

  for (const [method, rate, source] of [
    ['promote', 20, 2],
    ['withdraw', 10, 1],
  ]) {
    test(`a canary reaches only the instances with its labels, across restarts (${method})`, async ({
      client,
      root,
      connectClient,
    }) => {
      const operator = await openConfig(client, root, { instance: false });
      const startInstance = async (track) =>
        openConfig((await connectClient()).client, root, { instance: track, labels: { track, zone: 'a' } });
      const listRunningReleases = async () =>
        (await operator.instances()).map(({ instance, release }) => [instance, release]);
      await operator.publish(createConfig(10));
      const [first, stable] = [await startInstance('canary'), await startInstance('stable')];
      const emissions = recordEmissions(stable.value$, getRate);
      await operator.publish(createConfig(20), { canary: { track: 'canary' } });
      await expect.poll(() => getRate(first.value)).toBe(20);
      await first.close();
      const canary = await startInstance('canary');
      expect([getRate(canary.value), getRate(operator.value)]).toEqual([20, 10]);
      await expect.poll(listRunningReleases).toEqual([
        ['canary', 2],
        ['stable', 1],
      ]);
      expect(emissions.values).toEqual([10]);
      await operator[method]();
      await expect.poll(listRunningReleases).toEqual([
        ['canary', 3],
        ['stable', 3],
      ]);
      expect([getRate(canary.value), emissions.values]).toEqual([rate, [...new Set([10, rate])]]);
      expect((await operator.history())[0]).toMatchObject({ kind: method, source });
      await expect(operator[method]()).rejects.toMatchObject({ code: 'RELEASE_CONFLICT' });
    });
  }

  test('a service overrides its environment, which overrides the base', async ({ client, root }) => {
    const paths = [root, `${root}/prod`, `${root}/prod/billing`];
    const openLayer = (index) =>
      configCentre(client, paths[index], { schema, defaults: createConfig(1), layers: paths.slice(0, index) });
    const [base, prod, billing] = await Promise.all([0, 1, 2].map(openLayer));
    const rates = recordEmissions(billing.select(getRate));
    await base.publish(createConfig(10));
    await billing.publish({ beta: true });
    await prod.publish(createConfig(20));
    await base.publish(createConfig(30));
    await expect(billing.publish(createConfig(0))).rejects.toMatchObject({ issues: [{ field: 'limits.rate' }] });
    expect([base, prod, billing].map(({ value }) => [getRate(value), value.beta])).toEqual([
      [30, false],
      [20, false],
      [20, true],
    ]);
    expect(rates.values).toEqual([1, 10, 20]);
  });

  test('a publish whose reply is lost commits exactly one release', async ({ client, root, connectClient }) => {
    const peer = await connectClient();
    const [centre, otherPublisher] = [await openConfig(peer.client, root), await openConfig(client, root)];
    await otherPublisher.publish(createConfig(10));
    const dropped = peer.proxy.dropReply(({ op }) => op === 'multi');
    const published = centre.publish(createConfig(20), { ifLatest: 1 });
    await dropped;
    await otherPublisher.publish(createConfig(30));
    expect(await published).toBe(2);
    expect((await centre.history()).map(({ value }) => getRate(value))).toEqual([30, 20, 10]);
  });

  test('a reader needs only read permission', async ({ root, connectClient }) => {
    const auth = { user: 'deploy', password: 'secret' };
    const acl = [digestAclEntry(auth), { scheme: 'world', id: 'anyone', perms: Permission.READ }];
    const warnings = [];
    const logger = { debug() {}, info() {}, error() {}, warn: ({ err }) => warnings.push(err?.code) };
    const reader = await openConfig((await connectClient({ logger })).client, root);
    await (await openConfig((await connectClient({ auth, acl })).client, root)).publish(createConfig(2));
    await expect.poll(() => warnings).toContain('NO_AUTH');
    expect([getRate(reader.value), recordEmissions(reader.stale$).last()]).toEqual([2, false]);
    await expect(reader.publish(createConfig(3))).rejects.toMatchObject({ code: 'NO_AUTH' });
  });

  for (const fault of ['whileDisconnected', 'expireSession']) {
    test(`a reader is stale until it has caught up (${fault})`, async ({ client, root, connectClient }) => {
      const peer = await connectClient();
      const [publisher, reader] = [await openConfig(client, root), await openConfig(peer.client, root)];
      const emissions = recordEmissions(reader.stale$, (isStale) => [isStale, getRate(reader.value)]);
      await peer[fault](async () => {
        await publisher.publish(createConfig(2));
        for (let server = 0; server < 3; server++) await (await connectClient()).client.sync();
      });
      await expect
        .poll(() => emissions.values)
        .toEqual([
          [false, 1],
          [true, 1],
          [false, 2],
        ]);
      await publisher.publish(createConfig(3));
      await expect.poll(() => getRate(reader.value)).toBe(3);
    });
  }

  test('its streams complete when it or its client closes', async ({ client, root }) => {
    const centres = [await openConfig(client, root), await openConfig(client, root)];
    const emissions = centres.map((centre) => recordEmissions(centre.value$));
    await centres[0].close();
    expect(emissions.map(({ isComplete }) => isComplete)).toEqual([true, false]);
    await expect(centres[0].publish(createConfig(2))).rejects.toMatchObject({ code: 'CLOSED' });
    await client.close();
    expect([emissions[1].isComplete, getRate(centres[1].value)]).toEqual([true, 1]);
  });
}

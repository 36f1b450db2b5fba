import { group, partitioner, service } from 'quorate/recipes';
import { expect } from 'vitest';
import { captureError, recordEmissions, getText } from '../support/observe.ts';
import { getChildrenAfterSync } from './fixture.ts';

const getIds = (items) => items.map(({ id }) => id);

export function defineGroupTests(test) {
  test('an id may be any string, data can be updated, and invalid znodes are ignored', async ({ client, root }) => {
    const workers = group(client, root);
    const emissions = recordEmissions(workers.members$);
    for (const [name, data] of Object.entries({
      a: '{',
      b: 'null',
      c: '{"format":2,"id":"c"}',
      d: '{"format":1,"id":"e"}',
    }))
      await client.create(`${root}/${name}`, data, { ephemeral: true });
    const ids = ['.', '..', 'a/b', 'a%002fb', '😀', '\ud800', '\n', '__proto__'];
    const [first] = await Promise.all(ids.map((id) => workers.join({ id, data: 1 })));
    await first.update(2);
    await expect
      .poll(() => new Set(emissions.last()))
      .toEqual(new Set(ids.map((id) => ({ id, data: id === '.' ? 2 : 1 }))));
    expect(await captureError(workers.join({ id: '.' }))).toMatchObject({ code: 'NODE_EXISTS' });
    for (const member of [{ id: '' }, { data: NaN }])
      expect(await captureError(workers.join(member))).toMatchObject({ code: 'BAD_ARGUMENTS' });
    await workers.close();
    expect([emissions.isComplete, await getChildrenAfterSync(client, root)]).toEqual([true, ['a', 'b', 'c', 'd']]);
  });

  test('a member restores its znode after a deletion, an overwrite and a session expiry', async ({
    client,
    root,
    connectClient,
  }) => {
    const { client: memberClient, expireSession } = await connectClient();
    const { path } = await group(memberClient, root).join({ id: 'a' });
    for (const injectFault of [() => client.delete(path), () => client.set(path, 'invalid'), expireSession]) {
      await injectFault();
      await client.sync();
      await expect
        .poll(() => client.get(path).then((znode) => [getText(znode), znode.stat.ephemeralOwner]))
        .toEqual(['{"format":1,"id":"a"}', memberClient.session.id]);
    }
  });

  test('stale$ is true while disconnected, and the list catches up on reconnection', async ({
    client,
    root,
    connectClient,
  }) => {
    const { client: memberClient, whileDisconnected } = await connectClient();
    const workers = group(memberClient, root);
    const [emissions, stale] = [recordEmissions(workers.members$, getIds), recordEmissions(workers.stale$)];
    await expect.poll(stale.last).toBe(false);
    await whileDisconnected(async () => {
      await group(client, root).join({ id: 'a' });
      expect(stale.last()).toBe(true);
    });
    await expect.poll(() => [emissions.values, stale.last()]).toEqual([[[], ['a']], false]);
  });
}

export function defineServiceTests(test) {
  test("instances are written and read in Curator's layout, and pick is round-robin", async ({ client, root }) => {
    const api = service(client, `${root}/api`);
    expect(await captureError(api.pick({ timeoutMs: 10 }))).toMatchObject({ code: 'TIMEOUT' });
    const first = api.pick();
    await api.register({ id: 'h:80', address: 'h', port: 80 });
    expect(await first).toEqual({ id: 'h:80', address: 'h', port: 80 });
    const written = JSON.parse(getText(await client.get(`${root}/api/h:80`)));
    expect(written).toEqual({
      ...{ name: 'api', id: 'h:80', address: 'h', port: 80, sslPort: null, payload: null, uriSpec: null },
      ...{ registrationTimeUTC: expect.any(Number), serviceType: 'DYNAMIC' },
    });
    const curatorInstance = { id: 'j', port: null, sslPort: 443, payload: { '@class': 'x.Y' }, serviceType: 'STATIC' };
    for (const fields of [{ id: 'off', enabled: false }, { id: 'bad', port: '80' }, curatorInstance])
      await client.create(`${root}/api/${fields.id}`, JSON.stringify({ ...written, ...fields }));
    const emissions = recordEmissions(api.instances$);
    await expect
      .poll(emissions.last)
      .toEqual([await first, { id: 'j', address: 'h', sslPort: 443, payload: curatorInstance.payload }]);
    expect(getIds([await api.pick(), await api.pick()]).sort()).toEqual(['h:80', 'j']);
    expect(await captureError(api.register({ id: 'j', address: 'h' }))).toMatchObject({ code: 'NODE_EXISTS' });
    await api.close();
    expect(await captureError(api.pick())).toMatchObject({ code: 'CLOSED' });
  });

  test('a grace period keeps the list, marked stale, while all sessions are expired', async ({
    client,
    root,
    connectClient,
  }) => {
    const { client: memberClient, expireSession } = await connectClient();
    for (const id of 'abcde') await service(memberClient, root).register({ id, address: 'h' });
    await client.sync();
    const api = service(client, root, { graceMs: 600_000 });
    const [emissions, stale] = [recordEmissions(api.instances$, getIds), recordEmissions(api.stale$)];
    await expect.poll(stale.last).toBe(false);
    await expireSession(async () => {
      await expect.poll(stale.last).toBe(true);
      expect(emissions.last()).toEqual([...'abcde']);
    });
    await expect.poll(stale.last).toBe(false);
    expect(emissions.values).not.toContainEqual([]);
  });
}

export function definePartitionerTests(test) {
  test('a shard is handed over only after its task has settled, with a higher fencing token', async ({
    client,
    root,
    connectClient,
  }) => {
    const { client: otherClient } = await connectClient();
    const [firstShards, secondShards] = [[], []];
    const { promise: taskPromise, resolve: finishTasks } = Promise.withResolvers<void>();
    const [a, b] = [client, otherClient].map((memberClient) => partitioner(memberClient, root, { shards: 6 }));
    const runs = [a.run((shard) => firstShards.push(shard) && taskPromise)];
    await expect.poll(() => firstShards.length).toBe(6);
    expect(await captureError(partitioner(otherClient, root, { shards: 7 }).run(() => {}))).toMatchObject({
      code: 'SIZE_MISMATCH',
    });
    runs.push(b.run((shard) => secondShards.push(shard)));
    await expect.poll(() => firstShards.filter((shard) => shard.signal.aborted).length).toBe(3);
    const oldShard = firstShards.find((shard) => !shard.isHeld);
    await expect.poll(() => getChildrenAfterSync(otherClient, `${root}/shards/${oldShard.index}`)).toHaveLength(2);
    expect(secondShards).toEqual([]);
    finishTasks();
    await expect.poll(() => secondShards.length).toBe(3);
    const newShard = secondShards.find(({ index }) => index === oldShard.index);
    expect(newShard.token).toBeGreaterThan(oldShard.token);
    await otherClient.set(root, 'new', { guard: newShard });
    expect(await captureError(client.set(root, 'old', { guard: oldShard }))).toMatchObject({ code: 'HOLD_LOST' });
    await a.close();
    await expect.poll(() => secondShards.filter((shard) => shard.isHeld).length).toBe(6);
    await Promise.all([b.close(), ...runs]);
  });

  test('run rejects when a task fails or its signal aborts, and resolves when the client closes', async ({
    client,
    root,
  }) => {
    const member = partitioner(client, root, { shards: 2 });
    await expect(member.run(() => Promise.reject(new Error('boom')))).rejects.toThrow('boom');
    const controller = new AbortController();
    await expect(member.run(() => controller.abort('abort reason'), { signal: controller.signal })).rejects.toBe(
      'abort reason',
    );
    expect(await getChildrenAfterSync(client, `${root}/members`)).toEqual([]);
    await member.run(() => void client.close());
  });
}

import { counter, uniqueIds } from 'quorate/recipes';
import { expect } from 'vitest';
import { captureError } from '../support/observe.ts';
import { range } from '../support/queues.ts';
import { getChildrenAfterSync } from './fixture.ts';

const sortAsNumbers = (values) => values.map(Number).sort((a, b) => a - b);

export function defineCounterTests(test) {
  test('concurrent adds return distinct values, and leave no idempotency token', async ({
    client,
    root,
    connectClient,
  }) => {
    const path = `${root}/counters/a`;
    const values = [];
    const runAdds = async ({ client: worker }) => {
      const handle = counter(worker, path);
      for (let round = 0; round < 5; round++) values.push(...(await Promise.all([handle.add(), handle.add()])));
    };
    await Promise.all(range(4).map(() => connectClient().then(runAdds)));
    expect(sortAsNumbers(values)).toEqual(range(40).map((index) => index + 1));
    expect(await counter(client, path).get()).toBe(40n);
    expect(await getChildrenAfterSync(client, path)).toEqual([]);
  });

  test("the value has Curator's format: eight bytes, big-endian and signed", async ({ client, root }) => {
    await client.set(root, Buffer.from('0000000100000002', 'hex'));
    expect(await counter(client, root).add(-(2 ** 32) - 4)).toBe(-2n);
    expect((await client.get(root)).data.toString('hex')).toBe('fffffffffffffffe');
  });

  test('the initial value is 0, and compareAndSet replaces only the expected value', async ({ client, root }) => {
    const handle = counter(client, `${root}/a`);
    expect(await handle.get()).toBe(0n);
    expect(await Promise.all([handle.compareAndSet(0, 7), handle.compareAndSet(0, 9)])).toEqual([true, false]);
    expect(await handle.get()).toBe(7n);
  });

  test('an overflow rejects only its own update, and foreign data is not modified', async ({ client, root }) => {
    const handle = counter(client, `${root}/a`);
    const results = await Promise.all([handle.add(2n ** 63n - 1n), captureError(handle.add()), handle.add(-1)]);
    expect(results).toMatchObject([2n ** 63n - 1n, { code: 'BAD_ARGUMENTS' }, 2n ** 63n - 2n]);
    await client.create(`${root}/b`, 'seven');
    await expect(counter(client, `${root}/b`).add()).rejects.toMatchObject({ code: 'MALFORMED_DATA' });
    expect((await client.get(`${root}/b`)).data.toString()).toBe('seven');
    await expect.poll(() => getChildrenAfterSync(client, `${root}/b`)).toEqual([]);
  });
}

export function defineUniqueIdsTests(test) {
  test('no id is issued twice, and each handle reserves whole blocks', async ({ client, root, connectClient }) => {
    const generateIds = async ({ client: worker }) => {
      const ids = uniqueIds(worker, root, { blockSize: 10 });
      const issuedIds = await Promise.all(range(25).map(() => ids.next()));
      for (let round = 0; round < 10; round++) issuedIds.push(await ids.next());
      expect(issuedIds.map(Number)).toEqual(sortAsNumbers(issuedIds));
      return issuedIds;
    };
    const idsByClient = await Promise.all(range(3).map(() => connectClient().then(generateIds)));
    expect(new Set(idsByClient.flat()).size).toBe(105);
    expect(await counter(client, root).get()).toBe(120n);
  });

  test('a handle never goes back when its counter is decreased or deleted', async ({ client, root }) => {
    const path = `${root}/ids`;
    const ids = uniqueIds(client, path, { blockSize: 1 });
    const issuedIds = [await ids.next(), await ids.next()];
    await counter(client, path).add(-2);
    issuedIds.push(await ids.next());
    await client.delete(path, { recursive: true });
    issuedIds.push(await ids.next(), await uniqueIds(client, path).next());
    expect(issuedIds).toEqual([1n, 2n, 3n, 4n, 5n]);
  });

  test('a block stays valid while disconnected and after a session expiry', async ({ root, connectClient }) => {
    const { client, expireSession } = await connectClient();
    const ids = uniqueIds(client, root, { blockSize: 3 });
    const issuedIds = [await ids.next()];
    await expireSession(async () => issuedIds.push(await ids.next()));
    expect([...issuedIds, await ids.next(), await ids.next()]).toEqual([1n, 2n, 3n, 4n]);
  });
}

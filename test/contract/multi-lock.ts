import { lock, multiLock } from 'quorate/recipes';
import { expect } from 'vitest';
import { captureError } from '../support/observe.ts';
import { waitForContenderCount } from './lock.ts';

export function defineMultiLockTests(test) {
  test('paths given in opposite orders, or twice, never deadlock', async ({ root, connectClient }) => {
    const tokens = [];
    const runContender = async (names) => {
      const combinedLock = multiLock(
        (await connectClient()).client,
        [...names].map((name) => `${root}/${name}`),
      );
      for (let round = 0; round < 5; round++)
        await combinedLock.run((held) => tokens.push(held.tokens.get(`${root}/b`)));
    };
    await Promise.all(['ab', 'ba', 'bab'].map(runContender));
    expect(tokens).toHaveLength(15);
    expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => Number(a - b)));
  });

  test('a failed tryAcquire and a timeout release the locks already acquired', async ({ client, root }) => {
    const combinedLock = multiLock(client, [`${root}/a`, `${root}/b`]);
    await lock(client, `${root}/b`).acquire();
    expect(await combinedLock.tryAcquire()).toBeUndefined();
    await expect(combinedLock.acquire({ timeoutMs: 20 })).rejects.toMatchObject({ code: 'TIMEOUT' });
    await expect
      .poll(async () => [...(await combinedLock.contenders()).values()].map(({ length }) => length))
      .toEqual([0, 1]);
  });

  test('as a guard it checks every lock, and losing one releases the others', async ({ client, root }) => {
    const held = await multiLock(client, [`${root}/a`, `${root}/b`]).acquire();
    const setOperation = { op: 'set', path: root, data: 'moved' };
    expect(await client.multi([setOperation], { guard: held })).toMatchObject([{ path: root, stat: { version: 1 } }]);
    expect(await client.set(root, '', { guard: held })).toMatchObject({ version: 2 });
    const error = await captureError(client.multi([setOperation, { ...setOperation, version: 0 }], { guard: held }));
    expect(error).toMatchObject({ code: 'BAD_VERSION', operationIndex: 1 });
    await client.delete(held.paths[1]);
    await expect(client.set(root, '', { guard: held })).rejects.toMatchObject({
      code: 'HOLD_LOST',
      path: held.paths[1],
    });
    expect([held.isHeld, held.isReleased, held.signal.aborted]).toEqual([false, false, true]);
    await waitForContenderCount(client, `${root}/a`, 0);
    // Once the client knows of the loss, it rejects the write itself and names the same znode.
    await expect(client.set(root, '', { guard: held })).rejects.toMatchObject({
      code: 'HOLD_LOST',
      path: held.paths[1],
    });
  });
}

import { lock, semaphore } from 'quorate/recipes';
import { expect } from 'vitest';
import { getChildrenAfterSync } from './fixture.ts';
import { waitForContenderCount } from './lock.ts';

export function defineSemaphoreTests(test) {
  test('at most size permits are granted, and concurrent tryAcquire calls get every free permit', async ({
    client,
    root,
  }) => {
    const permits = semaphore(client, root, { size: 3 });
    const attempts = await Promise.all([1, 2, 3, 4, 5].map(() => permits.tryAcquire()));
    expect(attempts.map((held) => held?.isHeld)).toEqual([true, true, true, undefined, undefined]);
    expect(attempts[0]).not.toHaveProperty('token');
    await client.set(root, 'guarded', { guard: attempts[1] });
    await attempts[1].release();
    expect((await permits.tryAcquire()).isHeld).toBe(true);
  });

  test('a release by any holder admits the next waiter, in order', async ({ client, root, connectClient }) => {
    const permits = semaphore(client, root, { size: 2 });
    const [oldest, newest] = [await permits.acquire(), await permits.acquire()];
    const acquisitions = [];
    while (acquisitions.length < 4) {
      acquisitions.push(semaphore((await connectClient()).client, root, { size: 2 }).acquire());
      await waitForContenderCount(client, root, 2 + acquisitions.length);
    }
    await newest.release();
    const third = await acquisitions[0];
    expect((await permits.contenders()).map(({ isHolder }) => isHolder)).toEqual([true, true, false, false, false]);
    await Promise.all([oldest.release(), third.release()]);
    await (await acquisitions[2]).release();
    expect([(await acquisitions[1]).isHeld, (await acquisitions[3]).isHeld]).toEqual([true, true]);
  });

  test('the first waiter detects a release that occurred while it was disconnected', async ({
    client,
    root,
    connectClient,
  }) => {
    const permits = semaphore(client, root, { size: 2 });
    const [held] = [await permits.acquire(), await permits.acquire()];
    const { client: waiter, whileDisconnected } = await connectClient();
    const waiting = semaphore(waiter, root, { size: 2 }).acquire();
    await waitForContenderCount(waiter, root, 3);
    await whileDisconnected(() => held.release());
    expect((await waiting).isHeld).toBe(true);
  });

  test('a contender with a different size fails and deletes its znode, unless the semaphore has no contenders', async ({
    client,
    root,
  }) => {
    const held = await semaphore(client, root, { size: 2 }).acquire();
    const [larger, smaller, same] = await Promise.allSettled(
      [5, 1, 2].map((size) => semaphore(client, root, { size }).acquire()),
    );
    const message = expect.stringContaining('with size 2');
    for (const { reason } of [larger, smaller]) expect(reason).toMatchObject({ code: 'SIZE_MISMATCH', message });
    await Promise.all([held.release(), same.value.release()]);
    expect(await getChildrenAfterSync(client, root)).toEqual([]);
    await semaphore(client, root, { size: 5 }).run(() => {});
    await lock(client, root).acquire();
    await expect(semaphore(client, root, { size: 5 }).acquire()).rejects.toThrow('in use as a lock');
  });
}

import { lock, readWriteLock } from 'quorate/recipes';
import { expect } from 'vitest';
import { waitForContenderCount } from './lock.ts';

export function defineReadWriteLockTests(test) {
  test.for(['curator', 'kazoo'])(
    'readers share the lock, and a writer is exclusive (%s)',
    async (dialect, { client, root }) => {
      const { read, write } = readWriteLock(client, root, { dialect });
      const readers = await Promise.all([read.acquire(), read.tryAcquire()]);
      expect(readers.map((held) => [held.isHeld, 'token' in held])).toEqual(Array(2).fill([true, false]));
      expect([await write.tryAcquire(), await lock(client, root).tryAcquire()]).toEqual([undefined, undefined]);
      await client.set(root, 'seen', { guard: readers[0] });
      await Promise.all(readers.map((held) => held.release()));
      await expect(client.set(root, '', { guard: readers[0] })).rejects.toMatchObject({ code: 'HOLD_LOST' });
      const writer = await write.acquire();
      expect(writer.token).toBe((await client.exists(writer.path)).czxid);
      expect([await read.tryAcquire(), await write.tryAcquire()]).toEqual([undefined, undefined]);
    },
  );

  test('a reader between two writers waits only for the first', async ({ client, root, connectClient }) => {
    const first = await readWriteLock(client, root).write.acquire();
    const order = [];
    const runs = [];
    for (const mode of ['read', 'write', 'read']) {
      runs.push(readWriteLock((await connectClient()).client, root)[mode].run(() => order.push(mode)));
      await waitForContenderCount(client, root, 1 + runs.length);
    }
    const contenders = await readWriteLock(client, root).contenders();
    expect(contenders.map(({ isShared }) => isShared)).toEqual([false, true, false, true]);
    expect(contenders.map(({ isHolder }) => isHolder)).toEqual([true, false, false, false]);
    await Promise.all([first.release(), ...runs]);
    expect(order).toEqual(['read', 'write', 'read']);
  });

  test('a writer waits for every earlier reader, and aborting it unblocks later readers', async ({ client, root }) => {
    const { read, write } = readWriteLock(client, root);
    const [early, late] = [await read.acquire(), await read.acquire()];
    const controller = new AbortController();
    const writing = write.acquire({ signal: controller.signal }).catch((reason) => reason);
    const reading = read.acquire();
    await waitForContenderCount(client, root, 4);
    await late.release();
    await client.sync();
    controller.abort('abort reason');
    expect([await writing, (await reading).isHeld, early.isHeld]).toEqual(['abort reason', true, true]);
  });
}

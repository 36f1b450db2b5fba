import { lock } from 'quorate/recipes';
import { expect } from 'vitest';
import { captureError, waitForState, getText } from '../support/observe.ts';
import { getChildrenAfterSync } from './fixture.ts';

export const waitForContenderCount = (client, path, length) =>
  expect.poll(() => getChildrenAfterSync(client, path)).toHaveLength(length);

export function defineLockTests(test) {
  test('holders never overlap, and fencing tokens strictly increase', async ({ client, root, connectClient }) => {
    await client.set(root, '0');
    const tokens = [];
    const runIncrements = async ({ client: worker }) => {
      for (let round = 0; round < 10; round++) {
        await lock(worker, `${root}/locks/a`).run(async (held) => {
          tokens.push(held.token);
          await worker.set(root, String(Number(getText(await worker.get(root))) + 1), { guard: held });
        });
      }
    };
    await Promise.all([1, 2, 3, 4].map(() => connectClient().then(runIncrements)));
    await client.sync();
    expect(getText(await client.get(root))).toBe('40');
    expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => Number(a - b)));
    await expect.poll(() => client.children(root)).toEqual([]);
  });

  test('waiters acquire in FIFO order, and an aborted waiter does not let its successor acquire early', async ({
    client,
    root,
  }) => {
    const mutex = lock(client, root);
    const first = await mutex.acquire();
    const order = [];
    const controller = new AbortController();
    const runs = ['a', 'b', 'c', 'd'].map((name) =>
      captureError(
        mutex.run(() => order.push(name), { signal: name === 'a' || name === 'c' ? controller.signal : undefined }),
      ),
    );
    await waitForContenderCount(client, root, 5);
    controller.abort();
    await waitForContenderCount(client, root, 3);
    expect(order).toEqual([]);
    await first.release();
    expect((await Promise.all(runs))[0].name).toBe('AbortError');
    expect(order).toEqual(['b', 'd']);
  });

  test("a lock node's name has Curator's format", async ({ client, root }) => {
    const held = await lock(client, root, { data: 'host-1' }).acquire();
    expect(held.path.slice(root.length)).toMatch(/^\/_c_[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}-lock-0000000000$/);
    expect(getText(await client.get(held.path))).toBe('host-1');
  });

  test('a contender waits for Curator and kazoo lock nodes, and ignores other children', async ({ client, root }) => {
    for (const name of ['order-', 'block-', 'a-deadlock-']) await client.create(`${root}/${name}0000000000`);
    for (const name of [`${'f'.repeat(32)}__lock__`, `_c_${'f'.repeat(32)}-lock-`, 'lock-']) {
      const foreignPath = await client.create(`${root}/${name}`, '', { sequential: true });
      expect(await lock(client, root).tryAcquire()).toBeUndefined();
      await client.delete(foreignPath);
    }
    expect((await lock(client, root).tryAcquire()).isHeld).toBe(true);
  });

  test("the kazoo dialect uses kazoo's marker and a persistent parent", async ({ client, root }) => {
    const held = await lock(client, `${root}/kazoo`, { dialect: 'kazoo' }).acquire();
    expect(held.path).toMatch(/__lock__0000000000$/);
    expect(await lock(client, `${root}/kazoo`).tryAcquire()).toBeUndefined();
    await held.release();
    await lock(client, `${root}/curator`).run(() => {});
    await expect.poll(() => client.children(root)).toEqual(['kazoo']);
  });

  test('contenders lists the holder and the waiters', async ({ client, root, connectClient }) => {
    const { client: otherClient } = await connectClient();
    expect(await lock(client, `${root}/none`).contenders()).toEqual([]);
    const held = await lock(client, root, { data: 'one' }).acquire();
    const waiting = lock(otherClient, root, { data: 'two' }).run(() => {});
    await waitForContenderCount(client, root, 2);
    expect(await lock(client, root).contenders()).toMatchObject([
      { path: held.path, data: Buffer.from('one'), sessionId: client.session.id, isHolder: true, isShared: false },
      { data: Buffer.from('two'), sessionId: otherClient.session.id, isHolder: false },
    ]);
    await Promise.all([held.release(), waiting]);
  });

  test('FIFO order holds for the sequence numbers that Apache ZooKeeper assigns on counter overflow', async ({
    client,
    root,
  }) => {
    const sequenceNumbers = ['2147483646', '2147483647', '-2147483648', '2147483647', '-2147483647', '2147483647'];
    const createWithStat = client.createWithStat.bind(client);
    client.createWithStat = (path, data, options) =>
      createWithStat(path + sequenceNumbers.shift(), data, { ...options, sequential: false });
    const log = [];
    const createTask = (name) => async () => log.push(name, await client.sync().then(() => log.length));
    await Promise.all([...'abcdef'].map((name) => lock(client, root).run(createTask(name))));
    expect(log.join('')).toBe('a0b2c4d6e8f10');
  });

  test('a failed tryAcquire and a timeout leave no znode', async ({ client, root, connectClient }) => {
    const held = await lock(client, root).acquire();
    const mutex = lock((await connectClient()).client, root);
    expect(await mutex.tryAcquire()).toBeUndefined();
    expect(await getChildrenAfterSync(client, root)).toHaveLength(1);
    for (const timeoutMs of [0, 20])
      await expect(mutex.acquire({ timeoutMs })).rejects.toMatchObject({ code: 'TIMEOUT', path: root });
    await held.release();
    await mutex.run(async () => expect(await getChildrenAfterSync(client, root)).toHaveLength(1));
  });

  test("run propagates its task's result or error, and releases in both cases", async ({ client, root }) => {
    const mutex = lock(client, root);
    expect(await mutex.run(() => 7)).toBe(7);
    expect(await mutex.run((held) => held.release().then(() => 8))).toBe(8);
    await expect(mutex.run(() => Promise.reject(new Error('boom')))).rejects.toThrow('boom');
    expect(await client.children(root)).toEqual([]);
  });

  test('a lock node is found by its prefix after the create reply is lost', async ({
    client: otherClient,
    root,
    connectClient,
  }) => {
    const { client, proxy } = await connectClient();
    proxy.blockReplies();
    const acquiring = lock(client, root).acquire();
    await waitForContenderCount(otherClient, root, 1);
    proxy.heal();
    const held = await acquiring;
    expect(held.path).toMatch(/lock-0000000000$/);
    expect(held.token).toBe((await otherClient.exists(held.path)).czxid);
    expect(await getChildrenAfterSync(otherClient, root)).toHaveLength(1);
  });

  test('a create that never reached the server is retried', async ({ root, connectClient }) => {
    const { client, proxy } = await connectClient();
    proxy.partition();
    const acquiring = lock(client, root).acquire();
    await captureError(client.get(root, { timeoutMs: 1 }));
    proxy.heal();
    expect((await acquiring).isHeld).toBe(true);
    expect(await client.children(root)).toHaveLength(1);
  });

  for (const when of ['before', 'after']) {
    test(`aborting while disconnected, ${when} the create reply, leaves no znode`, async ({
      client: holder,
      root,
      connectClient,
    }) => {
      await lock(holder, root).acquire();
      const { client, proxy, whileDisconnected } = await connectClient();
      const controller = new AbortController();
      if (when === 'before') proxy.blockReplies();
      const waiting = captureError(lock(client, root).acquire({ signal: controller.signal }));
      await waitForContenderCount(when === 'before' ? holder : client, root, 2);
      const { session } = client;
      await whileDisconnected(async () => {
        controller.abort('abort reason');
        expect(await waiting).toBe('abort reason');
      });
      await waitForContenderCount(holder, root, 1);
      expect(client.session).toBe(session);
    });
  }

  test('a release while disconnected resolves, and takes effect on reconnection', async ({
    client: contender,
    root,
    connectClient,
  }) => {
    const { client, whileDisconnected } = await connectClient();
    const held = await lock(client, root).acquire();
    const waiting = lock(contender, root).acquire();
    await whileDisconnected(() => held.release());
    expect((await waiting).token).toBeGreaterThan(held.token);
  });

  test('a waiter keeps its queue position across a reconnection', async ({ client: holder, root, connectClient }) => {
    const held = await lock(holder, root).acquire();
    const { client, whileDisconnected } = await connectClient();
    const waiting = lock(client, root).acquire();
    await waitForContenderCount(client, root, 2);
    await whileDisconnected(() => held.release());
    expect((await waiting).path).toMatch(/lock-0000000001$/);
  });

  test('a waiter whose session expires or whose znode is deleted is never granted the lock', async ({
    client: holder,
    root,
    connectClient,
  }) => {
    const held = await lock(holder, root).acquire();
    const { client, expireSession } = await connectClient();
    const expired = captureError(lock(client, root).acquire());
    await waitForContenderCount(client, root, 2);
    await expireSession();
    expect(await expired).toMatchObject({ code: 'SESSION_EXPIRED' });
    const evicted = captureError(lock(client, root).acquire());
    await waitForContenderCount(holder, root, 2);
    await holder.delete(`${root}/${(await holder.children(root)).find((name) => !held.path.endsWith(name))}`);
    await held.release();
    expect(await evicted).toMatchObject({ code: 'HOLD_LOST' });
  });

  test('run rejects if the lock was lost while its task ran', async ({ root, connectClient }) => {
    const { client, expireSession } = await connectClient();
    await expect(lock(client, root).run(() => expireSession())).rejects.toMatchObject({ code: 'HOLD_LOST' });
  });

  test('closing the client ends its holds synchronously, and rejects its waiters', async ({ root, connectClient }) => {
    const { client } = await connectClient();
    const held = await lock(client, root).acquire();
    const waiting = captureError(lock(client, root).acquire());
    await waitForContenderCount(client, root, 2);
    const closing = client.close();
    expect(held.isHeld).toBe(false);
    expect(await waiting).toMatchObject({ code: 'CLOSED' });
    await Promise.all([closing, held.release()]);
  });

  test('a partitioned holder loses its hold before the next contender acquires', async ({
    client: contender,
    root,
    connectClient,
  }) => {
    const { client, proxy } = await connectClient({ sessionTimeoutMs: 2000 });
    const held = await lock(client, root).acquire();
    const { signal } = held;
    proxy.partition();
    const suspended = waitForState(client, 'suspended');
    const [wasHeld, token] = await lock(contender, root).run((next) => [held.isHeld, next.token]);
    expect([wasHeld, signal.aborted]).toEqual([false, true]);
    expect(token).toBeGreaterThan(held.token);
    await suspended;
  });
}

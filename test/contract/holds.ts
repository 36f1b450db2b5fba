import { expect } from 'vitest';
import { captureError, waitForState, getText } from '../support/observe.ts';
import { PROTECTED_NODE_NAME } from '../support/requests.ts';
import { getChildrenAfterSync } from './fixture.ts';

const createHeldZnode = async (client, path) => client.hold(await client.create(path, '', { ephemeral: true }));

/** Whether the client's server lacks `checkCzxid`. Only Apache ZooKeeper does. */
const isApacheZooKeeper = (task) => task.fullName.includes('Apache ZooKeeper');

const createDeleteMatcher = (path) => (request) =>
  [request, ...request.operations].some((operation) => operation.op === 'delete' && operation.path === path);

const createReplaceOperations = (path) => [
  { op: 'delete', path },
  { op: 'create', path, ephemeral: true },
];

export function defineHoldTests(test) {
  test('a hold guards every kind of write until it is released', async ({ client, root }) => {
    const guard = await createHeldZnode(client, `${root}/${PROTECTED_NODE_NAME}`);
    expect(guard.token).toBe((await client.exists(guard.path)).czxid);
    expect(await client.create(`${root}/a/n-`, '', { guard, parents: true, sequential: true })).toBe(
      `${root}/a/n-0000000000`,
    );
    expect(await client.set(root, 'x', { guard })).toMatchObject({ version: 1 });
    expect(await client.multi([{ op: 'check', path: root }], { guard })).toEqual([{ path: root }]);
    const failingMulti = client.multi([{ op: 'delete', path: root }], { guard });
    await expect(failingMulti).rejects.toMatchObject({ code: 'NOT_EMPTY', path: root, operationIndex: 0 });
    await client.delete(`${root}/a`, { guard, recursive: true });
    const releasePromise = guard.release();
    expect([guard.isHeld, guard.isReleased, guard.signal.aborted]).toEqual([false, true, true]);
    await Promise.all([releasePromise, guard.release()]);
    await expect(client.set(root, 'y', { guard })).rejects.toMatchObject({ code: 'HOLD_LOST' });
    expect(await client.children(root)).toEqual([]);
  });

  test('the server rejects a guarded write whose znode is deleted while isHeld is still true', async ({
    client,
    root,
    connectClient,
  }) => {
    const { client: holder, proxy } = await connectClient();
    const guard = await createHeldZnode(holder, `${root}/${PROTECTED_NODE_NAME}`);
    proxy.blockReplies();
    await client.sync();
    await client.delete(guard.path);
    expect(guard.isHeld).toBe(true);
    await expect(client.set(root, 'x', { guard })).rejects.toMatchObject({ code: 'HOLD_LOST', path: guard.path });
    expect(getText(await client.get(root))).toBe('');
    proxy.heal();
  });

  test('a guard on a reusable path is applied, or rejected as unsupported', async ({ client, root, task }) => {
    const guard = await createHeldZnode(client, `${root}/leader`);
    const write = client.set(root, 'x', { guard });
    if (isApacheZooKeeper(task)) {
      const message = expect.stringContaining(`can't distinguish its guard ${guard.path} from a later znode`);
      await expect(write).rejects.toMatchObject({ code: 'BAD_ARGUMENTS', path: guard.path, message });
      expect(getText(await client.get(root))).toBe('');
    } else {
      expect(await write).toMatchObject({ version: 1 });
      await client.set(guard.path, 'new data', { guard });
      expect(await client.multi([{ op: 'check', path: root }], { guard })).toEqual([{ path: root }]);
    }
    expect(guard.isHeld).toBe(true);
  });

  test('a guarded write that is queued while its znode is replaced is rejected', async ({
    client: contender,
    root,
    connectClient,
    task,
  }) => {
    const { client, whileDisconnected } = await connectClient();
    const guard = await createHeldZnode(client, `${root}/leader`);
    let errorPromise;
    await whileDisconnected(async () => {
      await contender.multi(createReplaceOperations(guard.path));
      expect(guard.isHeld).toBe(true);
      errorPromise = captureError(client.set(root, 'stale', { guard }));
    });
    const code = isApacheZooKeeper(task) ? 'BAD_ARGUMENTS' : 'HOLD_LOST';
    expect(await errorPromise).toMatchObject({ code, path: guard.path });
    expect(getText(await client.get(root))).toBe('');
  });

  test('a stale guard does not end the hold on the replacement znode', async ({ client, root }) => {
    const { path, stat } = await client.createWithStat(`${root}/leader`, '', { ephemeral: true });
    await client.multi(createReplaceOperations(path));
    const successor = await client.hold(path);
    const guard = { path, token: stat.czxid, isHeld: true };
    await expect(client.set(root, 'stale', { guard })).rejects.toMatchObject({ path });
    expect(successor.isHeld).toBe(true);
  });

  test('a hold watches its znode, and ends when another client deletes it', async ({ client, root, connectClient }) => {
    const { client: holder } = await connectClient();
    const held = await createHeldZnode(holder, `${root}/${PROTECTED_NODE_NAME}`);
    await expect.poll(() => holder.hasWatch(held.path)).toBe(true);
    await client.delete(held.path);
    await holder.sync();
    expect([held.isHeld, held.isReleased]).toEqual([false, false]);
  });

  test('concurrent releases delete their znodes and leave no other', async ({ client, root, connectClient }) => {
    const clients = [client, (await connectClient()).client];
    const holds = await Promise.all(
      Array.from({ length: 10 }, (_, index) => createHeldZnode(clients[index % 2], `${root}/shard-${index}`)),
    );
    await Promise.all(holds.map((held) => held.release()));
    await expect.poll(() => getChildrenAfterSync(client, root)).toEqual([]);
  });

  for (const replacesParent of [false, true]) {
    const replaced = replacesParent ? 'the znode and its parent are' : 'the znode is';
    test(`a release that is in flight while ${replaced} replaced deletes nothing`, async ({
      client: contender,
      root,
      connectClient,
    }) => {
      const { client, proxy } = await connectClient();
      const parentPath = await client.create(`${root}/parent`);
      const held = await createHeldZnode(client, `${parentPath}/leader`);
      const delayed = proxy.delayFrom(createDeleteMatcher(held.path));
      const releasePromise = held.release();
      await delayed;
      await contender.sync();
      const { cversion, numChildren } = await contender.exists(parentPath);
      const childCreateCount = (cversion + numChildren) / 2;
      await contender.delete(replacesParent ? parentPath : held.path, { recursive: true });
      await contender.create(held.path, 'successor', { ephemeral: true, parents: true });
      // Brings the new parent's sequence number up to the old one's.
      for (let count = 1; replacesParent && count < childCreateCount; count++) {
        await contender.delete(await contender.create(`${parentPath}/other`));
      }
      proxy.resume();
      await releasePromise;
      await expect.poll(() => getChildrenAfterSync(client, parentPath)).toEqual(['leader']);
      expect(getText(await client.get(held.path))).toBe('successor');
    });
  }

  test('only an ephemeral znode of the current session can be held', async ({ client, root, connectClient }) => {
    const { client: owner, expireSession } = await connectClient();
    const { path, stat } = await owner.createWithStat(`${root}/foreign`, '', { ephemeral: true });
    await client.sync();
    for (const invalidPath of [path, root, `${root}/none`])
      await expect(client.hold(invalidPath)).rejects.toMatchObject({ code: 'HOLD_LOST' });
    await expireSession();
    await expect(owner.hold(path, { stat })).rejects.toMatchObject({ code: 'HOLD_LOST' });
  });

  test('a hold survives a reconnection, and ends with its session', async ({ root, connectClient }) => {
    const { client, whileDisconnected, expireSession } = await connectClient();
    const held = await createHeldZnode(client, `${root}/owned`);
    await whileDisconnected();
    expect([held.isHeld, held.signal.aborted]).toEqual([true, false]);
    await expireSession();
    expect([held.isHeld, held.isReleased]).toEqual([false, false]);
    expect(held.signal.reason).toMatchObject({ code: 'HOLD_LOST', cause: { code: 'SESSION_EXPIRED' } });
  });

  test('a hold ends when another client replaces its znode, and does not delete the replacement', async ({
    client: contender,
    root,
    connectClient,
  }) => {
    const { client } = await connectClient();
    const held = await createHeldZnode(client, `${root}/leader`);
    await contender.multi(createReplaceOperations(held.path));
    await client.sync();
    await expect.poll(() => held.isHeld).toBe(false);
    await held.release();
    expect(await getChildrenAfterSync(contender, root)).toEqual(['leader']);
  });

  test('a release while disconnected does not delete a replacement znode', async ({
    client: contender,
    root,
    connectClient,
  }) => {
    const { client, whileDisconnected } = await connectClient();
    const held = await createHeldZnode(client, `${root}/leader`);
    await whileDisconnected(async () => {
      await contender.multi(createReplaceOperations(held.path));
      await held.release();
    });
    for (let roundTrip = 0; roundTrip < 3; roundTrip++) await client.sync();
    await expect.poll(() => client.children(root)).toEqual(['leader']);
  });

  test('a release whose reply is lost does not delete a replacement znode', async ({
    client: contender,
    root,
    connectClient,
  }) => {
    const { client, proxy } = await connectClient();
    const held = await createHeldZnode(client, `${root}/leader`);
    const delayed = proxy.delayFrom(createDeleteMatcher(held.path));
    const releasePromise = held.release();
    await delayed;
    proxy.blockReplies();
    await expect.poll(() => getChildrenAfterSync(contender, root)).toEqual([]);
    await contender.create(held.path, '', { ephemeral: true });
    proxy.heal();
    await releasePromise;
    await waitForState(client, 'connected');
    for (let roundTrip = 0; roundTrip < 3; roundTrip++) await client.sync();
    await expect.poll(() => client.children(root)).toEqual(['leader']);
  });
}

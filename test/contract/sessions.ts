import { expect } from 'vitest';
import { captureError, waitForState, recordEmissions, getText } from '../support/observe.ts';
import { getChildrenAfterSync } from './fixture.ts';

export function defineSessionTests(test) {
  test('close ends the session after the pending requests, and is idempotent', async ({
    client,
    root,
    connectClient,
  }) => {
    const { client: owner } = await connectClient();
    const states = recordEmissions(owner.state$);
    const watch = recordEmissions(owner.watchData(root));
    const { stat } = await owner.createWithStat(`${root}/owned`, '', { ephemeral: true });
    expect(stat.ephemeralOwner).toBe(owner.session.id);
    const [writtenStat] = await Promise.all([owner.set(root, 'last'), owner.close(), owner.close()]);
    expect(writtenStat.version).toBe(1);
    expect(await getChildrenAfterSync(client, root)).toEqual([]);
    expect(states).toMatchObject({ values: ['connected', 'closed'], isComplete: true });
    expect(watch.isComplete).toBe(true);
    expect(owner.session.signal.aborted).toBe(true);
    await expect(owner.get(root)).rejects.toMatchObject({ code: 'CLOSED' });
  });

  test('a reconnection keeps the session, and sends the requests queued while disconnected', async ({
    root,
    connectClient,
  }) => {
    const { client, whileDisconnected } = await connectClient();
    const { session } = client;
    const states = recordEmissions(client.state$);
    await client.create(`${root}/owned`, '', { ephemeral: true });
    let queuedWrite;
    await whileDisconnected(() => void (queuedWrite = client.set(`${root}/owned`, 'later')));
    expect(await queuedWrite).toMatchObject({ version: 1, ephemeralOwner: session.id });
    expect(client.session).toBe(session);
    expect(states.values).toEqual(['connected', 'suspended', 'connected']);
  });

  test('a write whose reply is lost is not resent, but a read is', async ({
    client: otherClient,
    root,
    connectClient,
  }) => {
    const { client, proxy } = await connectClient();
    proxy.blockReplies();
    const write = captureError(client.create(`${root}/j-`, '', { sequential: true }));
    const read = client.children(root);
    await expect.poll(() => otherClient.children(root)).toHaveLength(1);
    proxy.heal();
    expect(await write).toMatchObject({ code: 'OUTCOME_UNKNOWN', path: `${root}/j-` });
    await expect(read).resolves.toBeInstanceOf(Array);
    expect(await getChildrenAfterSync(client, root)).toHaveLength(1);
  });

  test('after an expiry there is a new session, in which no earlier request is sent', async ({
    root,
    connectClient,
  }) => {
    const { client, expireSession } = await connectClient();
    const { session } = client;
    const states = recordEmissions(client.state$);
    await client.create(`${root}/old`, '', { ephemeral: true });
    let queuedWrite;
    await expireSession(
      () => void (queuedWrite = captureError(client.create(`${root}/late`, '', { ephemeral: true }))),
    );
    expect(await queuedWrite).toMatchObject({ code: 'SESSION_EXPIRED' });
    expect(session.signal.reason).toMatchObject({ code: 'SESSION_EXPIRED' });
    expect(client.session.id).not.toBe(session.id);
    expect(client.session.signal.aborted).toBe(false);
    expect(await client.children(root)).toEqual([]);
    expect(states.values).toEqual(['connected', 'suspended', 'expired', 'connected']);
  });

  test('a request that is aborted or times out before it is sent never takes effect', async ({
    root,
    connectClient,
  }) => {
    const { client, whileDisconnected } = await connectClient();
    await whileDisconnected(async () => {
      const controller = new AbortController();
      const aborted = captureError(client.set(root, 'aborted', { signal: controller.signal }));
      controller.abort('abort reason');
      expect(await aborted).toBe('abort reason');
      await expect(client.set(root, 'late', { timeoutMs: 1 })).rejects.toMatchObject({ code: 'TIMEOUT', path: root });
    });
    expect(getText(await client.get(root))).toBe('');
  });

  test('a write that times out after it was sent has an unknown outcome', async ({ root, connectClient }) => {
    const { client, proxy } = await connectClient();
    proxy.partition();
    const [write, read] = await Promise.all(
      [client.set(root, 'x', { timeoutMs: 1 }), client.get(root, { timeoutMs: 1 })].map(captureError),
    );
    expect(write).toMatchObject({ code: 'OUTCOME_UNKNOWN', cause: { code: 'TIMEOUT' } });
    expect(read).toMatchObject({ code: 'TIMEOUT' });
    proxy.disconnect();
    await waitForState(client, 'suspended');
  });
}

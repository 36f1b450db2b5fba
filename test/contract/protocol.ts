import { CREATOR_ACL, digestAclEntry, Permission } from 'quorate';
import { first, firstValueFrom } from 'rxjs';
import { expect } from 'vitest';
import { captureError, recordEmissions, getText } from '../support/observe.ts';

const CREDENTIALS = { user: 'ada', password: 'secret' };
const HOUR_MS = 3_600_000;
const createSingleEntryAcl = (scheme, id) => [{ perms: Permission.ALL, scheme, id }];
const waitForDeletion = (client, path) =>
  firstValueFrom(client.watchData(path).pipe(first((znode) => znode === undefined)));

/** The parts of ZooKeeper's protocol beyond plain reads and writes. */
export function defineProtocolTests(test) {
  test('a TTL znode is deleted once its TTL has elapsed and it has no children, and outlives its session', async ({
    client,
    root,
    connectClient,
  }) => {
    const { client: creator } = await connectClient();
    await creator.sync();
    const longLived = await creator.createWithStat(`${root}/long-lived-`, 'x', { ttlMs: HOUR_MS, sequential: true });
    expect(longLived).toMatchObject({ path: `${root}/long-lived-0000000000`, stat: { ephemeralOwner: 0n } });
    await creator.multi([
      { op: 'create', path: `${root}/parent`, ttlMs: 1 },
      { op: 'create', path: `${root}/parent/child` },
    ]);
    await creator.create(`${root}/short-lived`, '', { ttlMs: 1 });
    await creator.close();
    await client.sync();
    await waitForDeletion(client, `${root}/short-lived`);
    expect(await client.children(root)).toEqual(['long-lived-0000000000', 'parent']);
    await client.delete(`${root}/parent/child`);
    await waitForDeletion(client, `${root}/parent`);
    expect(await client.children(root)).toEqual(['long-lived-0000000000']);
  });

  test('each read of a multiRead succeeds or fails independently, and sees the writes before it', async ({
    client,
    root,
  }) => {
    await client.create(`${root}/private`, '', { acl: [digestAclEntry(CREDENTIALS)] });
    const [{ stat }, outcomes] = await Promise.all([
      client.createWithStat(`${root}/a`, 'one'),
      client.multiRead([
        { op: 'get', path: `${root}/a` },
        { op: 'get', path: `${root}/missing` },
        { op: 'children', path: root },
        { op: 'children', path: `${root}/private` },
      ]),
    ]);
    expect(outcomes).toEqual([
      { path: `${root}/a`, data: Buffer.from('one'), stat },
      { path: `${root}/missing`, error: expect.objectContaining({ code: 'NO_NODE', operationIndex: 1 }) },
      { path: root, children: ['a', 'private'] },
      { path: `${root}/private`, error: expect.objectContaining({ code: 'NO_AUTH', path: `${root}/private` }) },
    ]);
    expect(await client.multiRead([])).toEqual([]);
  });

  test('a session lists its own ephemerals, by prefix', async ({ client, root, connectClient }) => {
    const { client: otherClient } = await connectClient();
    await otherClient.create(`${root}/foreign`, '', { ephemeral: true });
    const paths = [`${root}/a/x`, `${root}/ab`, `${root}/b`];
    for (const path of paths) await client.create(path, '', { ephemeral: true, parents: true });
    expect(await client.ephemerals()).toEqual(paths);
    expect(await client.ephemerals(`${root}/a`)).toEqual(paths.slice(0, 2));
    expect(await client.ephemerals(`${root}/a/`)).toEqual(paths.slice(0, 1));
  });

  test('descendants are counted at every depth', async ({ client, root }) => {
    for (const path of ['a/b/c', 'a/d', 'ab/e']) await client.create(`${root}/${path}`, '', { parents: true });
    const counts = [root, `${root}/a`, `${root}/a/d`].map((path) => client.countDescendants(path));
    expect(await Promise.all(counts)).toEqual([6, 3, 0]);
    await expect(client.countDescendants(`${root}/missing`)).rejects.toMatchObject({ code: 'NO_NODE' });
    await client.setAcl(`${root}/a`, [digestAclEntry(CREDENTIALS)]);
    await expect(client.countDescendants(`${root}/a`)).rejects.toMatchObject({ code: 'NO_AUTH' });
  });

  test('credentials from addAuth replace the auth scheme in an ACL, and persist into the next session', async ({
    root,
    connectClient,
  }) => {
    const { client, expireSession } = await connectClient();
    const getNonIpIdentities = async () => (await client.whoAmI()).filter(({ scheme }) => scheme !== 'ip');
    const createWithCreatorAcl = () => client.create(`${root}/owned`, 'x', { acl: CREATOR_ACL });
    expect(await getNonIpIdentities()).toEqual([]);
    expect(await captureError(createWithCreatorAcl())).toMatchObject({ code: 'INVALID_ACL' });
    const [, , path] = await Promise.all([
      client.addAuth(CREDENTIALS),
      client.addAuth(CREDENTIALS),
      createWithCreatorAcl(),
    ]);
    expect((await client.getAcl(path)).acl).toEqual([digestAclEntry(CREDENTIALS)]);
    await expireSession();
    expect(await getNonIpIdentities()).toEqual([{ scheme: 'digest', user: 'ada' }]);
    expect(getText(await client.get(path))).toBe('x');
  });

  test('an ip ACL matches the addresses in its range, and never an in-process client', async ({
    client,
    root,
    isOverTcp,
  }) => {
    const addresses = (await client.whoAmI()).map(({ scheme, user }) => `${scheme} ${user}`);
    expect(addresses).toEqual(isOverTcp ? ['ip 127.0.0.1'] : []);
    const tryReadAndWrite = async (range) => {
      const path = await client.create(`${root}/n-`, '', { acl: createSingleEntryAcl('ip', range), sequential: true });
      const calls = [client.get(path), client.set(path, 'x')];
      return Promise.all(
        calls.map((call) =>
          call.then(
            () => 'allowed',
            ({ code }) => code,
          ),
        ),
      );
    };
    const expectedOnLoopback = addresses.length > 0 ? 'allowed' : 'NO_AUTH';
    for (const range of ['127.0.0.1', '127.0.0.0/9'])
      expect(await tryReadAndWrite(range)).toEqual([expectedOnLoopback, expectedOnLoopback]);
    for (const range of ['127.0.0.2', '127.128.0.0/9'])
      expect(await tryReadAndWrite(range)).toEqual(['NO_AUTH', 'NO_AUTH']);
    for (const range of ['localhost', '127.0.0.1/33'])
      await expect(tryReadAndWrite(range)).rejects.toMatchObject({ code: 'INVALID_ACL' });
  });

  test('events about a znode reach only clients that may read it', async ({ client, root, connectClient }) => {
    const { client: owner } = await connectClient({ auth: CREDENTIALS });
    const recordings = [client, owner].map((subscriber) =>
      recordEmissions(subscriber.events(root, { recursive: true }), ({ path }) => path),
    );
    await client.sync();
    await owner.create(`${root}/private`, '', { acl: CREATOR_ACL });
    await owner.delete(`${root}/private`);
    await owner.create(`${root}/public`);
    await client.sync();
    await expect
      .poll(() => recordings.map((emissions) => emissions.last()))
      .toEqual([`${root}/public`, `${root}/public`]);
    expect(recordings.map(({ values }) => values.length)).toEqual([1, 3]);
  });

  test('hasWatch reports whether the server has a watch', async ({ client, root }) => {
    expect(await client.hasWatch(root)).toBe(false);
    for (const stream of [
      client.watchData(root),
      client.watchChildren(root),
      client.events(root, { recursive: true }),
    ]) {
      const subscription = stream.subscribe();
      expect(await client.hasWatch(root)).toBe(true);
      subscription.unsubscribe();
      expect(await client.hasWatch(root)).toBe(false);
    }
  });
}

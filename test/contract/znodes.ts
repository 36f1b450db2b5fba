import { digestAclEntry, NoNodeError, OPEN_ACL, Permission, QuorateError } from 'quorate';
import { expect } from 'vitest';
import { captureError, getText } from '../support/observe.ts';
import { getChildrenAfterSync } from './fixture.ts';

const CREDENTIALS = { user: 'ada', password: 'sécret' };

export function defineZnodeTests(test) {
  test('text and bytes round-trip unchanged', async ({ client, root }) => {
    const bytes = Uint8Array.from({ length: 258 }, (_, index) => index).subarray(1, 257);
    const expected = Buffer.from(bytes);
    const createPromise = client.create(`${root}/bytes`, bytes);
    bytes.fill(0);
    await createPromise;
    await client.create(`${root}/é`, 'naïve 🙂');
    await client.create(`${root}/__proto__`);
    expect((await client.get(`${root}/bytes`)).data).toEqual(expected);
    expect(getText(await client.get(`${root}/é`))).toBe('naïve 🙂');
    expect((await client.get(`${root}/__proto__`)).data).toEqual(Buffer.alloc(0));
    expect(await client.children(root)).toEqual(['__proto__', 'bytes', 'é']);
  });

  test('a Stat reflects each change to its znode', async ({ client, root }) => {
    const { path, stat: created } = await client.createWithStat(`${root}/a`, 'one');
    expect(created).toMatchObject({ mzxid: created.czxid, version: 0, dataLength: 3, ephemeralOwner: 0n });
    const changed = await client.set(path, 'three', { version: 0 });
    expect(changed).toMatchObject({ czxid: created.czxid, version: 1, dataLength: 5 });
    expect(changed.mzxid).toBeGreaterThan(created.mzxid);
    expect(await client.exists(path)).toEqual(changed);
    expect(await client.exists(root)).toMatchObject({ numChildren: 1, cversion: 1, pzxid: created.czxid });
    await client.delete(path, { version: 1 });
    expect(await client.exists(path)).toBeUndefined();
  });

  test('each server error has its code and path', async ({ client, root }) => {
    const path = await client.create(`${root}/a`, '', { ephemeral: true });
    const cases = [
      [client.get(`${root}/b`), 'NO_NODE', `${root}/b`],
      [client.create(`${root}/b/c`), 'NO_NODE', `${root}/b/c`],
      [client.create(path), 'NODE_EXISTS', path],
      [client.set(path, '', { version: 7 }), 'BAD_VERSION', path],
      [client.delete(path, { version: 7 }), 'BAD_VERSION', path],
      [client.delete(root), 'NOT_EMPTY', root],
      [client.create(`${path}/c`), 'NO_CHILDREN_FOR_EPHEMERALS', `${path}/c`],
      [client.setAcl(path, []), 'INVALID_ACL', path],
      [client.delete('/zookeeper'), 'BAD_ARGUMENTS', '/zookeeper'],
    ];
    const errors = await Promise.all(cases.map(([call]) => captureError(call)));
    expect(errors.map(({ code, path }) => [code, path])).toEqual(cases.map(([, ...rest]) => rest));
    expect(errors.every((error) => error instanceof QuorateError)).toBe(true);
    expect(errors[0]).toBeInstanceOf(NoNodeError);
    expect(errors[1].message).toContain('parents: true');
  });

  test('sequential znodes are numbered in order', async ({ client, root }) => {
    const paths = ['/j-', '/j-', '/'].map((suffix) => client.create(root + suffix, '', { sequential: true }));
    expect(await Promise.all(paths)).toEqual([`${root}/j-0000000000`, `${root}/j-0000000001`, `${root}/0000000002`]);
  });

  test('two clients can create the same parents concurrently', async ({ client, root, connectClient }) => {
    const { client: otherClient } = await connectClient();
    await Promise.all(
      [client, otherClient].map((creator, index) => creator.create(`${root}/a/b/${index}`, 'x', { parents: true })),
    );
    expect(await getChildrenAfterSync(client, `${root}/a/b`)).toEqual(['0', '1']);
    expect(getText(await client.get(`${root}/a`))).toBe('');
  });

  test('a container is deleted after its last child', async ({ client, root }) => {
    await client.create(`${root}/container`, '', { container: true });
    await client.delete(await client.create(`${root}/container/item`));
    await client.delete(await client.create(`${root}/outer/inner/item`, '', { parents: 'container' }));
    await expect.poll(() => client.children(root)).toEqual([]);
  });

  test('a recursive delete removes a subtree, unless the version does not match', async ({ client, root }) => {
    const paths = Array.from({ length: 300 }, (_, index) => `${root}/top/${index % 7}/${index % 3}/${index}`);
    await Promise.all(paths.map((path) => client.create(path, '', { parents: true })));
    await expect(client.delete(`${root}/top`, { recursive: true, version: 3 })).rejects.toMatchObject({
      code: 'BAD_VERSION',
    });
    expect(await client.exists(paths[0])).toBeDefined();
    await client.delete(`${root}/top`, { recursive: true });
    expect(await client.children(root)).toEqual([]);
    await expect(client.delete(`${root}/top`, { recursive: true })).rejects.toMatchObject({ code: 'NO_NODE' });
  });

  test('a multi applies all of its operations or none', async ({ client, root }) => {
    const outcomes = await client.multi([
      { op: 'create', path: `${root}/n-`, sequential: true },
      { op: 'create', path: `${root}/container`, container: true },
      { op: 'set', path: root, data: 'x', version: 0 },
      { op: 'check', path: root, version: 1 },
      { op: 'delete', path: `${root}/container` },
    ]);
    const stat = expect.objectContaining({ version: 1 });
    const containerResult = { path: `${root}/container` };
    expect(outcomes).toEqual([
      { path: `${root}/n-0000000000` },
      containerResult,
      { path: root, stat },
      { path: root },
      containerResult,
    ]);
    const failingMulti = client.multi([
      { op: 'create', path: `${root}/b` },
      { op: 'check', path: root, version: 0 },
    ]);
    await expect(failingMulti).rejects.toMatchObject({ code: 'BAD_VERSION', path: root, operationIndex: 1 });
    expect(await client.children(root)).toEqual(['n-0000000000']);
    expect(await client.multi([])).toEqual([]);
  });

  test('pipelined requests take effect in order', async ({ client, root }) => {
    const reads = Array.from({ length: 1200 }, (_, index) =>
      Promise.all([client.set(root, String(index)), client.get(root)]).then(([, znode]) => Number(getText(znode))),
    );
    expect(await Promise.all(reads)).toEqual(reads.map((_, index) => index));
  });

  test('a request of the maximum size succeeds, and one byte more is rejected without closing the connection', async ({
    client,
    root,
  }) => {
    const maxDataBytes = 1_048_575 - 20 - root.length;
    await client.set(root, Buffer.alloc(maxDataBytes, 1));
    const [error, znode] = await Promise.all([
      captureError(client.set(root, Buffer.alloc(maxDataBytes + 1))),
      client.get(root),
    ]);
    expect(error).toMatchObject({ code: 'REQUEST_TOO_LARGE', path: root });
    expect(znode.data.equals(Buffer.alloc(maxDataBytes, 1))).toBe(true);
  });

  test('a digest ACL matches only its user, also on a later connection and session', async ({
    client,
    root,
    connectClient,
  }) => {
    const { client: owner, whileDisconnected, expireSession } = await connectClient({ auth: CREDENTIALS });
    const acl = [digestAclEntry(CREDENTIALS)];
    const path = await owner.create(`${root}/private`, 'x', { acl });
    await client.sync();
    await expect(client.get(path)).rejects.toMatchObject({ code: 'NO_AUTH', path });
    await whileDisconnected();
    expect((await owner.getAcl(path)).acl).toEqual(acl);
    await expireSession();
    const readableAcl = [...acl, { ...OPEN_ACL[0], perms: Permission.READ }];
    await expect(owner.setAcl(path, readableAcl, { version: 4 })).rejects.toMatchObject({ code: 'BAD_VERSION' });
    expect(await owner.setAcl(path, readableAcl, { version: 0 })).toMatchObject({ aversion: 1 });
    await client.sync();
    expect(getText(await client.get(path))).toBe('x');
    await expect(client.set(path, 'y')).rejects.toMatchObject({ code: 'NO_AUTH' });
  });

  test("a client's default ACL covers the parents that it creates", async ({ root, connectClient }) => {
    const acl = [digestAclEntry(CREDENTIALS)];
    const { client } = await connectClient({ auth: [CREDENTIALS], acl });
    await client.create(`${root}/a/b`, '', { parents: true });
    expect((await client.getAcl(`${root}/a`)).acl).toEqual(acl);
    expect((await client.getAcl(`${root}/a/b`)).acl).toEqual(acl);
  });

  test('container parents are created in the same transaction as the znode, whose Stat is returned', async ({
    client,
    root,
  }) => {
    const options = { parents: 'container', ephemeral: true, sequential: true };
    const { path, stat } = await client.createWithStat(`${root}/a/b/n-`, 'dätä', options);
    expect(path).toBe(`${root}/a/b/n-0000000000`);
    expect(stat).toEqual(await client.exists(path));
    expect((await client.exists(`${root}/a`)).czxid).toBe(stat.czxid);
    await client.delete(path);
    await expect.poll(() => client.children(root)).toEqual([]);
  });

  test('a create that the server rejects leaves no container', async ({ client, root }) => {
    const acl = [{ scheme: 'auth', id: '', perms: 31 }];
    await expect(client.create(`${root}/a/b/c`, '', { parents: 'container', acl })).rejects.toMatchObject({
      code: 'INVALID_ACL',
      path: `${root}/a/b/c`,
    });
    expect(await client.children(root)).toEqual([]);
  });

  test('the error for a rejected container parent does not mention a multi', async ({ client, root }) => {
    await client.create(`${root}/a`, '', { ephemeral: true });
    await expect(client.create(`${root}/a/b/c`, '', { parents: 'container' })).rejects.toMatchObject({
      code: 'NO_CHILDREN_FOR_EPHEMERALS',
      operationIndex: undefined,
      message: expect.stringContaining(`create ${root}/a/b failed: `),
    });
  });

  test('cversion minus numChildren changes only when a child is deleted', async ({ client, root }) => {
    const getDifference = () => client.exists(`${root}/a`).then(({ cversion, numChildren }) => cversion - numChildren);
    await client.create(`${root}/a/b`, '', { parents: 'container' });
    await client.create(`${root}/a/c`);
    expect(await getDifference()).toBe(0);
    await client.delete(`${root}/a/b`);
    expect(await getDifference()).toBe(2);
  });

  test('container parents are created for a znode that fills a whole request', async ({ client, root }) => {
    const path = `${root}/${'a'.repeat(1000)}/${'b'.repeat(1000)}/c`;
    await client.create(path, Buffer.alloc(1_046_000), { parents: 'container' });
    await client.delete(path);
    await expect.poll(() => client.children(root)).toEqual([]);
  });
}

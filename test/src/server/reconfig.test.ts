import { connect, digestAclEntry, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { serve } from 'quorate/server';
import { expect, onTestFinished, test } from 'vitest';
import { ReplicaEnsemble } from '../../adapters/zab/replica-ensemble.ts';
import {
  encodeBool,
  encodeBuffer,
  encodeCreateBody,
  encodeFrame,
  encodeHandshake,
  encodeInt,
  encodeLong,
  RawClient,
  startServer,
  ErrorCode,
  Opcode,
} from './raw-client.ts';

const superDigest = digestAclEntry({ user: 'super', password: 'test' }).id;
const OBSERVER = 'server.9=127.0.0.1:9:10:observer;127.0.0.1:11';

const encodeReconfigBody = ({ joining = null, leaving = null, newMembers = null, fromVersion = -1 }) =>
  Buffer.concat([encodeBuffer(joining), encodeBuffer(leaving), encodeBuffer(newMembers), encodeLong(fromVersion)]);
const decodeData = ({ body }) => body.toString('utf8', 4, 4 + body.readInt32BE());

async function serveReplica(replica, options = { reconfig: true }) {
  const server = await serve(replica, { port: 0, ...options });
  onTestFinished(() => server.close());
  const dial = (firstBytes) => {
    const client = new RawClient(server.address.port);
    client.socket.write(firstBytes);
    return client;
  };
  const openSession = async (credentials) => {
    const client = dial(encodeHandshake());
    await client.readFrame();
    if (credentials === undefined) return client;
    client.socket.write(
      encodeFrame(
        encodeInt(-4),
        encodeInt(Opcode.auth),
        encodeInt(0),
        encodeBuffer('digest'),
        encodeBuffer(credentials),
      ),
    );
    await client.readReply();
    return client;
  };
  return {
    port: server.address.port,
    openSession,
    getMode: async () => /Mode: (\w+)/.exec(await dial('srvr').readToEnd())[1],
  };
}

const startEnsemble = (ids) => ReplicaEnsemble.create(ids, {}, { superDigest });

test('reconfig is disabled by default, even for the super user', async () => {
  const { openSession } = await serveReplica((await startEnsemble([1])).running[1], {});
  expect(
    (await (await openSession('super:test')).call(Opcode.reconfig, encodeReconfigBody({ joining: OBSERVER }))).error,
  ).toBe(ErrorCode.RECONFIG_DISABLED);
});

test('a server that is not in an ensemble rejects reconfig', async () => {
  const { openSession } = await startServer({ reconfig: true });
  expect((await (await openSession()).call(Opcode.reconfig, encodeReconfigBody({ joining: OBSERVER }))).error).toBe(
    ErrorCode.BAD_ARGUMENTS,
  );
});

test.each([
  ['no credentials', undefined, { joining: OBSERVER }, ErrorCode.NO_AUTH],
  ['a wrong password', 'super:guess', { joining: OBSERVER }, ErrorCode.NO_AUTH],
  ['a malformed line', 'super:test', { joining: 'some thing' }, ErrorCode.BAD_ARGUMENTS],
  ['an empty change', 'super:test', {}, ErrorCode.BAD_ARGUMENTS],
  ['removing the last voter', 'super:test', { leaving: '1' }, ErrorCode.BAD_ARGUMENTS],
  ['a voter that is not running', 'super:test', { joining: 'server.2=127.0.0.1:9:10' }, ErrorCode.NEW_CONFIG_NO_QUORUM],
  ['a version mismatch without credentials', undefined, { joining: OBSERVER, fromVersion: 7 }, ErrorCode.BAD_VERSION],
  ['a version mismatch', 'super:test', { joining: OBSERVER, fromVersion: 7 }, ErrorCode.BAD_VERSION],
])('reconfig with %s is rejected, and the connection stays open', async (_, credentials, request, code) => {
  const replica = (await startEnsemble([1])).running[1];
  const client = await (await serveReplica(replica)).openSession(credentials);
  expect((await client.call(Opcode.reconfig, encodeReconfigBody(request))).error).toBe(code);
  expect(decodeData(await client.call(Opcode.getData, encodeBuffer('/zookeeper/config'), encodeBool(false)))).toMatch(
    /^server\.1=.*\nversion=0$/,
  );
});

test('a reconfig through a follower gets its reply in order, and fires watches on every server', async () => {
  const replicas = await startEnsemble([1, 2, 3]);
  const leader = await replicas.waitForLeader([1, 2, 3]);
  const watcher = await (await serveReplica(replicas.running[leader])).openSession();
  await watcher.call(Opcode.getData, encodeBuffer('/zookeeper/config'), encodeBool(true));
  const client = await (await serveReplica(replicas.running[(leader % 3) + 1])).openSession('super:test');
  client.sendRequest(Opcode.create, encodeCreateBody('/before'));
  client.sendRequest(Opcode.reconfig, encodeReconfigBody({ joining: OBSERVER, fromVersion: 0 }));
  client.sendRequest(Opcode.getData, encodeBuffer('/zookeeper/config'), encodeBool(false));
  client.sendRequest(Opcode.reconfig, encodeReconfigBody({ leaving: '9' }));
  const replies = [];
  while (replies.length < 4) replies.push(await client.readReply());
  expect(replies.map(({ xid, error }) => [xid, error])).toEqual([1, 2, 3, 4].map((xid) => [xid, 0]));
  // The version is the zxid of the change, which is the mzxid in the Stat that ends the reply.
  const mzxid = replies[1].body.subarray(-68).readBigInt64BE(8);
  expect(decodeData(replies[1])).toContain(`\n${OBSERVER}\nversion=${mzxid.toString(16)}`);
  expect(replies[2].body).toEqual(replies[1].body);
  expect(decodeData(replies[3])).not.toContain('server.9');
  const event = await watcher.readReply();
  expect([event.xid, event.body.readInt32BE(), String(event.body.subarray(12))]).toEqual([-1, 3, '/zookeeper/config']);
});

test("quorate's client authenticates and changes the membership, regardless of its chroot", async () => {
  const replica = (await startEnsemble([1])).running[1];
  const client = await connect(`127.0.0.1:${(await serveReplica(replica)).port}/app`);
  const local = await connect(replica, { auth: { user: 'super', password: 'test' } });
  onTestFinished(() => Promise.all([client.close(), local.close()]));
  await expect(client.reconfig({ joining: [OBSERVER] })).rejects.toMatchObject({ code: 'NO_AUTH' });
  await client.addAuth({ user: 'super', password: 'test' });
  expect(String((await client.reconfig({ joining: [OBSERVER], version: 0n })).data)).toContain(OBSERVER);
  await expect(client.reconfig({ leaving: [9], version: 0n })).rejects.toMatchObject({ code: 'BAD_VERSION' });
  await expect(local.reconfig({ leaving: [9] })).rejects.toThrow('changeMembership');
  expect(String((await client.reconfig({ leaving: [9] })).data)).not.toContain('server.9');
});

test('srvr reports each role as the membership changes, and a server replies to the reconfig that removes it', async () => {
  const replicas = await startEnsemble([1]);
  await replicas.stop(1);
  await replicas.start([1], [1, 2]);
  const first = await serveReplica(replicas.running[1]);
  expect(await first.getMode()).toBe('standalone');
  await replicas.start([2], [1, 2]);
  const second = await serveReplica(replicas.running[2]);
  expect(await second.getMode()).toBe('observer');

  const client = await first.openSession('super:test');
  const line = `server.2=${replicas.addresses[2]}:1`;
  await client.call(Opcode.reconfig, encodeReconfigBody({ joining: line }));
  expect(await first.getMode()).toBe('leader');
  await expect.poll(second.getMode).toBe('follower');
  expect(decodeData(await client.call(Opcode.reconfig, encodeReconfigBody({ newMembers: line })))).toMatch(
    /^server\.2=.*\nversion=\w+$/,
  );
  await expect.poll(second.getMode).toBe('standalone');
});

test('the super user bypasses every ACL, and a plaintext superDigest is rejected without being echoed', async () => {
  const { openSession } = await serveReplica((await startEnsemble([1])).running[1]);
  const readOnlyCreateBody = [
    encodeBuffer('/locked'),
    encodeBuffer(''),
    encodeInt(1),
    encodeInt(1),
    encodeBuffer('world'),
    encodeBuffer('anyone'),
    encodeInt(0),
  ];
  const [anonymous, superUser] = [await openSession(), await openSession('super:test')];
  await anonymous.call(Opcode.create, ...readOnlyCreateBody);
  const trySetData = async (client) =>
    (await client.call(Opcode.setData, encodeBuffer('/locked'), encodeBuffer('x'), encodeInt(-1))).error;
  expect([await trySetData(anonymous), await trySetData(superUser)]).toEqual([ErrorCode.NO_AUTH, 0]);
  await expect(startReplica(memory(), { superDigest: 'super:hunter2' })).rejects.toThrow(
    /^startReplica: superDigest must(?!.*hunter2)/,
  );
});

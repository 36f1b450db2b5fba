import { once } from 'node:events';
import { readdirSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { tcp } from 'quorate/adapters/zab';
import { expect, test } from 'vitest';
import { allocatePort } from '../../../docs/examples/tour/ports.ts';
import { createEnsembleOptions, expectEntries, openEnsemble, openServer } from './support.ts';

const findLeader = (servers) => servers.find(({ sink }) => sink.status === 'leading');

test.each([
  ['without a secret', undefined],
  ['with a secret', 'a secret of enough length'],
])('three servers replicate %s, and keep every entry after a restart', async (_, secret) => {
  const options = await createEnsembleOptions(3, { transport: tcp({ secret }) });
  const servers = await openEnsemble(options);
  for (const server of servers) await server.write(`from ${server.options.id}`);
  await expectEntries(servers, ['from 1', 'from 2', 'from 3']);

  await Promise.all(servers.map(({ log }) => log.close()));
  const restarted = await openEnsemble(options.slice(0, 2));
  await restarted[0].write('after');
  await expectEntries(restarted, ['from 1', 'from 2', 'from 3', 'after']);
});

test('a closed leader is replaced without waiting for a timeout, and catches up when it restarts', async () => {
  const servers = await openEnsemble(await createEnsembleOptions(3, { silenceTimeoutMs: 3_600_000 }));
  const oldLeader = findLeader(servers);
  await oldLeader.write('before');
  await oldLeader.log.close();
  const others = servers.filter((server) => server !== oldLeader);
  await expect.poll(() => findLeader(others)).toBeDefined();
  await findLeader(others).write('after');
  await expectEntries([...others, await openServer(oldLeader.options)], ['before', 'after']);
});

test('a wiped server is repaired with a snapshot of large entries', async () => {
  const servers = await openEnsemble(await createEnsembleOptions(3, { snapshotAfterBytes: 4096, retainSnapshots: 1 }));
  const leader = findLeader(servers);
  const wiped = servers.find((server) => server !== leader);
  for (const letter of 'abcdef') await leader.write(letter.repeat(2 * 1024 * 1024));
  await wiped.log.close();
  rmSync(wiped.options.dataDir, { recursive: true });
  leader.log.saveSnapshot(leader.sink.takeSnapshot());
  await expect
    .poll(() => readdirSync(`${leader.options.dataDir}/quorate`).join())
    .not.toContain('log-00000000-00000001');

  const repaired = await openServer(wiped.options);
  await repaired.write('back');
  expect(repaired.sink.snapshotsLoaded).toBe(1);
  expect(repaired.sink.entries.map((entry) => entry[0] + entry.length)).toEqual([
    ...[...'abcdef'].map((letter) => `${letter}2097152`),
    'b4',
  ]);
});

test('an observer reads and writes', async () => {
  const options = await createEnsembleOptions(2);
  options[0].members[2] = { address: `localhost:${await allocatePort()}`, role: 'observer' };
  const [voter, observer] = await openEnsemble(options);
  await observer.write('seen');
  await observer.log.close();
  await voter.write('unseen');
  expect(voter.sink.entries).toEqual(['seen', 'unseen']);
});

test.each([
  ['an HTTP request', Buffer.from('GET / HTTP/1.1\r\n\r\n')],
  ['a negative length', Buffer.from([255, 255, 255, 255])],
  ['an empty frame', Buffer.from([0, 0, 0, 0])],
  ['an unknown message', Buffer.from([0, 0, 0, 2, 99, 1])],
  ['a message before the hello', Buffer.from([0, 0, 0, 1, 1])],
  ['a truncated record', Buffer.from([0, 0, 0, 3, 0xf1, 1, 2])],
])('%s on the peer port closes only that connection', async (_, garbage) => {
  const servers = await openEnsemble(await createEnsembleOptions(3));
  await servers[0].write('before');
  const epoch = servers[0].sink.zxid >> 32n;
  for (const address of Object.values(servers[0].options.members)) {
    const socket = connect(Number(address.split(':')[1]), '127.0.0.1');
    socket.write(garbage);
    await once(socket.resume(), 'close');
  }
  await servers[0].write('after');
  expect(servers[0].sink.zxid).toBe((epoch << 32n) + 2n);
});

test('a server of another ensemble is rejected, and both sides log the reason', async () => {
  const [localOptions, foreignOptions] = [await createEnsembleOptions(3), await createEnsembleOptions(3)];
  const servers = await openEnsemble(localOptions);
  for (const { log } of await openEnsemble(foreignOptions)) await log.close();
  await servers[2].log.close();
  const foreignServer = await openServer({ ...localOptions[2], dataDir: foreignOptions[2].dataDir });
  await expect.poll(() => foreignServer.warnings.join()).toContain('data belongs to ensemble');
  await expect.poll(() => servers[0].warnings.join()).toContain('data belongs to ensemble');
  expect(foreignServer.sink.status).toBe('unavailable');
});

test('servers configured with different members do not bootstrap, and log the reason', async () => {
  const [first, second, third] = await createEnsembleOptions(3);
  const twoMembers = { 1: first.members[1], 2: first.members[3] };
  const { warnings, sink } = await openServer({ ...first, members: twoMembers });
  await openServer(second);
  const misdialled = await openServer(third);
  await expect.poll(() => warnings.join()).toContain("configured voters are 1, 2, 3, but this server's are 1, 2");
  await expect
    .poll(() => misdialled.warnings.join())
    .toContain('unexpected hello from server 1 to server 2: the member lists differ');
  expect(sink.status).toBe('unavailable');
});

import { connect, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { expect, test } from 'vitest';
import { ByteWriter } from '../../../src/codec/byte-writer.ts';
import { Permission } from '../../../src/model/acl.ts';
import { readEntry, writeEntry } from '../../../src/replica/log-entry.ts';

test.each([
  [1, { op: 'check', path: '/a', version: -1 }],
  [2, { op: 'checkCzxid', path: '/a', czxid: { epoch: 7, counter: 2 ** 32 - 1 } }],
])('a log entry has format %i if its multi has %o', (format, operation) => {
  const request = { op: 'multi', operations: [operation] };
  const command = { kind: 'request', session: 1, connectionEpoch: 0, identities: [], request };
  const writer = new ByteWriter();
  writeEntry(writer, command);
  const entry = writer.take();
  expect([entry[0], readEntry(entry)]).toEqual([format, command]);
});

test('a czxid check requires READ permission, except from the owner of the znode', async () => {
  await using replica = await startReplica(memory());
  await using owner = await connect(replica);
  await using other = await connect(replica);
  const acl = [{ perms: Permission.WRITE, scheme: 'world', id: 'anyone' }];
  const { path, stat } = await owner.createWithStat('/leader', '', { ephemeral: true, acl });
  const guard = { path, token: stat.czxid, isHeld: true };
  await expect(other.create('/row', '', { guard })).rejects.toMatchObject({ code: 'NO_AUTH', path });
  expect(await owner.create('/row', '', { guard })).toBe('/row');
});

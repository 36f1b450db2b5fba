import { connect, Permission, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { expect, onTestFinished, test } from 'vitest';
import { ByteReader } from '../../../src/codec/byte-reader.ts';
import { ByteWriter } from '../../../src/codec/byte-writer.ts';
import { readReplyHeader, readResult, writeReply } from '../../../src/protocol/replies.ts';
import { readRequest } from '../../../src/protocol/request-reader.ts';
import { writeRequest } from '../../../src/protocol/request-writer.ts';

const UNREADABLE = [{ scheme: 'world', id: 'anyone', perms: Permission.ALL & ~Permission.READ }];

/** Opens a connection that watches `/t` and has started the recording. Requests and replies pass through the wire format. */
async function createChangeReader() {
  const replica = await startReplica(memory());
  const writer = await connect(replica);
  onTestFinished(async () => {
    await writer.close();
    await replica.close();
  });
  await writer.create('/t');
  const opened = Promise.withResolvers();
  let lastZxid;
  const handshake = { sessionId: 0n, password: new Uint8Array(16), timeoutMs: 30_000, lastZxidSeen: 0n };
  const connection = replica.openConnection(handshake, {
    onOpen: opened.resolve,
    onEvent: () => {},
    onClose: () => {},
    onReply: ({ request, resolve }, result, zxid) => {
      const replyWriter = new ByteWriter();
      writeReply(replyWriter, 1, (lastZxid = zxid), request, result);
      const reader = new ByteReader(replyWriter.take());
      resolve(readResult(reader, readReplyHeader(reader), request));
    },
  });
  await opened.promise;
  const sendRequest = (request) => {
    const requestWriter = new ByteWriter();
    writeRequest(requestWriter, request);
    return new Promise((resolve) =>
      connection.send(readRequest(new ByteReader(requestWriter.take())), { request, resolve }),
    );
  };
  /** Returns the error code, or each path's data or error code. */
  const readChanges = async (since = lastZxid, path = '/t') => {
    const { code, paths, results } = await sendRequest({ op: 'readChanges', path, since });
    return code ?? Object.fromEntries(paths.map((key, index) => [key, results[index].code ?? results[index].data]));
  };
  await sendRequest({ op: 'addWatch', path: '/t', recursive: true });
  expect(await readChanges()).toBe('BAD_ARGUMENTS');
  return { writer, sendRequest, readChanges, getLastZxid: () => lastZxid };
}

test('readChanges returns each reported change once, and only for a recursive watch of the connection', async () => {
  const { writer, sendRequest, readChanges, getLastZxid } = await createChangeReader();
  await sendRequest({ op: 'addWatch', path: '/t2', recursive: true });
  await readChanges(undefined, '/t2');
  const since = getLastZxid();
  for (const path of ['/t/a', '/t/b', '/t2']) await writer.create(path, 'x');
  await writer.delete('/t/b');
  expect(await readChanges(since)).toEqual({ '/t': '', '/t/a': 'x', '/t/b': 'NO_NODE' });
  expect(await readChanges(since)).toBe('BAD_ARGUMENTS');
  expect(await readChanges()).toEqual({});
  await sendRequest({ op: 'removeWatches', path: '/t', kind: 'any' });
  expect([await readChanges(), await readChanges()]).toEqual(['BAD_ARGUMENTS', 'BAD_ARGUMENTS']);
});

test('readChanges between pipelined writes sees the preceding write, and not the following one', async () => {
  const { sendRequest, readChanges } = await createChangeReader();
  const setData = (data) => sendRequest({ op: 'set', path: '/t', data, version: -1 });
  const [, changes] = await Promise.all([setData('1'), readChanges(), setData('2')]);
  expect(changes).toEqual({ '/t': '1' });
});

test('readChanges reveals neither an unreadable znode nor the data of one that has become unreadable', async () => {
  const { writer, readChanges } = await createChangeReader();
  await writer.create('/t/hidden', 'secret', { acl: UNREADABLE });
  await writer.create('/t/revoked', 'secret');
  await writer.setAcl('/t/revoked', UNREADABLE);
  expect(await readChanges()).toEqual({ '/t': '', '/t/revoked': 'NO_AUTH' });
});

test.each([
  ['16 MiB of data', 'QUOTA_EXCEEDED', 17, (index) => [{ op: 'create', path: `/t/${index}`, data: 'x'.repeat(1e6) }]],
  ['10,000 znodes', 'QUOTA_EXCEEDED', 2, () => Array(5001).fill({ op: 'create', path: '/t/n-', sequential: true })],
  ['the history', 'BAD_ARGUMENTS', 5, () => Array(9000).fill({ op: 'set', path: '/t', data: '' })],
])(
  'readChanges fails if the changes exceed %s, and the next one succeeds',
  async (_, code, multiCount, createOperations) => {
    const { writer, readChanges } = await createChangeReader();
    for (let index = 0; index < multiCount; index++) await writer.multi(createOperations(index));
    expect(await readChanges()).toBe(code);
    await writer.set('/t', 'x');
    expect(await readChanges()).toEqual({ '/t': 'x' });
  },
);

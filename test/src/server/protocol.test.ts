import { describe, expect, test } from 'vitest';
import {
  encodeBool,
  encodeBuffer,
  encodeCreateBody,
  encodeFrame,
  encodeHandshake,
  encodeInt,
  startServer,
  ErrorCode,
  Opcode,
} from './raw-client.ts';

const encodeMultiEntry = (opcode, error, ...body) =>
  Buffer.concat([encodeInt(opcode), encodeBool(false), encodeInt(error), ...body]);
const MULTI_END = Buffer.concat([encodeInt(-1), encodeBool(true), encodeInt(-1)]);

test('the handshake reply has a read-only flag only if the request had one', async () => {
  const { dial } = await startServer();
  expect(await (await dial(encodeHandshake())).readFrame()).toHaveLength(37);
  expect(await (await dial(encodeHandshake({ tail: [], password: null }))).readFrame()).toHaveLength(36);
});

test('a session resumes with its password, and a wrong password gets the expired response', async () => {
  const { dial, openSession } = await startServer();
  const first = await openSession();
  await first.call(Opcode.create, encodeCreateBody('/e', '', 1));
  const second = await dial(encodeHandshake(first));
  expect((await second.readFrame()).readBigInt64BE(8)).toBe(first.session);
  await first.closed;
  expect((await second.call(Opcode.exists, encodeBuffer('/e'), encodeBool(false))).body.readBigInt64BE(44)).toBe(
    first.session,
  );
  const expiredResponse = await (await dial(encodeHandshake({ session: first.session }))).readToEnd();
  expect(expiredResponse).toEqual(
    encodeFrame(encodeInt(0), encodeInt(0), Buffer.alloc(8), encodeBuffer(Buffer.alloc(16)), encodeBool(false)),
  );
});

test('a stream split at every byte is parsed, including requests sent before the handshake response', async () => {
  const { dial } = await startServer();
  const client = await dial();
  const stream = Buffer.concat([
    encodeHandshake(),
    encodeFrame(encodeInt(7), encodeInt(Opcode.create), encodeCreateBody('/a', 'x')),
    encodeFrame(encodeInt(8), encodeInt(Opcode.ping)),
  ]);
  for (const byte of stream) await new Promise((resolve) => client.socket.write(Buffer.from([byte]), resolve));
  await client.readFrame();
  expect([await client.readReply(), await client.readReply()]).toEqual([
    { xid: 7, error: 0, body: encodeBuffer('/a') },
    { xid: -2, error: 0, body: Buffer.alloc(0) },
  ]);
});

test('null data is distinct from empty data', async () => {
  const client = await (await startServer()).openSession();
  await client.call(Opcode.create, encodeCreateBody('/null', null));
  await client.call(Opcode.create, encodeCreateBody('/empty', ''));
  const getDataLength = async (path) =>
    (await client.call(Opcode.getData, encodeBuffer(path), encodeBool(false))).body.readInt32BE();
  expect([await getDataLength('/null'), await getDataLength('/empty')]).toEqual([-1, 0]);
});

test('a failed multi has no error in its header, and one in each entry', async () => {
  const client = await (await startServer()).openSession();
  const entries = [
    encodeMultiEntry(Opcode.create, -1, encodeCreateBody('/a')),
    encodeMultiEntry(Opcode.check, -1, encodeBuffer('/b'), encodeInt(-1)),
    encodeMultiEntry(Opcode.delete, -1, encodeBuffer('/a'), encodeInt(-1)),
  ];
  const failures = [0, ErrorCode.NO_NODE, ErrorCode.RUNTIME_INCONSISTENCY].map((error) =>
    encodeMultiEntry(-1, error, encodeInt(error)),
  );
  expect(await client.call(Opcode.multi, ...entries, MULTI_END)).toMatchObject({
    error: 0,
    body: Buffer.concat([...failures, MULTI_END]),
  });
});

test('a container created in a multi is reported with the create2 opcode and its Stat', async () => {
  const client = await (await startServer()).openSession();
  const { body } = await client.call(
    Opcode.multi,
    encodeMultiEntry(Opcode.createContainer, -1, encodeCreateBody('/c', '', 4)),
    MULTI_END,
  );
  expect(body.subarray(0, 15)).toEqual(encodeMultiEntry(Opcode.create2, 0, encodeBuffer('/c')));
  expect(body).toHaveLength(15 + 68 + MULTI_END.length);
});

test('the addWatch reply has a four-byte body, and a watch event has its own frame', async () => {
  const client = await (await startServer()).openSession();
  expect((await client.call(Opcode.addWatch, encodeBuffer('/a'), encodeInt(0))).body).toEqual(encodeInt(0));
  expect(await client.call(Opcode.create, encodeCreateBody('/a'))).toEqual({
    xid: -1,
    error: 0,
    body: Buffer.concat([encodeInt(1), encodeInt(3), encodeBuffer('/a')]),
  });
});

test('closeSession gets a reply before the server closes the connection', async () => {
  const { openSession, replica } = await startServer();
  const client = await openSession();
  expect((await client.call(Opcode.closeSession)).error).toBe(0);
  await client.closed;
  expect(replica.tree.sessions.size).toBe(0);
});

describe('four-letter commands', () => {
  test('srvr, ruok and envi are enabled by default', async () => {
    const { sendCommand, openSession } = await startServer();
    await (await openSession()).call(Opcode.create, encodeCreateBody('/a'));
    expect(await sendCommand('ruok')).toBe('imok');
    expect(await sendCommand('envi\n')).toMatch(/^Environment:\nzookeeper\.version=3\.9\.0-/);
    expect(await sendCommand('srvr')).toMatch(
      /^Zookeeper version: .*\nOutstanding: 0\nZxid: 0x1000000\w\w\nMode: standalone\nNode count: 5\n$/s,
    );
    expect(await sendCommand('abcd')).toContain('abcd is not a command');
  });

  test('a whitelist disables every unlisted command but srvr', async () => {
    const { sendCommand } = await startServer({ fourLetterWords: ['envi'] });
    expect(await sendCommand('ruok')).toBe('ruok is not executed because it is not in the whitelist.\n');
    expect(await sendCommand('srvr')).toContain('Mode: standalone');
  });

  test('an unavailable server reports that it is not serving and opens no session, but ruok still succeeds', async () => {
    const { sendCommand, dial, replica } = await startServer();
    await replica.close();
    expect(await sendCommand('srvr')).toBe('This ZooKeeper instance is not currently serving requests\n');
    expect(await sendCommand('ruok')).toBe('imok');
    expect(await (await dial(encodeHandshake())).readToEnd()).toHaveLength(0);
  });
});

test('large replies that are sent in slices keep their content and their order among small ones', async () => {
  const { openSession } = await startServer();
  const client = await openSession();
  const values = [1_000_000, 3, 300_000, 40_000].map((length) =>
    Buffer.from(Uint8Array.from({ length }, (_, index) => index % 251)),
  );
  for (const [index, value] of values.entries()) await client.call(Opcode.create, encodeCreateBody(`/${index}`, value));
  const indexes = Array.from({ length: 40 }, (_, count) => count % values.length);
  for (const index of indexes) client.sendRequest(Opcode.getData, encodeBuffer(`/${index}`), encodeBool(false));
  for (const index of indexes) {
    const { body } = await client.readReply();
    expect(body.subarray(0, -68).equals(encodeBuffer(values[index]))).toBe(true);
  }
});

import * as fc from 'fast-check';
import { NetworkError } from 'quorate';
import { serve } from 'quorate/server';
import { expect, test } from 'vitest';
import { MAX_REQUEST_BYTES } from '../../../src/model/limits.ts';
import { seededRandom, VirtualClock } from 'quorate/testing';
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

test.each([
  ['a negative length', encodeInt(-5), 'frame length -5'],
  ['a huge length', encodeInt(2 ** 31 - 1), 'the limit is 1048575'],
  ['HTTP', 'GET / HTTP/1.1\r\n\r\n', 'the limit is 1048575'],
  ['a frame too short for its header', encodeFrame(Buffer.from([1])), 'needs 4 bytes'],
])('%s closes only that connection, and the cause is logged', async (_name, garbage, cause) => {
  const { dial, openSession, warnings, replica } = await startServer();
  const [healthyClient, faultyClient] = [await openSession(), await openSession()];
  faultyClient.socket.write(garbage);
  expect(await faultyClient.readToEnd()).toHaveLength(0);
  expect(await (await dial(garbage)).readToEnd()).toHaveLength(0);
  expect(warnings).toEqual([expect.stringContaining(cause), expect.stringContaining(cause)]);
  expect((await healthyClient.call(Opcode.create, encodeCreateBody('/a'))).error).toBe(0);
  expect(replica.tree.sessions.size).toBe(2);
});

test('a request of exactly the size limit succeeds, and one byte more closes the connection', async () => {
  const client = await (await startServer()).openSession();
  const maxDataBytes = MAX_REQUEST_BYTES - 8 - encodeCreateBody('/a').length;
  expect((await client.call(Opcode.create, encodeCreateBody('/a', 'x'.repeat(maxDataBytes)))).error).toBe(0);
  await expect(client.call(Opcode.create, encodeCreateBody('/b', 'x'.repeat(maxDataBytes + 1)))).rejects.toThrow(
    'closed',
  );
});

test.each([
  ['a truncated body', Opcode.setData, [encodeBuffer('/')], ErrorCode.MARSHALLING_ERROR],
  [
    'a list longer than its frame',
    Opcode.setWatches,
    [Buffer.alloc(8), encodeInt(2 ** 30)],
    ErrorCode.MARSHALLING_ERROR,
  ],
  ['an unknown watch mode', Opcode.addWatch, [encodeBuffer('/'), encodeInt(2)], ErrorCode.MARSHALLING_ERROR],
  ['unknown create flags', Opcode.create, [encodeCreateBody('/a', '', 9)], ErrorCode.BAD_ARGUMENTS],
  ['a malformed path', Opcode.create, [encodeCreateBody('/zookeeper/')], ErrorCode.BAD_ARGUMENTS],
  ['a path that is not UTF-8', Opcode.create, [encodeCreateBody(Buffer.from([0x2f, 0xff]))], ErrorCode.BAD_ARGUMENTS],
  [
    'a megabyte-long path that is not UTF-8',
    2,
    [encodeBuffer(Buffer.alloc(1_000_000, 0xff)), encodeInt(-1)],
    ErrorCode.BAD_ARGUMENTS,
  ],
  [
    'a multi of too many operations',
    Opcode.multi,
    Array(10_001).fill(
      Buffer.concat([encodeInt(Opcode.check), encodeBool(false), encodeInt(-1), encodeBuffer('/'), encodeInt(-1)]),
    ),
    ErrorCode.BAD_ARGUMENTS,
  ],
])('%s gets an error reply, and the connection stays open', async (_name, opcode, body, error) => {
  const client = await (await startServer()).openSession();
  expect((await client.call(opcode, ...body)).error).toBe(error);
  expect((await client.call(Opcode.ping)).error).toBe(0);
});

test.each([
  ['an unknown opcode', 999, []],
  ['an internal opcode', Opcode.createSession, [encodeInt(1000)]],
  ['a check outside a multi', Opcode.check, [encodeBuffer('/'), encodeInt(-1)]],
])('%s gets UNIMPLEMENTED, and the server closes the connection', async (_name, opcode, body) => {
  const client = await (await startServer()).openSession();
  expect((await client.call(opcode, ...body)).error).toBe(ErrorCode.UNIMPLEMENTED);
  await client.closed;
});

test('every random request body gets a reply, and none stops the replica', async () => {
  const { openSession, replica } = await startServer();
  const fragment = fc.oneof(
    fc.integer({ min: -2, max: 20 }).map(encodeInt),
    fc.constantFrom(
      encodeBuffer('/'),
      encodeBuffer('/a'),
      encodeBuffer(null),
      encodeCreateBody('/a'),
      encodeBool(false),
      encodeBool(true),
    ),
    fc.uint8Array({ maxLength: 12 }),
  );
  const opcode = fc.constantFrom(1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 14, 15, 17, 18, 19, 100, 101, 105, 106);
  const property = fc.asyncProperty(opcode, fc.array(fragment, { maxLength: 8 }), async (code, body) => {
    const client = await openSession();
    let reply = await client.call(code, ...body);
    while (reply.xid === -1) reply = await client.readReply();
    client.socket.destroy();
    expect([reply.xid, replica.status]).toEqual([1, 'leading']);
  });
  await fc.assert(property, { seed: 2181, numRuns: 400 });
});

test('a client that requests gigabytes without reading uses little server memory, and gets its replies when it resumes', async () => {
  const { openSession, sendCommand } = await startServer();
  const [slowReader, healthyClient] = [await openSession(), await openSession()];
  await slowReader.call(Opcode.create, encodeCreateBody('/big', 'x'.repeat(1_000_000)));
  slowReader.socket.pause();
  const before = process.memoryUsage().arrayBuffers;
  slowReader.socket.cork();
  slowReader.sendRequest(Opcode.create, encodeCreateBody('/marker'));
  for (let count = 0; count < 3000; count++)
    slowReader.sendRequest(Opcode.getData, encodeBuffer('/big'), encodeBool(false));
  slowReader.socket.uncork();
  await expect
    .poll(async () => (await healthyClient.call(Opcode.exists, encodeBuffer('/marker'), encodeBool(false))).error)
    .toBe(0);
  expect(await sendCommand('ruok')).toBe('imok');
  expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(100_000_000);

  slowReader.socket.resume();
  for (let xid = 2; xid < 100; xid++) expect((await slowReader.readReply()).xid).toBe(xid);
});

test('a long pipeline is throttled, and every request gets a reply', async () => {
  const client = await (await startServer()).openSession();
  const count = 20_000;
  client.socket.write(
    Buffer.concat(
      Array.from({ length: count }, (_, xid) =>
        encodeFrame(encodeInt(xid), encodeInt(Opcode.setData), encodeBuffer('/'), encodeBuffer('x'), encodeInt(xid)),
      ),
    ),
  );
  const errors = new Set();
  for (let xid = 0; xid < count; xid++) errors.add((await client.readReply()).error);
  expect([...errors]).toEqual([0]);
});

test('connections over the limit are rejected until one closes', async () => {
  const { dial, openSession, warnings } = await startServer({ maxConnectionsPerAddress: 1 });
  const first = await openSession();
  expect(await (await dial(encodeHandshake())).readToEnd()).toHaveLength(0);
  expect(warnings).toEqual(['Rejecting a connection: the limit is 1 per client address']);
  first.socket.destroy();
  await expect.poll(() => openSession().then(() => 'accepted', String)).toBe('accepted');
});

test('a connection that sends no handshake is closed after ten seconds', async () => {
  const clock = new VirtualClock();
  const { dial, warnings } = await startServer({}, { runtime: { clock, random: seededRandom(1) } });
  await clock.advance();
  const timers = clock.pendingTimers;
  const idleClient = await dial();
  await expect.poll(() => clock.pendingTimers).toBe(timers + 1);
  await clock.advance(10_000);
  await idleClient.closed;
  expect(warnings).toEqual([expect.stringContaining('no session was opened')]);
});

test('serve binds loopback by default, and reports a port in use or an invalid argument', async () => {
  const { replica, server } = await startServer({ host: '' });
  expect(server.address.host).toBe('127.0.0.1');
  const conflictingServe = serve(replica, { port: server.address.port });
  await expect(conflictingServe).rejects.toThrow(NetworkError);
  await expect(conflictingServe).rejects.toThrow(`127.0.0.1:${server.address.port}: the port is already in use`);
  await expect(serve(replica, { port: '2181' })).rejects.toThrow('port must be an integer');
  await expect(serve(Promise.resolve(replica))).rejects.toThrow('serve requires a replica');
});

test('a request above maxRequestBytes closes its connection, and writes nothing', async () => {
  const { openSession, replica } = await startServer({ maxRequestBytes: 2000 });
  const client = await openSession();
  expect((await client.call(Opcode.create, encodeCreateBody('/small', 'x'.repeat(1900)))).error).toBe(0);
  client.sendRequest(Opcode.create, encodeCreateBody('/large', 'x'.repeat(2000)));
  expect(await client.readToEnd()).toHaveLength(0);
  expect(replica.tree.nodes.get('/large')).toBeUndefined();
});

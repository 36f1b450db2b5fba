import { connect } from 'quorate';
import { group } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { DONE, createErrorResult } from '../../../src/model/result.ts';
import { INITIAL_STAMP } from '../../../src/model/zxid.ts';
import { FrameSplitter } from '../../../src/codec/frame-splitter.ts';
import { ByteWriter } from '../../../src/codec/byte-writer.ts';
import { readHandshake, writeConnectResponse } from '../../../src/protocol/handshake.ts';
import { writeReply } from '../../../src/protocol/replies.ts';
import { readRequest } from '../../../src/protocol/request-reader.ts';
import { captureError, recordEmissions } from '../../support/observe.ts';
import { PROTECTED_NODE_NAME } from '../../support/requests.ts';
import { VirtualClock } from 'quorate/testing';

const SESSION_TIMEOUT_MS = 6000;
// Servers with an id from 128 up issue negative session ids.
const SESSION_ID = -(2n ** 62n) - 1n;

/** A hold whose watch is rejected relies on its heartbeats alone. */
const rejectWatch = ({ watch }) => (watch ? createErrorResult('QUOTA_EXCEEDED') : DONE);

/** Connects a client to a mock server. `handleRequest` returns a request's result, or undefined to send no reply. */
async function connectToMockServer(handleRequest = () => DONE) {
  const clock = new VirtualClock();
  const server = {
    sessionId: SESSION_ID,
    zxid: INITIAL_STAMP,
    handshakes: [],
    requests: [],
    writeCount: 0,
    handleRequest,
    // Assigned for each connection.
    closeConnection: undefined,
    sendFrame: undefined,
  };
  const dial = async () => {
    const frames = new FrameSplitter(2 ** 20);
    let handler;
    let isHandshakeDone = false;
    server.closeConnection = () => handler.onClose();
    server.sendFrame = (write) => {
      const writer = new ByteWriter();
      const frameOffset = writer.beginFrame();
      write(writer);
      writer.endFrame(frameOffset);
      // Delivered one byte at a time, since TCP may split a frame anywhere.
      clock.soon(() => writer.take().forEach((byte) => handler.onData(Buffer.of(byte))));
    };
    const write = (bytes) => {
      server.writeCount++;
      frames.push(bytes);
      for (let frame; (frame = frames.readFrame()); isHandshakeDone = true) {
        if (!isHandshakeDone) {
          server.handshakes.push(readHandshake(frame));
          server.sendFrame((writer) =>
            writeConnectResponse(
              writer,
              { sessionId: server.sessionId, password: Buffer.alloc(16, 7), timeoutMs: SESSION_TIMEOUT_MS },
              false,
            ),
          );
          continue;
        }
        const [xid, request] = [frame.readInt32(), readRequest(frame)];
        server.requests.push(request);
        const result = server.handleRequest(request);
        if (result) server.sendFrame((writer) => writeReply(writer, xid, server.zxid, request, result));
      }
    };
    return { attach: (socketHandler) => (handler = socketHandler), write, destroy() {} };
  };
  const client = await clock.until(
    connect('mock-server', { sessionTimeoutMs: SESSION_TIMEOUT_MS, runtime: { clock, network: { dial } } }),
  );
  const acquireHold = () =>
    clock.until(client.hold(`/${PROTECTED_NODE_NAME}`, { stat: { ephemeralOwner: client.session.id, czxid: 1n } }));
  return { client, clock, server, acquireHold };
}

test('a reconnection that is granted a different session id counts as an expiry', async () => {
  const { client, clock, server, acquireHold } = await connectToMockServer();
  const [held, states, events] = [
    await acquireHold(),
    recordEmissions(client.state$),
    recordEmissions(client.events('/a')),
  ];
  await clock.advance();
  server.sessionId = 5n;
  server.closeConnection();
  const write = captureError(client.delete('/a'));
  await clock.advance(100);
  expect(server.handshakes[1].sessionId).toBe(SESSION_ID);
  expect(states.values).toEqual(['connected', 'suspended', 'expired', 'connected']);
  expect([held.isHeld, client.session.id, (await write).code]).toEqual([false, 5n, 'SESSION_EXPIRED']);
  expect(server.requests).toMatchObject([{ op: 'addWatch' }, { op: 'setWatches', persistent: ['/a'] }]);
  expect(events.values).toEqual([{ type: 'gap', path: '/a' }]);
});

test('a registration is recreated when a reconnection is granted a different session id', async () => {
  const { client, clock, server } = await connectToMockServer(({ op, path }) => {
    if (op === 'create') return { kind: 'created', path };
    return op === 'get' || op === 'exists' ? createErrorResult('NO_NODE') : DONE;
  });
  const states = recordEmissions((await clock.until(group(client, '/g').join({ id: 'a' }))).isRegistered$);
  server.sessionId = 5n;
  server.closeConnection();
  await clock.advance(100);
  expect(server.requests.filter(({ op }) => op === 'create').map(({ path }) => path)).toEqual(['/g/a', '/g/a']);
  expect(states.values).toEqual([true, false, true]);
});

test('a server that replies but commits nothing does not extend the lease', async () => {
  const { client, clock, acquireHold } = await connectToMockServer((request) =>
    request.op === 'multi' ? createErrorResult('THROTTLED') : rejectWatch(request),
  );
  const [held, states] = [await acquireHold(), recordEmissions(client.state$)];
  await clock.advance(0.89 * SESSION_TIMEOUT_MS);
  expect(held.isHeld).toBe(true);
  await clock.advance(0.02 * SESSION_TIMEOUT_MS);
  expect([held.signal.aborted, states.values]).toEqual([true, ['connected']]);
});

test('a heartbeat confirms only requests whose reply arrived a third of the session timeout before it', async () => {
  const { clock, server, acquireHold } = await connectToMockServer((request) =>
    request.op === 'multi' ? { kind: 'multi', results: [DONE] } : rejectWatch(request),
  );
  const held = await acquireHold();
  await clock.advance(2 * SESSION_TIMEOUT_MS);
  expect(server.requests.at(-1)).toEqual({
    op: 'multi',
    operations: [{ op: 'check', path: `/${PROTECTED_NODE_NAME}`, version: -1 }],
  });
  server.handleRequest = () => undefined;
  server.sessionId = 5n;
  await clock.advance((0.9 - 1 / 3) * SESSION_TIMEOUT_MS - 1);
  expect(held.isHeld).toBe(true);
  await clock.advance(2);
  expect(held.isHeld).toBe(false);
});

test('a SESSION_EXPIRED reply ends the session', async () => {
  const { client, clock } = await connectToMockServer(() => createErrorResult('SESSION_EXPIRED'));
  const { session } = client;
  expect(await clock.until(captureError(client.get('/')))).toMatchObject({ code: 'SESSION_EXPIRED' });
  expect(session.signal.aborted).toBe(true);
});

test.each([
  ['out of order', (writer) => writeReply(writer, 99, INITIAL_STAMP, { op: 'ping' }, DONE)],
  ['truncated', (writer) => writer.writeInt32(1)],
])('a reply that is %s closes the connection but keeps the session', async (_, reply) => {
  const { client, clock, server } = await connectToMockServer(() => undefined);
  const write = captureError(client.delete('/a'));
  server.sendFrame(reply);
  await clock.advance(100);
  expect(await write).toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  expect([server.handshakes.length, client.session.signal.aborted]).toEqual([2, false]);
});

test('a ping may overtake other replies', async () => {
  const { client, clock, server } = await connectToMockServer(({ op }) => (op === 'ping' ? DONE : undefined));
  const write = client.delete('/a');
  await clock.advance(SESSION_TIMEOUT_MS / 2);
  server.sendFrame((writer) => writeReply(writer, 1, INITIAL_STAMP, { op: 'delete' }, DONE));
  await expect(clock.until(write)).resolves.toBeUndefined();
});

test('after an event loop stall, pending input is read before the read timeout is checked', async () => {
  const { client, clock, server } = await connectToMockServer();
  const write = client.delete('/a');
  clock.stall(0.7 * SESSION_TIMEOUT_MS);
  await clock.until(write);
  await clock.advance(SESSION_TIMEOUT_MS);
  expect(server.handshakes).toHaveLength(1);
});

test('requests made together are sent in one socket write, in the same event loop iteration', async () => {
  const { client, server } = await connectToMockServer();
  server.writeCount = 0;
  for (let index = 0; index < 100; index++) client.sync();
  await Promise.resolve();
  expect([server.writeCount, server.requests.length]).toEqual([1, 100]);
});

test('a reconnection sends the session id, the password and the exact zxid last seen', async () => {
  const { client, clock, server } = await connectToMockServer();
  server.zxid = { epoch: 2 ** 31 - 1, counter: 2 ** 32 - 1 };
  await clock.until(client.sync());
  server.closeConnection();
  await clock.advance(100);
  expect(server.handshakes[1]).toMatchObject({
    sessionId: SESSION_ID,
    password: new Uint8Array(16).fill(7),
    lastZxidSeen: 2n ** 63n - 1n,
  });
});

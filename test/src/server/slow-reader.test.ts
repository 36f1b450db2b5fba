import { connect, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { expect, onTestFinished, test } from 'vitest';
import { ClientSocket } from '../../../src/server/client-socket.ts';
import { MemoryBudget } from '../../../src/server/memory-budget.ts';
import { ServerStats } from '../../../src/server/monitoring/server-stats.ts';
import { VirtualClock } from '../../../src/testing/virtual-clock.ts';
import { encodeBool, encodeBuffer, encodeFrame, encodeHandshake, encodeInt, Opcode } from './raw-client.ts';

const KIB = 1024;
const MIB = 1024 * KIB;

/** Opens a session on a mock socket that only `readBytes` drains. The budget is 8 MiB, and runs in virtual time. */
async function openSlowReader() {
  const logger = { debug() {}, info() {}, warn() {}, error() {} };
  const replica = await startReplica(memory(), { logger });
  const writer = await connect(replica);
  const clock = new VirtualClock();
  const budget = new MemoryBudget(clock, () => replica.tree.bytes, 8 * MIB);
  const socket = {
    remote: { host: '127.0.0.1', port: 1 },
    queuedBytes: 0,
    isDestroyed: false,
    handler: undefined,
    attach: (handler) => void (socket.handler = handler),
    write: (bytes) => (socket.queuedBytes += bytes.length) < 64 * KIB,
    pause() {},
    resume() {},
    end() {},
    destroy: () => void (socket.isDestroyed = true),
  };
  const connection = new ClientSocket(socket, {
    replica,
    budget,
    settings: { maxRequestBytes: MIB },
    stats: new ServerStats(),
    scheduleFlush: (client) => clock.soon(() => client.flush()),
    removeClient() {},
  });
  onTestFinished(async () => {
    connection.destroy();
    await writer.close();
    await replica.close();
  });
  socket.handler.onData(encodeHandshake());
  await expect.poll(() => connection.session).toBeDefined();
  return {
    writer,
    clock,
    budget,
    socket,
    sendRequest: (opcode, ...body) => socket.handler.onData(encodeFrame(encodeInt(1), encodeInt(opcode), ...body)),
    readBytes: (byteCount) => void (socket.queuedBytes -= byteCount),
    sendEvents(eventCount, path) {
      for (let index = 0; index < eventCount; index++) connection.onEvent({ type: 'deleted', path }, undefined);
    },
    /** Fills the execution pool with requests in flight, and makes another connection wait for it. */
    overloadServer() {
      budget.addRequest(4 * MIB);
      budget.executionPool.tryAdmit({ resumeReading() {} });
    },
  };
}

test('a paused reader of a large znode is not closed, since that would free nothing for the waiting requests', async () => {
  const { writer, clock, budget, socket, sendRequest, overloadServer } = await openSlowReader();
  await writer.create('/large', Buffer.alloc(900 * KIB));
  overloadServer();
  sendRequest(Opcode.getData, encodeBuffer('/large'), encodeBool(false));
  await clock.advance(10_000);
  expect([...budget.executionPool.holders]).toHaveLength(1);
  expect(socket.isDestroyed).toBe(false);
});

test('a reader whose write buffer never empties is closed only once it stops reading', async () => {
  const { clock, socket, readBytes, sendEvents, overloadServer } = await openSlowReader();
  const path = `/${'a'.repeat(100)}`;
  sendEvents(10_000, path);
  overloadServer();
  for (let second = 0; second < 10; second++) {
    await clock.advance(1000);
    readBytes(Math.min(socket.queuedBytes - 1, 50 * KIB));
    sendEvents(1, path);
  }
  expect(socket.isDestroyed).toBe(false);
  await clock.advance(3000);
  expect(socket.isDestroyed).toBe(true);
});

test('the long paths of unsent events count towards the budget', async () => {
  const { budget, socket, sendEvents } = await openSlowReader();
  const path = `/${'a'.repeat(100 * KIB)}`;
  sendEvents(50, path);
  expect(socket.isDestroyed).toBe(false);
  sendEvents(50, path);
  expect([socket.isDestroyed, budget.executionPool.usedBytes]).toEqual([true, 0]);
});

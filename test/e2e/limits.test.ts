import { connect, QuotaExceededError } from 'quorate';
import { expect, test } from 'vitest';
import {
  encodeBool,
  encodeBuffer,
  encodeCreateBody,
  encodeFrame,
  encodeInt,
  ErrorCode,
  Opcode,
} from '../src/server/raw-client.ts';
import { selectTestSize } from '../support/test-size.ts';
import { startSmallHeapServer, HEAP_MIB, runConcurrently } from './small-heap-server.ts';

// Each test exceeds one limit. At full size, the load would exhaust the server's heap without that limit.
const MEGABYTE = 'x'.repeat(1_000_000);
const STAT_BYTES = 68;

/** Pipelines batches of requests until one is rejected. Returns its error code and the number accepted. */
async function sendUntilRejected(client, opcode, createRequestBody) {
  for (let accepted = 0; ;) {
    client.socket.cork();
    for (let index = 0; index < 1000; index++) client.sendRequest(opcode, ...createRequestBody(accepted + index));
    client.socket.uncork();
    const errors = [];
    while (errors.length < 1000) errors.push((await client.readReply()).error);
    accepted += errors.filter((error) => error === 0).length;
    if (errors.some(Boolean)) return { error: errors.find(Boolean), accepted };
  }
}

test('a tree of large znodes stops at its limit, survives rewrites and a restart, and accepts creates after a delete', async () => {
  const { ensemble, server, healthyClient, expectServerHealthy } = await startSmallHeapServer();
  const outcomes = await runConcurrently(selectTestSize({ small: HEAP_MIB / 4 + 4, full: HEAP_MIB / 2 }), (index) =>
    healthyClient.create(`/${index}`, MEGABYTE).catch((error) => error),
  );
  const paths = outcomes.filter((outcome) => typeof outcome === 'string');
  expect(paths.length).toBeGreaterThan(5);
  expect(outcomes.at(-1)).toBeInstanceOf(QuotaExceededError);
  // At full size this triggers a snapshot, which retains the old values while it is written.
  const rewrites = selectTestSize({ small: 1, full: 200 });
  for (let round = 0; round < rewrites / paths.length; round++)
    await Promise.all(paths.map((path) => healthyClient.set(path, MEGABYTE)));
  await expectServerHealthy();

  await server.stop('SIGKILL');
  await ensemble.start();
  await using client = await connect(server.address);
  await expect(client.create('/more', MEGABYTE)).rejects.toThrow(QuotaExceededError);
  await client.delete(paths[0]);
  expect(await client.create('/more', MEGABYTE)).toBe('/more');
});

test('small znodes and watches both reach their limits without exhausting the heap', async () => {
  const { openSession, expectServerHealthy } = await startSmallHeapServer();
  const filler = await openSession();
  const znodes = await sendUntilRejected(filler, Opcode.create, (index) => [
    encodeCreateBody(`/ephemeral-${index}`, '', 1),
  ]);
  expect(znodes).toEqual({ error: ErrorCode.QUOTA_EXCEEDED, accepted: expect.toSatisfy((count) => count > 10_000) });
  for (const name of selectTestSize({ small: 'a', full: 'abcd' })) {
    const watches = await sendUntilRejected(await openSession(), Opcode.addWatch, (index) => [
      encodeBuffer(`/${name}/${index}`),
      encodeInt(1),
    ]);
    expect(watches).toEqual({ error: ErrorCode.QUOTA_EXCEEDED, accepted: expect.toSatisfy((count) => count > 1000) });
  }
  expect((await filler.call(Opcode.closeSession)).error).toBe(0);
  await expectServerHealthy();
});

test('a flood of large writes from many connections is throttled, and no connection is closed', async () => {
  const { openSession, healthyClient, expectServerHealthy } = await startSmallHeapServer();
  await healthyClient.create('/target');
  const checkOperation = Buffer.concat([
    encodeInt(Opcode.check),
    encodeBool(false),
    encodeInt(-1),
    encodeBuffer('/target'),
    encodeInt(-1),
  ]);
  const requests = [
    encodeFrame(
      encodeInt(1),
      encodeInt(Opcode.setData),
      encodeBuffer('/target'),
      encodeBuffer(MEGABYTE),
      encodeInt(-1),
    ),
    // These expand severalfold when decoded.
    encodeFrame(
      encodeInt(1),
      encodeInt(Opcode.multi),
      ...Array(10_000).fill(checkOperation),
      encodeInt(-1),
      encodeBool(true),
      encodeInt(-1),
    ),
    encodeFrame(
      encodeInt(1),
      encodeInt(Opcode.setAcl),
      encodeBuffer('/target'),
      encodeInt(80_000),
      Buffer.alloc(80_000 * 12),
      encodeInt(-1),
    ),
  ];
  const clients = await runConcurrently(selectTestSize({ small: 30, full: 150 }), openSession);
  const gotReplies = await Promise.all(
    clients.map((client, index) => {
      client.socket.write(requests[index % 3]);
      client.socket.write(requests[index % 3]);
      return client
        .readReply()
        .then(() => client.readReply())
        .then(Boolean, () => false);
    }),
  );
  expect(gotReplies).not.toContain(false);
  await expectServerHealthy();
});

test('many clients that read large replies at the same time are all served', async () => {
  const { server, openSession, healthyClient, expectServerHealthy } = await startSmallHeapServer();
  await healthyClient.create('/big');
  const names = Array.from({ length: 500 }, (_, index) => String(index).padEnd(1000, 'n'));
  await healthyClient.multi(names.map((name) => ({ op: 'create', path: `/big/${name}` })));
  const clients = await runConcurrently(selectTestSize({ small: 50, full: 600 }), openSession);
  const readFromAll = (opcode) =>
    Promise.all(
      clients.map(async (client) => (await client.call(opcode, encodeBuffer('/big'), encodeBool(false))).body.length),
    );
  for (let version = 0; version < selectTestSize({ small: 1, full: 3 }); version++) {
    await healthyClient.set('/big', MEGABYTE);
    expect(new Set(await readFromAll(Opcode.getData))).toEqual(new Set([4 + MEGABYTE.length + STAT_BYTES]));
  }
  expect(new Set(await readFromAll(Opcode.getChildren))).toEqual(new Set([4 + names.length * 1004]));
  expect(server.output).not.toContain('Closing a connection');
  await expectServerHealthy();
});

test('clients that stop in the middle of a large request are disconnected when another needs the memory', async () => {
  const { server, openSession, healthyClient, expectServerHealthy } = await startSmallHeapServer();
  const clients = await runConcurrently(selectTestSize({ small: 12, full: 30 }), openSession);
  for (const { socket } of clients) socket.write(encodeBuffer(MEGABYTE).subarray(0, 500_000));
  await expectServerHealthy();
  await healthyClient.create('/big', MEGABYTE);
  expect((await healthyClient.get('/big')).data.toString()).toBe(MEGABYTE);
  await expect.poll(() => server.output).toContain('its client made no progress');
  await expectServerHealthy();
});

test('clients that never read their replies and events are disconnected', async () => {
  const { server, openSession, healthyClient, expectServerHealthy } = await startSmallHeapServer();
  await healthyClient.create('/big', MEGABYTE);
  await runConcurrently(selectTestSize({ small: 40, full: 100 }), async () => {
    const client = await openSession();
    await client.call(Opcode.addWatch, encodeBuffer('/'), encodeInt(1));
    client.socket.pause();
    for (let count = 0; count < 20; count++)
      client.sendRequest(Opcode.getData, encodeBuffer('/big'), encodeBool(false));
  });
  const sets = Array(1000).fill({ op: 'set', path: '/healthy', data: '' });
  for (let round = 0; round < selectTestSize({ small: 3, full: 30 }); round++) await healthyClient.multi(sets);
  // The kernel buffers an unknown number of events, and no client is closed until the budget is exhausted.
  const writeAndGetLog = () => healthyClient.multi(sets).then(() => server.output);
  await expect.poll(writeAndGetLog).toContain('bytes for requests and replies');
  await expectServerHealthy();
});

test('connections over the limit are rejected', async () => {
  const { server, tryOpenSession, expectServerHealthy } = await startSmallHeapServer();
  const accepted = [];
  for (let batch = []; !batch.includes(undefined); accepted.push(...batch.filter(Boolean)))
    batch = await runConcurrently(200, tryOpenSession);
  await expect.poll(() => server.output).toContain(`the limit is ${accepted.length + 1} connections in total`);
  for (const client of accepted) client.socket.destroy();
  await expect.poll(() => server.getStatus()).toContain('Connections: 2\n');
  await expectServerHealthy();
});

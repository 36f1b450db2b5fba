import { connect, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { VirtualClock } from 'quorate/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { encodeEnvelope } from '../../../adapters/zab/format/envelope.ts';
import { storedStateCodec } from '../../../adapters/zab/storage/stored-state.ts';
import { toStat } from '../../../src/model/stat.ts';
import { nodeClock } from '../../../src/runtime/node/clock.ts';
import { ByteReader } from '../../../src/codec/byte-reader.ts';
import { readRequest } from '../../../src/protocol/request-reader.ts';
import { encodeBool, encodeCreateBody, encodeInt } from '../../src/server/raw-client.ts';
import { captureError } from '../../support/observe.ts';
import { create, get, multi, remove, set } from '../../support/requests.ts';
import {
  connectClient,
  createNumberedPaths,
  createZnodes,
  expectPathsOnAll,
  getCommittedCommands,
  getZnode,
  restartAll,
  SHORT_LOG_RETENTION,
  startEnsemble,
} from './support.ts';

const encodeCreateRequest = (path, data) => Buffer.concat([encodeInt(1), encodeCreateBody(path, data)]);

test('an invalid command gets the same error on every server, and stops none of them', async () => {
  const { cluster, a, b, c } = await startEnsemble();
  for (const server of [a, b, c]) {
    const client = await connectClient(server);
    expect(await client.call(remove('/zookeeper'))).toMatchObject({ code: 'BAD_ARGUMENTS' });
    expect(await client.call(create('/x', { acl: [] }))).toMatchObject({ code: 'INVALID_ACL' });
    await client.call(multi(create('/x'), create('/x')));
  }
  expect(getCommittedCommands(cluster).filter(({ kind }) => kind === 'request')).toHaveLength(9);
  await restartAll(cluster);
  expectPathsOnAll([a, b, c], []);
});

test('a server stops if applying a committed command throws, and applies that command after a restart', async () => {
  const { cluster, simulation, a, b } = await startEnsemble();
  await createZnodes(a, ['/x']);
  await cluster.waitForConvergence();
  b.mayFail = true;
  b.adapter.onState = () => {};
  getZnode(b, '/x').acl = undefined;
  await (await connectClient(a)).call(set('/x', 'not skipped'));
  await simulation.waitUntil('the server stops', () => b.failure);
  expect(b.failure).toBeInstanceOf(TypeError);

  await cluster.waitForConvergence();
  expect(getZnode(b, '/x').data).toBe('not skipped');
});

test("replicas with different maxTreeBytes all enforce the leader's", async () => {
  const [adapter, clock] = [memory(), new VirtualClock()];
  const startWithLimit = (maxTreeBytes) => clock.until(startReplica(adapter, { maxTreeBytes, runtime: { clock } }));
  const replicas = [await startWithLimit(50_000), await startWithLimit(10_000), await startWithLimit(1e6)];
  for (const [index, replica] of replicas.entries()) {
    const client = await clock.until(connect(replica, { runtime: { clock } }));
    await clock.until(client.create(`/fits${index}`, 'x'.repeat(12_000)));
    const error = await clock.until(captureError(client.create('/large', 'x'.repeat(60_000))));
    expect(error).toMatchObject({ code: 'QUOTA_EXCEEDED' });
  }
  expectPathsOnAll(
    replicas.map((replica) => ({ replica })),
    ['/fits0', '/fits1', '/fits2'],
  );
});

test('a small value retains no reference to the network chunk that contained it', async () => {
  const { cluster, a, b, c } = await startEnsemble();
  const chunk = Buffer.concat([encodeCreateRequest('/small', 'value')], 65_536);
  const request = readRequest(new ByteReader(chunk.subarray(0, encodeCreateRequest('/small', 'value').length)));
  chunk.fill(0);
  await (await connectClient(b)).call(request);
  await cluster.waitForConvergence();
  // The data is stored as a string, which cannot be a view of the chunk.
  expect([a, b, c].map((server) => getZnode(server, '/small').data)).toEqual(['value', 'value', 'value']);
});

test('zxids above 2^53 stay exact in replies, logs and snapshots', async () => {
  const { cluster, a, b, c } = await startEnsemble(SHORT_LOG_RETENTION);
  for (const server of [a, b, c]) {
    server.cutPower();
    const file = server.disk.files.get('/data/quorate/state');
    file.cached = file.durable = encodeEnvelope(storedStateCodec, { ...server.diskView.state, acceptedEpoch: 2 ** 30 });
  }
  await cluster.waitForConvergence([a, b]);
  await createZnodes(a, createNumberedPaths(30));
  await restartAll(cluster);
  expect(c.diskView.snapshot.epoch).toBeGreaterThan(2 ** 30);

  const client = await connectClient(c);
  const getCzxid = async (path) => toStat((await client.call(get(path))).stat).czxid;
  const [first, second] = [await getCzxid('/n1000'), await getCzxid('/n1001')];
  expect([first >> 32n, second - first]).toEqual([2n ** 30n + 1n, 1n]);
});

test('a delay above the maximum of setTimeout fires on time', () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const task = vi.fn();
  nodeClock.after(2 ** 32 + 5, task);
  vi.advanceTimersByTime(2 ** 32 + 4);
  expect(task).not.toHaveBeenCalled();
  vi.advanceTimersByTime(1);
  expect(task).toHaveBeenCalledOnce();
});

test('znodes named after Object.prototype properties survive a snapshot', async () => {
  const { cluster, a, b, c } = await startEnsemble(SHORT_LOG_RETENTION);
  await createZnodes(a, ['/__proto__', '/__proto__/constructor', '/constructor', ...createNumberedPaths(20)], 'data');
  await restartAll(cluster);
  expect(b.diskView.snapshot.counter).toBeGreaterThan(getZnode(b, '/constructor').created.counter);
  expectPathsOnAll([a, b, c], ['/__proto__', '/constructor', ...createNumberedPaths(20)]);
  expect(getZnode(b, '/__proto__/constructor').data).toBe('data');
});

const INVALID_UTF8_REQUEST = encodeCreateRequest(Buffer.of(0x2f, 0xff));
const encodeMultiHeader = (opcode, isLast) => Buffer.concat([encodeInt(opcode), encodeBool(isLast), encodeInt(-1)]);

test.each([
  ['single request', INVALID_UTF8_REQUEST],
  [
    'in a multi',
    Buffer.concat([
      encodeInt(14),
      encodeMultiHeader(1, false),
      INVALID_UTF8_REQUEST.subarray(4),
      encodeMultiHeader(-1, true),
    ]),
  ],
])('a path that is not valid UTF-8 never reaches the log (%s)', async (_, frame) => {
  const { cluster, a } = await startEnsemble({ voters: 1 });
  const request = readRequest(new ByteReader(frame));
  const client = await connectClient(a);
  const replies = [];
  client.connection.onReply = (_call, result) => replies.push(result);
  client.send(request);
  await cluster.simulation.run(100);
  expect(replies).toMatchObject([{ code: 'BAD_ARGUMENTS' }]);
  expect(getCommittedCommands(cluster).filter(({ kind }) => kind === 'request')).toEqual([]);
});

import { connect, startReplica } from 'quorate';
import { redis } from 'quorate/adapters/redis';
import { expect, onTestFinished, test } from 'vitest';
import { describeConformance } from './conformance.ts';
import { startRedisReplica, getLogKey } from './fixture.ts';
import { RedisMock } from './redis-mock.ts';
import { describeFaultScenarios } from './fault-scenarios.ts';

const VOLATILE = { durability: 'volatile' };
let mockCount = 0;

/** Mocks share their data by port, and open no socket. */
const createEmptyMock = () => new RedisMock({ port: ++mockCount });

describeConformance('conformance on ioredis-mock', createEmptyMock, VOLATILE);
describeFaultScenarios('faults on ioredis-mock', createEmptyMock, VOLATILE);

test.each([undefined, 'redis://127.0.0.1', {}, { duplicate() {} }])('%j is rejected as a client', (client) => {
  expect(() => redis(client)).toThrow('must be an ioredis client');
});

test.each([
  { name: '' },
  { name: 'a}b' },
  { maxSessionTimeoutMs: 999 },
  { replicas: 0 },
  { replicas: '1' },
  { durability: 'none' },
  { fresh: 'yes' },
  { snapshotAfterBytes: -1 },
  { keyPrefix: 'app:' },
])('the options %j are rejected with an error that names the option', (options) => {
  expect(() => redis(createEmptyMock(), options)).toThrow(Object.keys(options)[0]);
});

test('a new log opens no session, and reports the recovery delay', async () => {
  const replica = await startReplica(redis(createEmptyMock(), { ...VOLATILE, maxSessionTimeoutMs: 600_000 }));
  onTestFinished(() => replica.close());
  await expect(connect(replica, { timeoutMs: 100 })).rejects.toThrow(/is new.*No session opens for 600000 ms/);
});

test('a session that expires during the recovery delay reports the delay as the cause', async () => {
  const mock = createEmptyMock();
  const adapter = redis(mock, { ...VOLATILE, maxSessionTimeoutMs: 600_000 });
  await (await startRedisReplica(mock, { ...VOLATILE, maxSessionTimeoutMs: 600_000 })).replica.close();
  await using client = await connect(adapter, { sessionTimeoutMs: 1500 });
  const { signal } = client.session;
  await mock.flushall();
  await expect.poll(() => signal.aborted).toBe(true);
  expect(signal.reason.message).toContain('the recovery delay');
});

test('session timeouts are capped', async () => {
  const client = await connect(redis(createEmptyMock(), { ...VOLATILE, fresh: true }), { sessionTimeoutMs: 60_000 });
  onTestFinished(() => client.close());
  expect(client.session.timeoutMs).toBe(10_000);
});

test('a process with a different maxSessionTimeoutMs is rejected while the log is in use', async () => {
  const mock = createEmptyMock();
  await startRedisReplica(mock, VOLATILE);
  const other = redis(mock, { ...VOLATILE, maxSessionTimeoutMs: 5000 });
  await expect(connect(other)).rejects.toThrow('in use with maxSessionTimeoutMs 10000');
});

test('logs with different names are isolated', async () => {
  const mock = createEmptyMock();
  await (await startRedisReplica(mock, VOLATILE)).client.create('/mine');
  const { client } = await startRedisReplica(mock, { ...VOLATILE, name: 'other' });
  expect(await client.exists('/mine')).toBeUndefined();
});

test.each([
  ['{"format":2,"id":"x"}', 'has format 2'],
  ['hello', 'not a quorate log'],
])('keys with the header %s are rejected and left unchanged', async (header, message) => {
  const mock = createEmptyMock();
  await mock.hset(getLogKey('meta'), 'header', header);
  await expect(connect(redis(mock, VOLATILE))).rejects.toThrow(message);
  expect(await mock.hgetall(getLogKey('meta'))).toEqual({ header });
});

import { redis } from 'quorate/adapters/redis';
import { adapterConformance } from 'quorate/testing';
import { describe, expect, test } from 'vitest';
import { getLogKey, createInterceptor } from './fixture.ts';

const rejectAsClosed = () => Promise.reject(new Error('Connection is closed.'));

/** Runs the adapter conformance suite. `createEmptyRedis` resolves to a client for one test. */
export function describeConformance(name, createEmptyRedis, sharedOptions) {
  const options = { fresh: true, maxSessionTimeoutMs: 1000, snapshotAfterBytes: 20_000, ...sharedOptions };
  const checks = adapterConformance({
    start: async () => ({ admin: await createEmptyRedis(), interceptors: {} }),
    adapter: ({ admin, interceptors }, id) => redis((interceptors[id] = createInterceptor(admin)).client, options),
    disconnect({ interceptors }, id) {
      interceptors[id].onScript = rejectAsClosed;
      return () => (interceptors[id].onScript = (send) => send());
    },
    loseReply({ interceptors }, id) {
      interceptors[id].interceptAppend('entry', (send) => {
        interceptors[id].onScript = (next) => next();
        return send().then(rejectAsClosed);
      });
    },
    loseNotification: ({ interceptors }, id) => (interceptors[id].dropsNotifications = true),
    loseHistory: ({ admin }) => admin.flushall(),
    async unusable({ admin }) {
      await admin.hset(getLogKey('meta', 'taken'), 'header', 'something else');
      return redis(admin, { ...options, name: 'taken' });
    },
  });
  describe(name, () => {
    for (const check of checks) test(check.name, () => expect(check.run()).resolves.toBeUndefined());
  });
}

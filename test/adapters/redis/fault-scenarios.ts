import { lock } from 'quorate/recipes';
import { describe, expect, test as base } from 'vitest';
import { captureError, waitForState, recordEmissions, getText } from '../../support/observe.ts';
import { startRedisReplica, getLogKey } from './fixture.ts';

const COMPACT_OFTEN = { snapshotAfterBytes: 1 };

/** Writes to `/n` until compaction has trimmed every record that is now in the log. Returns the last value. */
async function writePastCompaction(admin, client) {
  const getBaseIndex = async () => Number(await admin.hget(getLogKey('meta'), 'base'));
  const endIndex = (await getBaseIndex()) + (await admin.llen(getLogKey('log'))) / 2;
  let value = 0;
  while ((await getBaseIndex()) <= endIndex) await client.set('/n', String(++value));
  return String(value);
}

/** Tests the faults that need no real server. `createEmptyRedis` resolves to a client for one test. */
export function describeFaultScenarios(name, createEmptyRedis, sharedOptions) {
  const test = base.extend({
    // eslint-disable-next-line no-empty-pattern -- vitest finds a fixture's dependencies in this pattern
    admin: async ({}, use) => use(await createEmptyRedis()),
    addReplica: ({ admin }, use) => use((options) => startRedisReplica(admin, { ...sharedOptions, ...options })),
  });

  describe(name, () => {
    test('an append whose reply is lost has an unknown outcome, and takes effect once', async ({ addReplica }) => {
      const { client, interceptor } = await addReplica();
      const { id } = client.session;
      await client.create('/jobs');
      interceptor.interceptAppend('/jobs/j-', (send) =>
        send().then(() => Promise.reject(new Error('Connection is closed.'))),
      );
      await expect(client.create('/jobs/j-', '', { sequential: true })).rejects.toMatchObject({
        code: 'OUTCOME_UNKNOWN',
      });
      expect(await client.children('/jobs')).toHaveLength(1);
      expect(client.session.id).toBe(id);
    });

    test.for(['at the end of the log', 'behind a record that it has not seen'])(
      'an append that is sent twice, %s, takes effect once',
      async (position, { addReplica }) => {
        const [otherReplica, { client, interceptor }] = [await addReplica(), await addReplica()];
        await client.create('/jobs');
        interceptor.interceptAppend('/jobs/j-', async (send) => {
          if (position.startsWith('behind')) await otherReplica.client.sync();
          await send();
          return send();
        });
        await captureError(client.create('/jobs/j-', '', { sequential: true }));
        await otherReplica.client.sync();
        expect(await otherReplica.client.children('/jobs')).toHaveLength(1);
      },
    );

    test('an append that arrives after its replica has reconnected has no effect', async ({ admin, addReplica }) => {
      const { client, interceptor } = await addReplica();
      let sendLate;
      interceptor.interceptAppend('/late', (send) => {
        sendLate = send;
        return Promise.reject(new Error('Connection is closed.'));
      });
      await expect(client.create('/late')).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
      await client.sync();
      await sendLate(admin);
      await client.sync();
      expect(await client.exists('/late')).toBeUndefined();
    });

    test('a second replica is notified of writes by a replica that was the only subscriber', async ({ addReplica }) => {
      const [writer, { client, interceptor }] = [await addReplica(), await addReplica()];
      await client.close();
      const notification = new Promise((resolve) =>
        interceptor.subscriber.on('message', (_, index) => resolve(Number(index))),
      );
      await writer.client.create('/announced');
      expect(await notification).toBeGreaterThan(0);
    });

    test('polling recovers from a lost notification', async ({ addReplica }) => {
      const [writer, { replica, client, interceptor }] = [await addReplica(), await addReplica()];
      await client.close();
      interceptor.dropsNotifications = true;
      await writer.client.create('/unannounced');
      await expect.poll(() => replica.tree.nodes.get('/unannounced')).toBeDefined();
    });

    test('a watcher whose subscriber disconnects is suspended, and then catches up', async ({ addReplica }) => {
      const [writer, { client, interceptor }] = [await addReplica(), await addReplica()];
      await client.create('/flag', 'old');
      const [states, values] = [recordEmissions(client.state$), recordEmissions(client.watchData('/flag'), getText)];
      await expect.poll(values.last).toBe('old');
      interceptor.subscriber.disconnect();
      await writer.client.set('/flag', 'new');
      await expect.poll(() => states.values).toEqual(['connected', 'suspended', 'connected']);
      await expect.poll(values.last).toBe('new');
    });

    test('a reader that falls behind compaction loads a snapshot, and keeps its session', async ({
      admin,
      addReplica,
    }) => {
      const options = { ...COMPACT_OFTEN, maxSessionTimeoutMs: 60_000 };
      const [writer, { client, interceptor }] = [await addReplica(options), await addReplica(options)];
      const { id } = client.session;
      await client.create('/n');
      const values = recordEmissions(client.watchData('/n'), getText);
      const resume = interceptor.pause();
      const lastValue = await writePastCompaction(admin, writer.client);
      resume();
      await expect.poll(values.last).toBe(lastValue);
      expect(client.session.id).toBe(id);
    });

    test('replayed snapshot writes from a paused lease holder do not corrupt the log', async ({
      admin,
      addReplica,
    }) => {
      const paused = await addReplica(COMPACT_OFTEN);
      const sentScripts = [];
      paused.interceptor.onScript = (send) => {
        sentScripts.push(send);
        return send();
      };
      await paused.client.create('/n');
      await writePastCompaction(admin, paused.client);
      paused.interceptor.pause();
      const nextLeader = await addReplica(COMPACT_OFTEN);
      await expect.poll(() => nextLeader.replica.status).toBe('leading');
      const lastValue = await writePastCompaction(admin, nextLeader.client);
      for (const send of sentScripts) await send(admin);
      expect(getText(await (await addReplica()).client.get('/n'))).toBe(lastValue);
    });

    test('a replica that closes releases the lease to another', async ({ admin, addReplica }) => {
      const [first, second] = [await addReplica(), await addReplica()];
      const lease = await admin.get(getLogKey('lease'));
      await first.replica.close();
      expect(await admin.get(getLogKey('lease'))).not.toBe(lease);
      await expect.poll(() => second.replica.status).toBe('leading');
    });

    test.for(['every key', 'meta', 'log', 'snapshot'])(
      'losing %s ends every session, and fencing tokens still increase',
      async (lostKey, { admin, addReplica }) => {
        const { client, interceptor } = await addReplica(COMPACT_OFTEN);
        await client.create('/n');
        await writePastCompaction(admin, client);
        const held = await lock(client, '/lock').acquire();
        const expired = waitForState(client, 'expired');
        const resume = interceptor.pause();
        await (lostKey === 'every key' ? admin.flushall() : admin.del(getLogKey(lostKey)));
        const newReplica = await addReplica();
        resume();
        await expired;
        expect(held.isHeld).toBe(false);
        expect(await client.exists('/n')).toBeUndefined();
        await newReplica.client.close();
        expect((await lock(client, '/lock').acquire()).token).toBeGreaterThan(held.token);
      },
    );

    test('the recovery delay after a run_id change ends earlier sessions, and frees their locks immediately', async ({
      admin,
      addReplica,
    }) => {
      const oldReplica = await addReplica();
      const held = await lock(oldReplica.client, '/lock').acquire();
      await oldReplica.replica.close();
      const header = JSON.parse(await admin.hget(getLogKey('meta'), 'header'));
      await admin.hset(getLogKey('meta'), 'header', JSON.stringify({ ...header, runId: 'another' }));
      const [first, second] = [await addReplica(), await addReplica()];
      for (const { client } of [first, second]) expect(await client.exists(held.path)).toBeUndefined();
      expect([...second.replica.tree.sessions.keys()]).toHaveLength(2);
    });

    test.for(['rolled back', 'forked'])('a log that is %s ends its sessions', async (fault, { admin, addReplica }) => {
      const { client, interceptor } = await addReplica();
      await client.create('/kept');
      const length = await admin.llen(getLogKey('log'));
      const held = await lock(client, '/lock').acquire();
      const expired = waitForState(client, 'expired');
      const [lengthSeen, resume] = [await admin.llen(getLogKey('log')), interceptor.pause()];
      await admin.ltrim(getLogKey('log'), 0, length - 1);
      if (fault === 'forked') {
        const otherReplica = await addReplica();
        while ((await admin.llen(getLogKey('log'))) <= lengthSeen + 4) await otherReplica.client.sync();
      }
      resume();
      await expired;
      expect(held.isHeld).toBe(false);
      expect(await client.exists('/kept')).toBeDefined();
      expect((await lock(client, '/lock').acquire()).token).toBeGreaterThan(held.token);
    });
  });
}

import { connect, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { serve } from 'quorate/server';
import { expect, onTestFinished, test } from 'vitest';
import { connectThroughProxy } from '../../support/connect-through-proxy.ts';
import { waitForState, recordEmissions } from '../../support/observe.ts';

const PATHS = [...'abcdefghij'].map((name) => `/${name}`);
const WATCH_BYTES = 304;

test.each([
  ['watchData', 'in process'],
  ['watchData', 'over TCP'],
  ['events', 'in process'],
  ['watchTree', 'over TCP'],
])(
  'after a reconnection, each %s over the watch quota fails and the others continue, %s',
  async (method, transport) => {
    const replica = await startReplica(memory(), { maxWatchBytes: 2 * PATHS.length * WATCH_BYTES });
    const server = await serve(replica, { port: 0 });
    const target = transport === 'over TCP' ? `127.0.0.1:${server.address.port}` : replica;
    const [{ client, proxy }, otherClient] = [await connectThroughProxy(target, {}), await connect(replica)];
    onTestFinished(async () => {
      for (const resource of [client, otherClient, server, replica]) await resource.close();
    });
    const watches = PATHS.map((path) => recordEmissions(client[method](path)));
    await client.sync();
    const { session } = client;

    proxy.disconnect();
    await expect.poll(() => replica.watches.size).toBe(0);
    for (const path of PATHS) otherClient.events(path).subscribe();
    await otherClient.sync();
    proxy.heal();
    await waitForState(client, 'connected');
    expect(client.session).toBe(session);
    expect(watches.map(({ error }) => error?.code).sort()).toEqual([...Array(5).fill('QUOTA_EXCEEDED'), ...Array(5)]);

    const survivingWatches = watches.filter(({ error }) => error === undefined);
    for (const { values } of survivingWatches) values.length = 0;
    await otherClient.multi(PATHS.map((path) => ({ op: 'create', path })));
    await expect.poll(() => survivingWatches.map(({ values }) => values.length)).toEqual([1, 1, 1, 1, 1]);
  },
);

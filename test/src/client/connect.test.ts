import { connect, digestAclEntry, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { barrier } from 'quorate/recipes';
import { serve } from 'quorate/server';
import { expect, onTestFinished, test } from 'vitest';
import { nodeNetwork } from '../../../src/runtime/node/network.ts';
import { captureError, waitForState, recordEmissions } from '../../support/observe.ts';
import { VirtualClock } from 'quorate/testing';
import { allocatePort } from '../../../docs/examples/tour/ports.ts';

const LOOPBACK = { host: '127.0.0.1', port: 0 };

function closeAfterTest(resource) {
  onTestFinished(() => resource.close());
  return resource;
}

async function startServer() {
  const replica = closeAfterTest(await startReplica(memory()));
  return closeAfterTest(await serve(replica, { port: 0 }));
}

/** Creates a network on which every connection attempt hangs until it is aborted. */
function createUnresponsiveNetwork() {
  const dials = [];
  const dial = (address, signal) =>
    new Promise((_, reject) => {
      dials.push({ address, signal });
      signal.onabort = () => reject(signal.reason);
    });
  return { dials, network: { dial } };
}

test.each([undefined, null, '', ' ', 'a:b', 'a:0', ',', 'zk://a', 'a/one,b/two', 'a//app', '/app', 2181, {}, memory])(
  'the target %s is rejected',
  (target) =>
    expect(connect(target, { runtime: createUnresponsiveNetwork() })).rejects.toMatchObject({ code: 'BAD_ARGUMENTS' }),
);

test.each([
  { sessionTimeoutMs: 0 },
  { sessionTimeoutMs: '5' },
  { timeoutMs: NaN },
  { signal: {} },
  { auth: 'a:b' },
  { acl: [{}] },
])('the options %o are rejected', (options) =>
  expect(connect(memory(), options)).rejects.toMatchObject({ code: 'BAD_ARGUMENTS' }),
);

test('ConnectFailedError lists the reason for each address', async () => {
  const closedPort = { address: { port: await allocatePort() } };
  const createDataHandler = (onData) => (socket) =>
    socket.attach({ onData: () => onData(socket), onDrain() {}, onClose() {} });
  const httpServer = closeAfterTest(
    await nodeNetwork.listen(
      LOOPBACK,
      createDataHandler((socket) => socket.write(Buffer.from('HTTP/1.1 400'))),
    ),
  );
  const closingServer = closeAfterTest(
    await nodeNetwork.listen(
      LOOPBACK,
      createDataHandler((socket) => socket.end()),
    ),
  );
  const names = [closedPort, httpServer, closingServer].map(({ address }) => `127.0.0.1:${address.port}`);
  const clock = new VirtualClock();
  let failureCount = 0;
  const logger = { debug: () => failureCount++, info() {}, warn() {}, error() {} };
  const connecting = captureError(connect(names.join(), { timeoutMs: 2000, logger, runtime: { clock } }));
  await expect.poll(() => failureCount).toBe(3);
  clock.stall(2000);
  const error = await clock.until(connecting);
  expect(error.code).toBe('CONNECT_FAILED');
  expect(Object.fromEntries(error.failures.map(({ address, reason }) => [address, reason]))).toEqual({
    [names[0]]: expect.stringContaining('connection refused'),
    [names[1]]: expect.stringContaining("not in ZooKeeper's client protocol"),
    [names[2]]: expect.stringContaining('without granting a session'),
  });
  for (const name of names) expect(error.message).toContain(name);
});

test('by default connect times out after 10 s, having tried every server, and leaks no timer or socket', async () => {
  const [clock, { dials, network }] = [new VirtualClock(), createUnresponsiveNetwork()];
  const error = await clock.until(captureError(connect('a,b:1,[::1]:2', { runtime: { clock, network } })));
  expect(error.failures.map(({ address }) => address).sort()).toEqual(['[::1]:2', 'a:2181', 'b:1']);
  expect([clock.monotonicMs(), clock.pendingTimers]).toEqual([10_000, 0]);
  expect(dials.map(({ signal }) => signal.aborted)).toEqual([true, true, true]);
});

test('an abort ends the attempt and leaks no timer or socket', async () => {
  const [clock, { dials, network }, controller] = [
    new VirtualClock(),
    createUnresponsiveNetwork(),
    new AbortController(),
  ];
  const connecting = captureError(connect('a', { signal: controller.signal, runtime: { clock, network } }));
  await clock.advance(5);
  controller.abort('abort reason');
  expect(await connecting).toBe('abort reason');
  expect([clock.pendingTimers, dials[0].signal.aborted]).toEqual([0, true]);
});

test('each attempt resolves the host name again, and an unknown host blocks no other', async () => {
  const adapter = memory();
  const [first, second] = await Promise.all(
    [1, 2].map(async () => closeAfterTest(await serve(closeAfterTest(await startReplica(adapter)), { port: 0 }))),
  );
  const addressesByHost = new Map([['moving', first.address]]);
  const dial = async ({ host }, signal) => {
    if (!addressesByHost.has(host)) throw new Error('the host name is unknown');
    return nodeNetwork.dial(addressesByHost.get(host), signal);
  };
  const client = closeAfterTest(await connect('unknown,moving', { runtime: { network: { dial } } }));
  const { session } = client;
  addressesByHost.set('moving', second.address);
  await Promise.all([waitForState(client, 'suspended'), first.close()]);
  await waitForState(client, 'connected');
  expect(client.session).toBe(session);
});

test('a chroot is invisible in paths, results, events and errors', async () => {
  const target = `127.0.0.1:${(await startServer()).address.port}`;
  const [rootClient, client] = [
    closeAfterTest(await connect(target)),
    closeAfterTest(await connect(`${target}/apps/one`)),
  ];
  const events = recordEmissions(client.events('/', { recursive: true }), ({ path }) => path);
  const tree = recordEmissions(client.watchTree('/'), (view) => view.children('/'));
  expect(await client.create('/', '', { sequential: true, parents: true })).toBe('/0000000000');
  const guard = await client.hold(await client.create('/a', '', { ephemeral: true }));
  expect(await client.multi([{ op: 'create', path: '/b' }], { guard })).toEqual([{ path: '/b' }]);
  await expect(client.multi([{ op: 'delete', path: '/c' }])).rejects.toMatchObject({ path: '/c' });
  await expect(client.get('a')).rejects.toMatchObject({ code: 'BAD_ARGUMENTS' });
  expect(events.values).toEqual(['/', '/0000000000', '/a', '/b']);
  await expect.poll(tree.last).toEqual(await rootClient.children('/apps/one'));
});

test('a barrier creates a missing chroot as a persistent znode', async () => {
  const replica = closeAfterTest(await startReplica(memory()));
  const server = closeAfterTest(await serve(replica, LOOPBACK));
  const client = closeAfterTest(await connect(`127.0.0.1:${server.address.port}/app`));
  await barrier(client, '/gate').block();
  expect(replica.tree.nodes.get('/app')).toMatchObject({ expiryPolicy: null, childrenCreated: 1 });
});

test('errors name a missing chroot', async () => {
  const client = closeAfterTest(await connect(`127.0.0.1:${(await startServer()).address.port}/app`));
  const calls = [
    client.create('/a'),
    client.create('/a/b'),
    client.children('/'),
    client.multi([{ op: 'create', path: '/a' }]),
    client.get('/a'),
  ];
  const errors = await Promise.all(calls.map(captureError));
  expect(errors).toMatchObject(
    calls.map(() => ({ code: 'NO_NODE', message: expect.stringContaining('the chroot /app') })),
  );
});

test('a chroot applies to ephemerals, countDescendants, multiRead and hasWatch', async () => {
  const client = closeAfterTest(await connect(`127.0.0.1:${(await startServer()).address.port}/app`));
  await client.create('/a/b', 'x', { ephemeral: true, parents: true });
  const lists = await Promise.all([undefined, '/a/', '/app'].map((prefix) => client.ephemerals(prefix)));
  expect(lists).toEqual([['/a/b'], ['/a/b'], []]);
  expect(await client.countDescendants('/')).toBe(2);
  const reads = [
    { op: 'children', path: '/' },
    { op: 'get', path: '/app' },
  ];
  expect(await client.multiRead(reads)).toMatchObject([
    { path: '/', children: ['a'] },
    { path: '/app', error: { path: '/app' } },
  ]);
  client.events('/a').subscribe();
  expect(await client.hasWatch('/a')).toBe(true);
});

test("the default connect timeout includes the adapter's recovery delay", async () => {
  const clock = new VirtualClock();
  const innerAdapter = memory();
  const open = async (sink, ...rest) => {
    const log = await innerAdapter.open(sink, ...rest);
    sink.onStatus('unavailable');
    clock.after(15_000, () => sink.onStatus('leading'));
    return Object.assign(log, { maxSessionTimeoutMs: 15_000 });
  };
  const client = await clock.until(connect({ open }, { runtime: { clock } }));
  expect([recordEmissions(client.state$).last(), clock.monotonicMs() >= 15_000]).toEqual(['connected', true]);
  await clock.until(client.close());
});

test('clients of one adapter share a replica that closes with the last of them', async () => {
  const innerAdapter = memory();
  const lifecycleEvents = [];
  const open = async (...args) => {
    const log = await innerAdapter.open(...args);
    lifecycleEvents.push('open');
    return {
      append: (entries) => log.append(entries),
      close: () => log.close().then(() => lifecycleEvents.push('close')),
    };
  };
  const adapter = { open };
  const [a, b] = await Promise.all([connect(adapter), connect(adapter)]);
  expect(a.session.id).not.toBe(b.session.id);
  await a.close();
  await b.create('/kept');
  expect(lifecycleEvents).toEqual(['open']);
  await b.close();
  expect(await closeAfterTest(await connect(adapter)).exists('/kept')).toBeDefined();
  expect(lifecycleEvents).toEqual(['open', 'close', 'open']);
});

test("an adapter's failure to open is propagated, and the next connect retries", async () => {
  const adapter = { open: () => Promise.reject(new Error('no disk')) };
  await expect(connect(adapter)).rejects.toThrow('no disk');
  adapter.open = memory().open;
  expect(await closeAfterTest(await connect(adapter)).exists('/')).toBeDefined();
});

test('a client leaves its replica open, and closes when the replica does', async () => {
  const replica = await startReplica(memory());
  await (await connect(replica)).close();
  const client = await connect(replica);
  await Promise.all([waitForState(client, 'closed'), replica.close()]);
  await expect(connect(replica)).rejects.toMatchObject({ code: 'CLOSED' });
});

test("a digest ACL entry has ZooKeeper's id", () => {
  expect(digestAclEntry({ user: 'u', password: 'p' }, 1)).toEqual({
    perms: 1,
    scheme: 'digest',
    id: 'u:Jq7wMyA/w2Vd5WIDAKdu4OIIFEQ=',
  });
});

test('a password in an address is redacted from the error', async () => {
  await expect(connect('user:opensesame@zk1:2181')).rejects.toThrow(/^(?!.*opensesame).*credentials belong in/);
});

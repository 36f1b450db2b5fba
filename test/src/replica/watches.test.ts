import { expect, test } from 'vitest';
import { addWatch, children, create, exists, get, multi, remove, set, setWatches } from '../../support/requests.ts';
import { startCluster } from './harness.ts';

async function startWatcherAndWriter(options) {
  const cluster = await startCluster(options);
  const [watcher, writer] = [await cluster.open(cluster.follower), await cluster.open()];
  const collectEvents = async (...requests) => {
    await writer.send(...requests);
    return (await watcher.send()).map((line) => line.replace('event ', ''));
  };
  return { ...cluster, watcher, writer, collectEvents };
}

const WRITE_SEQUENCE = [
  create('/p/c'),
  set('/p/c', 'x'),
  set('/p', 'x'),
  set('/p', 'y'),
  remove('/p/c'),
  remove('/p'),
  create('/p'),
];

test.each([
  ['exists', exists('/p', true), ['dataChanged /p']],
  ['get', get('/p', true), ['dataChanged /p']],
  ['children', children('/p', true), ['childrenChanged /p']],
  [
    'persistent',
    addWatch('/p'),
    ['childrenChanged /p', 'dataChanged /p', 'dataChanged /p', 'childrenChanged /p', 'deleted /p', 'created /p'],
  ],
  ...['/p', '/'].map((path) => [
    `recursive ${path}`,
    addWatch(path, true),
    [
      'created /p/c',
      'dataChanged /p/c',
      'dataChanged /p',
      'dataChanged /p',
      'deleted /p/c',
      'deleted /p',
      'created /p',
    ],
  ]),
])('a watch set by %s delivers the same events as on ZooKeeper', async (_name, request, expected) => {
  const { watcher, writer, collectEvents } = await startWatcherAndWriter();
  await writer.send(create('/p'));
  await watcher.send(request);
  expect(await collectEvents(...WRITE_SEQUENCE)).toEqual(expected);
});

test('only exists watches a missing znode, and a recursive watch ignores siblings with the same prefix', async () => {
  const { watcher, collectEvents } = await startWatcherAndWriter();
  await watcher.send(exists('/a', true), get('/b', true), children('/b', true), addWatch('/c', true));
  expect(await collectEvents(create('/a'), create('/b'), create('/b/x'), create('/cc'))).toEqual(['created /a']);
});

test('a connection gets one event per change for any number of matching watches, and kinds are independent', async () => {
  const { watcher, writer, collectEvents } = await startWatcherAndWriter();
  await writer.send(create('/a'));
  await watcher.send(addWatch('/a'), addWatch('/', true), addWatch('/a', true), get('/a', true), children('/a', true));
  expect(await collectEvents(remove('/a'))).toEqual(['deleted /a']);
  await watcher.send(...['/', '/a'].map((path) => ({ op: 'removeWatches', path, kind: 'recursive' })));
  expect(await collectEvents(create('/a'), set('/a', 'x'))).toEqual(['created /a', 'dataChanged /a']);
});

test('an event follows the reply that set its watch and precedes any reply that reflects the change', async () => {
  const { watcher } = await startWatcherAndWriter();
  expect(await watcher.send(create('/a', { data: '1' }), get('/a', true), children('/', true), remove('/a'))).toEqual([
    'create /a: /a',
    'get /a: 1',
    'children /: a,zookeeper',
    'event deleted /a',
    'event childrenChanged /',
    'delete /a: ok',
  ]);
});

test('a multi triggers watches in order if it succeeds, and not at all if it fails', async () => {
  const { watcher, collectEvents } = await startWatcherAndWriter();
  await watcher.send(addWatch('/', true));
  expect(await collectEvents(multi(create('/a'), remove('/missing')))).toEqual([]);
  expect(await collectEvents(multi(create('/a'), set('/a', 'x')))).toEqual(['created /a', 'dataChanged /a']);
});

test('a removed watch delivers no events, and removing it again gives NO_WATCHER', async () => {
  const { watcher, collectEvents } = await startWatcherAndWriter();
  await watcher.send(get('/', true), children('/', true), addWatch('/a'));
  const createRequest = (op, path, kind) => ({ op, path, kind });
  const received = await watcher.send(
    createRequest('checkWatches', '/', 'data'),
    createRequest('removeWatches', '/', 'data'),
    createRequest('removeWatches', '/', 'data'),
    createRequest('removeWatches', '/a', 'data'),
    createRequest('removeWatches', '/a', 'any'),
  );
  expect(received.map((line) => line.split(': ')[1])).toEqual(['ok', 'ok', 'NO_WATCHER', 'NO_WATCHER', 'ok']);
  expect(await collectEvents(set('/', 'x'), create('/a'))).toEqual(['childrenChanged /']);
});

test('setWatches delivers missed events before its reply, and sets the other watches', async () => {
  const { watcher, writer, collectEvents } = await startWatcherAndWriter();
  await writer.send(...['/same', '/changed', '/removed', '/parent'].map((path) => create(path)));
  const since = writer.zxid;
  await writer.send(set('/changed', 'x'), remove('/removed'), create('/parent/x'), create('/added'));
  const lists = {
    data: ['/same', '/changed', '/removed'],
    absent: ['/added', '/absent'],
    children: ['/same', '/parent'],
  };
  expect(await watcher.send(setWatches(since, { ...lists, persistent: ['/removed'] }))).toEqual([
    'event dataChanged /changed',
    'event deleted /removed',
    'event created /added',
    'event childrenChanged /parent',
    'setWatches: ok',
  ]);
  expect(
    await collectEvents(
      set('/changed', 'y'),
      set('/same', 'y'),
      create('/same/x'),
      create('/absent'),
      create('/removed'),
    ),
  ).toEqual(['dataChanged /same', 'childrenChanged /same', 'created /absent', 'created /removed']);
});

test('events about a znode reach only clients with READ permission', async () => {
  const { watcher, collectEvents } = await startWatcherAndWriter();
  const acl = [{ perms: 31, scheme: 'digest', id: 'u:Jq7wMyA/w2Vd5WIDAKdu4OIIFEQ=' }];
  await watcher.send(addWatch('/', true));
  expect(await collectEvents(create('/secret', { acl }))).toEqual([]);
  await watcher.send({ op: 'auth', scheme: 'digest', credentials: 'u:p' });
  expect(await collectEvents(remove('/secret'))).toEqual(['deleted /secret']);
});

test('setWatches reveals nothing about a znode that the caller may not read, and leaves its watches set', async () => {
  const { watcher, writer, collectEvents } = await startWatcherAndWriter();
  const acl = [
    { perms: 30, scheme: 'world', id: 'anyone' },
    { perms: 1, scheme: 'digest', id: 'u:Jq7wMyA/w2Vd5WIDAKdu4OIIFEQ=' },
  ];
  await writer.send(create('/secret', { acl }));
  const since = writer.zxid;
  await writer.send(set('/secret', 'x'), create('/secret/added', { acl }));
  const request = setWatches(since, { data: ['/secret'], absent: ['/secret/added'], children: ['/secret'] });
  expect(await watcher.send(request)).toEqual(['setWatches: ok']);

  await watcher.send({ op: 'auth', scheme: 'digest', credentials: 'u:p' });
  const missed = ['dataChanged /secret', 'created /secret/added', 'childrenChanged /secret'];
  expect(await collectEvents(set('/secret', 'y'), remove('/secret/added'), create('/secret/added', { acl }))).toEqual(
    missed.with(1, 'deleted /secret/added'),
  );
  expect(await watcher.send(request)).toEqual([...missed.map((event) => `event ${event}`), 'setWatches: ok']);
});

test('one connection cannot exhaust the watch quota, and releases its usage when it closes', async () => {
  const { open, follower, watcher } = await startWatcherAndWriter({ maxWatchBytes: 10_000 });
  const addManyWatches = async (connection) =>
    (await connection.send(...Array.from({ length: 100 }, (_, index) => addWatch(`/${100 + index}`)))).filter((line) =>
      line.endsWith('ok'),
    );
  expect(await addManyWatches(watcher)).toHaveLength(16);
  expect(await watcher.send(get('/', true), get('/'))).toEqual(['get /: QUOTA_EXCEEDED', 'get /: ']);
  const other = await open(follower);
  expect(await addManyWatches(other)).toHaveLength(8);
  watcher.connection.close();
  expect(await addManyWatches(other)).toHaveLength(16);
});

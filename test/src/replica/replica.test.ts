import { startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { firstValueFrom, lastValueFrom, toArray } from 'rxjs';
import { expect, test } from 'vitest';
import { addWatch, children, create, get, set } from '../../support/requests.ts';
import { dumpTree } from '../tree/histories.ts';
import { startCluster } from './harness.ts';

test('a pipelined read sees the earlier writes of its session and none of the later ones', async () => {
  const client = await (await startCluster()).open();
  const requests = [
    get('/a'),
    create('/a', { data: '1' }),
    get('/a'),
    { op: 'ping' },
    get('/a'),
    set('/a', '2'),
    get('/a'),
  ];
  expect(await client.send(...requests)).toEqual([
    'get /a: NO_NODE',
    'create /a: /a',
    'get /a: 1',
    'ping: ok',
    'get /a: 1',
    'set /a: ok',
    'get /a: 2',
  ]);
});

test('replies stay in order when each write commits in a separate batch', async () => {
  const { log, open } = await startCluster();
  const client = await open();
  log.members[0].isCommitPaused = true;
  await client.send(create('/a', { data: '1' }), addWatch('/a'), get('/a'), set('/a', '2'), get('/a'));
  const commitNextEntry = () => (log.commit([log.members[0].pendingEntries.shift()]), client.send());
  expect(await commitNextEntry()).toEqual(['create /a: /a', 'addWatch /a: ok', 'get /a: 1']);
  expect(await commitNextEntry()).toEqual(['event dataChanged /a', 'set /a: ok', 'get /a: 2']);
});

test('a reply carries the zxid of its own position in the batch, so that no later event can be skipped', async () => {
  const { open, leader } = await startCluster();
  const [first, second] = [await open(), await open()];
  first.sendWithoutFlush(create('/a'), get('/a'));
  await second.send(create('/b'));
  expect([first.zxid.counter, second.zxid.counter]).toEqual([leader.tree.stamp.counter - 1, leader.tree.stamp.counter]);
});

test('reads are local, and sync waits for all previously committed writes', async () => {
  const { log, open, follower } = await startCluster();
  const [writer, reader] = [await open(), await open(follower)];
  log.members[1].isDeliveryPaused = true;
  await writer.send(create('/a', { data: 'new' }));
  expect(await reader.send(get('/a'), { op: 'sync', path: '/' }, get('/a'))).toEqual(['get /a: NO_NODE']);
  log.members[1].isDeliveryPaused = false;
  expect(await reader.send()).toEqual(['sync /: ok', 'get /a: new']);
});

test('an unavailable log closes connections and discards the entries not yet appended', async () => {
  const { log, open, flushLog, follower, leader } = await startCluster();
  const client = await open(follower);
  client.sendWithoutFlush(create('/late'));
  log.members[1].sink.onStatus('unavailable');
  expect((await open(follower)).closed.reason).toContain('not connected to a quorum');
  log.members[1].sink.onStatus('following');
  await flushLog();
  expect(client.closed).toMatchObject({ expired: false });
  expect(leader.tree.nodes.has('/late')).toBe(false);
});

test('a request too large for the log is rejected in request order', async () => {
  const client = await (await startCluster()).open();
  expect(await client.send(create('/a'), set('/a', 'x'.repeat(3_000_000)), children('/'))).toEqual([
    'create /a: /a',
    'set /a: BAD_ARGUMENTS',
    'children /: a,zookeeper',
  ]);
});

test('a snapshot is taken as the log grows, and is unaffected by later writes', async () => {
  const { log, open, leader, follower } = await startCluster({ snapshotAfterBytes: 10_000 });
  const [client, followerClient] = [await open(), await open(follower)];
  await client.send(create('/a'));
  while (log.snapshots.length === 0) await client.send(set('/a', 'before'));
  const expected = dumpTree(leader.tree);
  await client.send(set('/a', 'after'));

  const [{ zxid, chunks }] = log.snapshots;
  const loader = log.members[1].sink.onSnapshot(zxid);
  for (const chunk of chunks) loader.write(chunk);
  expect(followerClient.closed).toBeUndefined();
  loader.finish();
  expect(dumpTree(follower.tree)).toEqual(expected);
  expect(followerClient.closed).toMatchObject({ expired: false });
});

test('a reset log ends every session and empties the tree', async () => {
  const { log, open, leader } = await startCluster();
  const client = await open();
  await client.send(create('/a'));
  log.members[0].sink.onStatus('reset');
  expect(client.closed).toMatchObject({ expired: true });
  expect([leader.status, leader.tree.nodes.has('/a'), leader.tree.sessions.size]).toEqual(['unavailable', false, 0]);
});

test('a session of a lost history does not resume on a log that was only rolled back', async () => {
  const { log, open, leader } = await startCluster();
  const client = await open();
  const retainedBatchCount = log.batches.length;
  await client.send(create('/mine', { lifetime: 'ephemeral' }));
  const [member, other] = log.members;
  other.isDeliveryPaused = true;
  for (const status of ['unavailable', 'reset']) member.sink.onStatus(status);
  log.batches.length = retainedBatchCount;
  member.deliveredCount = 0;
  log.flush();
  member.sink.onStatus('leading');
  expect([leader.tree.sessions.size, leader.tree.nodes.has('/mine')]).toEqual([1, false]);
  expect((await open(leader, client.grant)).closed).toMatchObject({ expired: true });
});

test('a session resumes on a replica that discarded its corrupt copy of the log during open', async () => {
  const { clock, log, open } = await startCluster();
  const client = await open();
  const repairingAdapter = {
    open(sink) {
      for (const batch of log.batches) sink.onBatch(batch);
      sink.onStatus('reset');
      return log.open(sink);
    },
  };
  await using repaired = await startReplica(repairingAdapter, { runtime: { clock } });
  expect((await open(repaired, client.grant)).grant?.sessionId).toBe(client.grant.sessionId);
});

test('an entry of a newer format stops the replica instead of being skipped', async () => {
  const { log, open, flushLog, leader } = await startCluster();
  const client = await open();
  log.commit([Buffer.from([4, 1])]);
  await flushLog();
  await expect(lastValueFrom(leader.status$)).rejects.toThrow('format 4');
  expect(client.closed.reason).toContain('format 4');
  expect(log.members[0].closed).toBe(true);
});

test('a closed replica leaves no timer, and its status completes', async () => {
  const { clock, open, leader, follower } = await startCluster();
  await open();
  const statuses = lastValueFrom(leader.status$.pipe(toArray()));
  await Promise.all([leader.close(), leader.close(), follower.close()]);
  await clock.advance();
  expect(await statuses).toEqual(['leading', 'unavailable']);
  expect(clock.pendingTimers).toBe(0);
});

test('replicas of one memory() share a tree, and the next one becomes leader when the first closes', async () => {
  const adapter = memory();
  const first = await startReplica(adapter, { maxTreeBytes: 12_345 });
  await expect.poll(() => first.tree.maxBytes).toBe(12_345);
  await using second = await startReplica(adapter, { maxTreeBytes: 12_345 });
  expect([second.status, second.tree.maxBytes]).toEqual(['following', 12_345]);
  await first.close();
  expect(await firstValueFrom(second.status$)).toBe('leading');
});

test('startReplica rejects invalid arguments with a specific message', async () => {
  await expect(startReplica(undefined)).rejects.toThrow('adapter must have an open method');
  await expect(startReplica(memory(), { maxTreeBytes: NaN })).rejects.toThrow('maxTreeBytes must be an integer');
  await expect(startReplica(memory(), { minSessionTimeoutMs: 9, maxSessionTimeoutMs: 8 })).rejects.toThrow(
    'session timeout (9 ms) exceeds the maximum (8 ms)',
  );
});

import { OPEN_ACL, Permission } from 'quorate';
import { group, service } from 'quorate/recipes';
import { tap } from 'rxjs';
import { expect, test, vi } from 'vitest';
import { createTestCluster, expectNoLeaks, SESSION_TIMEOUT_MS } from '../../support/cluster.ts';
import { recordEmissions } from '../../support/observe.ts';
import { runWithFaults } from '../../support/random-faults.ts';

test('of two processes with the same id, the later takes over and the earlier waits until the id is free', async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  const older = await run(group(clients[0], '/g').join({ id: 'a', data: 'old' }));
  const newer = await run(group(clients[1], '/g').join({ id: 'a', data: 'new' }));
  const [isRegistered, isNewerRegistered] = [
    recordEmissions(older.isRegistered$),
    recordEmissions(newer.isRegistered$),
  ];
  await cluster.expire(clients[0]);
  const requests = clients.map((client) => cluster.recordRequests(client));
  await cluster.advance(3 * SESSION_TIMEOUT_MS);
  expect([isRegistered.last(), isNewerRegistered.values]).toEqual([false, [true]]);
  expect(requests.flat().filter(({ isWrite }) => isWrite)).toEqual([]);
  await run(newer.close());
  await cluster.advance(10);
  expect(isRegistered.last()).toBe(true);
});

test("the list does not shrink after an outage, because an expired session's znode is replaced atomically", async () => {
  const { cluster, clients, run } = await createTestCluster(5, { maxLatencyMs: 20 });
  await run(Promise.all(clients.map((client) => service(client, '/s').register({ address: 'h' }))));
  const sizes = recordEmissions(service(clients[0], '/s').instances$, ({ length }) => length);
  for (const outageMs of [SESSION_TIMEOUT_MS / 2, 3 * SESSION_TIMEOUT_MS]) {
    await cluster.advance(SESSION_TIMEOUT_MS);
    await cluster.stop();
    await cluster.advance(outageMs);
    await cluster.start();
    await cluster.advance(3 * SESSION_TIMEOUT_MS);
  }
  expect(new Set(sizes.values)).toEqual(new Set([5]));
});

test('a grace period masks staggered session expiries, and ends after graceMs', async () => {
  const { cluster, clients, run } = await createTestCluster(6);
  const api = service(clients.pop(), '/s', { graceMs: 5 * SESSION_TIMEOUT_MS });
  await run(Promise.all(clients.map((client) => service(client, '/s').register({ address: 'h' }))));
  const [sizes, stale] = [recordEmissions(api.instances$, ({ length }) => length), recordEmissions(api.stale$)];
  for (const client of clients) {
    cluster.pause(client);
    await cluster.advance(SESSION_TIMEOUT_MS / 2);
  }
  await cluster.advance(2 * SESSION_TIMEOUT_MS);
  expect([sizes.last(), stale.last(), Math.min(...sizes.values)]).toEqual([5, true, 3]);
  await cluster.advance(5 * SESSION_TIMEOUT_MS);
  expect([sizes.last(), stale.last()]).toEqual([0, false]);
});

test('stale$ is true after close, also for a late subscriber', async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  const workers = group(clients[0], '/g');
  const earlyEmissions = recordEmissions(workers.stale$);
  await cluster.advance(10);
  await run(workers.close());
  expect([earlyEmissions.values, recordEmissions(workers.stale$).values]).toEqual([[true, false, true], [true]]);
});

test('a change in a group of 1,000 costs a subscriber two reads', async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  const workers = group(clients[0], '/g');
  await run(Promise.all(Array.from({ length: 1000 }, () => workers.join({}))));
  const sizes = recordEmissions(group(clients[1], '/g').members$, ({ length }) => length);
  await cluster.advance(10);
  const requests = cluster.recordRequests(clients[1]);
  await run(workers.join({}));
  await cluster.advance(10);
  expect([sizes.values, requests.map(({ op }) => op)]).toEqual([
    [1000, 1001],
    ['get', 'get'],
  ]);
});

test.each([1, 2, 3])('under random faults, registrations and lists converge (seed %i)', async (seed) => {
  const { cluster, clients, run } = await createTestCluster(3, { seed, maxLatencyMs: 20 });
  const groups = clients.map((client) => group(client, '/g'));
  const apis = clients.map((client) => service(client, '/s', { graceMs: SESSION_TIMEOUT_MS }));
  const lists = [
    ...groups.map((workers) => recordEmissions(workers.members$)),
    ...apis.map((api) => recordEmissions(api.instances$)),
  ];
  const members = await run(Promise.all(groups.map((workers, index) => workers.join({ id: `${index}`, data: 0 }))));
  const [counts, instances] = [[0, 0, 0], []];
  const runIteration = async (client, index) => {
    await members[index].update(++counts[index]);
    await instances[index]?.close();
    instances[index] = await apis[index].register({ id: `${index}`, address: 'h', port: counts[index] });
    await cluster.sleep(SESSION_TIMEOUT_MS, client);
  };
  await runWithFaults(cluster, { seed, durationMs: 40 * SESSION_TIMEOUT_MS, work: runIteration });
  await cluster.advance(SESSION_TIMEOUT_MS);
  for (const list of lists) expect(list.last().map(({ data, port }) => data ?? port)).toEqual(counts);
  await run(Promise.all([...groups, ...apis].map((handle) => handle.close())));
  await expectNoLeaks(cluster);
});

test('isRegistered$ is false while a deleted znode cannot be recreated', async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  await run(clients[1].create('/g'));
  const isRegistered = recordEmissions((await run(group(clients[0], '/g').join({ id: 'a' }))).isRegistered$);
  const aclWithoutCreate = [{ scheme: 'world', id: 'anyone', perms: Permission.ALL & ~Permission.CREATE }];
  await run(clients[1].setAcl('/g', aclWithoutCreate).then(() => clients[1].delete('/g/a')));
  await cluster.advance(SESSION_TIMEOUT_MS);
  expect(isRegistered.last()).toBe(false);
  await run(clients[1].setAcl('/g', OPEN_ACL));
  await cluster.advance(SESSION_TIMEOUT_MS);
  expect(isRegistered.values).toEqual([true, false, true]);
});

test.each(['/g', '/'])('a change to a large group at %s reads only the changed znodes', async (path) => {
  const { cluster, clients, run } = await createTestCluster(2);
  const [client, observer] = clients;
  const members = group(client, path);
  const joinGroup = (id) => members.join({ id, data: 0 });
  const registrations = await run(Promise.all(Array.from({ length: 50 }, (_, index) => joinGroup(`m${index + 10}`))));
  const [tree$, getSpies] = [observer.watchTree(path), []];
  vi.spyOn(observer, 'watchTree').mockReturnValue(tree$.pipe(tap((view) => getSpies.push(vi.spyOn(view, 'get')))));
  const emissions = recordEmissions(group(observer, path).members$, (memberList) =>
    memberList.filter(({ id }) => id < 'm13'),
  );
  await cluster.advance(100);
  await run(Promise.all([registrations[0].update(1), registrations[1].close(), joinGroup('a')]));
  await cluster.advance(100);
  expect(emissions.last().map(({ id, data }) => `${id}=${data}`)).toEqual(['a=0', 'm10=1', 'm12=0']);
  expect(getSpies.slice(1).flatMap(({ mock }) => mock.calls).length).toBeLessThan(10);
});

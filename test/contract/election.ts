import { election } from 'quorate/recipes';
import { expect, onTestFinished } from 'vitest';
import { recordEmissions, getText } from '../support/observe.ts';
import { getChildrenAfterSync } from './fixture.ts';
import { waitForContenderCount } from './lock.ts';

function startCandidate(client, path, data, task = () => {}) {
  const candidate = election(client, path, { data });
  const terms = [];
  const running = candidate.run((term) => (terms.push(term), task(term)));
  onTestFinished(() => running);
  return { candidate, terms, running, waitForTermCount: (count) => expect.poll(() => terms).toHaveLength(count) };
}

export function defineElectionTests(test) {
  test('leadership passes in FIFO order on resign or close, and leader$ emits each change', async ({
    client,
    root,
    connectClient,
  }) => {
    const observer = election((await connectClient()).client, root);
    const leaders = recordEmissions(observer.leader$, getText);
    const waitForLeaders = (...values) => expect.poll(() => leaders.values).toEqual(values);
    await waitForLeaders(undefined);
    const a = startCandidate(client, root, 'a');
    await a.waitForTermCount(1);
    const b = startCandidate((await connectClient()).client, root, 'b');
    await Promise.all([waitForContenderCount(client, root, 2), waitForLeaders(undefined, 'a')]);
    a.candidate.resign();
    expect([a.terms[0].isHeld, a.terms[0].signal.aborted]).toEqual([false, true]);
    await Promise.all([b.waitForTermCount(1), waitForLeaders(undefined, 'a', 'b')]);
    await expect.poll(async () => (await observer.contenders()).map(getText)).toEqual(['b', 'a']);
    await Promise.all([b.candidate.close(), b.candidate.close(), b.running, a.waitForTermCount(2)]);
    expect([a.terms[0].token < b.terms[0].token, b.terms[0].token < a.terms[1].token]).toEqual([true, true]);
    await waitForLeaders(undefined, 'a', 'b', 'a');
    await a.candidate.close();
    await waitForLeaders(undefined, 'a', 'b', 'a', undefined);
    await observer.close();
    expect(leaders.isComplete).toBe(true);
  });

  test('after a session expiry, a candidate rejoins when its previous task has settled', async ({
    client: otherClient,
    root,
    connectClient,
  }) => {
    const { client, expireSession } = await connectClient();
    let finishTask;
    const a = startCandidate(client, root, 'a', () => finishTask ?? new Promise((resolve) => (finishTask = resolve)));
    await a.waitForTermCount(1);
    await expireSession();
    expect([a.terms[0].isHeld, await getChildrenAfterSync(client, root)]).toEqual([false, []]);
    finishTask();
    await a.waitForTermCount(2);
    expect((await otherClient.sync().then(() => otherClient.exists(a.terms[1].path))).ephemeralOwner).toBe(
      client.session.id,
    );
  });

  test('run gives up leadership and rejects if the task fails during its term', async ({ client, root }) => {
    await expect(election(client, root).run(() => Promise.reject(new Error('boom')))).rejects.toThrow('boom');
    expect(await client.children(root)).toEqual([]);
  });

  test("a partitioned leader's term ends before another candidate is elected", async ({
    client: otherClient,
    root,
    connectClient,
  }) => {
    const { client, proxy } = await connectClient({ sessionTimeoutMs: 2000 });
    const a = startCandidate(client, root, 'a');
    await a.waitForTermCount(1);
    proxy.partition();
    const wasLeader = await new Promise((resolve) =>
      startCandidate(otherClient, root, 'b', () => resolve(a.terms[0].isHeld)),
    );
    expect(wasLeader).toBe(false);
    proxy.heal();
  });
}

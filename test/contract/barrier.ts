import { barrier, doubleBarrier } from 'quorate/recipes';
import { expect } from 'vitest';
import { captureError } from '../support/observe.ts';
import { getChildrenAfterSync } from './fixture.ts';

const waitForPartyCount = (client, path, count) =>
  expect.poll(() => getChildrenAfterSync(client, path)).toHaveLength(count);

export function defineBarrierTests(test) {
  test('a waiter detects a brief opening that occurs between its sessions', async ({ client, root, connectClient }) => {
    const ownBarrier = barrier(client, `${root}/barrier`);
    const { client: otherClient, expireSession } = await connectClient();
    const otherBarrier = barrier(otherClient, `${root}/barrier`);
    await otherBarrier.wait();
    await ownBarrier.block();
    await ownBarrier.block();
    const waiting = otherBarrier.wait();
    expect(await captureError(otherBarrier.wait({ timeoutMs: 20 }))).toMatchObject({ code: 'TIMEOUT' });
    await otherClient.sync();
    await expireSession(() => ownBarrier.open().then(() => ownBarrier.block()));
    await waiting;
    expect(await captureError(otherBarrier.wait({ timeoutMs: 20 }))).toMatchObject({ code: 'TIMEOUT' });
  });

  test('parties enter and leave together in every round', async ({ client, root, connectClient }) => {
    const steps = [];
    const runParty = async ({ client: partyClient }) => {
      const party = doubleBarrier(partyClient, root, { parties: 3 });
      for (let round = 0; round < 4; round++) {
        steps.push(`arrived ${round}`);
        await party.enter();
        expect(steps.filter((step) => step === `arrived ${round}`)).toHaveLength(3);
        steps.push(`done ${round}`);
        await party.leave();
        expect(steps.filter((step) => step === `done ${round}`)).toHaveLength(3);
      }
    };
    await Promise.all([1, 2, 3].map(() => connectClient().then(runParty)));
    expect(await getChildrenAfterSync(client, root)).toEqual([]);
  });

  test('ten reconnections, a timed-out party and an expired party do not complete a round', async ({
    client,
    root,
    connectClient,
  }) => {
    const createParty = (partyClient, parties = 3) => doubleBarrier(partyClient, root, { parties });
    const [flaky, expiring] = [await connectClient(), await connectClient()];
    let hasPassed = false;
    const waiting = createParty(flaky.client)
      .enter()
      .then(() => (hasPassed = true));
    await waitForPartyCount(client, root, 1);
    for (let dropCount = 0; dropCount < 10; dropCount++) await flaky.whileDisconnected();
    expect(await captureError(createParty(client).enter({ timeoutMs: 20 }))).toMatchObject({ code: 'TIMEOUT' });
    expect(await captureError(createParty(client, 2).enter())).toMatchObject({ code: 'SIZE_MISMATCH' });
    await waitForPartyCount(client, root, 1);
    const expired = captureError(createParty(expiring.client).enter());
    await waitForPartyCount(client, root, 2);
    await expiring.expireSession();
    expect(await expired).toMatchObject({ code: 'SESSION_EXPIRED' });
    const second = createParty(client).enter();
    await waitForPartyCount(client, root, 2);
    expect(hasPassed).toBe(false);
    await Promise.all([waiting, second, createParty(client).enter()]);
  });
}

import { singleton } from 'quorate/recipes';
import { expect } from 'vitest';

export function defineSingletonTests(test) {
  test('each slot runs once, in order and never early, across leader changes', async ({
    client,
    root,
    connectClient,
  }) => {
    const runs = [];
    const members = [];
    for (const id of [0, 1]) {
      const { client: memberClient } = await connectClient();
      const member = singleton(memberClient, root, { everyMs: 20, missed: 'all' });
      const running = member.run(async (slot) => {
        const { mtime } = await memberClient.set(root, '', { guard: slot });
        runs.push({ id, slot, mtime });
        if (runs.length % 3 === 0) member.resign();
      });
      members.push({ member, running });
    }
    await expect.poll(() => runs.length >= 7 && new Set(runs.map(({ id }) => id)).size).toBe(2);
    await Promise.all(members.flatMap(({ member, running }) => [member.close(), running]));
    const firstMs = runs[0].slot.scheduledAtMs;
    expect(runs.map(({ slot }) => slot.scheduledAtMs)).toEqual(runs.map((_, index) => firstMs + 20 * index));
    expect(runs.filter(({ slot, mtime }) => slot.isHeld || mtime < slot.scheduledAtMs)).toEqual([]);
    expect(runs.slice(1).filter(({ slot }, index) => slot.token <= runs[index].slot.token)).toEqual([]);
    await expect.poll(() => client.children(root)).toEqual(['slot']);
  });

  test('a slot record with an unknown format rejects run, and is not modified', async ({ client, root }) => {
    await client.create(`${root}/slot`, '{"format":2,"doneMs":0}');
    await expect(singleton(client, root, { everyMs: 20 }).run(() => {})).rejects.toMatchObject({
      code: 'MALFORMED_DATA',
    });
    expect((await client.exists(`${root}/slot`)).version).toBe(0);
  });
}

import { connect, OutcomeUnknownError } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { expect, test, vi } from 'vitest';
import { ExactlyOnceWriter } from '../../../recipes/internal/exactly-once-writer.ts';

test('an unconfirmed attempt that arrives after a later attempt was rejected does not apply the write twice', async () => {
  const adapter = memory();
  await using client = await connect(adapter);
  await using oldSession = await connect(adapter);
  await client.create('/rows');
  let delayedOperations;
  vi.spyOn(client, 'multi').mockImplementationOnce(async (operations) => {
    delayedOperations = operations;
    throw new OutcomeUnknownError('The request is delayed in a paused server.');
  });
  const operations = [
    { op: 'check', path: '/precondition' },
    { op: 'create', path: '/rows/row-', sequential: true },
  ];
  const writer = new ExactlyOnceWriter(client, {
    path: '/rows',
    tokenParentPath: '/tokens',
    createTokenParent: () => client.create('/tokens'),
    getBatchFraction: () => 1,
    planBatch: async () => ({ operations, results: ['written'] }),
    resolveConflict: async () => {
      await client.create('/precondition');
      await oldSession.multi(delayedOperations).catch(() => undefined);
    },
  });
  expect(await writer.write('row', {})).toBe('written');
  expect([await client.children('/rows'), await client.children('/tokens')]).toEqual([['row-0000000000'], []]);
});

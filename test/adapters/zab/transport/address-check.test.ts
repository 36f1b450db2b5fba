import { tcp } from 'quorate/adapters/zab';
import { expect, test } from 'vitest';
import { ReplicaEnsemble } from '../replica-ensemble.ts';

test("any error from the transport's address check becomes a BadArgumentsError", async () => {
  const check = async (address) => {
    if (!address.startsWith('127.')) throw new TypeError('Invalid URL');
  };
  const replica = (await ReplicaEnsemble.create([1], { transport: { ...tcp(), check } })).running[1];
  await expect(replica.changeMembership({ add: { 2: 'nonsense' } })).rejects.toMatchObject({
    code: 'BAD_ARGUMENTS',
    message: expect.stringContaining('Invalid URL'),
  });
});

import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { EMPTY_MEMBER_LIST, applyMemberChanges } from '../../../recipes/discovery/member-list.ts';

test('applyMemberChanges keeps the list sorted, and reports the added and removed members', async () => {
  const changeArbitrary = fc.tuple(fc.nat(20).map(String), fc.option(fc.nat(), { nil: undefined }));
  const changeBatchesArbitrary = fc.array(fc.uniqueArray(changeArbitrary, { selector: ([name]) => name }));
  const checkBatches = (changeBatches) => {
    let [list, before] = [EMPTY_MEMBER_LIST, new Map()];
    for (const changes of changeBatches) {
      const after = new Map([...new Map([...before, ...changes])].filter(([, member]) => member !== undefined));
      const names = [...after.keys()].sort();
      list = applyMemberChanges(list, changes);
      expect(list).toEqual({
        names,
        members: names.map((name) => after.get(name)),
        added: names.filter((name) => !before.has(name)),
        removed: [...before].filter(([name]) => !after.has(name)).sort(([a], [b]) => (a < b ? -1 : 1)),
      });
      before = after;
    }
  };
  await fc.assert(fc.property(changeBatchesArbitrary, checkBatches), { seed: 1, numRuns: 40 });
});

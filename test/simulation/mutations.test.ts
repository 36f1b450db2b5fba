import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { applyPatches, MUTATIONS } from './mutations.ts';
import { resolveRepositoryPath } from './repository-path.ts';

test.each(MUTATIONS)('the patches match the current source: $rule', (mutation) => {
  for (const [file] of mutation.patches) {
    const source = readFileSync(resolveRepositoryPath(file), 'utf8');
    expect(applyPatches(mutation, file, source)).not.toBe(source);
  }
});

test('a patch with no match, or with two, is rejected', () => {
  const mutation = { rule: 'a rule', patches: [['file', 'x', 'y']] };
  expect(() => applyPatches(mutation, 'file', 'none')).toThrow('0 matches');
  expect(() => applyPatches(mutation, 'file', 'x x')).toThrow('2 matches');
});

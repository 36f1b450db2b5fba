import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { root, sources } from './code-blocks.ts';

const readText = (file) => readFileSync(join(root, file), 'utf8');
const splitWords = (text) => text.replaceAll('\\', '').match(/[a-z]+/gi) ?? [];

const sourceWords = splitWords(sources.map(readText).join('\n')).join(' ');
const messages = [...readText('docs/troubleshooting.md').matchAll(/^### `(.*)`$/gm)].map(([, message]) => message);

/** A message is often assembled from several strings, so each clause between its values is looked up separately. */
function findMissingClauses(message) {
  return message.split(/[…\d.:,()]/).filter((clause) => !sourceWords.includes(splitWords(clause).join(' ')));
}

test.each(messages)('the source has the message "%s"', (message) => {
  expect(findMissingClauses(message)).toEqual([]);
});

test('a reworded message is detected', () => {
  expect(messages).not.toEqual([]);
  expect(findMissingClauses('No session within … fortnights of waiting')).toEqual([' fortnights of waiting']);
});

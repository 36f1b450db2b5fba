import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { examples, findCodeBlocks, pages, root, sources } from './code-blocks.ts';
import { findTypeErrors } from './type-check.ts';

const createPageBlocks = (language, code) =>
  findCodeBlocks('docs/wrong.md', `# Wrong\r\n\r\n\`\`\`${language}\r\n${code}\r\n\`\`\`\r\n`);
const createCommentBlocks = (code) => findCodeBlocks('src/wrong.ts', `/**\n * Wrong.\n * @example\n * ${code}\n */\n`);

const INVALID_BLOCKS = [
  ['a misspelt option', createPageBlocks('js', "await client.create('/a', '', { ephemral: true });"), 'ephemral'],
  ['a missing method', createPageBlocks('ts', "await lock(client, '/a').unlock();"), 'unlock'],
  ['a missing await', createPageBlocks('javascript', "connect('zk1').close();"), 'close'],
  ['a missing export', createPageBlocks('ts', "import { mutex } from 'quorate/recipes';"), 'mutex'],
  [
    'a missing import',
    createPageBlocks('js', "import { connect } from 'quorate'; lock(await connect('zk1'), '/a');"),
    'lock',
  ],
  ['a missing annotation', createPageBlocks('typescript', 'function use(held) {}'), 'held'],
  ['bad syntax', createPageBlocks('js', 'const = 1;'), 'declaration expected'],
  ['a wrong type in a doc comment', createCommentBlocks('await client.get(7);'), 'number'],
];

const blocks = [...pages, ...sources].flatMap((file) => findCodeBlocks(file));
const exampleFiles = examples.map((file) => ({ file, line: 1, code: readFileSync(join(root, file), 'utf8') }));
const errors = new Map();

beforeAll(() => {
  const all = [...blocks, ...exampleFiles, ...INVALID_BLOCKS.map(([, [block]]) => block)];
  for (const [index, found] of findTypeErrors(all).entries()) errors.set(all[index], found);
}, 180_000);

test('every code block of the README, the docs and the doc comments compiles', () => {
  expect(blocks.flatMap((block) => errors.get(block))).toEqual([]);
});

test.each(exampleFiles)('$file compiles', (example) => {
  expect(errors.get(example)).toEqual([]);
});

test('every code fence and @example is extracted', () => {
  const countMatches = (files, pattern) =>
    files.flatMap((file) => readFileSync(join(root, file), 'utf8').match(pattern) ?? []).length;
  expect(blocks.length).toBe(
    countMatches(pages, /(```|~~~) *([cm]?[jt]sx?|javascript|typescript)\b/gi) + countMatches(sources, /\s@example/g),
  );
  expect(blocks.map(({ file }) => file)).toEqual(expect.arrayContaining(['README.md', 'recipes/locks/lock.ts']));
});

test.each(INVALID_BLOCKS)('%s is reported with its file and line', (_what, [block], text) => {
  expect(errors.get(block)[0]).toMatch(new RegExp(`^${block.file}:4: .*${text}`, 's'));
});

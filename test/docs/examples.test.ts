import * as quorate from 'quorate';
import { memory } from 'quorate/adapters/memory';
import ts from 'typescript';
import { expect, onTestFinished, test } from 'vitest';
import { findCodeBlocks, isProgram, pages as allPages } from './code-blocks.ts';

const pages = [
  'README.md',
  'docs/tutorial.md',
  'docs/testing.md',
  ...allPages.filter((page) => page.startsWith('docs/recipes/')),
];
const AsyncFunction = (async () => {}).constructor;

/** Only complete TypeScript programs are run. */
function findPrograms(page) {
  return findCodeBlocks(page).flatMap((block) => (isProgram(block) && !block.isJavaScript ? [block.code] : []));
}

/** Every client of the program connects to one new in-memory tree, whatever connection string it passes. */
async function runProgram(source) {
  const adapter = memory();
  const connect = async (_servers, options) => {
    const client = await quorate.connect(adapter, options);
    onTestFinished(() => client.close());
    return client;
  };
  const modules = {};
  for (const { fileName } of ts.preProcessFile(source).importedFiles) {
    const loaded = fileName === 'quorate' ? { ...quorate, connect } : await import(/* @vite-ignore */ fileName);
    modules[fileName] = { ...loaded, __esModule: true };
  }
  const compilerOptions = { module: ts.ModuleKind.CommonJS, target: ts.ScriptTarget.ESNext };
  const { outputText } = ts.transpileModule(source, { compilerOptions });
  await new AsyncFunction('require', 'exports', 'console', outputText)((name) => modules[name], {}, { log() {} });
}

const examples = pages.flatMap((page) => findPrograms(page).map((source, index) => [index + 1, page, source]));

test.each(examples)('example %i of %s runs', async (_number, _page, source) => {
  await expect(runProgram(source)).resolves.toBeUndefined();
});

test.each(pages)('%s has an example that is run', (page) => {
  expect(findPrograms(page)).not.toEqual([]);
});

test('an example with a failing assertion rejects', async () => {
  await expect(runProgram("import assert from 'node:assert'; assert.equal(await 1, 2);")).rejects.toThrow('1 == 2');
});

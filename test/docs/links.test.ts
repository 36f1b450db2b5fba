import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { pages, root } from './code-blocks.ts';

const readProse = (page) => readFileSync(join(root, page), 'utf8').replace(/^ *```[^]*?^ *```/gm, '');

/** The anchors that GitHub generates for the page's headings. */
function listAnchors(page) {
  return [...readProse(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

function isBrokenLink(page, link) {
  const [file, anchor] = link.split('#');
  const target = file === '' ? page : join(dirname(page), file);
  return !existsSync(join(root, target)) || (anchor !== undefined && !listAnchors(target).includes(anchor));
}

test.each([...pages, 'CHANGELOG.md'])('every relative link in %s has an existing file and heading', (page) => {
  const links = [...readProse(page).matchAll(/\]\((?!https?:)([^)\s]+)\)/g)].map(([, link]) => link);
  expect(links.filter((link) => isBrokenLink(page, link))).toEqual([]);
});

test('a missing file or heading is detected', () => {
  const links = ['docs/limits.md', '#limits', 'docs/missing.md', 'docs/limits.md#missing'];
  expect(links.map((link) => isBrokenLink('README.md', link))).toEqual([false, false, true, true]);
});

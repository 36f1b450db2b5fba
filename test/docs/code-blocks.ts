import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../../', import.meta.url));

const FENCE = /^ *```(?<language>js|javascript|ts|typescript)\b.*\n(?<code>[^]*?)^ *```/dgm;
const EXAMPLE = /@example.*\n(?<code>(?: *\*(?!\/| @).*\n)+)/dg;

function listFiles(directory, extension) {
  const names = readdirSync(join(root, directory), { recursive: true });
  return names.filter((name) => name.endsWith(extension)).map((name) => join(directory, name));
}

function matchCodeBlocks(pattern, file, text) {
  return [...text.matchAll(pattern)].map(({ groups, indices }) => ({
    file,
    line: text.slice(0, indices.groups.code[0]).split('\n').length,
    isJavaScript: groups.language?.startsWith('j') ?? false,
    code: groups.code,
  }));
}

/** The JavaScript and TypeScript in a page, or the examples in the doc comments of a source file. */
export function findCodeBlocks(file, text = readFileSync(join(root, file), 'utf8')) {
  const lines = text.replaceAll('\r\n', '\n');
  if (file.endsWith('.md')) return matchCodeBlocks(FENCE, file, lines);
  return matchCodeBlocks(EXAMPLE, file, lines).map((block) => ({ ...block, code: block.code.replace(/^ *\*/gm, '') }));
}

/** A block that imports is a whole program. Any other is a fragment, which may use the library's names freely. */
export function isProgram({ code }) {
  return /^\s*import /m.test(code);
}

export const pages = ['README.md', ...listFiles('docs', '.md').filter((page) => !page.startsWith('docs/api/'))];
export const sources = ['src', 'recipes', 'adapters'].flatMap((directory) => listFiles(directory, '.ts'));
export const examples = listFiles('docs/examples', '.ts');

import type { CompleterResult } from 'node:readline';
import type { Client } from '../../client/client.ts';
import { joinPath, getNodeName, getParentPath } from '../../model/path.ts';
import { escapeControlCharacters } from '../terminal-output.ts';
import { quoteWord } from './split-words.ts';

const REQUEST_TIMEOUT_MS = 1000;
const MAX_COMPLETIONS = 200;

/** Truncates the list, but keeps its first and last entries so that the common prefix does not change. */
function limitCompletions(sorted: string[]): string[] {
  return sorted.length > MAX_COMPLETIONS ? [...sorted.slice(0, MAX_COMPLETIONS - 1), ...sorted.slice(-1)] : sorted;
}

async function completePath(client: Client, partialPath: string): Promise<CompleterResult> {
  const quote = /^["']/.exec(partialPath)?.[0] ?? '';
  const path = partialPath.slice(quote.length);
  const [parent, prefix] = [getParentPath(path), getNodeName(path)];
  const options = { timeoutMs: REQUEST_TIMEOUT_MS };
  const names = (await client.children(parent, options)).filter(
    (name) => name.startsWith(prefix) && escapeControlCharacters(name) === name,
  );
  const onlyMatch = names.length === 1 ? names[0] : undefined;
  if (onlyMatch === undefined) {
    // An unquoted space would split the path into two arguments.
    return [limitCompletions(names).map((name) => (quote ? name : name.replace(/ .*/, '…'))), prefix];
  }
  const fullPath = joinPath(parent, onlyMatch);
  const hasChildren = Boolean((await client.exists(fullPath, options))?.numChildren);
  const word = quote ? quote + fullPath + quote : quoteWord(fullPath);
  return [[hasChildren ? `${word.replace(/(?<=^["'].*)["']$/, '')}/` : `${word} `], partialPath];
}

/** Completes a command name, or a znode path if there is a `client`. */
export async function completeLine(line: string, names: readonly string[], client?: Client): Promise<CompleterResult> {
  const name = /^\s*(?:help\s+)?(\S*)$/.exec(line)?.[1];
  if (name !== undefined)
    return [names.filter((candidate) => candidate.startsWith(name)).map((candidate) => `${candidate} `), name];
  const partialPath = /(?<= )(?:"\/[^"]*|'\/[^']*|\/[^ ]*)$/.exec(line)?.[0];
  if (partialPath === undefined || client === undefined) return [[], line];
  return completePath(client, partialPath).catch(() => [[], line]);
}

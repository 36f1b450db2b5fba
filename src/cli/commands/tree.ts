import type { Command } from 'commander';
import { getNodeName } from '../../model/path.ts';
import { createIntegerParser, parseZnodePath } from '../argument-parsers.ts';
import { addClientCommand, getConnectionString, LOCAL_SERVER, type ConnectionFlags } from '../connection-flags.ts';
import { ExitCode } from '../exit-codes.ts';
import type { Invocation } from '../invocation.ts';
import { openClient } from '../open-client.ts';
import { toDataJson } from '../shell/zkcli-format.ts';
import { flattenPreOrder, readSubtree, type SubtreeNode } from '../subtree.ts';
import { escapeSingleLine, formatZnodeData, stringifyForTerminal } from '../terminal-output.ts';

const DATA_PREVIEW_LENGTH = 80;

interface TreeFlags extends ConnectionFlags {
  readonly depth?: number;
  readonly data?: boolean;
}

/** Adds `quorate tree`. */
export function addTreeCommand(program: Command, invocation: Invocation): void {
  addClientCommand(program, 'tree')
    .argument('[path]', 'root of the subtree', parseZnodePath, '/')
    .option('-L, --depth <levels>', 'maximum depth', createIntegerParser(0))
    .option('-d, --data', "show each znode's data")
    .option('--json', 'print a line of JSON for each znode')
    .action((path: string, flags: TreeFlags) => invocation.run(flags, () => runTree(invocation, flags, path)));
}

async function runTree(invocation: Invocation, flags: TreeFlags, path: string): Promise<number | undefined> {
  await using client = await openClient(invocation, flags, getConnectionString(invocation, flags, LOCAL_SERVER));
  const root = await readSubtree(client, path, { depth: flags.depth, withData: flags.data, signal: invocation.signal });
  const nodes = flattenPreOrder(root);
  invocation.printLines(flags.json ? nodes.map(formatNodeJson) : renderChildren(root, '', [path + formatSuffix(root)]));
  return nodes.some(({ isForbidden }) => isForbidden) ? ExitCode.FORBIDDEN : undefined;
}

/** Appends a line for each descendant to `lines`, and returns `lines`. */
function renderChildren({ children }: SubtreeNode, indent: string, lines: string[]): string[] {
  for (const child of children) {
    const isLast = child === children.at(-1);
    lines.push(`${indent}${isLast ? '└── ' : '├── '}${getNodeName(child.path)}${formatSuffix(child)}`);
    renderChildren(child, indent + (isLast ? '    ' : '│   '), lines);
  }
  return lines;
}

/** Formats the text after a znode's name: a preview of its data, or a note that it is not readable. */
function formatSuffix({ data, isForbidden }: SubtreeNode): string {
  if (isForbidden) return '  (no permission)';
  if (!data?.length) return '';
  const text = formatZnodeData(data);
  const truncationNote = text.length > DATA_PREVIEW_LENGTH ? `… (${data.length} bytes)` : '';
  return ` = ${escapeSingleLine(text.slice(0, DATA_PREVIEW_LENGTH))}${truncationNote}`;
}

function formatNodeJson({ path, data, isForbidden }: SubtreeNode): string {
  return stringifyForTerminal({ path, ...(data && toDataJson(data)), ...(isForbidden && { isForbidden }) });
}

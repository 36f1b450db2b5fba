import { isUtf8 } from 'node:buffer';

// Control characters except tab and line feed, bidirectional controls, and line and paragraph separators.
const UNSAFE_CHARACTERS = /(?![\t\n])[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

function formatCharCode(character: string, digits: number): string {
  return character.charCodeAt(0).toString(16).padStart(digits, '0');
}

function escapeCharacter(character: string): string {
  if (character === '\r') return '\\r';
  return character > '\xff' ? `\\u${formatCharCode(character, 4)}` : `\\x${formatCharCode(character, 2)}`;
}

/** Escapes the characters that a terminal would interpret instead of displaying. */
export function escapeControlCharacters(text: string): string {
  return text.replace(UNSAFE_CHARACTERS, escapeCharacter);
}

/** Like {@link escapeControlCharacters}, but also escapes line feeds and tabs. */
export function escapeSingleLine(text: string): string {
  return escapeControlCharacters(text).replaceAll('\n', '\\n').replaceAll('\t', '\\t');
}

/** Decodes znode data as UTF-8. If it is not valid UTF-8, escapes every non-ASCII byte. */
export function formatZnodeData(data: Buffer): string {
  return isUtf8(data) ? data.toString() : data.toString('latin1').replace(/[\x80-\xff]/g, escapeCharacter);
}

/** Serialises to JSON that is safe on a terminal and still parses to the same value. */
export function stringifyForTerminal(value: unknown, indent?: number): string {
  return JSON.stringify(value, undefined, indent).replace(
    UNSAFE_CHARACTERS,
    (character) => `\\u${formatCharCode(character, 4)}`,
  );
}

/** Formats rows as aligned columns. The first row is the header. */
export function formatTable(rows: readonly (readonly string[])[]): string {
  const cells = rows.map((row) => row.map(escapeSingleLine));
  const widths = (cells[0] ?? []).map((_, index) => Math.max(...cells.map((row) => row[index]?.length ?? 0)));
  const formatRow = (row: string[]): string => row.map((cell, index) => cell.padEnd(widths[index] ?? 0)).join('  ');
  return cells.map((row) => formatRow(row).trimEnd()).join('\n');
}

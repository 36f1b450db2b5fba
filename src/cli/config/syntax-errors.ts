// The parsers' own messages quote the file, which may contain secrets. These describe an error without doing so.
import { parseDocument, type ErrorCode, type YAMLError } from 'yaml';
import { NO_BREAK_SPACE_MESSAGE } from './ambiguous-scalars.ts';

const MESSAGE_BY_YAML_ERROR_CODE: Partial<Record<ErrorCode, string>> = {
  BAD_DIRECTIVE: 'Unsupported % directive',
  BAD_DQ_ESCAPE: 'Invalid escape sequence in a double-quoted string. Double the backslash, or use single quotes',
  BAD_INDENT: 'Inconsistent indentation, or an unclosed bracket',
  BAD_SCALAR_START: 'An unquoted value starts with a reserved character. Quote it',
  BLOCK_AS_IMPLICIT_KEY:
    'Unexpected nested mapping or list. Check the indentation, and quote a value that contains ": "',
  KEY_OVER_1024_CHARS: 'Expected "key: value", with a key of at most 1024 characters',
  MISSING_CHAR: 'A closing quote or bracket, a comma, a colon or a space is missing',
  MULTILINE_IMPLICIT_KEY: 'Expected "key: value" on one line',
  NON_STRING_KEY: 'A key must be a string. Quote a value that starts with "{"',
  RESOURCE_EXHAUSTION: 'The value is nested too deeply',
  TAB_AS_INDENT: 'Tabs are not allowed as indentation',
  TAG_RESOLVE_FAILED: 'Unsupported tag. Quote a value that starts with "!"',
  UNEXPECTED_TOKEN: 'Unexpected text. Check the indentation, and quote a value that contains punctuation',
};

/** Describes an error of the YAML parser in `text`. */
export function describeYamlError({ code, pos }: YAMLError, text: string): string {
  // The parser's error is misleading for these copy-and-paste artefacts.
  const remainingText = text.slice(pos[0]);
  if (remainingText.startsWith('```')) return 'A Markdown code fence is not valid YAML. Remove it';
  if (/^[^\n:]*:\u00a0/.test(remainingText)) return NO_BREAK_SPACE_MESSAGE;
  return MESSAGE_BY_YAML_ERROR_CODE[code] ?? `Invalid YAML (${code})`;
}

/** Common mistakes, by the text at the error's offset. */
const JSON_MISTAKES: readonly (readonly [pattern: RegExp, reason: string])[] = [
  [/^```/, 'A Markdown code fence is not allowed'],
  [/^(?:\/[/*]|#)/, 'Comments are not allowed'],
  [/^-?(?:NaN|Infinity)\b/, 'NaN and Infinity are not allowed'],
  [/^'/, 'Strings require double quotes'],
];

function locateJsonError(message: string, text: string): [reason: string, offset: number | undefined] {
  // V8 either gives a position, or quotes the text in double quotes.
  const [, reason, position] = /^([^"]+?)(?: in JSON)? at position (\d+)/.exec(message) ?? [];
  if (reason !== undefined) return [reason, Number(position)];
  if (message === 'Unexpected end of JSON input') return ['Unexpected end of input', text.length];
  const [error] = parseDocument(text, { schema: 'json', prettyErrors: false, uniqueKeys: false }).errors;
  return ['Unexpected token. Check for a string without double quotes, a comment or a trailing comma', error?.pos[0]];
}

/** Describes an error of `JSON.parse` in `text`, and locates it if possible. */
export function describeJsonError({ message }: Error, text: string): [reason: string, offset: number | undefined] {
  const [reason, offset] = locateJsonError(message, text);
  if (offset === undefined) return [`Invalid JSON: ${reason}`, offset];
  const remainingText = text.slice(offset);
  const isTrailingComma = /^[\]}]/.test(remainingText) && text.slice(0, offset).trimEnd().endsWith(',');
  const mistake = isTrailingComma
    ? 'A trailing comma is not allowed'
    : JSON_MISTAKES.find(([pattern]) => pattern.test(remainingText))?.[1];
  return [`Invalid JSON: ${mistake ?? reason}`, offset];
}

import { BadArgumentsError } from '../../model/error-base.ts';

// Avoids \s, which matches a no-break space: that is part of a name or of data.
const WORD_PATTERN = /"([^"]*)"(?![^ \t])|'([^']*)'(?![^ \t])|[^ \t]+/g;

/**
 * Splits a line as zkCli does: quotes apply only around a whole word, and a backslash is an ordinary character, so
 * `{"a":"b\n"}` is passed unchanged. A line that starts with `#` is a comment.
 */
export function splitWords(line: string): string[] {
  if (line.trimStart().startsWith('#')) return [];
  return [...line.trimStart().matchAll(WORD_PATTERN)].map(([word, doubleQuoted, singleQuoted]) => {
    const quoted = doubleQuoted ?? singleQuoted;
    if (quoted !== undefined || !/^["']/.test(word)) return quoted ?? word;
    throw new BadArgumentsError(
      `Unmatched quote: a word that starts with ${word.charAt(0)} must end at the next one. To include that character, use the other kind of quote.`,
    );
  });
}

/** Quotes a word if necessary, so that {@link splitWords} returns it unchanged. */
export function quoteWord(word: string): string {
  if (!word.includes(' ')) return word;
  return word.includes('"') ? `'${word}'` : `"${word}"`;
}

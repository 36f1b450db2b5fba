import { isUtf8 } from 'node:buffer';
import { addAbortSignal, type Readable } from 'node:stream';
import { BadArgumentsError } from '../../model/error-base.ts';
import { MAX_REQUEST_BYTES } from '../../model/limits.ts';

const MAX_LINE_BYTES = 2 * MAX_REQUEST_BYTES;

function decodeLine(latin1: string): string | undefined {
  const bytes = Buffer.from(latin1, 'latin1');
  return isUtf8(bytes) && !bytes.includes(0) ? bytes.toString() : undefined;
}

/**
 * Yields each line, or undefined for a line that is not UTF-8 text. readline is unsuitable: it silently replaces invalid
 * bytes, and buffers without limit.
 */
export async function* readLines(input: Readable, signal: AbortSignal): AsyncGenerator<string | undefined> {
  let partialLine = '';
  for await (const chunk of addAbortSignal(signal, input.setEncoding('latin1')) as AsyncIterable<string>) {
    const lines = (partialLine + chunk).split(/\r\n?(?!$)|\r?\n/);
    partialLine = lines.pop() ?? '';
    yield* lines.map(decodeLine);
    if (partialLine.length > MAX_LINE_BYTES) throw new BadArgumentsError(`A line exceeds ${MAX_LINE_BYTES} bytes.`);
  }
  if (partialLine !== '') yield decodeLine(partialLine.replace(/\r$/, ''));
}

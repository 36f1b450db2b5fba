import { createReadStream } from 'node:fs';
import { addAbortSignal, type Readable } from 'node:stream';
import { BadArgumentsError, toError } from '../model/error-base.ts';

/** Reads `file`, or stdin if `file` is `-`. Fails as soon as the input exceeds `maxBytes`. */
export async function readInput(
  file: string,
  getStdin: () => Readable,
  maxBytes: number,
  signal: AbortSignal,
): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let length = 0;
  try {
    const stream = addAbortSignal(signal, file === '-' ? getStdin() : createReadStream(file));
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      if ((length += chunk.length) > maxBytes) throw new Error(`its size exceeds ${maxBytes} bytes`);
      chunks.push(chunk);
    }
  } catch (cause) {
    signal.throwIfAborted();
    throw new BadArgumentsError(`Cannot read ${file === '-' ? 'stdin' : file}: ${toError(cause).message}`, { cause });
  }
  return Buffer.concat(chunks);
}

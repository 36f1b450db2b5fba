import type { Writable } from 'node:stream';
import { pino } from 'pino';
import type { Logger } from '../runtime/logger.ts';

const MAX_BUFFERED_BYTES = 4 * 1024 * 1024;

/**
 * Creates a JSON-lines logger that drops lines while `output` is failing or its buffer is full, so that logging neither
 * blocks the server nor exhausts its heap. pino's default stream would retry synchronously without limit.
 */
export function createServerLogger(output: Writable, level: string): Logger {
  let dropped = 0;
  const write = (line: string): void => {
    if (output.writableLength < MAX_BUFFERED_BYTES) output.write(line);
    else dropped++;
  };
  const logger = pino({ level }, { write });
  output.on('error', () => undefined);
  output.on('drain', () => {
    if (dropped > 0) logger.warn({ dropped }, 'Dropped log lines because the output was not being read');
    dropped = 0;
  });
  return logger;
}

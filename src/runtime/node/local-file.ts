import { randomUUID } from 'node:crypto';
import * as fs from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { BadArgumentsError } from '../../model/error-base.ts';
import type { TextFile } from '../text-file.ts';

async function readIfExists(path: string): Promise<string | undefined> {
  try {
    return await fs.readFile(path, 'utf8');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  }
}

async function writeAtomically(path: string, text: string): Promise<void> {
  // The name is unique, because several processes may write the same file.
  const temporaryPath = `${path}.${randomUUID()}.tmp`;
  await fs.mkdir(dirname(path), { recursive: true, mode: 0o700 });
  try {
    await fs.writeFile(temporaryPath, text, { flag: 'wx', mode: 0o600, flush: true });
    await fs.rename(temporaryPath, path);
  } catch (error) {
    await fs.rm(temporaryPath, { force: true });
    throw error;
  }
}

/** Returns a `TextFile` on the local disk, readable only by its owner (mode 0600). A write creates missing directories. */
export function localFile(path: string): TextFile {
  if (typeof path !== 'string' || path === '')
    throw new BadArgumentsError('localFile: path must be a non-empty string.');
  const absolutePath = resolve(path);
  return { read: () => readIfExists(absolutePath), write: (text) => writeAtomically(absolutePath, text) };
}

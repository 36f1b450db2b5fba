import { appendFile, chmod, readFile, stat } from 'node:fs/promises';
import { localFile } from '../../runtime/node/local-file.ts';

/** The number of history lines that the shell loads. */
export const MAX_HISTORY_LINES = 1000;

/** Whether a line may contain a password: an `addauth`, even a malformed one, or an ACL that names a user. */
export function mayContainSecret(line: string): boolean {
  return /addauth|(?:^|[\s,"'])(?:digest[\s:"']|auth:[^:])/i.test(line);
}

/** Reads the history, newest first, and sets the file's mode to 0600. Truncates a file of over twice the limit. */
export async function loadHistory(file: string): Promise<string[]> {
  await appendFile(file, '', { mode: 0o600 });
  // The path may be a device, such as /dev/null.
  if (!(await stat(file)).isFile()) return [];
  await chmod(file, 0o600);
  const lines = (await readFile(file, 'utf8')).split(/\r?\n/).filter((line) => line !== '');
  const recentLines = lines.slice(-MAX_HISTORY_LINES);
  if (lines.length > 2 * MAX_HISTORY_LINES) await localFile(file).write(`${recentLines.join('\n')}\n`);
  return recentLines.reverse();
}

/** Appends a line, so that concurrent shells do not overwrite each other's history. */
export function appendToHistory(file: string, line: string): Promise<void> {
  return appendFile(file, `${line}\n`, { mode: 0o600 });
}

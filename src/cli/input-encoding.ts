// Node replaces invalid UTF-8 in arguments and variables with U+FFFD, and cannot pass the original bytes to a child.
import { isUtf8 } from 'node:buffer';
import { readFileSync } from 'node:fs';

const REPLACEMENT_CHARACTER = '\ufffd';

/** Returns this process's invalid entries, decoded. Without /proc, every entry that contains U+FFFD counts as invalid. */
function listInvalidEntries(procFile: 'cmdline' | 'environ', decodedEntries: readonly string[]): string[] {
  try {
    const rawEntries = readFileSync(`/proc/self/${procFile}`, 'latin1').split('\0');
    return rawEntries
      .map((entry) => Buffer.from(entry, 'latin1'))
      .filter((bytes) => !isUtf8(bytes))
      .map(String);
  } catch {
    return decodedEntries.filter((entry) => entry.includes(REPLACEMENT_CHARACTER));
  }
}

/** Returns the index of the first of `args` that was not valid UTF-8, or -1. */
export function findInvalidArgumentIndex(args: readonly string[]): number {
  const invalidArguments = listInvalidEntries('cmdline', args);
  return args.findIndex((argument) => invalidArguments.includes(argument));
}

/** Returns the names of the environment variables whose name or value was not valid UTF-8. */
export function listInvalidVariables(env: NodeJS.ProcessEnv): string[] {
  const entries = Object.entries(env).map(([name, value = '']) => `${name}=${value}`);
  return listInvalidEntries('environ', entries).map((entry) => entry.replace(/=.*/s, ''));
}

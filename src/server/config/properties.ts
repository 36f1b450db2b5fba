import { readFile } from 'node:fs/promises';
import { parseLines } from 'dot-properties';
import { BadArgumentsError, toError } from '../../model/error-base.ts';
import { validateInteger } from '../../util/validate-integer.ts';

/** Reads a UTF-8 text file. `description` names the file in the error message. */
export async function readTextFile(file: string, description: string): Promise<string> {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(await readFile(file));
  } catch (cause) {
    throw new BadArgumentsError(`Cannot read ${description} ${file}: ${toError(cause).message}`, { cause });
  }
}

/** The optional prefix of a key that was copied from a JVM system property flag. */
const JVM_FLAG_PREFIX = /^(-D)?(zookeeper\.)?/;

/** Parsed Java properties, with typed getters. Tracks which keys have been read. */
export class Properties {
  /** Messages about settings that were adjusted or partly ignored. */
  readonly warnings: string[] = [];
  readonly #entries = new Map<string, { readonly originalKey: string; readonly value: string }>();
  readonly #usedKeys = new Set<string>();

  /** Parses `text` and adds its entries. The last value of a key wins. */
  load(text: string): void {
    for (const line of parseLines(text)) {
      if (!Array.isArray(line)) continue;
      const [originalKey = '', value] = [line[0], line[1]?.trim() ?? ''];
      const key = originalKey.replace(JVM_FLAG_PREFIX, '');
      const existing = this.#entries.get(key);
      if (existing && existing.originalKey !== originalKey && existing.value !== value) {
        throw new BadArgumentsError(
          `${existing.originalKey} and ${originalKey} are the same setting, but have different values. Remove one.`,
        );
      }
      this.#entries.set(key, { originalKey, value });
    }
  }

  get keys(): string[] {
    return [...this.#entries.keys()];
  }

  /** The keys that have not been read, with their original prefixes. */
  get unusedKeys(): string[] {
    return [...this.#entries].filter(([key]) => !this.#usedKeys.has(key)).map(([, { originalKey }]) => originalKey);
  }

  /** Reports `key` as unused even though it was read. */
  markUnused(key: string): void {
    this.#usedKeys.delete(key);
  }

  /** Returns a value that may contain any character, such as a password. An empty value is treated as absent. */
  getRawString(key: string): string | undefined {
    this.#usedKeys.add(key);
    const miscased = this.keys.find((other) => other !== key && other.toLowerCase() === key.toLowerCase());
    if (miscased !== undefined) throw new BadArgumentsError(`${miscased} should be ${key}: keys are case-sensitive.`);
    return this.#entries.get(key)?.value || undefined;
  }

  /** Like `getRawString`, but rejects a trailing comment or enclosing quotes. */
  getString(key: string): string | undefined {
    const value = this.getRawString(key);
    // The properties format includes both in the value, so `dataDir` would silently name the wrong directory.
    if (value !== undefined && /(^|\s)#/.test(value)) {
      throw new BadArgumentsError(`${key} has a comment after its value. Put the comment on a line of its own.`);
    }
    if (value !== undefined && /^["']/.test(value)) {
      throw new BadArgumentsError(`${key} has quotes around its value. Remove them.`);
    }
    return value;
  }

  /** Returns a host name or IP address, without the brackets of an IPv6 literal. */
  getHost(key: string): string | undefined {
    return this.getString(key)?.replace(/^\[(.*)\]$/, '$1');
  }

  getList(key: string): string[] | undefined {
    return this.getString(key)?.split(/\s*,\s*/);
  }

  /** Returns the one of `choices` that the value matches, ignoring case. */
  getEnum<Choice extends string>(key: string, choices: readonly Choice[]): Choice | undefined {
    const value = this.getString(key);
    const choice = choices.find((candidate) => candidate === value?.toLowerCase());
    if (value === undefined || choice !== undefined) return choice;
    throw new BadArgumentsError(`${key} must be ${choices.join(' or ')}, got ${JSON.stringify(value)}`);
  }

  getBoolean(key: string): boolean | undefined {
    const value = this.getEnum(key, ['true', 'false']);
    return value && value === 'true';
  }

  /** Accepts decimal, or hexadecimal with `0x`, which is common for `jute.maxbuffer`. */
  getInteger(key: string, min: number, max?: number): number | undefined {
    const value = this.getString(key);
    return value === undefined
      ? undefined
      : validateInteger(key, /^([+-]?\d+|0x[\da-f]+)$/i.test(value) ? Number(value) : value, min, max);
  }
}

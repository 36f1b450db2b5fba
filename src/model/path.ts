import { MAX_PATH_DEPTH, MAX_PATH_LENGTH } from './limits.ts';

export const ROOT_PATH = '/';

/** The znode that lists an ensemble's members. */
export const CONFIG_PATH = '/zookeeper/config';

/** The number of digits that a sequential create appends. */
const SEQUENCE_DIGITS = 10;

// eslint-disable-next-line no-control-regex -- these are the characters that ZooKeeper forbids
const FORBIDDEN_CHARACTER = /[\u0000-\u001f\u007f-\u009f\ud800-\uf8ff\ufff0-\uffff]/;
const INVALID_SEGMENT = /\/\.{0,2}(?:\/|$)/;

/** Returns the reason why `path` is not a valid znode path, or undefined if it is valid. */
export function findPathError(path: string): string | undefined {
  if (path === ROOT_PATH) return undefined;
  if (!path.startsWith('/')) return 'it must start with "/"';
  if (path.length > MAX_PATH_LENGTH) return `it is longer than ${MAX_PATH_LENGTH} characters`;
  if (INVALID_SEGMENT.test(path)) {
    return path.endsWith('/') ? 'it must not end with "/"' : 'no segment may be empty, "." or ".."';
  }
  if (FORBIDDEN_CHARACTER.test(path)) {
    return `the character at index ${path.search(FORBIDDEN_CHARACTER)} is not allowed (paths cannot contain control characters, emoji or private-use characters)`;
  }
  if (path.length > MAX_PATH_DEPTH * 2 && path.split('/').length - 1 > MAX_PATH_DEPTH) {
    return `it is more than ${MAX_PATH_DEPTH} levels deep`;
  }
  return undefined;
}

/** Returns the parent path. The root is its own parent. */
export function getParentPath(path: string): string {
  const slashIndex = path.lastIndexOf('/');
  return slashIndex <= 0 ? ROOT_PATH : path.slice(0, slashIndex);
}

/** Returns the last segment of `path`. */
export function getNodeName(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}

/** Returns the path of `parent`'s child `name`. An empty `parent` gives an invalid path, not a child of the root. */
export function joinPath(parent: string, name: string): string {
  return parent === ROOT_PATH || parent === '' ? parent + name : `${parent}/${name}`;
}

/** Returns the path of a sequential znode: `prefix` followed by the zero-padded `sequenceNumber`. */
export function createSequentialPath(prefix: string, sequenceNumber: number): string {
  return prefix + String(sequenceNumber).padStart(SEQUENCE_DIGITS, '0');
}

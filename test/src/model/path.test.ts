import { describe, expect, test } from 'vitest';
import { MAX_PATH_DEPTH, MAX_PATH_LENGTH } from '../../../src/model/limits.ts';
import { findPathError } from '../../../src/model/path.ts';

describe('paths', () => {
  test.each(['/', '/a', '/...', '/.a', '/a b', '/é', '/constructor', '/a'.repeat(MAX_PATH_DEPTH)])(
    '%.20s is valid',
    (path) => {
      expect(findPathError(path)).toBeUndefined();
    },
  );

  test.each([
    ['', 'start with'],
    ['a/b', 'start with'],
    ['/a/', 'end with'],
    ['/a//b', 'empty'],
    ['/a/./b', 'empty'],
    ['/..', 'empty'],
    ['/a\nb', 'index 2'],
    ['/😀', 'index 1'],
    ['/\ufffd', 'index 1'],
    [`/${'a'.repeat(MAX_PATH_LENGTH)}`, 'longer than'],
    ['/a'.repeat(MAX_PATH_DEPTH + 1), 'levels deep'],
  ])('invalid path %# is rejected with the reason', (path, cause) => {
    expect(findPathError(path)).toContain(cause);
  });
});

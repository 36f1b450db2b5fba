import { expect, test } from 'vitest';
import { toError } from '../../../src/model/error-base.ts';

test('toError returns the first error when later disposals also fail', () => {
  const syncError = new Error('EIO: fsync');
  const closeError = new Error('EBADF: close');
  expect(toError(new SuppressedError(closeError, new SuppressedError(closeError, syncError)))).toBe(syncError);
});

test('toError wraps a value that is not an Error', () => {
  expect(toError('text')).toEqual(new Error('text'));
});

import { expect, test } from 'vitest';
import {
  decodeVersionedJson,
  encodeVersionedJson,
  tryDecodeVersionedJson,
} from '../../../recipes/internal/versioned-json.ts';

test('format is the first key, the fields keep their order, and undefined fields are omitted', () => {
  const text = encodeVersionedJson(1, { state: 'ready', by: 'a', round: undefined });
  expect(text).toBe('{"format":1,"state":"ready","by":"a"}');
  expect(tryDecodeVersionedJson(1, Buffer.from(text))).toEqual({ format: 1, state: 'ready', by: 'a' });
});

test.each([
  ['', { status: 'invalid-json', cause: expect.any(SyntaxError) }],
  ['{"format":2}', { status: 'newer-format', format: 2 }],
  ['{"format":0}', { status: 'unknown-format' }],
  ['{"format":"1"}', { status: 'unknown-format' }],
  ['{}', { status: 'unknown-format' }],
  ['[1]', { status: 'unknown-format' }],
  ['null', { status: 'unknown-format' }],
])('%j is not decoded as format 1', (text, expected) => {
  expect(decodeVersionedJson(1, text)).toEqual(expected);
  expect(tryDecodeVersionedJson(1, text)).toBeUndefined();
});

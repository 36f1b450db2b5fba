import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeMessage } from '../../../../adapters/zab/format/messages.ts';
import {
  decodeEntries,
  decodeRecord,
  encodeEntryBatches,
  encodeRecord,
  isValidEntryBatch,
  LOG_START,
} from '../../../../adapters/zab/format/log-record.ts';
import { MalformedDataError } from '../../../../src/model/error-base.ts';

const entryLists = fc.array(fc.uint8Array().map(Buffer.from), { minLength: 1 });

test('a record round-trips its entries, the maximum epoch and the highest counters', async () => {
  const previous = { epoch: 2 ** 31 - 1, counter: 0xffff_ff00, hash: 0xffff_ffff };
  const property = fc.property(entryLists, (entries) => {
    const record = decodeRecord(encodeRecord(previous, previous.epoch, 2 ** 45, encodeEntryBatches(entries)).bytes, 0);
    expect(record).toMatchObject({ previous, timeMs: 2 ** 45, last: { counter: previous.counter + entries.length } });
    expect(decodeEntries(record)).toEqual(entries);
  });
  await fc.assert(property, { seed: 1 });
});

test('a record with any bit flipped, or truncated at any byte, fails to decode', () => {
  const { bytes } = encodeRecord(LOG_START, 1, 0, encodeEntryBatches([Buffer.from('entry')]));
  for (let bit = 0; bit < bytes.length * 8; bit++) {
    const corrupted = Buffer.from(bytes);
    corrupted[bit >> 3] ^= 1 << (bit & 7);
    expect(decodeRecord(corrupted, 0)).toBeUndefined();
    expect(decodeRecord(bytes.subarray(0, bit >> 3), 0)).toBeUndefined();
  }
});

test('entries of any allowed size are encoded as valid batches', () => {
  const sizes = [0, 2 ** 21, 0, 2 ** 20 - 4, 0, 1, 2 ** 19, 2 ** 19, 2 ** 21];
  const batches = encodeEntryBatches(sizes.map((size) => Buffer.alloc(size)));
  expect(batches.every(isValidEntryBatch)).toBe(true);
  expect(batches.flatMap(decodeEntries).map(({ length }) => length)).toEqual(sizes);
  expect(isValidEntryBatch({ count: 2, body: batches[0].body })).toBe(false);
});

test('random bytes either decode as a message or throw a MalformedDataError', async () => {
  const property = fc.property(fc.integer({ min: 0, max: 20 }), fc.uint8Array({ maxLength: 60 }), (type, body) => {
    try {
      expect(decodeMessage(Uint8Array.of(type, ...body))).toHaveProperty('type');
    } catch (error) {
      expect(error).toBeInstanceOf(MalformedDataError);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});

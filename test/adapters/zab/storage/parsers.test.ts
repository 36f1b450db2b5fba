import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { encodeRecord, encodeEntryBatches, LOG_START } from '../../../../adapters/zab/format/log-record.ts';
import { encodeEnvelope } from '../../../../adapters/zab/format/envelope.ts';
import { encodeCommitMarker, parseSegment, segmentHeaderCodec } from '../../../../adapters/zab/storage/segment.ts';
import { MalformedDataError } from '../../../../src/model/error-base.ts';
import { readEntry } from '../../../../src/replica/log-entry.ts';
import { SnapshotReader, createSnapshot } from '../../../../src/replica/snapshot.ts';
import { histories, runHistory } from '../../../src/tree/histories.ts';

const salt = Buffer.from('8 random');
const writes = fc.array(fc.array(fc.uint8Array({ maxLength: 40 }), { minLength: 1, maxLength: 3 }), { minLength: 1 });
const corruptions = fc.record({ position: fc.nat(), bytes: fc.uint8Array({ minLength: 1, maxLength: 30 }) });

/** Builds a segment with one record per write. Also returns the offset of the last write. */
function buildSegment(batches) {
  const buffers = [encodeEnvelope(segmentHeaderCodec, { serverId: 1, incarnation: 'a', salt, base: LOG_START })];
  const records = [];
  for (const entries of batches) {
    records.push(encodeRecord(records.at(-1)?.last ?? LOG_START, 1, 0, encodeEntryBatches(entries)));
    buffers.push(encodeCommitMarker(salt, LOG_START), records.at(-1).bytes);
  }
  const file = Buffer.concat(buffers);
  return {
    file,
    records: records.map(({ bytes }) => bytes),
    lastWriteOffset: file.length - buffers.at(-1).length - buffers.at(-2).length,
  };
}

function overwriteBytes(original, { position, bytes }, end = original.length) {
  const copy = Buffer.from(original);
  const offset = position % end;
  copy.set(bytes.subarray(0, end - offset), offset);
  return copy;
}

const parseRecords = (file) => parseSegment(file, 'log').records.map(({ bytes }) => bytes);

test('corruption before the last write is always reported, never truncated', async () => {
  const property = fc.property(writes, corruptions, (batches, corruption) => {
    const { file, lastWriteOffset } = buildSegment(batches);
    const corrupted = overwriteBytes(file, corruption, lastWriteOffset);
    fc.pre(!corrupted.equals(file));
    expect(() => parseRecords(corrupted)).toThrow(MalformedDataError);
  });
  await fc.assert(property, { seed: 1, numRuns: 1000 });
});

test('all earlier records are read, whatever bytes replace the last write', async () => {
  const property = fc.property(writes, fc.nat(), fc.uint8Array({ maxLength: 200 }), (batches, keptBytes, garbage) => {
    const { file, records, lastWriteOffset } = buildSegment(batches);
    const torn = Buffer.concat([
      file.subarray(0, lastWriteOffset + (keptBytes % (file.length - lastWriteOffset))),
      garbage,
    ]);
    expect(parseRecords(torn)).toEqual(torn.subarray(0, file.length).equals(file) ? records : records.slice(0, -1));
  });
  await fc.assert(property, { seed: 1, numRuns: 1000 });
});

function getParseResult(parse) {
  try {
    parse();
    return 'parsed';
  } catch (error) {
    return error instanceof MalformedDataError ? 'malformed' : error;
  }
}

test('arbitrary bytes either parse as an entry or throw MalformedDataError', async () => {
  const property = fc.property(fc.nat(7), fc.uint8Array({ max: 20, maxLength: 80 }), (tag, body) => {
    expect(getParseResult(() => readEntry(Uint8Array.of(1, tag, ...body)))).toBeOneOf(['parsed', 'malformed']);
  });
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});

test('a tree snapshot with overwritten bytes either parses or throws MalformedDataError', async () => {
  const snapshots = (await fc.sample(histories, { seed: 1, numRuns: 10 })).map((history) => {
    const { zxid, chunks } = createSnapshot([...runHistory(history)].at(-1).after);
    return { zxid, bytes: Buffer.concat([...chunks]) };
  });
  const property = fc.property(fc.constantFrom(...snapshots), corruptions, ({ zxid, bytes }, corruption) => {
    const reader = new SnapshotReader();
    expect(getParseResult(() => (reader.write(overwriteBytes(bytes, corruption)), reader.finish(zxid)))).toBeOneOf([
      'parsed',
      'malformed',
    ]);
  });
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});

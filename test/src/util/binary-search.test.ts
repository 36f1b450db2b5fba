import { expect, test } from 'vitest';
import { findPartitionPoint } from '../../../src/util/binary-search.ts';
import { Fifo } from '../../../src/util/fifo.ts';

test.each([0, 1, 2, 7, 20])('finds every partition point in an array and a Fifo of %i items', (length) => {
  const array = [...Array(length).keys()];
  const fifo = new Fifo();
  for (const item of [-1, ...array]) fifo.push(item);
  fifo.shift();
  for (const items of [array, fifo]) {
    for (let index = 0; index <= length; index++) expect(findPartitionPoint(items, (item) => item < index)).toBe(index);
  }
});

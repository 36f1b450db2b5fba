import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { connect } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { expect, test } from 'vitest';
import { findLostWrites, findOverlappingHolds } from '../../docs/examples/tour/audit.ts';

test('the tour passes its audit and exits', async () => {
  const { stdout } = await promisify(execFile)(process.execPath, ['docs/examples/tour/main.ts']);
  expect(stdout).toContain('with SIGKILL');
  expect(stdout).toMatch(/No hold overlapped and no acknowledged write was lost\.\n$/);
});

test("the tour's audit detects an overlap, a non-increasing fencing token, and a lost or changed write", async () => {
  const createInterval = (startMs, endMs, token) => ({ startMs, endMs, token });
  expect(findOverlappingHolds([createInterval(5, 9, 2n), createInterval(0, 5, 1n)])).toEqual([]);
  expect(
    findOverlappingHolds([createInterval(0, 6, 1n), createInterval(5, 9, 2n), createInterval(9, 10, 2n)]),
  ).toHaveLength(2);

  await using client = await connect(memory());
  await client.create('/a', 'x');
  const writes = [
    { path: '/a', row: 'x' },
    { path: '/a', row: 'y' },
    { path: '/b', row: 'x' },
  ];
  expect(await findLostWrites(client, writes)).toEqual(writes.slice(1));
});

import { zab } from 'quorate/adapters/zab';
import { expect, test } from 'vitest';
import { resolveRuntime } from '../../../src/runtime/runtime.ts';
import { createEnsembleOptions, ListSink, openServer, createTempDirectory } from './support.ts';

const members = { 1: '127.0.0.1:1', 2: '127.0.0.1:2' };

test.each([
  [{ dataDir: undefined }, 'dataDir must be a string'],
  [{ logDir: '' }, 'logDir must be a string'],
  [{ datadir: 'x' }, 'no option "datadir"'],
  [{ members }, 'id must be an integer'],
  [{ id: '1', members }, 'id must be an integer'],
  [{ id: 3, members }, 'id must be one of the keys of members, got 3'],
  [{ id: 1, members: ['a:1', 'b:1'] }, 'Members must be an object'],
  [{ id: 1, members: { ...members, two: 'a:1' } }, 'The id of each member must be an integer'],
  [{ id: 1, members: { ...members, 2: members[1] } }, 'Two members have the address 127.0.0.1:1'],
  [{ id: 1, members: { ...members, 2: '127.0.0.1' } }, '"127.0.0.1" is not an address'],
  [{ id: 1, members: { ...members, 2: { address: 'a:1', role: 'witness' } } }, 'member 2: role must be'],
  [{ id: 1, members: { 1: { address: 'a:1', role: 'observer' } } }, 'must include a voter'],
  [{ transport: { secret: 'x' } }, 'transport must have the methods listen, dial'],
  [{ disk: '/dev/sdb' }, 'disk must have the methods'],
  [{ silenceTimeoutMs: 0 }, 'silenceTimeoutMs must be'],
  [{ syncTimeoutMs: NaN }, 'syncTimeoutMs must be'],
  [{ retainSnapshots: 0 }, 'retainSnapshots must be'],
  [{ snapshotAfterBytes: 1.5 }, 'snapshotAfterBytes must be'],
])('%j is rejected', async (options, message) => {
  await expect(
    zab({ dataDir: createTempDirectory(), ...options }).open(new ListSink(), resolveRuntime()),
  ).rejects.toMatchObject({
    code: 'BAD_ARGUMENTS',
    message: expect.stringContaining(message),
  });
});

test('the error names the port or data directory in use, and the other is released', async () => {
  const [first, second] = await createEnsembleOptions(2);
  const dataDir = createTempDirectory();
  await openServer(first);
  await expect(openServer({ ...first, dataDir })).rejects.toThrow(`${first.members[1]}: the port is already in use`);
  await expect(openServer({ ...second, dataDir: first.dataDir })).rejects.toThrow('is in use');
  await (await openServer({ ...second, dataDir })).write('x');
});

test('an entry above the size limit is rejected, and later appends succeed', async () => {
  const server = await openServer({ dataDir: createTempDirectory() });
  await server.waitUntilServing();
  expect(() => server.log.append([Buffer.from('a'), Buffer.alloc(2 * 1024 * 1024 + 1)])).toThrow('exceeds the limit');
  await server.write('b');
  expect(server.sink.entries).toEqual(['b']);
});

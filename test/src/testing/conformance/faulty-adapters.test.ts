import { memory } from 'quorate/adapters/memory';
import { adapterConformance, VirtualClock } from 'quorate/testing';
import { expect, test } from 'vitest';

/** Wraps a correct adapter, and overrides some methods of each replica's sink or log. */
const overrideMethods =
  ({ sink: getSinkOverrides = () => ({}), log: getLogOverrides = () => ({}) }) =>
  (correctAdapter, id) => ({
    async open(sink, runtime) {
      const log = await correctAdapter.open({ ...sink, ...getSinkOverrides(sink, id, runtime) }, runtime);
      return { ...log, ...getLogOverrides(log, sink, runtime) };
    },
  });

const withLog = (log) => overrideMethods({ log });
const withSink = (sink) => overrideMethods({ sink });
const mapAppends = (transform) => withLog((log) => ({ append: (entries) => log.append(transform(entries)) }));
const mapBatches = (transform) =>
  withSink((sink, ...rest) => ({ onBatch: (batch) => sink.onBatch({ ...batch, ...transform(batch, ...rest) }) }));
const mapStatuses = (transform) => withSink((sink) => ({ onStatus: (status) => sink.onStatus(transform(status)) }));
const mapSnapshotChunks = (transform) =>
  withSink((sink) => ({
    onSnapshot(zxid) {
      const chunks = [];
      const finish = () => {
        const loader = sink.onSnapshot(zxid);
        for (const chunk of transform(chunks)) loader.write(chunk);
        loader.finish();
      };
      return { write: (chunk) => chunks.push(chunk), finish };
    },
  }));

const reorderingAdapter = withLog((log, _, { clock }) => ({
  append: (entries) => clock.after(10 - entries.length, () => log.append(entries)),
}));

const duplicateDeliveryAdapter = withSink((sink) => ({ onBatch: (batch) => [batch, batch].forEach(sink.onBatch) }));

const batchDroppingAdapter = withSink((sink, id) => ({
  onBatch: (batch) => (id === 2 && batch.entries.length === 5) || sink.onBatch(batch),
}));

const deduplicatingAdapter = withLog((log) => {
  const seen = new Set();
  return { append: (items) => log.append(items.filter((entry) => seen.size < seen.add(`${entry}`).size)) };
});

const reentrantAdapter = withLog((log, sink) => ({
  append(entries) {
    sink.onStatus('leading');
    log.append(entries);
  },
}));

const timerLeakingAdapter = withLog((_, __, { clock }) => void clock.after(60_000, () => {}));
const snapshotSkippingAdapter = withSink(() => ({ onSnapshot: () => ({ write() {}, finish() {} }) }));
const createThrower = (message) => () => {
  throw new Error(message);
};

test.each([
  ['reorders within an append', mapAppends((entries) => entries.toReversed()), 'in order', 'out of order'],
  ['reorders appends', reorderingAdapter, 'in order', 'out of order'],
  [
    'reorders for one replica',
    mapBatches((batch, id) => id === 2 && { entries: batch.entries.toReversed() }),
    'in order',
    'where another replica received',
  ],
  ['commits twice', mapAppends((entries) => [...entries, entries.at(-1)]), 'in order', 'committed twice'],
  ['delivers twice', duplicateDeliveryAdapter, 'in order', 'a second time'],
  ['leaves a gap', mapAppends((entries) => entries.filter((_, index) => index !== 1)), 'in order', 'after a gap'],
  ['silently drops an append', mapAppends(() => []), 'in order', 'to commit, or its replica to be unavailable'],
  ['lets one replica miss a batch', batchDroppingAdapter, 'in order', 'but missed'],
  ['merges entries', mapAppends((entries) => [Buffer.concat(entries)]), 'in order', 'no replica appended'],
  [
    'treats bytes as text',
    mapAppends((items) => items.map((entry) => Buffer.from(`${Buffer.from(entry)}`))),
    'in order',
    'no replica appended',
  ],
  [
    'ignores byteOffset',
    mapAppends((items) => items.map((entry) => Buffer.from(entry.buffer))),
    'in order',
    'no replica appended',
  ],
  [
    'truncates large entries',
    mapAppends((items) => items.map((entry) => entry.subarray(0, 2 ** 20))),
    '2 MiB',
    'no replica appended',
  ],
  ['deduplicates equal entries', deduplicatingAdapter, 'equal entries', 'to commit'],
  [
    'uses the local time of each replica',
    mapBatches((_, __, { clock }) => ({ timeMs: clock.wallMs() })),
    'in order',
    'another replica with timeMs',
  ],
  [
    'reports timeMs in seconds',
    mapBatches((batch) => ({ timeMs: Math.floor(batch.timeMs / 1000) })),
    'in order',
    'integer milliseconds',
  ],
  [
    'has no epoch',
    mapBatches((batch) => ({ firstZxid: batch.firstZxid - 2n ** 32n })),
    'in order',
    'whose epoch is not',
  ],
  [
    'passes a zxid as a number',
    mapBatches((batch) => ({ firstZxid: Number(batch.firstZxid) })),
    'in order',
    'not a bigint',
  ],
  ['calls the sink from inside append', reentrantAdapter, 'in order', 'from inside append'],
  ['throws from append', mapAppends(createThrower('full')), 'in order', 'which threw: full'],
  ['never leads', mapStatuses(() => 'following'), 'becomes leader', 'to be leading'],
  ['reports a spurious reset', mapStatuses(() => 'reset'), 'in order', 'no history was lost'],
  ['accepts entries after close', withLog(() => ({ close: async () => {} })), 'close stops', 'had to be dropped'],
  ['delivers after close', withLog(() => ({ close: async () => {} })), 'becomes leader', 'after close'],
  [
    'hangs in close',
    withLog((log) => ({ close: () => log.close().then(() => new Promise(() => {})) })),
    'close stops',
    'to close',
  ],
  ['leaks a timer', timerLeakingAdapter, 'equal entries', 'pending timers'],
  ['serves before it has caught up', snapshotSkippingAdapter, 'joining replica', 'that had committed earlier'],
  [
    'merges chunks',
    mapSnapshotChunks((chunks) => [Buffer.concat(chunks)]),
    'joins after',
    'was modified, reordered, split or merged',
  ],
  ['loses the last chunk', mapSnapshotChunks((chunks) => chunks.slice(0, -1)), 'joins after', 'snapshot truncated'],
  [
    'truncates large chunks',
    mapSnapshotChunks((chunks) => chunks.map((chunk) => chunk.subarray(0, 2 ** 20))),
    '4 MiB',
    'was modified, reordered, split or merged',
  ],
])('an adapter that %s fails', async (_, adapter, checkName, expectedMessage) => {
  await expect(runCheck(checkName, { adapter })).rejects.toThrow(expectedMessage);
});

test('an adapter that gives each replica a separate log fails', async () => {
  await expect(runCheck('in order', { adapter: () => memory() })).rejects.toThrow('where another replica received');
});

test.each([
  ['disconnect', 'disconnected replica becomes', 'to be unavailable'],
  ['loseHistory', 'lost history', 'a snapshot of a lost history|to report reset|is not greater than'],
  ['breakDown', 'calls onFailure', 'to call onFailure'],
])('an adapter that does not report the fault %s fails', async (fault, checkName, expectedMessage) => {
  await expect(runCheck(checkName, { [fault]: () => () => {} })).rejects.toThrow(new RegExp(expectedMessage));
});

test('an adapter that resends an append after a lost reply fails', async () => {
  let isReplyLost = false;
  const adapter = mapAppends((entries) => (isReplyLost ? [...entries, ...entries] : entries));
  const loseReply = () => (isReplyLost = true);
  await expect(runCheck('reply is lost', { adapter, loseReply })).rejects.toThrow('committed twice');
});

test('an adapter that relies on every notification fails', async () => {
  let unnotifiedId;
  const adapter = withSink((sink, id) => ({ onBatch: (batch) => id === unnotifiedId || sink.onBatch(batch) }));
  const loseNotification = (_, id) => (unnotifiedId = id);
  await expect(runCheck('notification', { adapter, loseNotification })).rejects.toThrow('to receive all');
});

test('an unusable adapter that opens fails', async () => {
  await expect(runCheck('unusable adapter', { unusable: () => memory() })).rejects.toThrow('open resolved');
});

test('the wrappers above pass when they change nothing', async () => {
  for (const adapter of [
    mapAppends((items) => items),
    mapBatches(() => ({})),
    mapStatuses((status) => status),
    mapSnapshotChunks((items) => items),
  ]) {
    await expect(runCheck('joining replica', { adapter })).resolves.toBeUndefined();
  }
});

test('a missing or misspelt option is rejected', () => {
  expect(() => adapterConformance({ start: memory })).toThrow('adapter must be a function');
  expect(() => adapterConformance({ start: memory, adapter: memory, disconect() {} })).toThrow('disconect');
});

function runCheck(checkName, options) {
  const clock = new VirtualClock();
  const defaults = { start: memory, adapter: (adapter) => adapter, runtime: { clock }, timeoutMs: 100 };
  const checks = adapterConformance({ ...defaults, ...options });
  return clock.until(checks.find(({ name }) => name.includes(checkName)).run());
}

import { VirtualClock } from 'quorate/testing';
import { expect, test, vi } from 'vitest';
import { OPEN_ACL } from '../../../src/model/acl.ts';
import { WatchTable } from '../../../src/replica/watch-table.ts';

const WATCH_COUNT = 10_000;
const getPath = (index) => `/${String(index).padStart(5, '0')}`;
const createWatcher = (sessionId) => ({ sessionId, identities: [], notify: vi.fn() });

/** Creates a table, fills one watcher's whole quota, and removes that watcher. */
function createTableWithRemovedWatcher() {
  const clock = new VirtualClock();
  const table = new WatchTable(2 * WATCH_COUNT * (300 + 2 * getPath(0).length), clock);
  const addWatches = (watcher) =>
    Array.from({ length: WATCH_COUNT }, (_, index) => table.add(watcher, 'data', getPath(index)));
  const removedWatcher = createWatcher(1);
  addWatches(removedWatcher);
  const countCleanups = (task) => {
    const deleteSpy = vi.spyOn(Map.prototype, 'delete');
    task();
    const cleanupCount = deleteSpy.mock.calls.filter(([key]) => typeof key === 'string').length;
    deleteSpy.mockRestore();
    return cleanupCount;
  };
  return {
    clock,
    table,
    removedWatcher,
    addWatches,
    countCleanups,
    immediateCleanupCount: countCleanups(() => table.removeAll(removedWatcher)),
  };
}

test('a removed watcher is deactivated immediately, and cleaned up over several event loop iterations', () => {
  const { clock, table, removedWatcher, countCleanups, immediateCleanupCount } = createTableWithRemovedWatcher();
  const activeWatcher = createWatcher(2);
  table.add(activeWatcher, 'data', getPath(WATCH_COUNT - 1));
  expect([table.size, table.getSummary()]).toEqual([1, { sessions: 1, paths: 1 }]);
  expect([...table.iterateByPath()]).toEqual([[getPath(WATCH_COUNT - 1), new Set([2])]]);
  table.trigger({ type: 'deleted', path: getPath(WATCH_COUNT - 1), acl: OPEN_ACL });
  expect([removedWatcher, activeWatcher].map(({ notify }) => notify.mock.calls.length)).toEqual([0, 1]);
  const cleanupsPerIteration = Array.from({ length: 4 }, () => countCleanups(() => clock.step()));
  expect([immediateCleanupCount, ...cleanupsPerIteration]).toEqual([0, 4000, 4000, 1999, 0]);
});

test('the quota of a removed watcher is reusable immediately, and each new watch cleans up an old one', () => {
  const { addWatches, countCleanups } = createTableWithRemovedWatcher();
  expect(countCleanups(() => expect(addWatches(createWatcher(2))).not.toContain(false))).toBe(WATCH_COUNT);
});

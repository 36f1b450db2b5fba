import { expect, test } from 'vitest';
import { MemoryBudget } from '../../../src/server/memory-budget.ts';
import { VirtualClock } from '../../../src/testing/virtual-clock.ts';

const MIB = 1024 * 1024;
const NO_USAGE = { replyBytes: 0, backlogBytes: 0, retainsZnodes: false };

/** Creates a budget of 8 MiB, for a tree of 2 MiB. `admitted` and `closed` list connection names in order. */
function createBudgetFixture() {
  const clock = new VirtualClock();
  const budget = new MemoryBudget(clock, () => 2 * MIB, 8 * MIB);
  const [admitted, closed] = [[], []];
  const addConnection = (name, usage = {}, node = undefined) => {
    const connection = {
      unsent: { ...NO_USAGE, ...usage, retainsZnodes: node !== undefined },
      isWaitingForClient: true,
      resumeReading() {
        if (!budget.executionPool.tryAdmit(connection)) return;
        admitted.push(name);
        budget.addRequest(4 * MIB);
      },
      abort() {
        closed.push(name);
        if (node) budget.addZnodeReference(node, -1);
        connection.unsent = NO_USAGE;
        budget.updateUnsent(connection);
      },
    };
    if (node) budget.addZnodeReference(node, 1);
    budget.updateUnsent(connection);
    return connection;
  };
  return { clock, budget, addConnection, admitted, closed };
}

test('large requests are admitted in FIFO order as earlier ones complete, however long they wait', async () => {
  const { clock, budget, addConnection, admitted, closed } = createBudgetFixture();
  for (const name of ['first', 'second', 'third']) addConnection(name).resumeReading();
  await clock.advance(60_000);
  expect(admitted).toEqual(['first']);
  budget.removeRequests(4 * MIB, 4 * MIB);
  addConnection('fourth').resumeReading();
  await clock.advance(1);
  expect([admitted, closed]).toEqual([['first', 'second'], []]);
});

test('a client that makes no progress is closed only once another waits for its memory', async () => {
  const { clock, budget, addConnection, admitted, closed } = createBudgetFixture();
  const slowReader = addConnection('slow', { replyBytes: 2 * MIB });
  addConnection('waiting for the server', { replyBytes: MIB }).isWaitingForClient = false;
  addConnection('stalled', { replyBytes: MIB });
  for (let second = 0; second < 10; second++) {
    budget.executionPool.recordProgress(slowReader);
    await clock.advance(1000);
  }
  expect(closed).toEqual([]);
  addConnection('writer').resumeReading();
  await clock.advance(1);
  expect([admitted, closed]).toEqual([['writer'], ['stalled']]);
});

test('events beyond the budget close the connection that has gone longest without reading', () => {
  const { budget, addConnection, closed } = createBudgetFixture();
  const [first] = ['first', 'second'].map((name) => addConnection(name, { backlogBytes: 3 * MIB }));
  budget.executionPool.recordProgress(first);
  addConnection('third', { backlogBytes: 3 * MIB });
  expect(closed).toEqual(['second']);
});

test('replies that share a znode count it once, and retained old versions are bounded', () => {
  const { addConnection, closed } = createBudgetFixture();
  const data = 'x'.repeat(MIB);
  for (let version = 0; version < 9; version++) addConnection(`version ${version}`, {}, { data });
  const currentNode = { data };
  for (let index = 0; index < 600; index++) addConnection('current', {}, currentNode);
  expect(closed).toEqual([]);
  addConnection('next', {}, { data });
  expect(closed).toEqual(['version 0']);
});

test('a single reply may exceed the budget', () => {
  const { addConnection, closed } = createBudgetFixture();
  addConnection('listing', { replyBytes: 50 * MIB });
  addConnection('small', { replyBytes: 1000 });
  expect(closed).toEqual([]);
});

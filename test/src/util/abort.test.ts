import { getEventListeners } from 'node:events';
import { expect, test } from 'vitest';
import { addAbortCallback, raceWithSignal, withCombinedSignal } from '../../../src/util/abort.ts';
import { LazyAbortSource } from '../../../src/util/lazy-abort-source.ts';

const countListeners = (signal) => getEventListeners(signal, 'abort').length;

test('abort callbacks share one listener, which is removed with the last of them', () => {
  const controller = new AbortController();
  const called = [];
  const removers = [0, 1, 2].map((index) => addAbortCallback(controller.signal, () => called.push(index)));
  expect(countListeners(controller.signal)).toBe(1);
  removers[1]();
  controller.abort();
  for (const remove of removers) remove();
  expect([called, countListeners(controller.signal)]).toEqual([[0, 2], 0]);
});

test('raceWithSignal rejects for a signal that has already aborted', async () => {
  await expect(raceWithSignal(Promise.resolve(), AbortSignal.abort('reason'))).rejects.toBe('reason');
});

test('a combined signal aborts with the first reason, and detaches from its sources', async () => {
  const [first, second] = [new AbortController(), new AbortController()];
  const reason = await withCombinedSignal([first.signal, undefined, second.signal], async (signal) => {
    await Promise.resolve();
    second.abort('second');
    return signal.reason;
  });
  expect([reason, countListeners(first.signal), countListeners(second.signal)]).toEqual(['second', 0, 0]);
  expect(await withCombinedSignal([second.signal], async (signal) => signal.reason)).toBe('second');
});

class Handle extends LazyAbortSource {
  hasEnded = false;
  reasonCount = 0;

  end() {
    this.hasEnded = true;
    this.abortSignal();
  }

  shouldAbort() {
    return this.hasEnded;
  }

  createAbortReason() {
    return ++this.reasonCount;
  }
}

test('a lazy signal aborts once, whether it is first read before or after the end', () => {
  const [early, late] = [new Handle(), new Handle()];
  const { signal } = early;
  expect(signal.aborted).toBe(false);
  early.end();
  late.end();
  expect([signal.reason, late.reasonCount]).toEqual([1, 0]);
  expect([late.signal.reason, early.signal === signal, early.reasonCount]).toEqual([1, true, 1]);
});

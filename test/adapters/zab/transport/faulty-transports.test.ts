import { inProcess } from 'quorate/adapters/zab';
import { transportConformance, VirtualClock } from 'quorate/testing';
import { expect, test } from 'vitest';
import { NEVER_ABORTED } from './support.ts';

/** Returns a factory of `inProcess` transports with some methods replaced. */
const withMethods = (change) => () => {
  const base = inProcess();
  return { ...base, ...change(base) };
};

/** Like `withMethods`, for the members of each link. */
const withLinks = (change) =>
  withMethods((base) => {
    const wrap = (link) => ({
      attach: (handler) => link.attach(handler),
      send: (frames) => link.send(frames),
      close: () => link.close(),
      ...change(link),
    });
    const wrapWithQueuedBytes = (link) =>
      Object.setPrototypeOf(wrap(link), {
        get queuedBytes() {
          return link.queuedBytes;
        },
      });
    return {
      listen: (address, accept, runtime) => base.listen(address, (link) => accept(wrapWithQueuedBytes(link)), runtime),
      dial: async (...args) => wrapWithQueuedBytes(await base.dial(...args)),
    };
  });

const withSend = (alter) => withLinks((link) => ({ send: (frames) => link.send(alter(frames)) }));
const withHandler = (change) =>
  withLinks((link) => ({ attach: (handler) => link.attach({ ...handler, ...change(handler) }) }));

const bufferReusingTransport = withHandler((handler) => {
  const scratch = Buffer.alloc(100_000);
  return { onFrames: (frames) => frames.forEach((f) => handler.onFrames([scratch.subarray(0, f.copy(scratch))])) };
});

const synchronousCloseTransport = withLinks((link) => {
  let handler;
  return {
    attach: (given) => link.attach({ ...(handler = given), onClose() {} }),
    close: () => handler.onClose(),
  };
});

const frameDelayingTransport = withLinks((link) => {
  const buffered = [];
  return { send: (frames) => buffered.push(...frames) > 1 && link.send(buffered.splice(0)) };
});

const lateAbortTransport = withMethods((base) => ({
  async dial(address, signal, runtime) {
    const link = await base.dial(address, signal, runtime);
    signal.addEventListener('abort', () => link.close());
    return link;
  },
}));

const withListen = (change) => withMethods((base) => ({ listen: (...args) => change(base.listen(...args)) }));

test.each([
  ['reorders', withSend((frames) => frames.toReversed()), 'in order', 'differs from sent frame 1'],
  ['drops', withSend((frames) => frames.slice(0, 20)), 'in order', 'differs from sent'],
  ['repeats', withSend((frames) => [...frames, frames.at(-1)]), 'in order', 'differs from sent'],
  ['merges', withSend((frames) => [Buffer.concat(frames)]), 'in order', 'differs from sent'],
  [
    'treats bytes as text',
    withSend((all) => all.map((f) => Buffer.from(`${Buffer.from(f)}`))),
    'in order',
    'differs from sent',
  ],
  ['ignores byteOffset', withSend((all) => all.map((f) => Buffer.from(f.buffer))), 'in order', 'differs from sent'],
  ['truncates large frames', withSend((all) => all.map((f) => f.subarray(0, 2 ** 22))), '5 MiB', 'differs from sent'],
  ['mutates its input', withSend((all) => all.map((f) => f.reverse())), 'in order', 'send was modified'],
  ['reuses memory', bufferReusingTransport, 'in order', 'memory of a frame was reused'],
  ['waits for more', frameDelayingTransport, 'single frame', 'for all 1 frames to arrive'],
  ['never reports a close', withHandler(() => ({ onClose() {} })), 'close is reported', 'for onClose'],
  [
    'reports a close twice',
    withHandler((h) => ({ onClose: () => h.onClose(h.onClose()) })),
    'close is',
    'after onClose',
  ],
  ['reports from inside close', synchronousCloseTransport, 'close is reported', 'from inside a method'],
  ['has no queuedBytes', withLinks(() => ({ queuedBytes: undefined })), 'queuedBytes', 'is undefined after'],
  ['always reports an empty queue', withLinks(() => ({ queuedBytes: 0 })), 'queuedBytes', 'is 0 after 64 MiB'],
  ['never reports an empty queue', withLinks(() => ({ queuedBytes: 2 ** 30 })), 'queuedBytes', 'to return to 0'],
  [
    'ignores the signal',
    withMethods((s) => ({ dial: (a, _, r) => s.dial(a, NEVER_ABORTED, r) })),
    'aborted dial',
    'already',
  ],
  ['closes a link on a late abort', lateAbortTransport, 'aborting after', 'closed unexpectedly'],
  ['hides an address in use', withListen((l) => l.catch(() => ({ close() {} }))), 'in use', 'second listen'],
  ['keeps listening', withListen(async () => ({ close: async () => {} })), 'frees its address', 'for onClose'],
  ['hangs on closing', withListen(async () => ({ close: () => new Promise(() => {}) })), 'frees', 'to close'],
  [
    'checks reachability',
    withMethods(() => ({ check: () => Promise.reject(Error('down')) })),
    'without a listener',
    'down',
  ],
])('a transport that %s fails', async (_, transport, checkName, expectedMessage) => {
  await expect(runCheck(checkName, { transport })).rejects.toThrow(expectedMessage);
});

test('a transport that accepts any peer fails, in both directions', async () => {
  const open = inProcess();
  const options = { transport: () => open, stranger: () => open };
  await expect(runCheck('dialler with the wrong', options)).rejects.toThrow(
    'from the untrusted transport was accepted',
  );
  await expect(runCheck('listener with the wrong', options)).rejects.toThrow('returned a link to the untrusted');
});

test('the wrappers above pass when they change nothing', async () => {
  for (const checkName of ['in order', 'queuedBytes', 'close is reported']) {
    await expect(runCheck(checkName, { transport: withHandler(() => ({})) })).resolves.toBeUndefined();
  }
});

function runCheck(checkName, options) {
  const clock = new VirtualClock();
  let addressCount = 0;
  const checks = transportConformance({
    address: () => `${addressCount++}`,
    runtime: { clock },
    timeoutMs: 100,
    ...options,
  });
  return clock.until(checks.find(({ name }) => name.includes(checkName)).run());
}

import { inProcess, tcp } from 'quorate/adapters/zab';
import { transportConformance, VirtualClock } from 'quorate/testing';
import { describe, expect, test } from 'vitest';
import { webSocketTransport } from '../../../../docs/examples/websocket-transport.ts';
import { createCertificateAuthority, allocateLoopbackAddress, SECRET } from './support.ts';

const tls = await (await createCertificateAuthority('trusted')).issue();
// The foreign peer also trusts our CA, so that our side has to reject the connection.
const foreign = await (await createCertificateAuthority('foreign')).issue();
foreign.ca += `\n${tls.ca}`;

let addressCount = 0;
const createAddress = () => `server ${addressCount++}`;

describe.each([
  ['plaintext tcp', { transport: () => tcp() }],
  ['tcp with a secret', { transport: () => tcp({ secret: SECRET }), stranger: () => tcp({ secret: `${SECRET}!` }) }],
  ['tcp with mutual TLS', { transport: () => tcp({ tls }), stranger: () => tcp({ tls: foreign }) }],
  ['inProcess', { transport: inProcess, stranger: inProcess, address: createAddress }],
  [
    'the WebSocket example',
    {
      transport: () => webSocketTransport(tls),
      stranger: () => webSocketTransport(foreign),
      address: async () => `wss://${await allocateLoopbackAddress()}`,
    },
  ],
])('%s', (_, options) => {
  for (const { name, run } of transportConformance({
    address: allocateLoopbackAddress,
    timeoutMs: 40_000,
    ...options,
  })) {
    test(name, () => expect(run()).resolves.toBeUndefined());
  }
});

test('inProcess passes in virtual time, and leaks no timer', async () => {
  const clock = new VirtualClock();
  for (const { run } of transportConformance({ transport: inProcess, address: createAddress, runtime: { clock } })) {
    await clock.until(run());
  }
  await clock.advance();
  expect(clock.pendingTimers).toBe(0);
});

test('a misspelt option is rejected, because it would silently skip checks', () => {
  const options = { transport: inProcess, address: () => 'a' };
  expect(() => transportConformance({ ...options, strangers: inProcess })).toThrow('no option "strangers"');
  expect(() => transportConformance({ transport: inProcess })).toThrow('address must be a function');
});

import { MAX_PEER_FRAME_BYTES, type Transport } from '../../replication/transport.ts';
import { createTestBytes } from './harness.ts';
import type { LinkProbe } from './link-probe.ts';
import type { TransportHarness } from './transport-harness.ts';

const MIB = 1024 * 1024;
// Far more than an operating system buffers for one connection.
const MAX_SENT_MIB = 64;

type TransportCheck = (harness: TransportHarness) => Promise<void>;
type AuthenticationCheck = (harness: TransportHarness, untrustedTransport: Transport) => Promise<void>;

/** Returns distinct frames with the given lengths. */
function createFrames(label: string, lengths: readonly number[]): Uint8Array[] {
  return lengths.map((length, index) => createTestBytes(`${label} ${index}`, length));
}

function createMixedFrames(label: string, count: number): Uint8Array[] {
  const lengths = Array.from({ length: count }, (_, index) => (index % 50 === 7 ? 70_000 : 1 + ((index * 37) % 300)));
  return createFrames(label, lengths);
}

/** Checks that a link, which must be unused so far, delivers in both directions. */
async function verifyBothDirections(client: LinkProbe, server: LinkProbe): Promise<void> {
  const [requests, responses] = [createMixedFrames('request', 3), createMixedFrames('response', 3)];
  client.send(requests);
  server.send(responses);
  await server.waitForFrames(requests);
  await client.waitForFrames(responses);
}

/** Returns a check that runs `check` on two links: first with the dialling end as `local`, then with the accepted end. */
function repeatFromEachEnd(
  check: (local: LinkProbe, remote: LinkProbe, harness: TransportHarness) => Promise<void>,
): TransportCheck {
  return async (harness) => {
    const [client, server, listener] = await harness.connect();
    await check(client, server, harness);
    const [secondClient, secondServer] = await harness.connect(listener);
    await check(secondServer, secondClient, harness);
  };
}

export const TRANSPORT_CHECKS: Readonly<Record<string, TransportCheck>> = {
  'frames arrive intact, in order and once each': repeatFromEachEnd(async (local, remote, harness) => {
    const sent = createMixedFrames('stream', 600);
    for (let start = 0, count = 1; start < sent.length; start += count++) {
      local.send(sent.slice(start, start + count));
      if (count % 8 === 0) await harness.sleep(1);
    }
    await remote.waitForFrames(sent);
    await harness.sleep();
    remote.assertReceivedPrefix(sent);
    local.assertReceivedPrefix([]);
  }),

  'frames of 1 byte to 5 MiB are delivered': repeatFromEachEnd(async (local, remote) => {
    const sent = createFrames('sizes', [1, MAX_PEER_FRAME_BYTES, 1, 65_535, 65_536, 2]);
    local.send(sent);
    await remote.waitForFrames(sent);
  }),

  'a single frame is sent immediately, even from inside a handler': repeatFromEachEnd(async (local, remote) => {
    const sent = createMixedFrames('echo', 10);
    remote.onFrames = (arrived) => remote.send(arrived);
    for (const [index, frame] of sent.entries()) {
      local.send([frame]);
      await local.waitForFrames(sent.slice(0, index + 1));
    }
  }),

  'frames sent immediately after dial or accept are not lost': async (harness) => {
    const [serverFrames, clientFrames] = [createMixedFrames('server', 3), createMixedFrames('client', 3)];
    const listener = await harness.listen(undefined, (server) => server.send(serverFrames));
    const pendingDial = harness.dial(listener.address).then((client) => {
      client.send(clientFrames);
      return client;
    });
    await (await harness.withTimeout('dial', pendingDial)).waitForFrames(serverFrames);
    await listener.acceptedLinks[0]?.waitForFrames(clientFrames);
  },

  'links and addresses are independent': async (harness) => {
    const [first, second] = [await harness.listen(), await harness.listen()];
    const [closedLink] = await harness.connect(first);
    const pairs = [await harness.connect(first), await harness.connect(second), await harness.connect(first)];
    closedLink.close();
    await closedLink.waitForClose();
    const shared = createMixedFrames('shared', 20);
    const createLinkFrames = (index: number): Uint8Array[] => [...createMixedFrames(`link ${index}`, 20), ...shared];
    for (const [index, [client]] of pairs.entries()) client.send(createLinkFrames(index));
    for (const [index, [, server]] of pairs.entries()) await server.waitForFrames(createLinkFrames(index));
  },

  'queuedBytes grows under back-pressure, and returns to 0': repeatFromEachEnd(async (local, remote, harness) => {
    const [frame] = createFrames('large', [MIB]) as [Uint8Array];
    const sent: Uint8Array[] = [];
    while (!(local.queuedBytes >= 2 * MIB)) {
      if (sent.push(frame) > MAX_SENT_MIB) {
        throw new Error(
          `queuedBytes is ${local.queuedBytes} after ${MAX_SENT_MIB} MiB were sent in one event loop iteration`,
        );
      }
      local.send([frame]);
    }
    await remote.waitForFrames(sent);
    await harness.waitUntil('queuedBytes to return to 0', () => local.queuedBytes === 0);
  }),

  'a close is reported once at both ends, after which methods do nothing': repeatFromEachEnd(async (local, remote) => {
    local.close();
    local.send(createMixedFrames('late', 2));
    for (const probe of [local, remote]) {
      await probe.waitForClose();
      probe.send(createMixedFrames('later', 2));
      probe.close();
      probe.assertReceivedPrefix([]);
    }
  }),

  'a link closed by its sender during a transfer has delivered a prefix': repeatFromEachEnd(async (local, remote) => {
    const sent = [
      ...createMixedFrames('head', 100),
      ...createFrames('large', [4 * MIB]),
      ...createMixedFrames('tail', 100),
    ];
    local.send(sent);
    local.close();
    await remote.waitForClose();
    remote.assertReceivedPrefix(sent);
  }),

  'a link can be closed from inside its handler': repeatFromEachEnd(async (local, remote) => {
    const sent = createMixedFrames('discarded', 200);
    remote.onFrames = () => remote.close();
    local.send(sent);
    await local.waitForClose();
    await remote.waitForClose();
    remote.assertReceivedPrefix(sent);
  }),

  'a link closed as it is accepted is not dialled again': async (harness) => {
    const listener = await harness.listen(undefined, (server) => server.close());
    await harness.assertDialFails(harness.dial(listener.address));
    await harness.sleep();
    if (listener.acceptedLinks.length !== 1) throw new Error(`one dial opened ${listener.acceptedLinks.length} links`);
  },

  'an address without a listener passes check, and dialling it fails until a listener opens': async (harness) => {
    const address = await harness.createAddress();
    await harness.withTimeout('check', Promise.resolve(harness.transport.check?.(address)));
    await harness.assertDialFails(harness.dial(address));
    const [client, server] = await harness.connect(await harness.listen(address));
    await verifyBothDirections(client, server);
  },

  'an aborted dial leaves no link open': async (harness) => {
    const listener = await harness.listen();
    if (!(await harness.isDialRejected(harness.dial(listener.address, AbortSignal.abort())))) {
      throw new Error('dial resolved although its signal was already aborted');
    }
    const controller = new AbortController();
    const pendingDial = harness.dial(listener.address, controller.signal);
    controller.abort();
    // The dial may already have completed.
    if (!(await harness.isDialRejected(pendingDial))) (await pendingDial).close();
    await harness.sleep();
    for (const server of listener.acceptedLinks) await server.waitForClose();
  },

  'aborting after a dial has resolved does not affect the link': async (harness) => {
    const controller = new AbortController();
    const [client, server] = await harness.connect(undefined, controller.signal);
    controller.abort();
    await harness.sleep();
    await verifyBothDirections(client, server);
  },

  'listening at an address in use rejects, and does not affect the first listener': async (harness) => {
    const listener = await harness.listen();
    const status = await harness.waitUntilSettled('listen to settle', harness.listenWithoutTimeout(listener.address));
    if (status === 'fulfilled') throw new Error('a second listen at the same address resolved');
    const [client, server] = await harness.connect(listener);
    await verifyBothDirections(client, server);
  },

  'a listener closes while a link is open, and frees its address': async (harness) => {
    const [, , listener] = await harness.connect();
    await listener.close();
    await harness.assertDialFails(harness.dial(listener.address));
    const newListener = await harness.listen(listener.address);
    await listener.close();
    const [client, server] = await harness.connect(newListener);
    await verifyBothDirections(client, server);
    if (listener.acceptedLinks.length > 1) throw new Error('a closed listener accepted a link');
  },
};

/** The checks that use a transport with the wrong credentials. */
export const AUTHENTICATION_CHECKS: Readonly<Record<string, AuthenticationCheck>> = {
  'a dialler with the wrong credentials is not accepted': async (harness, untrustedTransport) => {
    const listener = await harness.listen(undefined, (server) => {
      harness.reportViolation('a link from the untrusted transport was accepted');
      server.close();
    });
    await harness.assertDialFails(harness.dial(listener.address, undefined, untrustedTransport));
  },

  'a listener with the wrong credentials is not trusted': async (harness, untrustedTransport) => {
    const listener = await harness.listen(
      undefined,
      (server) => server.send(createMixedFrames('forged', 1)),
      untrustedTransport,
    );
    const pendingDial = harness.dial(listener.address);
    if (!(await harness.isDialRejected(pendingDial)))
      throw new Error('dial returned a link to the untrusted transport');
  },
};

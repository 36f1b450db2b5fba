import { connect } from 'node:net';
import * as fc from 'fast-check';
import { tcp } from 'quorate/adapters/zab';
import { expect, test, vi } from 'vitest';
import { decodeMessage, encodeMessage } from '../../../../adapters/zab/format/messages.ts';
import { ByteWriter } from '../../../../src/codec/byte-writer.ts';
import { createEnsembleOptions, expectEntries, openEnsemble } from '../support.ts';
import { SECRET } from './support.ts';

const RUNS = { seed: 2888, numRuns: 400 };
const ABSENT_OBSERVER = 4;

/** Starts three voters, and records every frame that they send during bootstrap and a few writes. */
async function startEnsemble(tcpOptions) {
  const baseTransport = tcp(tcpOptions);
  const corpus = [];
  const recordFrames = (link) => {
    const send = link.send.bind(link);
    link.send = (frames) => {
      corpus.push(...frames.map((frame) => Buffer.from(frame)));
      send(frames);
    };
    return link;
  };
  const transport = {
    listen: (address, accept, runtime) => baseTransport.listen(address, (link) => accept(recordFrames(link)), runtime),
    dial: async (address, ...rest) => {
      // No server listens at the observer's address.
      if (address === 'absent') throw new Error('absent');
      return recordFrames(await baseTransport.dial(address, ...rest));
    },
  };
  const options = await createEnsembleOptions(3, { transport, silenceTimeoutMs: 3_600_000 });
  const { members } = options[0];
  members[ABSENT_OBSERVER] = { address: 'absent', role: 'observer' };
  const servers = await openEnsemble(options);
  for (const server of servers) await server.write(`from ${server.options.id}`);
  const entries = ['from 1', 'from 2', 'from 3'];
  await expectEntries(servers, entries);
  const { zxid } = servers[0].sink;
  for (const { warnings } of servers) warnings.length = 0;

  // One frame of each type. They are sorted below, so that the order does not depend on timing.
  const byType = new Map(corpus.map((frame) => [decodeMessage(frame).type, frame]));
  return {
    servers,
    entries,
    epoch: Number(zxid >> 32n),
    samples: [...byType.keys()].sort().map((type) => byType.get(type)),
    encodeHello: (to) =>
      encodeMessage({ ...decodeMessage(byType.get('hello')), from: ABSENT_OBSERVER, to }, new ByteWriter()),
    /** Sends `bytes` to server `id`, and resolves once it has closed the connection. */
    deliver: (id, bytes) =>
      new Promise((resolve) => {
        const socket = connect(Number(members[id].split(':')[1]), '127.0.0.1');
        socket.on('error', () => {}).on('close', resolve);
        socket.resume().end(bytes);
      }),
    async expectUnaffected() {
      await servers[0].write('after');
      await expectEntries(servers, [...entries, 'after']);
      for (const { sink, warnings } of servers) {
        // The next zxid of the same epoch: there was no election, and nothing else was committed.
        expect(sink).toMatchObject({ zxid: zxid + 1n, failure: undefined });
        expect(warnings.filter((warning) => /"peer":[123]\b/.test(warning))).toEqual([]);
      }
    },
  };
}

function encodeFrames(frames) {
  const prefix = ({ length }) => Buffer.from(length.toString(16).padStart(8, '0'), 'hex');
  return Buffer.concat(frames.flatMap((frame) => [prefix(frame), frame]));
}

const serverId = fc.integer({ min: 1, max: 3 });
const garbage = fc.uint8Array({ maxLength: 300, size: 'max' });
const extremes = ['ffffffff', '7fffffff', '80000000', '00000000'].map((hex) => Buffer.from(hex, 'hex'));
const edit = fc.record({
  position: fc.nat(),
  insert: fc.oneof(fc.uint8Array({ maxLength: 4 }), fc.constantFrom(...extremes)),
  remove: fc.constantFrom(undefined, undefined, 0, 1, 1000),
});
const mutateBytes = (originals) =>
  fc.tuple(originals, fc.array(edit, { minLength: 1, maxLength: 3 })).map(([original, edits]) =>
    edits.reduce((bytes, { position, insert, remove = insert.length }) => {
      const start = position % (bytes.length + 1);
      return Buffer.concat([bytes.subarray(0, start), insert, bytes.subarray(start + remove)]);
    }, original),
  );

test.each([
  ['in plaintext', {}],
  ['with a secret', { secret: SECRET }],
])('random and corrupt streams close only their own connection, %s', async (_, tcpOptions) => {
  const { samples, encodeHello, deliver, expectUnaffected } = await startEnsemble(tcpOptions);
  // No small mutation turns this into a voter's hello, which would legitimately replace that voter's connection.
  const firstFrames = [encodeHello(0x55555555), ...samples.filter((frame) => decodeMessage(frame).type !== 'hello')];
  const frames = fc.array(fc.oneof(garbage, mutateBytes(fc.constantFrom(...firstFrames))), {
    minLength: 1,
    maxLength: 4,
  });
  const tlsRecord = garbage.map((body) => Buffer.of(22, 3, 1, body.length >> 8, body.length, ...body));
  const stream = fc.oneof(garbage, tlsRecord, frames.map(encodeFrames), mutateBytes(frames.map(encodeFrames)));
  await fc.assert(
    fc.asyncProperty(serverId, stream, async (id, bytes) => void (await deliver(id, bytes))),
    RUNS,
  );
  await expectUnaffected();
});

/** Returns the `acceptedEpoch` of a frame, if it decodes and has one. */
function getAcceptedEpoch(frame) {
  try {
    return decodeMessage(frame).acceptedEpoch;
  } catch {
    return undefined;
  }
}

test('mutated messages after a valid hello close only their own connection', async () => {
  const { samples, epoch, encodeHello, deliver, expectUnaffected } = await startEnsemble({});
  const sample = fc.constantFrom(...samples);
  // A higher `acceptedEpoch` is a valid message that triggers an election. The next test covers it.
  const frame = fc
    .oneof(sample, mutateBytes(sample), mutateBytes(sample))
    .filter((bytes) => !(getAcceptedEpoch(bytes) > epoch));
  const notification = samples.find((frame) => decodeMessage(frame).type === 'notification');
  const frames = fc.array(frame, { minLength: 1, maxLength: 6 });
  await fc.assert(
    // Without a notification first, the protocol would ignore the rest.
    fc.asyncProperty(
      serverId,
      frames,
      async (id, rest) => void (await deliver(id, encodeFrames([encodeHello(id), notification, ...rest]))),
    ),
    RUNS,
  );
  await expectUnaffected();
});

test('a server with a higher accepted epoch, such as a former voter, triggers an election but loses no entry', async () => {
  const { servers, entries, samples, epoch, encodeHello, deliver } = await startEnsemble({});
  const encodeWithFields = (type, fields) => {
    const sample = samples.map((frame) => decodeMessage(frame)).find((message) => message.type === type);
    return encodeMessage({ ...sample, ...fields }, new ByteWriter());
  };
  const leader = servers.find(({ sink }) => sink.status === 'leading');
  const { id } = leader.options;
  const statuses = vi.spyOn(leader.sink, 'onStatus');
  const notification = encodeWithFields('notification', { peerState: 'following', leader: id });
  await deliver(
    id,
    encodeFrames([encodeHello(id), notification, encodeWithFields('followerInfo', { acceptedEpoch: epoch + 5 })]),
  );
  await expect.poll(() => statuses.mock.calls.flat()).toContain('unavailable');
  await expect.poll(() => servers.filter(({ sink }) => sink.status === 'unavailable')).toEqual([]);
  await leader.write('after');
  await expectEntries(servers, [...entries, 'after']);
  expect(Number(leader.sink.zxid >> 32n)).toBeGreaterThan(epoch);
});

import { once } from 'node:events';
import { connect } from 'node:net';
import * as nodeTls from 'node:tls';
import { tcp } from 'quorate/adapters/zab';
import { VirtualClock } from 'quorate/testing';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { resolveRuntime } from '../../../../src/runtime/runtime.ts';

import { createEnsembleOptions, openServer } from '../support.ts';
import { createCertificateAuthority, requestEcho, startEchoListener, NEVER_ABORTED, SECRET } from './support.ts';

vi.mock('node:tls', async (original) => {
  const real = await original();
  return { ...real, connect: vi.fn(real.connect) };
});
afterEach(() => vi.unstubAllEnvs());

const [trustedCa, foreignCa] = [
  await createCertificateAuthority('trusted'),
  await createCertificateAuthority('foreign'),
];
const [tls, sibling, foreign] = [await trustedCa.issue(), await trustedCa.issue(), await foreignCa.issue()];
const chained = await (await createCertificateAuthority('branch', trustedCa)).issue();
const waitForClose = (socket) =>
  new Promise((resolve) =>
    socket
      .on('error', () => {})
      .on('close', resolve)
      .resume(),
  );

/** Starts a TLS server that presents a certificate and does not request one from clients. */
async function startCertificateServer({ key, cert }) {
  const server = nodeTls.createServer({ key, cert }, waitForClose).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  return `127.0.0.1:${server.address().port}`;
}

describe.each([
  ['a secret', { secret: SECRET }],
  ['mutual TLS', { tls }],
])('with %s', (_, options) => {
  test.each([
    ['nothing', {}],
    ['a certificate from another CA', foreign],
    ['TLS 1.2', { ...sibling, maxVersion: 'TLSv1.2' }],
  ])('a client with %s is not accepted, and a warning is logged', async (_name, credentials) => {
    vi.stubEnv('NODE_TLS_REJECT_UNAUTHORIZED', '0');
    const { port, accept, warnings } = await startEchoListener(tcp(options));
    await waitForClose(nodeTls.connect({ host: '127.0.0.1', port, ...credentials, rejectUnauthorized: false }));
    await expect.poll(() => warnings).toEqual([expect.stringContaining('TLS handshake failed. Every server needs')]);
    expect(accept).not.toHaveBeenCalled();
  });

  test('no link opens with a plaintext peer, in either direction', async () => {
    const secure = await startEchoListener(tcp(options));
    await expect(requestEcho(tcp(), secure.address)).rejects.toThrow();
    expect(secure.accept).not.toHaveBeenCalled();
    await expect(requestEcho(tcp(options), (await startEchoListener(tcp())).address)).rejects.toThrow(
      'TLS handshake failed',
    );
  });

  test('a server with a foreign certificate is rejected, despite NODE_TLS_REJECT_UNAUTHORIZED=0', async () => {
    vi.stubEnv('NODE_TLS_REJECT_UNAUTHORIZED', '0');
    await expect(requestEcho(tcp(options), await startCertificateServer(foreign))).rejects.toThrow('unable to verify');
  });

  test('a stalled handshake times out after 10 seconds, and a completed one does not', async () => {
    const clock = new VirtualClock();
    const { address, port, accept, warnings } = await startEchoListener(tcp(options), { clock });
    const link = await tcp(options).dial(address, NEVER_ABORTED, resolveRuntime());
    const onFrames = vi.fn();
    link.attach({ onFrames, onClose() {} });
    await expect.poll(() => accept).toHaveBeenCalled();
    const stalled = connect(port, '127.0.0.1');
    stalled.write(Buffer.of(22, 3, 1));
    await expect.poll(() => clock.pendingTimers).toBe(1);
    await Promise.all([waitForClose(stalled), clock.advance(10_000)]);
    link.send([Buffer.of(1)]);
    await expect.poll(() => onFrames).toHaveBeenCalled();
    expect(warnings).toEqual([]);
  });

  test('idle connections are evicted, so that a real peer can connect', async () => {
    const clock = new VirtualClock();
    const { address, port } = await startEchoListener(tcp(options), { clock });
    let evicted = 0;
    for (let count = 0; count < 260; count++) {
      const idle = connect(port, '127.0.0.1');
      void waitForClose(idle).then(() => evicted++);
      await once(idle, 'connect');
    }
    await expect.poll(() => evicted).toBe(4);
    expect(await requestEcho(tcp(options), address)).toBe('hello');
  });
});

test('with a secret, a trusted certificate is not accepted instead', async () => {
  const { connect: realConnect } = await vi.importActual('node:tls');
  nodeTls.connect.mockImplementationOnce((options) => realConnect({ ...options, ca: tls.ca }));
  await expect(requestEcho(tcp({ secret: SECRET }), await startCertificateServer(tls))).rejects.toThrow(
    'instead of the secret',
  );
});

test('both servers log a secret mismatch, without the secrets', async () => {
  const servers = [];
  for (const options of await createEnsembleOptions(2)) {
    servers.push(await openServer({ ...options, transport: tcp({ secret: `${SECRET} ${options.id}` }) }));
  }
  for (const { warnings } of servers) {
    await expect.poll(() => warnings.join()).toContain('Every server needs the same peer secret');
    expect(warnings.join()).not.toContain(SECRET);
  }
});

test('the same handshake failure is logged once a minute', async () => {
  const clock = new VirtualClock();
  const { address, warnings } = await startEchoListener(tcp({ secret: SECRET }), { clock });
  for (const waitMs of [0, 0, 59_000, 1000]) {
    await clock.advance(waitMs);
    await expect(requestEcho(tcp({ secret: `not ${SECRET}` }), address)).rejects.toThrow('the same peer secret');
    await expect.poll(() => clock.pendingTimers).toBe(0);
  }
  expect(warnings).toEqual(Array(2).fill(expect.stringContaining('"from":"127.0.0.1"')));
});

test('a certificate from our CA for another host is rejected when dialled, and at its own startup', async () => {
  const otherHostCredentials = await trustedCa.issue({ hosts: ['elsewhere.test'] });
  await expect(requestEcho(tcp({ tls }), await startCertificateServer(otherHostCredentials))).rejects.toThrow(
    "is not in the cert's list",
  );
  await expect(startEchoListener(tcp({ tls: otherHostCredentials }))).rejects.toThrow(
    'cert is not valid for 127.0.0.1',
  );
});

test('a certificate from our CA that allows only clientAuth cannot connect', async () => {
  const { port, accept, warnings } = await startEchoListener(tcp({ tls }));
  const clientOnly = await trustedCa.issue({ usage: { clientAuth: true } });
  await waitForClose(nodeTls.connect({ ...clientOnly, host: '127.0.0.1', port }));
  expect(accept).not.toHaveBeenCalled();
  expect(warnings).toEqual([expect.stringContaining('does not allow serverAuth')]);
});

const mapPems = (change) => Object.fromEntries(Object.entries(sibling).map(([name, pem]) => [name, change(pem)]));
const bothRoots = `${tls.ca}\n${foreign.ca}`;

test.each([
  ['bytes', mapPems((pem) => new TextEncoder().encode(pem))],
  ['CRLF line ends and a preamble', mapPems((pem) => `Bag Attributes\n${pem}`.replaceAll('\n', '\r\n'))],
  ['an intermediate CA', chained],
  ['a second root, as during a CA rotation', { ...foreign, ca: bothRoots }],
])('credentials with %s work in both directions', async (_, other) => {
  const pair = [tcp({ tls: { ...tls, ca: bothRoots } }), tcp({ tls: other })];
  expect(await requestEcho(pair[0], (await startEchoListener(pair[1])).address)).toBe('hello');
  expect(await requestEcho(pair[1], (await startEchoListener(pair[0])).address)).toBe('hello');
});

test.each([
  ['tls: ca must be the content of a PEM file', { ca: undefined }],
  ['tls: ca must be the content of a PEM file', { ca: [] }],
  ['ca contains no PEM certificate', { ca: '' }],
  ['cert contains no PEM certificate', { cert: '/etc/quorate/zk1.crt' }],
  ['ca contains a malformed certificate', { ca: `${tls.ca}\n${foreign.ca.slice(0, 200)}` }],
  ['key is not an unencrypted PEM private key', { key: tls.cert }],
  ['key does not match the first certificate', { key: sibling.key }],
  ['cert does not chain to a root certificate in ca', { ca: foreign.ca }],
  ['cert does not chain to a root certificate in ca', { ca: (await createCertificateAuthority('trusted')).own.cert }],
  ['cert does not chain to a root certificate in ca', { ...chained, ca: chained.cert }],
  ['cert is valid only from', await trustedCa.issue({ notAfterDate: new Date(Date.now() - 60_000) })],
  ['both serverAuth and clientAuth', await trustedCa.issue({ usage: { serverAuth: true } })],
  ['has no option "rejectUnauthorized"', { rejectUnauthorized: false }],
])('invalid credentials are rejected immediately (%#): %s', (message, change) => {
  expect(() => tcp({ tls: { ...tls, ...change } })).toThrow(message);
});

test('a secret and certificates together are rejected', () => {
  expect(() => tcp({ tls, secret: SECRET })).toThrow('not both');
});

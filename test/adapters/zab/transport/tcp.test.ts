import { isIP } from 'node:net';
import { promisify } from 'node:util';
import { tcp } from 'quorate/adapters/zab';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { lookupHost } from '../../../../src/runtime/node/dns.ts';
import { resolveRuntime } from '../../../../src/runtime/runtime.ts';
import { createEnsembleOptions, expectEntries, openServer, createTempDirectory } from '../support.ts';
import {
  createCertificateAuthority,
  requestEcho,
  startEchoListener,
  NEVER_ABORTED as signal,
  SECRET,
} from './support.ts';

const lookup = vi.hoisted(() => vi.fn());
vi.mock('node:dns/promises', () => ({ lookup }));

/** The address that each host name resolves to. No DNS query leaves the process. */
const dnsRecords = new Map();
const HANGS = Symbol('hangs');
beforeEach(() => {
  dnsRecords.clear();
  lookup.mockReset().mockImplementation(async (host) => {
    const address = isIP(host) ? host : dnsRecords.get(host);
    if (address === HANGS) return new Promise(() => {});
    if (!address) throw Object.assign(new Error(`getaddrinfo ENOTFOUND ${host}`), { code: 'ENOTFOUND' });
    return [{ address, family: isIP(address) }];
  });
});

/** A stub network, so that nothing is sent even if the loopback check fails. */
const createFakeNetwork = () => ({ listen: vi.fn(), dial: vi.fn() });

test.each(['192.0.2.1:2888', '0.0.0.0:2888', '[::]:2888', '[2001:db8::1]:2888'])(
  '%s is rejected without a secret',
  async (address) => {
    const network = createFakeNetwork();
    const runtime = resolveRuntime({ runtime: { network } });
    await expect(tcp().listen(address, () => {}, runtime)).rejects.toThrow('not a loopback address');
    await expect(tcp().dial(address, signal, runtime)).rejects.toThrow('not a loopback address');
    const options = { id: 1, dataDir: createTempDirectory(), members: { 1: '127.0.0.1:2888', 2: address } };
    await expect(openServer(options, { network })).rejects.toThrow('not a loopback address');
    expect([...network.listen.mock.calls, ...network.dial.mock.calls]).toEqual([]);
    await expect(tcp({ secret: SECRET }).check(address)).resolves.toBeUndefined();
  },
);

test('a name is resolved at each attempt, and the validated address is dialled', async () => {
  const [transport, network] = [tcp(), createFakeNetwork()];
  const dial = () => transport.dial('peer.test:2888', signal, resolveRuntime({ runtime: { network } }));
  lookup.mockRejectedValueOnce(new Error('ENOTFOUND'));
  await transport.check('peer.test:2888');
  lookup.mockResolvedValueOnce([{ address: '127.0.0.2', family: 4 }]);
  await dial();
  lookup.mockResolvedValueOnce([{ address: '192.0.2.1', family: 4 }]);
  await expect(dial()).rejects.toThrow('not a loopback address');
  expect(network.dial.mock.calls).toEqual([[{ host: '127.0.0.2', port: 2888 }, signal]]);
});

test("a dial starts at any of a name's addresses of the preferred family", async () => {
  const addresses = ['127.0.0.1', '::1', '127.0.0.2'].map((address) => ({ address, family: isIP(address) }));
  lookup.mockResolvedValue(addresses);
  const getAddressOrder = async (fraction) => {
    vi.spyOn(Math, 'random').mockReturnValue(fraction);
    return (await promisify(lookupHost)('ensemble.test', {})).map(({ address }) => address);
  };
  expect(await getAddressOrder(0)).toEqual(['127.0.0.1', '127.0.0.2', '::1']);
  expect(await getAddressOrder(0.5)).toEqual(['127.0.0.2', '127.0.0.1', '::1']);
});

test("a client's plain connection uses the same DNS lookup as peer connections", async () => {
  dnsRecords.set('ensemble.test', '127.0.0.1');
  const { network } = resolveRuntime();
  const listener = await network.listen({ host: '127.0.0.1', port: 0 }, () => {});
  const socket = await network.dial({ host: 'ensemble.test', port: listener.address.port }, signal);
  expect(socket.remote).toEqual(listener.address);
  socket.destroy();
  await listener.close();
});

test.each(['', 'short', 1234, null])('the secret %j is rejected', (secret) => {
  expect(() => tcp({ secret })).toThrow('at least 16 bytes');
});

const tls = await (await createCertificateAuthority('trusted')).issue({ hosts: ['127.0.0.1', 'moving.test'] });

describe.each([
  ['plaintext', {}],
  ['secret', { secret: SECRET }],
  ['tls', { tls }],
])('%s', (mode, options) => {
  test('neither a DNS result nor a DNS failure is cached', async () => {
    const { port } = await startEchoListener(tcp(options));
    const transport = tcp(options);
    for (let round = 0; round < 2; round++) {
      dnsRecords.delete('moving.test');
      await expect(requestEcho(transport, `moving.test:${port}`)).rejects.toThrow(/moving.test.*ENOTFOUND/);
      dnsRecords.set('moving.test', '127.0.0.1');
      expect(await requestEcho(transport, `moving.test:${port}`)).toBe('hello');
    }
  });

  test('dials whose DNS lookup hangs can be aborted, and share one lookup', async () => {
    const host = `stuck-${mode}.test`;
    dnsRecords.set(host, HANGS);
    for (let attempt = 0; attempt < 5; attempt++) {
      const abort = new AbortController();
      const dialling = tcp(options).dial(`${host}:2888`, abort.signal, resolveRuntime());
      await expect.poll(() => lookup).toHaveBeenCalled();
      abort.abort(new Error('aborted by test'));
      await expect(dialling).rejects.toThrow('aborted by test');
    }
    expect(lookup).toHaveBeenCalledOnce();
  });

  test('members whose DNS lookups hang or fail delay neither startup nor other members', async () => {
    dnsRecords.set(`hanging-${mode}.test`, HANGS);
    const members = {
      1: { address: `hanging-${mode}.test:2888`, role: 'observer' },
      2: { address: 'unknown.test:2888', role: 'observer' },
    };
    const voters = (await createEnsembleOptions(5, { transport: tcp(options), silenceTimeoutMs: 3_600_000 })).slice(2);
    Object.assign(voters[0].members, members);
    const servers = await Promise.all(voters.map((voter) => openServer(voter)));
    await servers[0].write('written');
    await expectEntries(servers, ['written']);
    await expect.poll(() => servers[0].warnings.join()).toMatch(/unknown.test.*ENOTFOUND/);
  });
});

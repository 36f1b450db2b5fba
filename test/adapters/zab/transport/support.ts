import { generate } from 'selfsigned';
import { onTestFinished, vi } from 'vitest';
import { resolveRuntime } from '../../../../src/runtime/runtime.ts';
import { allocatePort } from '../../../../docs/examples/tour/ports.ts';

export const SECRET = 'a secret of enough length';
export const { signal: NEVER_ABORTED } = new AbortController();
export const allocateLoopbackAddress = async () => `127.0.0.1:${await allocatePort()}`;

const DAY_MS = 86_400_000;

async function createCertificate(name, options) {
  const { private: key, cert } = await generate([{ name: 'commonName', value: name }], {
    keyType: 'ec',
    algorithm: 'sha256',
    notBeforeDate: new Date(Date.now() - 2 * DAY_MS),
    notAfterDate: new Date(Date.now() + DAY_MS),
    ...options,
  });
  return { key, cert };
}

/** Creates a root CA, or an intermediate CA under `parent`. `issue` returns the `tls` option for one server. */
export async function createCertificateAuthority(name, parent) {
  const own = await createCertificate(name, { ca: parent?.own, extensions: [{ name: 'basicConstraints', cA: true }] });
  const issue = async ({ hosts = ['127.0.0.1'], usage = { serverAuth: true, clientAuth: true }, ...options } = {}) => {
    const altNames = hosts.map((host) => (/^\d/.test(host) ? { type: 7, ip: host } : { type: 2, value: host }));
    const extensions = [
      { name: 'subjectAltName', altNames },
      { name: 'extKeyUsage', ...usage },
    ];
    const { key, cert } = await createCertificate('server', { ca: own, extensions, ...options });
    return parent ? { key, cert: `${cert}\n${own.cert}`, ca: parent.own.cert } : { key, cert, ca: own.cert };
  };
  return { own, issue };
}

/** Echoes frames until the test ends, and records accepted links and warnings. */
export async function startEchoListener(transport, { address, clock } = {}) {
  address ??= await allocateLoopbackAddress();
  const warnings = [];
  const logger = { debug() {}, warn: (fields, message) => warnings.push(`${message} ${JSON.stringify(fields)}`) };
  const accept = vi.fn((link) => link.attach({ onFrames: (frames) => link.send(frames), onClose() {} }));
  const listener = await transport.listen(address, accept, resolveRuntime({ logger, runtime: { clock } }));
  onTestFinished(() => listener.close());
  return { address, port: Number(address.split(':').at(-1)), accept, warnings };
}

/** Dials an echo listener. Resolves with the echo of "hello", and rejects if the link fails first. */
export async function requestEcho(transport, address) {
  const link = await transport.dial(address, NEVER_ABORTED, resolveRuntime());
  return new Promise((resolve, reject) => {
    link.attach({
      onFrames: ([frame]) => resolve(String(frame)),
      onClose: (error) => reject(error ?? Error('closed')),
    });
    link.send([Buffer.from('hello')]);
  }).finally(() => link.close());
}

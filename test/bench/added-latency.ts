// Three servers with 2 ms added to every sync, and to each direction of the links between them.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { compileC, createKeys, runLoad, withEnsemble } from './servers.ts';

const LINK_DELAY_MS = 2;
const KEYS = 10_000;
const LOADS = [
  ['Writes', { mode: 'mix:0' }],
  ['10 reads to 1 write', { mode: 'mix:91' }],
  ['200 unpipelined clients, 10 to 1', { mode: 'mix:91', connections: 200, window: 1 }],
  ['16 unpipelined writers', { mode: 'mix:0', connections: 16, window: 1 }],
  ['One write at a time', { mode: 'mix:0', connections: 1, window: 1 }],
];

function forwardWithDelay(source, target) {
  source.on('data', (chunk) => setTimeout(() => target.write(chunk), LINK_DELAY_MS));
  source.on('error', () => undefined).on('close', () => setTimeout(() => target.destroy(), LINK_DELAY_MS));
}

async function startDelayProxy(port) {
  const listener = createServer({ noDelay: true }, (downstream) => {
    const upstream = connect({ port, host: '127.0.0.1', noDelay: true });
    forwardWithDelay(downstream, upstream);
    forwardWithDelay(upstream, downstream);
  });
  await once(listener.listen(port, '127.0.0.2').unref(), 'listening');
}

export async function* measure(kind, options) {
  const prefix = ['env', `LD_PRELOAD=${await compileC('added-latency.c', '-shared', '-fPIC')}`];
  const prepare = (peerPorts) => Promise.all(peerPorts.map(startDelayProxy));
  yield* withEnsemble(kind, { ...options, prefix, prepare }, async function* (ensemble) {
    const defaults = { keys: KEYS, seconds: 2 * options.seconds, parent: '/b' };
    await createKeys(ensemble, '/b', KEYS);
    await runLoad(ensemble, { ...defaults, mode: 'mix:50', seconds: options.warmUp });
    for (const [name, loadOptions] of LOADS) {
      yield {
        name,
        value: (await runLoad(ensemble, { ...defaults, ...loadOptions })).ops_per_s,
        unit: '/s',
        target: 1,
      };
    }
  });
}

// One server with a million children under one znode.
import { measureElapsedMs } from './measurements.ts';
import { createKeys, runLoad, withEnsemble, readResidentMib, measureServerLiveMib } from './servers.ts';

const KEYS = 1_000_000;
// Long enough to span several snapshots.
const SECONDS = 30;

export function measure(kind, options) {
  return withEnsemble(kind, { ...options, size: 1 }, async function* (ensemble) {
    const [server] = ensemble.servers;
    const writes = { mode: 'mix:0', keys: KEYS, parent: '/big' };
    yield { name: 'Filling', value: (await createKeys(ensemble, '/big', KEYS)).ops_per_s, unit: '/s', target: 2 };
    await runLoad(ensemble, { ...writes, seconds: 5 });
    const result = await runLoad(ensemble, { ...writes, seconds: SECONDS });
    yield { name: 'Writes', value: result.ops_per_s, unit: '/s', target: 2 };
    yield { name: `Slowest write in ${SECONDS} s`, value: result.max_ms, unit: 'ms', target: 2 };
    yield { name: 'Resident memory', value: await readResidentMib(server), unit: 'MiB', target: 1.5 };
    if (kind === 'quorate') yield { name: 'Live heap', value: await measureServerLiveMib(server), unit: 'MiB' };
    await server.stop('SIGKILL');
    const restartMs = await measureElapsedMs(async () => {
      await ensemble.start();
      await runLoad(ensemble, { ...writes, mode: 'mix:100', connections: 1, seconds: 0.01 });
    });
    yield { name: 'From SIGKILL to the first read', value: restartMs, unit: 'ms', target: 2 };
  });
}

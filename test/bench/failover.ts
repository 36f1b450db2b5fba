// Cold start and leader failover times of three servers.
import { connect } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { measureElapsedMs, getMedian } from './measurements.ts';
import { createKeys, withEnsemble } from './servers.ts';

/** A handshake that requests a new session with a 4 s timeout. */
const HANDSHAKE = Buffer.alloc(49);
HANDSHAKE.writeInt32BE(45, 0);
HANDSHAKE.writeInt32BE(4000, 16);
HANDSHAKE.writeInt32BE(16, 28);

/** Opening a session is a write. The attempts overlap, since a server may never respond to one. */
async function openSession(port) {
  const probes = [];
  let isOpen = false;
  await new Promise((resolve) => {
    const attempt = async () => {
      while (!isOpen) {
        const probe = connect(port, '127.0.0.1').on('error', () => undefined);
        probe.once('data', (grant) => grant.readBigInt64BE(12) !== 0n && resolve()).write(HANDSHAKE);
        await delay(probes.push(probe) < 100 ? 10 : 50);
      }
    };
    void attempt();
  });
  isOpen = true;
  for (const probe of probes) probe.destroy();
}

async function measureFailoverMs(ensemble, signal) {
  const leader = await ensemble.waitForLeader();
  const survivor = ensemble.servers.find((server) => server !== leader);
  const failoverMs = await measureElapsedMs(async () => {
    leader.process.kill(signal);
    // Otherwise the old leader could still commit the first attempt.
    await delay(5);
    await openSession(survivor.port);
  });
  await leader.stop('SIGKILL');
  await ensemble.start();
  await delay(1000);
  return failoverMs;
}

export function measure(kind, options) {
  const startMs = performance.now();
  return withEnsemble(kind, options, async function* (ensemble) {
    yield { name: 'Cold start', value: performance.now() - startMs, unit: 'ms', target: 2 };
    await createKeys(ensemble, '/b', 10_000);
    const failoverTimesMs = [];
    while (failoverTimesMs.length < 5) failoverTimesMs.push(await measureFailoverMs(ensemble, 'SIGKILL'));
    yield { name: 'Leader killed, until the next write', value: getMedian(failoverTimesMs), unit: 'ms', target: 3 };
    yield {
      name: 'Leader frozen, until the next write',
      value: await measureFailoverMs(ensemble, 'SIGSTOP'),
      unit: 'ms',
      target: 1,
    };
  });
}

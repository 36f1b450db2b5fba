import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll } from 'vitest';
import { startEnsemble } from '../../../docs/examples/tour/ensemble.ts';
import { startApacheZooKeeper } from '../apache-zookeeper.ts';
import { Driver } from './driver.ts';
import { createDigestId, SUPERUSER_CREDENTIALS } from './scripts.ts';

const SETTINGS = {
  minSessionTimeout: 40_000,
  maxSessionTimeout: 120_000,
  maxClientCnxns: 0,
  extendedTypesEnabled: true,
  'DigestAuthenticationProvider.superDigest': createDigestId(SUPERUSER_CREDENTIALS),
};

/** Runs one Apache ZooKeeper and one quorate server with equal settings for a suite. `drivers[0]` is Apache's. */
export function useServers(containerCheckIntervalMs) {
  const lines = Object.entries({ ...SETTINGS, 'znode.container.checkIntervalMs': containerCheckIntervalMs });
  const servers = {};
  let apache, quorate;
  beforeAll(async () => {
    quorate = await startEnsemble({ size: 1, settings: lines.map((line) => line.join('=')).join('\n') });
    apache = await startApacheZooKeeper({
      overrides: { ...SETTINGS, forceSync: 'no' },
      reapEveryMs: containerCheckIntervalMs,
    });
    const port = Number(apache.targets[0].split(':')[1]);
    const status = connect(port, '127.0.0.1');
    status.write('srvr');
    servers.release = /version: (\d+\.\d+)/.exec(await text(status))[1];
    servers.drivers = [new Driver(port), new Driver(quorate.servers[0].port)];
  });
  afterAll(() => Promise.all([apache?.stop(), quorate?.close()]));
  return servers;
}

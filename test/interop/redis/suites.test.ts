import { describe } from 'vitest';
import { describeConformance } from '../../adapters/redis/conformance.ts';
import { describeFaultScenarios } from '../../adapters/redis/fault-scenarios.ts';
import { describeOnRedis } from '../../adapters/redis/contract.ts';
import { startCluster, startRedis, startSentinel } from '../../support/redis-servers.ts';
import { createTestClient, startTestRedis, IOREDIS_VERSIONS } from './clients.ts';

describe.each(IOREDIS_VERSIONS)('%s', (_name, ioredis) => {
  const createEmptyRedis = async () => createTestClient(await startTestRedis(), {}, ioredis);
  describeConformance('conformance', createEmptyRedis);
  describeFaultScenarios('faults', createEmptyRedis);

  describeOnRedis('one server', async () => {
    const server = await startRedis();
    const client = new ioredis.Redis({ host: server.host, port: server.port, keyPrefix: 'app:' });
    return { client, stop: () => server.stop() };
  });

  describeOnRedis('Sentinel', async () => {
    const { options, stop } = await startSentinel();
    return { client: new ioredis.Redis(options), options: { replicas: 1 }, stop };
  });

  describeOnRedis('Cluster', async () => {
    const { nodes, stop } = await startCluster();
    return { client: new ioredis.Cluster(nodes, { keyPrefix: 'app:' }), options: { replicas: 1 }, stop };
  });
});

import { RedisMock } from '../adapters/redis/redis-mock.ts';
import { describeOnRedis } from '../adapters/redis/contract.ts';

describeOnRedis('two replicas on ioredis-mock', async () => ({
  client: new RedisMock(),
  options: { durability: 'volatile' },
}));

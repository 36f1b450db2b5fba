import { startReplica } from 'quorate';
import { redis } from 'quorate/adapters/redis';
import { REPLICA_OPTIONS } from '../../contract/fixture.ts';
import { describeBackend } from '../../contract/index.ts';

/** Runs the contract tests on two replicas. `startBackend` resolves to `{ client, options, stop }`. */
export function describeOnRedis(name, startBackend) {
  describeBackend(name, async () => {
    const { client, options, stop } = await startBackend();
    const adapter = redis(client, { fresh: true, maxSessionTimeoutMs: 30_000, ...options });
    const targets = [await startReplica(adapter, REPLICA_OPTIONS), await startReplica(adapter, REPLICA_OPTIONS)];
    return {
      targets,
      stop: async () => {
        await Promise.all(targets.map((replica) => replica.close()));
        client.disconnect();
        await stop?.();
      },
    };
  });
}

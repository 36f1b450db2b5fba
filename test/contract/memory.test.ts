import { startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { REPLICA_OPTIONS } from './fixture.ts';
import { describeBackend } from './index.ts';

describeBackend('two replicas in memory', async () => {
  const adapter = memory();
  const targets = [await startReplica(adapter, REPLICA_OPTIONS), await startReplica(adapter, REPLICA_OPTIONS)];
  return { targets, stop: () => Promise.all(targets.map((replica) => replica.close())) };
});

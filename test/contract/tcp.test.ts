import { startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { serve } from 'quorate/server';
import { REPLICA_OPTIONS } from './fixture.ts';
import { describeBackend } from './index.ts';

describeBackend('a server over TCP', async () => {
  const replica = await startReplica(memory(), REPLICA_OPTIONS);
  const server = await serve(replica, { port: 0 });
  return { targets: [`127.0.0.1:${server.address.port}`], stop: () => server.close().then(() => replica.close()) };
});

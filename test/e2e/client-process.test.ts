import { connect, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { configCentre, lock } from 'quorate/recipes';
import { serve } from 'quorate/server';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { startWorker } from '../support/worker-process.ts';

const WORKER_URL = new URL('client-worker.ts', import.meta.url);

test('a process paused past its session timeout sees isHeld false on its first statement, and exits after close', async () => {
  const { client, worker, lines, closed } = await startWorker(WORKER_URL, 'holder');
  const { token } = await lock(client, '/lock').acquire();
  worker.kill('SIGCONT');
  expect(await closed).toEqual([0, null]);
  expect(lines.slice(1)).toEqual(['isHeld false', 'HOLD_LOST']);
  expect(token).toBeGreaterThan(BigInt(lines[0].split(' ')[1]));
});

test('a process that only watches a configuration stays alive across a session expiry', async () => {
  const { server, lines, closed } = await startWorker(WORKER_URL, 'reader');
  await server.close();
  // The new log lacks the worker's session. Its zxid is ahead of the worker's, so it reports the expiry at once.
  const replica = await startReplica(memory());
  const publisher = await connect(replica);
  for (let index = 0; index < 20; index++) await publisher.set('/', '');
  await (await configCentre(publisher, '/config', { schema: z.string(), defaults: '' })).publish('last');
  const newServer = await serve(replica, { port: server.address.port });
  onTestFinished(() => Promise.all([newServer.close(), replica.close()]));
  expect(await closed).toEqual([0, null]);
  expect(lines).toEqual(['first', 'last']);
});

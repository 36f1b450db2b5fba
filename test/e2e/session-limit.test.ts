import { expect, test } from 'vitest';
import { startSmallHeapServer, runConcurrently } from './small-heap-server.ts';

test('sessions outlive their connections, and new ones are rejected at the session limit', async () => {
  const { tryOpenSession, expectServerHealthy } = await startSmallHeapServer();
  let sessionCount = 1;
  for (let batch = []; !batch.includes(undefined); sessionCount += batch.filter(Boolean).length) {
    batch = await runConcurrently(200, tryOpenSession);
    for (const client of batch) client?.socket.destroy();
  }
  expect(sessionCount).toBe(10_000);
  await expectServerHealthy();
});

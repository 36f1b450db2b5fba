import { mkdtempDisposable } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect, startReplica } from 'quorate';
import { zab } from 'quorate/adapters/zab';
import { election, lock } from 'quorate/recipes';
import { expect, onTestFinished, test } from 'vitest';
import { captureError } from '../support/observe.ts';
import { startWorker } from '../support/worker-process.ts';
import { allocatePort } from '../../docs/examples/tour/ports.ts';

test.each(['SIGSTOP', 'a blocked event loop'])(
  'after %s, every hold is lost as of the first statement',
  async (pauseMethod) => {
    const { client, worker, lines, closed } = await startWorker(
      new URL('paused-worker.ts', import.meta.url),
      pauseMethod,
    );
    const { token } = await lock(client, '/leader').acquire();
    worker.stdin.end();
    worker.kill('SIGCONT');
    expect(await closed).toEqual([0, null]);
    expect(lines.slice(1)).toEqual(['false,false,false,false', ...Array(4).fill('HOLD_LOST')]);
    expect(token).toBeGreaterThan(BigInt(lines[0]));
  },
);

test('with two of three servers down, the term ends and calls settle, and a new term starts after their restart', async () => {
  const directory = await mkdtempDisposable(join(tmpdir(), 'quorate-election-'));
  const members = { 1: 0, 2: 0, 3: 0 };
  for (const id in members) members[id] = `127.0.0.1:${await allocatePort()}`;
  const startServer = (id) => startReplica(zab({ id, members, dataDir: join(directory.path, String(id)) }));
  const replicas = await Promise.all([1, 2, 3].map(startServer));
  const client = await connect(replicas[0], { sessionTimeoutMs: 2000 });
  const terms = [];
  const running = election(client, '/leader').run((term) => terms.push(term));
  onTestFinished(async () => {
    await Promise.all([client.close(), running]);
    await Promise.all(replicas.map((replica) => replica.close()));
    await directory.remove();
  });
  await expect.poll(() => terms.at(-1)?.isHeld).toBe(true);
  await Promise.all(replicas.splice(1).map((replica) => replica.close()));
  const write = captureError(client.set('/', '', { timeoutMs: 500 }));
  await expect.poll(() => terms.at(-1).signal.aborted).toBe(true);
  expect(['TIMEOUT', 'OUTCOME_UNKNOWN', 'CONNECTION_LOSS', 'SESSION_EXPIRED']).toContain((await write).code);
  const { token } = terms.at(-1);
  replicas.push(...(await Promise.all([2, 3].map(startServer))));
  await expect.poll(() => terms.at(-1).token).toBeGreaterThan(token);
});

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { connect, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { serve } from 'quorate/server';
import { expect, onTestFinished } from 'vitest';
import { allocatePort } from '../../docs/examples/tour/ports.ts';

/** Runs a script as `node script role address` against a new server, and waits for its first line of output. */
export async function startWorker(script, role) {
  const replica = await startReplica(memory());
  const server = await serve(replica, { port: await allocatePort() });
  const client = await connect(replica);
  const worker = spawn(process.execPath, [fileURLToPath(script), role, `127.0.0.1:${server.address.port}`], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  onTestFinished(async () => {
    worker.kill('SIGKILL');
    await Promise.all([client.close(), server.close()]);
    await replica.close();
  });
  const lines = [];
  createInterface(worker.stdout).on('line', (line) => lines.push(line));
  const closed = once(worker, 'close');
  await expect.poll(() => lines).toHaveLength(1);
  return { client, server, worker, lines, closed };
}

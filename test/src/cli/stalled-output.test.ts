import { Writable } from 'node:stream';
import { expect, test } from 'vitest';
import { createServerLogger } from '../../../src/cli/server-logger.ts';
import { startServerWithRunner } from './support.ts';

const MIB = 1024 * 1024;

test('a piped shell waits for stdout to drain before it runs the next command', async () => {
  const { startCli, client } = await startServerWithRunner();
  await client.create('/big', Buffer.alloc(MIB / 2, 'x'));
  const { io, exited } = startCli('shell');
  io.stdout.cork();
  io.stdin.end('get /big\ncreate /next\n');
  await expect.poll(() => io.stdout.listenerCount('drain')).toBe(1);
  expect(await client.exists('/next')).toBeUndefined();
  io.stdout.uncork();
  expect((await exited).stdout).toContain('Created /next');
});

test('watch fails when its stdout buffer is full, and restores default signal handling during the flush', async () => {
  const { startCli, client } = await startServerWithRunner();
  const { io, exited, waitForOutput } = startCli('watch /a');
  await waitForOutput('Watching');
  io.stdout.cork();
  Object.defineProperty(io.stdout, 'writableLength', { value: 64 * MIB });
  await client.create('/a');
  await waitForOutput('have not been read');
  await expect.poll(() => io.listenerCount('SIGTERM')).toBe(0);
  io.stdout.uncork();
  expect(await exited).toMatchObject({ code: 1, stdout: '' });
});

test('the server logger bounds its buffer while the output is stalled, then logs the number of dropped lines', async () => {
  const lines = [];
  const output = new Writable({ write: (line, _, done) => (lines.push(JSON.parse(line)), done()) });
  const logger = createServerLogger(output, 'info');
  output.cork();
  for (let count = 0; count < 10; count++) logger.info({}, 'x'.repeat(MIB));
  expect(output.writableLength).toBeLessThan(5 * MIB);
  output.uncork();
  await expect.poll(() => lines.map(({ dropped }) => dropped)).toEqual([...Array(4), 6]);
});

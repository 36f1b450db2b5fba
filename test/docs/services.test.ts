// Runs the example services as real processes on the built package.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { connect, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { configCentre, queue, service } from 'quorate/recipes';
import { serve } from 'quorate/server';
import { firstValueFrom } from 'rxjs';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { allocatePort, allocatePorts } from '../../docs/examples/tour/ports.ts';
import { createTempDirectory } from '../adapters/zab/support.ts';

/** Resolves once the example has printed "ready". */
async function startExample(name, env, args = []) {
  const script = fileURLToPath(new URL(`../../docs/examples/${name}.ts`, import.meta.url));
  const child = spawn(process.execPath, [script, ...args], { env, stdio: ['ignore', 'pipe', 'inherit'] });
  const closed = once(child, 'close');
  const stop = async (signal) => {
    child.kill(signal);
    return (await closed)[0];
  };
  onTestFinished(() => stop('SIGKILL'));
  const lines = [];
  await new Promise((resolve, reject) => {
    createInterface(child.stdout).on('line', (line) => {
      lines.push(line);
      if (/\bready\b/.test(line)) resolve();
    });
    closed.then(([code]) => reject(new Error(`${name} exited with ${code}`)), reject);
  });
  return { lines, stop };
}

async function startServer() {
  const replica = await startReplica(memory());
  const server = await serve(replica, { port: await allocatePort() });
  const client = await connect(replica);
  onTestFinished(async () => {
    await Promise.all([client.close(), server.close()]);
    await replica.close();
  });
  return { client, QUORATE_SERVER: `127.0.0.1:${server.address.port}` };
}

test('two API instances apply a flag and discover each other, until one deregisters', async () => {
  const { client, QUORATE_SERVER } = await startServer();
  const ports = await allocatePorts(2);
  const [, second] = await Promise.all(ports.map((PORT) => startExample('api-service', { QUORATE_SERVER, PORT })));
  const relay = async () => (await fetch(`http://127.0.0.1:${ports[0]}/relay`)).json();
  const relayTwice = async () => [await relay(), await relay()].sort((a, b) => a.port - b.port);
  const createResponses = (fromPorts, response) => fromPorts.map((port) => ({ port, response }));
  await expect.poll(relayTwice).toEqual(createResponses(ports, { greeting: 'Hello', release: 0 }));

  const flags = await configCentre(client, '/config/api', { schema: z.any(), defaults: {} });
  await flags.publish({ greeting: 'Ahoy' });
  await expect.poll(relayTwice).toEqual(createResponses(ports, { greeting: 'Ahoy', release: 1 }));

  expect(await second.stop('SIGTERM')).toBe(0);
  expect(await firstValueFrom(service(client, '/services/api').instances$)).toMatchObject([{ port: ports[0] }]);
  await expect.poll(relayTwice).toEqual(createResponses([ports[0], ports[0]], { greeting: 'Ahoy', release: 1 }));
});

test('a fleet of workers bills each slot once, and continues when the scheduling worker stops', async () => {
  const { client, QUORATE_SERVER } = await startServer();
  const start = () => startExample('worker-fleet', { QUORATE_SERVER, CRON: '* * * * * *' });
  const workers = await Promise.all([start(), start()]);
  const findLines = (prefix, processes = workers) =>
    processes.flatMap(({ lines }) => lines.filter((line) => line.startsWith(prefix))).map((line) => line.split(' '));
  const isScheduling = (worker) => findLines('queued', [worker]).length > 0;

  await expect.poll(() => workers.some(isScheduling)).toBe(true);
  const [first, second] = isScheduling(workers[0]) ? workers : workers.toReversed();
  expect(await first.stop('SIGTERM')).toBe(0);
  await expect.poll(() => isScheduling(second)).toBe(true);
  expect(await second.stop('SIGINT')).toBe(0);

  const invoices = findLines('sent').map(([, customer, dueMs]) => `${customer} ${dueMs}`);
  const slots = findLines('queued').map(([, dueMs]) => dueMs);
  expect(new Set(slots).size).toBe(slots.length);
  expect(new Set(invoices).size).toBe(invoices.length);
  expect(invoices.length + (await queue(client, '/queues/invoices').length())).toBe(4 * slots.length);
  expect(invoices.length).toBeGreaterThan(0);
});

test('three processes that embed ZAB keep counting when their leader is killed', async () => {
  const PEERS = (await allocatePorts(3)).map((port) => `127.0.0.1:${port}`).join();
  const members = await Promise.all(
    (await allocatePorts(3)).map(async (PORT, index) => ({
      ...(await startExample('embedded-ensemble', { PEERS, PORT, DATA_DIR: createTempDirectory() }, [index + 1])),
      requestTicket: async () => Number(await (await fetch(`http://127.0.0.1:${PORT}`, { method: 'POST' })).text()),
    })),
  );
  const requestTickets = async (from) => (await Promise.all(from.map((member) => member.requestTicket()))).sort();
  expect(await requestTickets(members)).toEqual([1, 2, 3]);

  const leader = members.find(({ lines }) => lines.findLast((line) => line !== 'ready') === 'leading');
  await leader.stop('SIGKILL');
  const survivors = members.filter((member) => member !== leader);
  expect(await requestTickets(survivors)).toEqual([4, 5]);
  for (const { stop } of survivors) expect(await stop('SIGTERM')).toBe(0);
});

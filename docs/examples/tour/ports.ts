// Allocates ports below the ephemeral range, so that no outgoing connection takes a restarting server's port.
import { once } from 'node:events';
import { createServer, type Server } from 'node:net';

const [FIRST_PORT, END_PORT, BLOCK_SIZE] = [20_000, 32_000, 50];

function tryListen(port: number): Promise<Server | undefined> {
  const server = createServer().listen(port, '127.0.0.1');
  return once(server, 'listening').then(
    () => server,
    () => undefined,
  );
}

/** Listening on the first port of a block reserves the block against other processes that use this module. */
async function* generateUnusedPorts(): AsyncGenerator<number, never> {
  for (let firstPort = FIRST_PORT; firstPort < END_PORT; firstPort += BLOCK_SIZE) {
    if (!(await tryListen(firstPort))?.unref()) continue;
    for (let port = firstPort + 1; port < firstPort + BLOCK_SIZE; port++) {
      const probe = await tryListen(port);
      if (probe) yield new Promise<number>((resolve) => probe.close(() => resolve(port)));
    }
  }
  throw new Error(`No port from ${FIRST_PORT} to ${END_PORT} is free`);
}

const unusedPorts = generateUnusedPorts();

/** Never returns the same port twice. */
export async function allocatePort(): Promise<number> {
  return (await unusedPorts.next()).value;
}

export function allocatePorts(count: number): Promise<number[]> {
  return Promise.all(Array.from({ length: count }, allocatePort));
}

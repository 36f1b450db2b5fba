import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { constants } from 'node:fs';
import * as fs from 'node:fs/promises';
import * as net from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { FolderLock } from '../disk.ts';

// The open(2) flag that takes an exclusive flock on macOS and the BSDs. Node passes it through but has no constant for it.
const O_EXLOCK = 0x20;
const SOCKET_NAME_PATTERN = /^lock-[\da-f]{16}$/;

// A Unix socket path is limited to about 100 bytes, and a directory's own path may be longer.
const getShortPath = (directory: fs.FileHandle): string => `/proc/self/fd/${directory.fd}`;

async function lockWithFlock(directory: string): Promise<FolderLock | undefined> {
  try {
    const file = await fs.open(join(directory, 'lock'), constants.O_CREAT | constants.O_NONBLOCK | O_EXLOCK, 0o600);
    return { release: () => file.close() };
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EAGAIN') return undefined;
    throw error;
  }
}

async function isListening(path: string): Promise<boolean> {
  const socket = net.connect(path);
  try {
    await once(socket, 'connect');
    return true;
  } catch (error) {
    return !['ECONNREFUSED', 'ENOENT'].includes(String((error as NodeJS.ErrnoException).code));
  } finally {
    socket.destroy();
  }
}

/**
 * Each contender listens on its own Unix socket in `directory`, then probes the others. Only a live process accepts a
 * connection, regardless of its pid or container, and of two concurrent contenders at least one detects the other.
 */
async function lockWithSocket(directory: string, getStatus: () => string): Promise<FolderLock | undefined> {
  await using resources = new AsyncDisposableStack();
  const handle = resources.use(await fs.open(directory, 'r'));
  const shortPath = getShortPath(handle);
  const socketName = `lock-${randomBytes(8).toString('hex')}`;
  const sendStatus = (socket: net.Socket): void =>
    void socket.on('error', () => undefined).end(getStatus(), () => socket.destroy());
  const server = resources.use(net.createServer(sendStatus).unref());
  await once(server.listen({ path: join(shortPath, socketName), exclusive: true }), 'listening');
  server.on('error', () => undefined);
  for (const name of await fs.readdir(directory)) {
    if (!SOCKET_NAME_PATTERN.test(name) || name === socketName) continue;
    if (await isListening(join(shortPath, name))) return undefined;
    await fs.rm(join(directory, name), { force: true });
  }
  // Another contender may have removed this socket as stale, between its bind and its listen.
  if (!(await isListening(join(shortPath, socketName)))) return undefined;
  const lockResources = resources.move();
  return { release: () => lockResources.disposeAsync() };
}

/** Takes an exclusive lock on `directory`, which the kernel releases when the process exits. Undefined if it is held. */
export function lockDirectory(directory: string, getStatus = (): string => ''): Promise<FolderLock | undefined> {
  if (process.platform === 'linux') return lockWithSocket(directory, getStatus);
  if (/darwin|bsd/.test(process.platform)) return lockWithFlock(directory);
  return Promise.reject(
    new Error(`directory locks are supported on Linux, macOS and BSD, but not on ${process.platform}`),
  );
}

/**
 * Returns the status that the holder of the lock on `directory` reports, without contending for the lock. Returns
 * undefined if there is none before `signal` aborts. Only a lock on Linux reports a status.
 */
export async function readLockStatus(directory: string, signal: AbortSignal): Promise<string | undefined> {
  for await (const name of fs.glob('lock-*', { cwd: directory })) {
    if (!SOCKET_NAME_PATTERN.test(name)) continue;
    await using handle = await fs.open(directory, 'r');
    // The socket of a process that has crashed rejects the connection.
    const status = await text(net.connect({ path: join(getShortPath(handle), name), signal })).catch(() => '');
    if (status !== '') return status;
  }
  return undefined;
}

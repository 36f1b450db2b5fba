// `quorate server` processes on loopback, with their files in a temporary directory.
import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, mkdtempDisposable, writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { allocatePorts } from './ports.ts';

export const CLI_PATH = fileURLToPath(new URL('../../../dist/src/cli/main.js', import.meta.url));

class ServerProcess {
  readonly id: number;
  readonly directory: string;
  readonly port: number;
  readonly address: string;
  readonly configPath: string;
  readonly #command: readonly string[];
  process!: ChildProcessWithoutNullStreams;
  exited!: Promise<unknown[]>;
  /** Standard output and standard error, interleaved. */
  output = '';

  constructor(id: number, directory: string, port: number, command: readonly string[]) {
    this.id = id;
    this.directory = directory;
    this.port = port;
    this.address = `127.0.0.1:${port}`;
    this.configPath = join(directory, 'zoo.cfg');
    this.#command = command;
  }

  start(): void {
    const [executable, ...args] = this.#command;
    this.process = spawn(executable, [...args, this.configPath]);
    for (const stream of [this.process.stdout, this.process.stderr]) {
      stream.on('data', (chunk) => (this.output += chunk));
    }
    this.exited = once(this.process, 'close');
  }

  get isRunning(): boolean {
    return this.process?.exitCode === null && this.process.signalCode === null;
  }

  /** Resolves with the exit code. */
  async stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<unknown> {
    this.process.kill(signal);
    return (await this.exited)[0];
  }

  /** The response to `srvr`, or an empty string if the server is down. */
  getStatus(): Promise<string> {
    const socket = connect(this.port, '127.0.0.1');
    // A server that is starting may accept the connection and never respond.
    socket.setTimeout(5000, () => socket.destroy());
    socket.write('srvr');
    return text(socket).catch(() => '');
  }

  /** `leader`, `follower`, `observer` or `standalone`, or undefined while the server is not serving. */
  async getMode(): Promise<string | undefined> {
    return /^Mode: (\w+)/m.exec(await this.getStatus())?.[1];
  }

  async waitUntilServing(): Promise<void> {
    while ((await this.getMode()) === undefined) {
      if (!this.isRunning) throw new Error(`Server ${this.id} exited:\n${this.output}`);
      await delay(20);
    }
  }
}

interface EnsembleOptions {
  readonly size?: number;
  /** How many of the `size` servers, counted from the last, are observers. */
  readonly observers?: number;
  /** Additional lines for every zoo.cfg. */
  readonly settings?: string;
  readonly nodeFlags?: readonly string[];
  /** Starts one server when the path of its zoo.cfg is appended. */
  readonly command?: readonly string[];
  /** Receives the quorum and election ports before any server starts. */
  readonly prepare?: (peerPorts: number[]) => Promise<unknown>;
}

/** Resolves once every server is serving. */
export async function startEnsemble({
  size = 3,
  observers = 0,
  settings = '',
  nodeFlags = [],
  command = [process.execPath, ...nodeFlags, CLI_PATH, 'server'],
  prepare,
}: EnsembleOptions = {}) {
  const root = await mkdtempDisposable(join(tmpdir(), 'quorate-'));
  const ports = await allocatePorts(3 * size);
  const servers = Array.from(
    { length: size },
    (_, index) => new ServerProcess(index + 1, join(root.path, `${index + 1}`), ports[index], command),
  );
  const serverLines = servers.map(({ id }) => {
    const roleSuffix = id > size - observers ? ':observer' : '';
    return `server.${id}=127.0.0.1:${ports[size + id - 1]}:${ports[2 * size + id - 1]}${roleSuffix}`;
  });
  for (const server of servers) {
    await mkdir(server.directory);
    await writeFile(join(server.directory, 'myid'), `${server.id}\n`);
    const lines = [
      'tickTime=2000',
      'initLimit=10',
      'syncLimit=5',
      `dataDir=${server.directory.replaceAll('\\', '/')}`,
      `clientPort=${server.port}`,
    ];
    await writeFile(server.configPath, [...lines, ...(size > 1 ? serverLines : []), settings].join('\n'));
  }
  await prepare?.(ports.slice(size));
  const killServers = () => servers.forEach((server) => server.process.kill('SIGKILL'));
  async function close(): Promise<void> {
    process.off('exit', killServers);
    await Promise.all(servers.map((server) => server.stop()));
    await root.remove();
  }
  const ensemble = {
    servers,
    hosts: servers.map(({ address }) => address).join(','),
    /** Starts the servers that are not running, and waits until all are serving. */
    async start(): Promise<void> {
      for (const server of servers) if (!server.isRunning) server.start();
      await Promise.all(servers.map((server) => server.waitUntilServing()));
    },
    async waitForLeader(): Promise<ServerProcess> {
      for (;;) {
        for (const server of servers) if (/^(leader|standalone)$/.test((await server.getMode()) ?? '')) return server;
        await delay(20);
      }
    },
    close,
    [Symbol.asyncDispose]: close,
  };
  process.on('exit', killServers);
  await ensemble.start().catch(async (error: unknown) => {
    await close();
    throw error;
  });
  return ensemble;
}

// Ensembles of Apache ZooKeeper (the `peer`) and of quorate, from the same zoo.cfg, and one load generator for both.
import { execFile } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { CLI_PATH, startEnsemble } from '../../docs/examples/tour/ensemble.ts';

const SETTINGS = ['clientPortAddress=127.0.0.1', 'maxClientCnxns=0', 'admin.enableServer=false'];

export const execFileAsync = promisify(execFile);
export const getPeerSourcePath = (name) => fileURLToPath(new URL(`peers/${name}`, import.meta.url));

export function buildClassPath(...names) {
  const jars = [...names, 'zookeeper', 'slf4j-nop'].map((name) => `/usr/share/java/${name}.jar`);
  const missing = jars.find((jar) => !existsSync(jar));
  if (missing) throw new Error(`${missing} is missing: apt-get install zookeeper libcurator-recipes-java`);
  return jars.join(':');
}

function buildZooKeeperCommand(heap) {
  const main = 'org.apache.zookeeper.server.quorum.QuorumPeerMain';
  return ['java', `-Xmx${heap}`, '-Djava.net.preferIPv4Stack=true', '-cp', buildClassPath(), main];
}

function buildQuorateCommand() {
  return [
    process.execPath,
    '--expose-gc',
    '--import',
    new URL('heap-probe.ts', import.meta.url).href,
    CLI_PATH,
    'server',
  ];
}

/** Yields what `use` yields while an ensemble runs. */
export async function* withEnsemble(kind, { size = 3, zookeeperHeap, prefix = [], prepare }, use) {
  const command = [...prefix, ...(kind === 'peer' ? buildZooKeeperCommand(zookeeperHeap) : buildQuorateCommand())];
  const ensemble = await startEnsemble({ size, command, prepare, settings: SETTINGS.join('\n') });
  try {
    yield* use(ensemble);
  } finally {
    await ensemble.close();
  }
}

let compiled;

export async function compileC(source, ...flags) {
  const directory = mkdtempSync(join(tmpdir(), 'quorate-bench-'));
  process.on('exit', () => rmSync(directory, { recursive: true }));
  await execFileAsync('cc', ['-O2', ...flags, '-o', join(directory, 'built'), getPeerSourcePath(source)]);
  return join(directory, 'built');
}

/** Runs zkload, whose source explains the modes. Returns `ops_per_s`, `p50_ms`, `p99_ms` and `max_ms`. */
export async function runLoad(ensemble, { mode, connections = 30, window = 32, bytes = 100, keys, seconds, parent }) {
  const program = await (compiled ??= compileC('zkload.c'));
  const leader = await ensemble.waitForLeader();
  // The leader goes last, so that a single client always writes through a follower.
  const ports = [...ensemble.servers.filter((server) => server !== leader), leader].map(({ port }) => port);
  const args = [ports.join(','), mode, connections, window, bytes, keys, seconds, parent];
  return JSON.parse((await execFileAsync(program, args.map(String))).stdout);
}

export function createKeys(ensemble, parent, keys, bytes = 100) {
  return runLoad(ensemble, { mode: 'fill', connections: 8, window: 64, bytes, keys, seconds: 600, parent });
}

export async function readResidentMib({ process: { pid } }) {
  return Number(/^VmRSS:\s*(\d+)/m.exec(await readFile(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;
}

/** A quorate server's live heap after a full garbage collection. */
export async function measureServerLiveMib(server) {
  const from = server.output.length;
  server.process.kill('SIGUSR2');
  for (; server.isRunning; await delay(20)) {
    const match = /^live MiB: (.*)\n/m.exec(server.output.slice(from));
    if (match) return Number(match[1]);
  }
  throw new Error(`Server ${server.id} exited:\n${server.output}`);
}

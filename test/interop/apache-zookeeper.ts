import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect } from 'quorate';
import { allocatePort } from '../../docs/examples/tour/ports.ts';
import { buildClassPath } from './peer-process.ts';

/**
 * Starts Apache ZooKeeper on loopback: standalone, or as member `id` of the ensemble that `overrides` describe. It is
 * Debian's, unless ZOOKEEPER_CLASSPATH names the jars of another release.
 */
export async function startApacheZooKeeper({ id, overrides, reapEveryMs = 100 } = {}) {
  // TLS needs netty-codec, which Debian's manifest leaves out.
  const jars = process.env.ZOOKEEPER_CLASSPATH ?? buildClassPath('zookeeper', 'slf4j-nop', 'netty-codec');
  const directory = await mkdtemp(join(tmpdir(), 'quorate-interop-'));
  const settings = {
    dataDir: directory,
    extendedTypesEnabled: true,
    clientPort: await allocatePort(),
    clientPortAddress: '127.0.0.1',
    tickTime: 200,
    maxSessionTimeout: 60_000,
    maxClientCnxns: 0,
    'admin.enableServer': false,
    ...overrides,
  };
  if (id !== undefined) await writeFile(join(directory, 'myid'), String(id));
  const config = join(directory, 'zoo.cfg');
  await writeFile(
    config,
    Object.entries(settings).map(([key, value]) => `${key}=${value}\n`),
  );
  const flags = ['-Xmx256m', `-Dznode.container.checkIntervalMs=${reapEveryMs}`, '-cp', jars];
  const java = spawn('java', [...flags, 'org.apache.zookeeper.server.quorum.QuorumPeerMain', config], {
    stdio: 'inherit',
  });
  const exitController = new AbortController();
  const exited = once(java, 'exit').then(
    ([code]) => exitController.abort(new Error(`Apache ZooKeeper exited with code ${code}`)),
    (cause) =>
      exitController.abort(new Error('These tests need java on the PATH: apt-get install zookeeper', { cause })),
  );
  const stop = async () => {
    java.kill('SIGKILL');
    await exited;
    await rm(directory, { recursive: true });
  };
  const target = `127.0.0.1:${settings.clientPort}`;
  try {
    await (await connect(target, { timeoutMs: 50_000, signal: exitController.signal })).close();
  } catch (error) {
    await stop();
    throw error;
  }
  return { targets: [target], stop };
}

import { zab } from '../../adapters/zab/index.ts';
import { formatAddress, type Address } from '../model/address.ts';
import type { ReplicationAdapter } from '../replication/adapter.ts';
import { startReplica } from '../replica/start-replica.ts';
import type { Disk } from '../runtime/disk.ts';
import type { Logger } from '../runtime/logger.ts';
import { openServer } from './server.ts';
import { AdminServer } from './monitoring/admin-server.ts';
import { describeInstallation, createTimedDisk } from './monitoring/installation.ts';
import { createPeerTransport } from './config/peer-security.ts';
import type { ServerConfig } from './config/zoo-cfg.ts';

/** Runs a server until `signal` aborts. Rejects if it fails to start, or if the replica fails. */
export async function runServer(config: ServerConfig, logger: Logger, signal: AbortSignal): Promise<void> {
  for (const key of config.unusedKeys) logger.info({ key }, 'Ignoring an unused zoo.cfg key');
  for (const warning of config.warnings) logger.warn({}, warning);
  await using admin = new AdminServer(logger);
  for (const port of config.admin) await admin.open(port);
  const installation = describeInstallation(config);
  await using replica = await startReplica(createZabAdapter(config, createTimedDisk(installation.fsyncs)), {
    ...config.replica,
    logger,
  });
  const opened = await openServer(replica, config.serve, installation);
  await using server = opened.server;
  admin.state = opened.state;
  const logListening = (clientKind: string, address: Address, host: string | undefined, key: string): void => {
    const hint = host === undefined ? `. To accept remote connections, set ${key}=0.0.0.0` : '';
    logger.info({ id: config.id }, `Listening for ${clientKind} on ${formatAddress(address)}${hint}`);
  };
  const { tls, host, plaintext } = config.serve;
  logListening(
    tls ? 'TLS clients' : 'clients',
    server.address,
    host,
    tls ? 'secureClientPortAddress' : 'clientPortAddress',
  );
  if (server.plaintextAddress) logListening('clients', server.plaintextAddress, plaintext?.host, 'clientPortAddress');
  const aborted = new Promise((resolve) =>
    signal.aborted ? resolve(undefined) : signal.addEventListener('abort', resolve),
  );
  await Promise.race([aborted, replica.status$.forEach(() => undefined)]);
  logger.info({}, 'Stopping');
}

function createZabAdapter(config: ServerConfig, disk: Disk): ReplicationAdapter {
  const { id, members, dataDir, logDir, silenceTimeoutMs, syncTimeoutMs, retainSnapshots } = config;
  const transport = createPeerTransport(config);
  return zab({ id, members, dataDir, logDir, silenceTimeoutMs, syncTimeoutMs, retainSnapshots, transport, disk });
}

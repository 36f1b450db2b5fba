import { type Command, Option } from 'commander';
import { tuneGarbageCollection } from '../../runtime/node/heap.ts';
import { loadZooCfg } from '../../server/config/zoo-cfg.ts';
import { runServer } from '../../server/run-server.ts';
import { createServerLogger } from '../server-logger.ts';

/** Adds `quorate server`. It owns the process, so it uses `process` directly instead of an `Invocation`. */
export function addServerCommand(program: Command): void {
  program
    .command('server')
    .argument('<zoo.cfg>', 'a ZooKeeper configuration file; a member of an ensemble also needs a myid file in dataDir')
    .addOption(
      new Option('--log-level <level>', 'minimum log level')
        .choices(['debug', 'info', 'warn', 'error'])
        .default('info'),
    )
    .addHelpText(
      'after',
      '\nServers on different machines need a shared secret (quorate.peerSecretFile in zoo.cfg, or QUORATE_PEER_SECRET)\n' +
        'or mutual TLS (quorate.peerTls.keyFile, certFile and caFile).',
    )
    .action(async (file: string, { logLevel }: { logLevel: string }) => {
      const signal = createShutdownSignal();
      const config = await loadZooCfg(file);
      tuneGarbageCollection();
      const peerSecret = config.peerSecret ?? (process.env.QUORATE_PEER_SECRET?.trim() || undefined);
      await runServer({ ...config, peerSecret }, createServerLogger(process.stdout, logLevel), signal);
    });
}

/** Returns a signal that aborts on SIGTERM or SIGINT. Repeating the same OS signal terminates the process immediately. */
function createShutdownSignal(): AbortSignal {
  const controller = new AbortController();
  for (const name of ['SIGTERM', 'SIGINT']) process.once(name, () => controller.abort());
  // Node resets the SIGHUP disposition that nohup sets, so a redirected stdout is the only evidence of nohup.
  process.on('SIGHUP', () => process.stdout.isTTY && controller.abort());
  return controller.signal;
}

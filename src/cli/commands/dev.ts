import type { Command } from 'commander';
import { NetworkError } from '../../model/error-base.ts';
import { createIntegerParser } from '../argument-parsers.ts';
import { runDevEnsemble } from '../dev-ensemble.ts';
import { createUsageErrorHandler, ExitCode } from '../exit-codes.ts';
import type { Invocation } from '../invocation.ts';

interface DevFlags {
  readonly servers: number;
  readonly port: number;
  readonly json?: boolean;
}

/** Adds `quorate dev`. */
export function addDevCommand(program: Command, invocation: Invocation): void {
  program
    .command('dev')
    .exitOverride(createUsageErrorHandler(ExitCode.USAGE))
    .option('--servers <count>', 'number of servers', createIntegerParser(1, 9), 3)
    .option(
      '--port <port>',
      'first of consecutive client ports, or 0 for free ports',
      createIntegerParser(0, 65_535),
      2181,
    )
    .option('--json', 'print the connection string as a line of JSON')
    .action((flags: DevFlags) => invocation.run(flags, () => runDev(invocation, flags)));
}

async function runDev(invocation: Invocation, { servers, port, json }: DevFlags): Promise<number> {
  const onReady = (hosts: string): void => {
    if (json) return invocation.printJson({ servers: hosts });
    invocation.print(
      [
        `${servers === 1 ? 'A server is' : `${servers} servers are`} running on loopback. Press Ctrl-C to stop and delete the data.`,
        '',
        `  In code:     await connect('${hosts}')`,
        `  In a shell:  export QUORATE_SERVER=${hosts}`,
        '               quorate shell',
      ].join('\n'),
    );
  };
  try {
    await runDevEnsemble({ size: servers, firstPort: port, signal: invocation.signal, onReady });
  } catch (cause) {
    if (!(cause instanceof NetworkError)) throw cause;
    throw new NetworkError(`${cause.message}. Choose another port with --port, or free ports with --port 0.`, {
      cause,
    });
  }
  return ExitCode.OK;
}

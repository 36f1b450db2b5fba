import type { Command } from 'commander';
import { formatHex } from '../../model/zxid.ts';
import { nodeNetwork } from '../../runtime/node/network.ts';
import { createTlsDialFunction } from '../../runtime/node/tls/client-tls.ts';
import { createDurationOption, getConnectionString, LOCAL_SERVER } from '../connection-flags.ts';
import { getEnsembleStatus } from '../ensemble-status.ts';
import { createUsageErrorHandler, ExitCode } from '../exit-codes.ts';
import type { Invocation } from '../invocation.ts';
import { formatTable } from '../terminal-output.ts';
import { addTlsOptions, readTlsOptions, type TlsFlags } from '../tls-flags.ts';

interface StatusFlags extends TlsFlags {
  readonly timeout: number;
  readonly json?: boolean;
}

/** Adds `quorate status`. */
export function addStatusCommand(program: Command, invocation: Invocation): void {
  addTlsOptions(program.command('status'))
    .exitOverride(createUsageErrorHandler(ExitCode.USAGE))
    .argument('[hosts]', `host:port,host:port (default: QUORATE_SERVER, or ${LOCAL_SERVER})`)
    .addOption(createDurationOption('--timeout <time>', "timeout for each server's response", 3))
    .option('--json', 'print the result as a line of JSON')
    .action((hosts: string | undefined, flags: StatusFlags) =>
      invocation.run(flags, () => runStatus(invocation, flags, hosts)),
    );
}

async function runStatus(invocation: Invocation, flags: StatusFlags, hosts?: string): Promise<number | undefined> {
  const connectionString = getConnectionString(invocation, { server: hosts }, LOCAL_SERVER);
  const tls = await readTlsOptions(invocation, flags);
  const network = tls ? { dial: createTlsDialFunction(tls) } : nodeNetwork;
  const status = await getEnsembleStatus(network, connectionString, {
    timeoutMs: flags.timeout,
    signal: invocation.signal,
  });
  const members = status.members.map((member) => ({
    ...member,
    zxid: member.zxid === undefined ? undefined : formatHex(member.zxid),
  }));
  if (flags.json) {
    invocation.printJson({ isHealthy: status.problem === undefined, problem: status.problem, members });
  } else {
    const rows = members.map(({ server, role = 'down', zxid, lag, znodes, connections, version }) =>
      [server, role, zxid, lag, znodes, connections, version].map((cell) => String(cell ?? '-')),
    );
    invocation.print(formatTable([['SERVER', 'ROLE', 'ZXID', 'LAG', 'ZNODES', 'CONNECTIONS', 'VERSION'], ...rows]));
    for (const { server, problem } of members) if (problem) invocation.warn(`${server}: ${problem}`);
    if (status.problem) invocation.warn(status.problem);
  }
  if (status.problem === undefined) return undefined;
  return members.every(({ role }) => role === undefined) ? ExitCode.UNREACHABLE : ExitCode.FAILED;
}

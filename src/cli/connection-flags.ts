import { type Command, Option } from 'commander';
import { BadArgumentsError } from '../model/error-base.ts';
import { parseDurationMs } from './argument-parsers.ts';
import { ExitCode, createUsageErrorHandler } from './exit-codes.ts';
import type { Invocation } from './invocation.ts';
import { addTlsOptions, type TlsFlags } from './tls-flags.ts';

/** The default server of `shell`, `tree`, `watch` and `status`. It is also zkCli's default. */
export const LOCAL_SERVER = '127.0.0.1:2181';

/** The flags of every command that opens a session. */
export interface ConnectionFlags extends TlsFlags {
  readonly server?: string | undefined;
  readonly sessionTimeout: number;
  readonly connectTimeout: number;
  readonly acl?: string;
  readonly json?: boolean;
}

/** Adds a command that opens a session, with the {@link ConnectionFlags}. */
export function addClientCommand(parent: Command, name: string): Command {
  const command = parent
    .command(name)
    .exitOverride(createUsageErrorHandler(ExitCode.USAGE))
    .showHelpAfterError('Add --help for usage.')
    .optionsGroup('Connection (set QUORATE_AUTH=user:password to authenticate):')
    .option('--server <hosts>', 'connection string, host:port,host:port/chroot (overrides QUORATE_SERVER)')
    .addOption(createDurationOption('--session-timeout <time>', 'session timeout to request', 10))
    .addOption(createDurationOption('--connect-timeout <time>', 'timeout for opening the session', 5));
  return addTlsOptions(command).optionsGroup('Options:');
}

/** Creates the `--acl` option of the commands that create znodes. */
export function createAclOption(): Option {
  return new Option('--acl <acl>', 'ACL of new znodes, such as auth::cdrwa,world:anyone:r (default: open to all)');
}

/** Creates an option whose value is a duration, parsed into milliseconds. */
export function createDurationOption(flags: string, description: string, defaultSeconds: number): Option {
  return new Option(flags, description).argParser(parseDurationMs).default(defaultSeconds * 1000, `${defaultSeconds}s`);
}

/** Returns `--server`, else `QUORATE_SERVER`, else `fallback`. An empty value is an error, and never selects `fallback`. */
export function getConnectionString(
  { io }: Invocation,
  flags: Pick<ConnectionFlags, 'server'>,
  fallback?: string,
): string {
  const servers = flags.server ?? io.env.QUORATE_SERVER ?? fallback;
  if (servers) return servers;
  throw new BadArgumentsError('No connection string. Pass --server zk1:2181,zk2:2181, or set QUORATE_SERVER.');
}

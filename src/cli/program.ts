import { Command, CommanderError } from 'commander';
import { QuorateError } from '../model/error-base.ts';
import { getPackageVersion } from '../runtime/node/version.ts';
import { addCommands } from './command-table.ts';
import { ExitCode } from './exit-codes.ts';
import { findInvalidArgumentIndex, listInvalidVariables } from './input-encoding.ts';
import { Invocation, type ProcessIo } from './invocation.ts';
import { translateShellFlags } from './zkcli-flags.ts';
import { escapeControlCharacters } from './terminal-output.ts';

/** Fails with a usage error if an argument, or a variable that `command` uses, would be corrupted. */
function validateInputEncoding(command: Command, args: readonly string[], env: NodeJS.ProcessEnv): void {
  const index = findInvalidArgumentIndex(args);
  if (index >= 0) command.error(`error: argument ${index + 1} is not valid UTF-8, so Node would corrupt it`);
  // `lock` passes every variable to its command.
  const name = listInvalidVariables(env).find((name) => command.name() === 'lock' || name.startsWith('QUORATE_'));
  if (name === undefined) return;
  command.error(
    `error: environment variable ${name} is not valid UTF-8, so Node would corrupt it. Unset or convert it`,
  );
}

/** Runs one command line, and resolves to its exit code. */
export async function runQuorate(args: readonly string[], io: ProcessIo): Promise<number> {
  const invocation = new Invocation(io);
  const program = new Command('quorate')
    .description("ZooKeeper's coordination model for Node")
    .version(getPackageVersion())
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({
      writeOut: (text) => invocation.write(text),
      writeErr: (text) => io.stderr.write(escapeControlCharacters(text)),
    })
    .hook('preAction', (_, command) => validateInputEncoding(command, args, io.env))
    .showHelpAfterError('Run quorate --help for usage.');
  await addCommands(program, invocation, args);

  try {
    await program.parseAsync(translateShellFlags(args), { from: 'user' });
    return invocation.exitCode;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode;
    if (!(error instanceof QuorateError)) throw error;
    invocation.warn(`quorate: ${error.message}`);
    return ExitCode.FAILED;
  }
}

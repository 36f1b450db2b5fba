import type { Command } from 'commander';
import { BadArgumentsError } from '../../model/error-base.ts';
import { raceWithSignal } from '../../util/abort.ts';
import { addClientCommand, createAclOption } from '../connection-flags.ts';
import { ExitCode } from '../exit-codes.ts';
import type { Invocation } from '../invocation.ts';
import { Interpreter } from '../shell/interpreter.ts';
import { runPrompt } from '../shell/prompt.ts';
import { readLines } from '../shell/read-lines.ts';
import { ShellSession, type ShellFlags } from '../shell/shell-session.ts';

/** Adds `quorate shell`. */
export function addShellCommand(program: Command, invocation: Invocation): void {
  addClientCommand(program, 'shell')
    .argument('[command...]', 'one command, such as get /app; quorate shell help lists the commands')
    .passThroughOptions()
    .option('--json', 'print each result as a line of JSON')
    .option('--keep-going', 'continue after a piped command fails')
    .option('--no-stats', 'print the Stat after get and set only with -s')
    .addOption(createAclOption())
    .action((words: string[], flags: ShellFlags) => invocation.run(flags, () => runShell(invocation, flags, words)));
}

/** Runs the command in `words` or, if there is none, the commands on stdin. */
async function runShell(
  invocation: Invocation,
  flags: ShellFlags,
  words: readonly string[],
): Promise<number | undefined> {
  const mode = words.length > 0 ? 'one-shot' : invocation.io.stdin.isTTY ? 'interactive' : 'piped';
  await using session = new ShellSession(invocation, flags, mode);
  if (mode === 'one-shot') return await runSingleCommand(session, words);
  if (mode === 'piped') return await runPipedCommands(session);
  await runPrompt(session);
  return undefined;
}

async function runSingleCommand(session: ShellSession, words: readonly string[]): Promise<number | undefined> {
  try {
    await new Interpreter(session).runWords(words);
  } catch (error) {
    if (error === session.signal.reason) throw error;
    return session.invocation.reportError(error, session.isJson);
  }
  const watches = session.connection?.watches;
  if (watches) await raceWithSignal(watches.waitUntilEmpty(), session.signal);
  return session.watchErrorExitCode;
}

async function runPipedCommands(session: ShellSession): Promise<number | undefined> {
  const { invocation, flags, signal } = session;
  const interpreter = new Interpreter(session);
  let firstErrorExitCode: number | undefined;
  let lineNumber = 0;
  for await (const line of readLines(invocation.io.stdin, signal)) {
    lineNumber++;
    try {
      await invocation.waitForDrain();
      signal.throwIfAborted();
      if (line === undefined) throw new BadArgumentsError('The line is not UTF-8 text. For binary data, use --file.');
      await interpreter.run(line);
    } catch (error) {
      if (error === signal.reason) throw error;
      const code = invocation.reportError(error, session.isJson, `quorate: line ${lineNumber}: `);
      firstErrorExitCode ??= code;
      if (!flags.keepGoing || code === ExitCode.UNREACHABLE) break;
    }
    if (session.hasQuit) break;
  }
  return firstErrorExitCode ?? session.watchErrorExitCode;
}

import { Command, CommanderError, Option } from 'commander';
import { BadArgumentsError } from '../../model/error-base.ts';
import type { DefineCommand } from './define-command.ts';
import { mayContainSecret } from './history-file.ts';
import { addMembershipCommands } from './membership-commands.ts';
import { addReadCommands } from './read-commands.ts';
import { addSessionCommands } from './session-commands.ts';
import type { ShellSession } from './shell-session.ts';
import { splitWords } from './split-words.ts';
import { addWriteCommands } from './write-commands.ts';
import { translateReconfigFlags } from '../zkcli-flags.ts';

/** Parses and runs shell commands on one session. */
export class Interpreter {
  readonly #session: ShellSession;
  readonly #program: Command;

  constructor(session: ShellSession) {
    this.#session = session;
    this.#program = new Command('')
      .usage('command [flags] [arguments]')
      .helpOption(false)
      .helpCommand('help [command]', 'list the commands, or show the flags of one')
      .exitOverride()
      .configureHelp({
        sortSubcommands: true,
        commandUsage: (command) => (command.parent ? `${command.name()} ` : '') + command.usage(),
      })
      .configureOutput({ writeOut: (text) => session.invocation.write(text), writeErr: () => undefined });
    const define: DefineCommand = (usage, description) =>
      this.#program
        .command(usage)
        .description(description)
        .helpOption('-h, --help')
        .addOption(new Option('--json').hideHelp())
        .on('option:json', () => (session.isJson = true));
    addReadCommands(define, session);
    addWriteCommands(define, session);
    addMembershipCommands(define, session);
    addSessionCommands(define, session, (line) => this.#runLine(line));
  }

  /** All command names and aliases, sorted. */
  get commandNames(): string[] {
    return ['help', ...this.#program.commands.flatMap((command) => [command.name(), ...command.aliases()])].sort();
  }

  /** Runs a typed or piped line, and adds it to the session's history. */
  async run(line: string): Promise<void> {
    const session = this.#session;
    session.isJson = session.flags.json === true;
    if (line.trim() === '') return;
    try {
      await this.#runLine(line);
    } finally {
      session.history.push(mayContainSecret(line) ? '' : line);
    }
  }

  /** Runs one command that is already split into words. */
  async runWords(words: readonly string[]): Promise<void> {
    try {
      await this.#program.parseAsync(translateReconfigFlags(words), { from: 'user' });
    } catch (error) {
      if (!(error instanceof CommanderError)) throw error;
      if (error.exitCode !== 0) throw new BadArgumentsError(this.#formatUsageError(error, words[0]));
    }
  }

  async #runLine(line: string): Promise<void> {
    const words = splitWords(line);
    if (words.length > 0) await this.runWords(words);
  }

  #formatUsageError({ code, message }: CommanderError, name = ''): string {
    if (code === 'commander.help') return 'Unknown command. Run help to list the commands.';
    const problem = message
      .replace(/^error: /, '')
      .replace(/\.?\n/, ' ')
      .replace(/\.$/, '');
    if (!this.commandNames.includes(name)) return `${problem}. Run help to list the commands.`;
    const hint =
      code === 'commander.unknownOption'
        ? " Put -- before data that starts with -, and put the shell's own flags before the command."
        : '';
    return `${problem}.${hint} See help ${name}.`;
  }
}

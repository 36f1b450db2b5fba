import { homedir } from 'node:os';
import { join } from 'node:path';
import { clearScreenDown, createInterface, moveCursor, type CompleterResult, type Interface } from 'node:readline';
import { toError } from '../../model/error-base.ts';
import { appendToHistory, MAX_HISTORY_LINES, loadHistory, mayContainSecret } from './history-file.ts';
import { escapeControlCharacters } from '../terminal-output.ts';
import { completeLine } from './completion.ts';
import { Interpreter } from './interpreter.ts';
import type { ShellSession } from './shell-session.ts';

const STATE_NAMES = { connected: 'CONNECTED', suspended: 'CONNECTING', expired: 'CONNECTING', closed: 'CLOSED' };

/** The interactive prompt: a readline interface over a shell session. */
class Prompt {
  readonly #session: ShellSession;
  readonly #interpreter: Interpreter;
  readonly #readline: Interface;
  readonly #output: NodeJS.WritableStream;
  #commandController: AbortController | undefined;
  /** Lines that were pasted or typed ahead, and have not run yet. */
  #pendingLines: string[] = [];
  #onInput: (() => void) | undefined;
  #isClosed = false;

  constructor(session: ShellSession, history: string[]) {
    const { invocation } = (this.#session = session);
    const { stdin, stdout, stderr } = invocation.io;
    this.#interpreter = new Interpreter(session);
    this.#output = stdout.isTTY ? stdout : stderr;
    this.#readline = createInterface({
      input: stdin,
      output: this.#output,
      history,
      historySize: MAX_HISTORY_LINES,
      signal: invocation.signal,
      completer: (line: string, callback: (error: null, result: CompleterResult) => void) =>
        void completeLine(line, this.#interpreter.commandNames, session.connection?.client).then((result) =>
          callback(null, result),
        ),
    });
    this.#readline
      .on('history', (lines: string[]) => mayContainSecret(lines[0] ?? '') && lines.shift())
      .on('SIGINT', () => this.#interrupt())
      // After Ctrl-Z and fg, readline leaves its input paused.
      .on('SIGCONT', () => this.#readline.resume())
      .on('line', (line) => {
        this.#pendingLines.push(line);
        this.#readline.setPrompt('');
        this.#onInput?.();
      })
      .on('close', () => {
        this.#isClosed = true;
        this.#onInput?.();
      });
    session.printNotification = (print) => this.#printAbovePrompt(print);
  }

  async run(saveToHistory: (line: string) => Promise<void>): Promise<void> {
    const session = this.#session;
    try {
      while (!session.hasQuit && !session.invocation.signal.aborted) {
        const line = this.#pendingLines.shift();
        if (line !== undefined) {
          await saveToHistory(line);
          await this.#execute(line);
        } else if (this.#isClosed) {
          this.#output.write('\n');
          return;
        } else {
          this.#showPrompt();
          await new Promise<void>((resolve) => (this.#onInput = resolve));
          this.#onInput = undefined;
        }
      }
    } finally {
      this.#isClosed = true;
      this.#readline.close();
    }
  }

  async #execute(line: string): Promise<void> {
    const session = this.#session;
    const { invocation } = session;
    const controller = (this.#commandController = new AbortController());
    const abortCommand = (): void => controller.abort();
    invocation.signal.addEventListener('abort', abortCommand);
    session.signal = controller.signal;
    try {
      await this.#interpreter.run(line);
    } catch (error) {
      if (error === controller.signal.reason) invocation.warn('Interrupted.');
      else invocation.reportError(error, session.isJson, '');
    } finally {
      invocation.signal.removeEventListener('abort', abortCommand);
      this.#commandController = undefined;
    }
  }

  #showPrompt(): void {
    const { servers, state, history } = this.#session;
    this.#readline.setPrompt(escapeControlCharacters(`[zk: ${servers}(${STATE_NAMES[state]}) ${history.length}] `));
    this.#readline.prompt(true);
  }

  /** Handles Ctrl-C: discards pending lines, then aborts the running command or clears the current line. */
  #interrupt(): void {
    this.#pendingLines = [];
    if (this.#commandController) return this.#commandController.abort();
    if (this.#readline.line === '') {
      this.#printAbovePrompt(() => this.#output.write('To exit, type quit or press Ctrl-D.\n'));
    }
    this.#readline.write(null, { ctrl: true, name: 'e' });
    this.#readline.write(null, { ctrl: true, name: 'u' });
  }

  #printAbovePrompt(print: () => void): void {
    if (this.#onInput === undefined || this.#isClosed || !this.#readline.terminal) return print();
    const { rows, cols } = this.#readline.getCursorPos();
    moveCursor(this.#output, -cols, -rows);
    clearScreenDown(this.#output);
    print();
    // readline moves the cursor up by `rows` before it redraws a wrapped line.
    this.#output.write('\n'.repeat(rows));
    this.#showPrompt();
  }
}

/** Runs the interactive prompt until `quit` or end of input. */
export async function runPrompt(session: ShellSession): Promise<void> {
  const { invocation } = session;
  await session.ensureConnected();
  let file = invocation.io.env.QUORATE_HISTORY ?? join(homedir(), '.quorate_history');
  const disableHistory = (error: unknown): string[] => {
    invocation.warn(`Cannot save the history: ${toError(error).message}`);
    file = '';
    return [];
  };
  const history = file ? await loadHistory(file).catch(disableHistory) : [];
  invocation.warn('Type help to list the commands. Tab completes commands and paths.');
  await new Prompt(session, history).run(async (line) => {
    if (file && /^\S/.test(line) && !mayContainSecret(line)) await appendToHistory(file, line).catch(disableHistory);
  });
}

import { once } from 'node:events';
import type { Readable, Writable } from 'node:stream';
import { convertProcessSignalToExitCode } from 'node:util';
import { QuorateError } from '../model/error-base.ts';
import { formatErrorMessage } from './error-hints.ts';
import { ExitCode, getExitCode } from './exit-codes.ts';
import { escapeControlCharacters, stringifyForTerminal } from './terminal-output.ts';

/** The parts of `process` that a command uses. Tests pass their own. */
export interface ProcessIo {
  readonly stdin: Readable & { readonly isTTY?: boolean };
  readonly stdout: Writable & { readonly isTTY?: boolean };
  readonly stderr: Writable;
  readonly env: NodeJS.ProcessEnv;
  on(signal: NodeJS.Signals, listener: () => void): unknown;
  off(signal: NodeJS.Signals, listener: () => void): unknown;
}

/** Options of {@link Invocation.run}. */
export interface RunOptions {
  /** Prints errors as JSON. */
  readonly json?: boolean | undefined;
  /** Overrides the exit code of every error. */
  readonly failureCode?: number;
}

const LINES_PER_WRITE = 64;
const MAX_BUFFERED_OUTPUT_BYTES = 64 * 1024 * 1024;
const TERMINATION_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

/** One run of the `quorate` command: its output, signal handling and exit code. */
export class Invocation {
  readonly io: ProcessIo;
  exitCode: number = ExitCode.OK;
  /** If set, it receives the termination signals, which then do not abort the command. */
  onSignal: ((signal: NodeJS.Signals) => void) | undefined;
  readonly #abortController = new AbortController();
  #abortExitCode: number = ExitCode.OK;

  constructor(io: ProcessIo) {
    this.io = io;
  }

  /** Aborts on a termination signal, or when writing to stdout fails. */
  get signal(): AbortSignal {
    return this.#abortController.signal;
  }

  /** Writes to stdout without escaping. */
  write(output: string | Uint8Array): void {
    this.io.stdout.write(output);
  }

  /** Prints a line. Control characters are escaped only on a terminal, so that scripts get exact znode names. */
  print(text: string): void {
    this.write(`${this.io.stdout.isTTY ? escapeControlCharacters(text) : text}\n`);
  }

  /** Prints lines in batches, which limits both the number of writes and the length of each string. */
  printLines(lines: readonly string[]): void {
    for (let start = 0; start < lines.length; start += LINES_PER_WRITE) {
      this.print(lines.slice(start, start + LINES_PER_WRITE).join('\n'));
    }
  }

  printJson(value: unknown, indent?: number): void {
    this.write(`${stringifyForTerminal(value, indent)}\n`);
  }

  /** Waits for stdout to drain. Node would otherwise buffer without limit for a pipe. */
  async waitForDrain(): Promise<void> {
    const { stdout } = this.io;
    // A write error aborts the signal, which ends this wait.
    if (stdout.writableNeedDrain) await once(stdout, 'drain', { signal: this.signal }).catch(() => undefined);
  }

  /** Calls `print` for an event, which has no back-pressure. Aborts the command instead if the stdout buffer is full. */
  printEvent(print: () => void): void {
    if (this.io.stdout.writableLength < MAX_BUFFERED_OUTPUT_BYTES) return print();
    this.#onOutputError(new Error(`${MAX_BUFFERED_OUTPUT_BYTES} buffered bytes have not been read.`));
  }

  /** Prints a line to stderr. */
  warn(text: string): void {
    this.io.stderr.write(`${escapeControlCharacters(text)}\n`);
  }

  /** Prints an error and returns its exit code. Rethrows anything but a `QuorateError`, since that is a bug. */
  reportError(error: unknown, json = false, prefix = 'quorate: '): number {
    if (!(error instanceof QuorateError)) throw error;
    const [{ code, path }, message] = [error, formatErrorMessage(error)];
    this.warn(json ? stringifyForTerminal({ error: { code, path, message } }) : prefix + message);
    return getExitCode(error);
  }

  /** Aborts the command gracefully, with the exit code of a process terminated by `signal`. */
  stop(signal: NodeJS.Signals): void {
    this.#abort(convertProcessSignalToExitCode(signal));
  }

  /** Passes a termination signal to `onSignal` if that is set, and otherwise aborts the command. */
  handleSignal(signal: NodeJS.Signals): void {
    if (this.onSignal) this.onSignal(signal);
    else this.stop(signal);
  }

  /** Runs a command's action, which may resolve to an exit code, and sets `exitCode`. */
  async run(options: RunOptions, action: () => Promise<number | undefined> | Promise<void>): Promise<void> {
    const { io } = this;
    const listeners = TERMINATION_SIGNALS.map((name) => [name, (): void => this.handleSignal(name)] as const);
    for (const [name, listener] of listeners) io.on(name, listener);
    // These listeners are never removed, because the last write may fail after the action has finished.
    io.stdout.on('error', (error) => this.#onOutputError(error));
    io.stderr.on('error', () => undefined);
    try {
      // Default signal handling is restored before the flush, which blocks for as long as stdout is not read.
      const code = await action().finally(() => listeners.forEach(([name, listener]) => io.off(name, listener)));
      await new Promise((resolve) => io.stdout.write('', () => setImmediate(resolve)));
      this.exitCode = code ?? this.#abortExitCode;
    } catch (error) {
      // An interrupted znode write rejects with another error, and is reported because it may have been applied.
      const isAborted = this.signal.aborted && (error === this.signal.reason || (error as Error).name === 'AbortError');
      const code = isAborted ? this.#abortExitCode : this.reportError(error, options.json);
      this.exitCode = isAborted ? code : (options.failureCode ?? code);
    }
  }

  #onOutputError(error: NodeJS.ErrnoException): void {
    if (error.code === 'EPIPE') return this.stop('SIGPIPE');
    if (!this.signal.aborted) this.warn(`quorate: Cannot write to stdout: ${error.message}`);
    this.#abort(ExitCode.FAILED);
  }

  #abort(code: number): void {
    if (this.signal.aborted) return;
    this.#abortExitCode = code;
    this.#abortController.abort();
  }
}

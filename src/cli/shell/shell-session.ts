import type { Client } from '../../client/client.ts';
import type { ClientState } from '../../client/session/session-manager.ts';
import type { ZnodeEvent } from '../../client/watches/event-watcher.ts';
import { ConnectionLossError } from '../../model/errors.ts';
import type { Stat } from '../../model/stat.ts';
import { getConnectionString, LOCAL_SERVER, type ConnectionFlags } from '../connection-flags.ts';
import type { Invocation } from '../invocation.ts';
import { openClient } from '../open-client.ts';
import { formatZnodeData } from '../terminal-output.ts';
import { formatEvent, formatStat, toStatJson } from './zkcli-format.ts';
import { ZkCliWatches } from './zkcli-watches.ts';

/** The flags of `shell`. */
export interface ShellFlags extends ConnectionFlags {
  readonly keepGoing?: boolean;
  readonly stats: boolean;
}

/** The source of the commands: the arguments, piped stdin, or a terminal. */
export type ShellMode = 'one-shot' | 'piped' | 'interactive';

/** The output of one shell command. */
export interface CommandResult {
  /** Printed with `--json`, in place of `text` and `data`. */
  readonly json: object;
  readonly text?: string | undefined;
  readonly data?: Buffer;
  readonly stat?: Stat | undefined;
  /** Whether `stat` was not requested with `-s`. It then goes to stderr, or is omitted. */
  readonly isStatImplicit?: boolean;
}

/** A client and the watches that the shell has set on it. */
export interface ShellConnection {
  readonly client: Client;
  readonly watches: ZkCliWatches;
}

/** The state that a shell keeps between commands, and the printing of their results. */
export class ShellSession implements AsyncDisposable {
  readonly invocation: Invocation;
  readonly flags: ShellFlags;
  readonly mode: ShellMode;
  /** The commands run so far, indexed by number. Those that may contain a password are empty strings. */
  readonly history: string[] = [];
  servers: string;
  state: ClientState = 'closed';
  /** Aborts the running command. */
  signal: AbortSignal;
  isJson: boolean;
  printsWatches = true;
  hasQuit = false;
  /** Prints asynchronous output, such as a watch event. The prompt replaces it, to preserve the line being typed. */
  printNotification = (print: () => void): void => print();
  /** The exit code of a watch that failed after it was set. */
  watchErrorExitCode: number | undefined;
  connection: ShellConnection | undefined;
  #canAutoConnect = true;

  constructor(invocation: Invocation, flags: ShellFlags, mode: ShellMode) {
    this.invocation = invocation;
    this.flags = flags;
    this.mode = mode;
    this.servers = getConnectionString(invocation, flags, LOCAL_SERVER);
    this.signal = invocation.signal;
    this.isJson = flags.json === true;
  }

  /** Connects on first use, so that a usage error is reported without a server. */
  async ensureConnected(): Promise<ShellConnection> {
    if (this.connection) return this.connection;
    if (this.#canAutoConnect) return this.connect(this.servers);
    throw new ConnectionLossError('No session is open. Run connect to open one.');
  }

  /** Closes the old session first, so that if connecting fails, later commands cannot reach the old servers. */
  async connect(servers: string): Promise<ShellConnection> {
    await this.close();
    this.servers = servers;
    const { invocation } = this;
    const client = await openClient(invocation, this.flags, servers, this.signal);
    client.state$.subscribe((state) => this.#onState(state));
    const onError = (error: unknown): void =>
      this.printNotification(() => (this.watchErrorExitCode = invocation.reportError(error, this.isJson)));
    return (this.connection = { client, watches: new ZkCliWatches(client, (event) => this.#onEvent(event), onError) });
  }

  async close(): Promise<void> {
    const client = this.connection?.client;
    this.connection = undefined;
    this.#canAutoConnect = false;
    await client?.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  printResult({ json, text, data, stat, isStatImplicit = false }: CommandResult): void {
    const { invocation } = this;
    if (this.isJson) return invocation.printJson({ ...json, ...(stat && { stat: toStatJson(stat) }) });
    if (text !== undefined) invocation.print(text);
    if (data) this.#printData(data, this.mode === 'one-shot' && isStatImplicit && !this.connection?.watches.isWatching);
    if (stat && !isStatImplicit) invocation.print(formatStat(stat));
    else if (stat && this.mode !== 'one-shot' && this.flags.stats) invocation.warn(formatStat(stat));
  }

  /** Omits the trailing newline if the data is the whole output, so that redirecting it makes an exact copy. */
  #printData(data: Buffer, isWholeOutput: boolean): void {
    const { invocation } = this;
    if (invocation.io.stdout.isTTY) invocation.print(formatZnodeData(data));
    else invocation.write(isWholeOutput ? data : Buffer.concat([data, Buffer.from('\n')]));
  }

  #onEvent(event: ZnodeEvent): void {
    if (!this.printsWatches) return;
    const { invocation } = this;
    const print = (): void => (this.isJson ? invocation.printJson({ event }) : invocation.print(formatEvent(event)));
    invocation.printEvent(() => this.printNotification(print));
  }

  #onState(state: ClientState): void {
    this.state = state;
    this.printNotification(() => {
      if (state !== 'expired') return;
      if (this.isJson) this.invocation.printJson({ state });
      else this.invocation.warn('The session expired and its ephemeral znodes were deleted. Opening a new session.');
    });
  }
}

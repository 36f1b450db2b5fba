import { spawn, type ChildProcess } from 'node:child_process';
import { extname, join } from 'node:path';
import { killProcessTree, type EnvironmentMarkers } from './process-tree.ts';
import type { CommandOutcome, WatchdogEvent, WatchdogRequest } from './watchdog-protocol.ts';

/** The extension is `.js` in the build, and `.ts` when running from source. */
const ENTRY_MODULE_PATH = join(import.meta.dirname, `watchdog-main${extname(import.meta.filename)}`);

/**
 * A child process that runs a command, and kills the command's process tree if this process dies or stops renewing the
 * lease. The watchdog is the command's parent, so the command is never unsupervised.
 */
export class Watchdog {
  readonly #process: ChildProcess;
  /** Resolves to undefined if the watchdog dies without reporting an outcome. */
  readonly #outcome: Promise<CommandOutcome | undefined>;
  #commandPid: number | undefined;
  #spawnError: Error | undefined;
  #isReady = false;
  /** Resolves when the watchdog accepts requests, or has died. */
  readonly ready: Promise<unknown>;

  constructor() {
    // `detached` starts a new POSIX session, which receives none of the signals sent to this process's group.
    const child = (this.#process = spawn(process.execPath, ['--disable-sigusr1', ENTRY_MODULE_PATH], {
      detached: true,
      stdio: ['inherit', 'inherit', 'inherit', 'ipc'],
      // Some Node installations need this variable to start.
      env: { LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH },
    }));
    this.#outcome = new Promise((resolve) => {
      child.on('error', (error) => (this.#spawnError = error));
      child.on('close', () => resolve(undefined));
      child.on('message', (event: WatchdogEvent) => {
        if (event.kind === 'started') this.#commandPid = event.pid;
        else if (event.kind === 'ready') this.#isReady = true;
        else resolve(event);
      });
    });
    this.ready = Promise.race([this.#outcome, new Promise((resolve) => child.once('message', resolve))]);
  }

  /** Allows the command to run until `deadlineMs`, on the clock of `readSystemClockMs`. */
  renewLease(deadlineMs: number): void {
    this.#send({ kind: 'renewLease', deadlineMs });
  }

  /** Runs the command. Resolves when its whole process tree has exited. */
  async runCommand(
    argv: readonly string[],
    env: NodeJS.ProcessEnv,
    markers: EnvironmentMarkers,
    graceMs: number,
  ): Promise<CommandOutcome> {
    if (!this.#isReady || !this.#process.connected) {
      const reason = `the watchdog process failed (${this.#spawnError?.message ?? 'it exited'})`;
      return { kind: 'spawnFailed', code: undefined, reason };
    }
    this.#send({ kind: 'run', argv, env, markers, graceMs });
    const outcome = await this.#outcome;
    if (outcome) return outcome;
    await killProcessTree(this.#commandPid, markers);
    return { kind: 'lost', reason: 'the watchdog process was killed.' };
  }

  forwardSignal(signal: NodeJS.Signals): void {
    this.#send({ kind: 'forwardSignal', signal });
  }

  /** Has the watchdog send SIGTERM to the process tree, and SIGKILL after the grace period. */
  terminateCommand(): void {
    this.#send({ kind: 'terminate' });
  }

  [Symbol.dispose](): void {
    this.#process.kill('SIGKILL');
  }

  #send(request: WatchdogRequest): void {
    if (!this.#process.connected) return;
    this.#process.send(request, () => undefined);
    // Resumes the watchdog in case it was stopped, since it cannot enforce the lease in that state.
    this.#process.kill('SIGCONT');
  }
}

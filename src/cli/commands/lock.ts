import { convertProcessSignalToExitCode } from 'node:util';
import type { Command } from 'commander';
import { createIntegerParser, parseDurationMs, parseZnodePath } from '../argument-parsers.ts';
import { addClientCommand, createAclOption, type ConnectionFlags } from '../connection-flags.ts';
import { createUsageErrorHandler, ExitCode } from '../exit-codes.ts';
import type { Invocation } from '../invocation.ts';
import { runLocked } from '../lock-supervisor/run-locked.ts';
import { openClient } from '../open-client.ts';

interface LockFlags extends ConnectionFlags {
  readonly nonblock?: boolean;
  readonly timeout?: number;
  readonly conflictExitCode: number;
}

/** Handled like the termination signals, since their default action would leave the lock znode behind. */
const FATAL_SIGNALS = ['SIGUSR2', 'SIGALRM'] as const;
/** Ignored until the command starts, and then forwarded. */
const NOTIFICATION_SIGNALS = ['SIGUSR1', 'SIGWINCH'] as const;

/** Adds `quorate lock`. */
export function addLockCommand(program: Command, invocation: Invocation): void {
  const parseExitCode = createIntegerParser(0, 255);
  addClientCommand(program, 'lock')
    .exitOverride(createUsageErrorHandler(ExitCode.LOCK_FAILED))
    .usage('[options] <path> -- <command> [arguments...]')
    .argument('<path>', 'path of the lock', parseZnodePath)
    .argument('<command...>', 'run without a shell, with the fencing token in QUORATE_LOCK_TOKEN')
    .option('-n, --nonblock', 'fail immediately if the lock is held')
    .option('-w, --timeout <time>', 'fail if the lock is not acquired within this many seconds', parseDurationMs)
    .option('-E, --conflict-exit-code <code>', 'exit code when -n or -w fails', parseExitCode, ExitCode.BUSY)
    .addOption(createAclOption())
    .action((path: string, argv: string[], flags: LockFlags, command: Command) => {
      // Without the separator, the -n in `lock /a head -n 1` would be parsed as --nonblock.
      const { rawArgs } = program as Command & { rawArgs: string[] };
      if (rawArgs.at(-argv.length - 1) !== '--') command.error('error: missing -- between the path and the command');
      return invocation.run({ failureCode: ExitCode.LOCK_FAILED }, () => runLock(invocation, flags, path, argv));
    });
}

async function runLock(invocation: Invocation, flags: LockFlags, path: string, argv: string[]): Promise<number> {
  const { io, signal } = invocation;
  // Declared before the client, so that the listeners remain until the session is closed.
  using listeners = new DisposableStack();
  const addListener = (name: NodeJS.Signals, listener: () => void): void => {
    io.on(name, listener);
    listeners.defer(() => io.off(name, listener));
  };
  for (const name of FATAL_SIGNALS) addListener(name, () => invocation.handleSignal(name));
  await using client = await openClient(invocation, flags);
  const result = await runLocked(client, path, argv, {
    env: io.env,
    acquireTimeoutMs: flags.nonblock ? 0 : flags.timeout,
    signal,
    onStart: (forwardSignal) => {
      invocation.onSignal = forwardSignal;
      for (const name of NOTIFICATION_SIGNALS) addListener(name, () => forwardSignal(name));
      // A suspended process could not renew its session, and would lose the lock.
      addListener('SIGTSTP', () => invocation.warn('quorate: A command that holds a lock cannot be suspended.'));
    },
  });
  switch (result.kind) {
    case 'busy':
      invocation.warn(`quorate: ${path} is locked.`);
      return flags.conflictExitCode;
    case 'lost':
      invocation.warn(
        `quorate: The lock at ${path} was lost, so the command was terminated or may have overlapped another holder: ${result.reason}`,
      );
      return ExitCode.LOST;
    case 'spawnFailed': {
      const isNotFound = result.code === 'ENOENT';
      invocation.warn(`quorate: Cannot run ${argv[0] ?? ''}: ${isNotFound ? 'command not found' : result.reason}`);
      return isNotFound ? ExitCode.NOT_FOUND : ExitCode.CANNOT_RUN;
    }
    case 'exited':
      return typeof result.status === 'number' ? result.status : convertProcessSignalToExitCode(result.status);
  }
}

// The entry module of the watchdog process: see `Watchdog`. It imports only Node's modules and its siblings.
import { spawn, type ChildProcess } from 'node:child_process';
import { startFallbackKiller, type FallbackKiller } from './fallback-killer.ts';
import { signalProcessTree, terminateProcessTree } from './process-tree.ts';
import {
  readSystemClockMs,
  type CommandOutcome,
  type RunRequest,
  type WatchdogEvent,
  type WatchdogRequest,
} from './watchdog-protocol.ts';

interface RunningCommand {
  readonly child: ChildProcess;
  readonly pid: number;
  readonly exited: Promise<CommandOutcome>;
}

const LEASE_EXPIRED: CommandOutcome = { kind: 'lost', reason: 'quorate was paused for too long to renew its lease.' };

let command: RunningCommand | undefined;
let fallbackKiller: FallbackKiller | undefined;
/** When the command must have exited, on the system clock. */
let deadlineMs = 0;
let graceMs = 0;
let isTerminating = false;
let leaseTimer: NodeJS.Timeout | undefined;

function sendEvent(event: WatchdogEvent): void {
  // The callback suppresses the error if `quorate` has died.
  process.send?.(event, () => undefined);
}

function reportOutcome(outcome: CommandOutcome): void {
  fallbackKiller?.cancel();
  sendEvent(outcome);
}

/** Terminates what remains of the command's process tree, by the deadline, and then reports the outcome. */
async function terminateCommand(): Promise<void> {
  if (isTerminating) return;
  isTerminating = true;
  clearTimeout(leaseTimer);
  if (command === undefined) return;
  const isLeaseExpired = readSystemClockMs() >= deadlineMs;
  deadlineMs = Math.min(deadlineMs, readSystemClockMs() + graceMs);
  await terminateProcessTree(new Set([command.pid]), () => deadlineMs - readSystemClockMs());
  fallbackKiller?.cancel();
  sendEvent(isLeaseExpired ? LEASE_EXPIRED : await command.exited);
}

function checkLease(): void {
  clearTimeout(leaseTimer);
  if (readSystemClockMs() >= deadlineMs) return void terminateCommand();
  // If the watchdog itself was paused, setImmediate lets it read the queued renewals first.
  if (!isTerminating) leaseTimer = setTimeout(() => setImmediate(checkLease), deadlineMs - readSystemClockMs());
}

function runCommand({ argv: [file = '', ...args], env, markers }: RunRequest): void {
  const onSpawnError = ({ code, message }: NodeJS.ErrnoException): void =>
    reportOutcome({ kind: 'spawnFailed', code, reason: message });
  try {
    fallbackKiller = startFallbackKiller(markers);
    if (isTerminating || readSystemClockMs() >= deadlineMs) return reportOutcome(LEASE_EXPIRED);
    const child = spawn(file, args, { env: { ...env, ...markers }, stdio: 'inherit', detached: true });
    if (child.pid === undefined) return void child.on('error', onSpawnError);
    fallbackKiller.setCommandPid(child.pid);
    sendEvent({ kind: 'started', pid: child.pid });
    const exited = new Promise<CommandOutcome>((resolve) =>
      child.on('exit', (code, signal) => resolve({ kind: 'exited', status: code ?? (signal as NodeJS.Signals) })),
    );
    // After a successful spawn, an error means only that a signal could not be sent.
    child.on('error', () => undefined);
    command = { child, pid: child.pid, exited };
    void exited.then(terminateCommand);
    checkLease();
  } catch (error) {
    onSpawnError(error as Error);
  }
}

function forwardSignal(signal: NodeJS.Signals): void {
  // User-defined signals and alarms go only to the command itself: their default action would kill its children.
  if (['SIGUSR1', 'SIGUSR2', 'SIGALRM'].includes(signal)) command?.child.kill(signal);
  // After the command has exited, its pid may be reused by an unrelated process.
  else if (command && !isTerminating) signalProcessTree(new Set([command.pid]), signal);
}

function handleRequest(request: WatchdogRequest): void {
  switch (request.kind) {
    case 'run':
      graceMs = request.graceMs;
      return runCommand(request);
    case 'renewLease':
      if (isTerminating) return;
      deadlineMs = request.deadlineMs;
      if (command) checkLease();
      return;
    case 'forwardSignal':
      return forwardSignal(request.signal);
    case 'terminate':
      return void terminateCommand();
  }
}

// A different process name, so that the watchdog survives `killall node`.
process.title = 'lock-watchdog';
// A service manager signals every process of a unit, and the command must stay supervised while it shuts down.
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2', 'SIGALRM'])
  process.on(name, () => undefined);
process.on('message', handleRequest);
process.on('disconnect', () => {
  deadlineMs = 0;
  void terminateCommand();
});
sendEvent({ kind: 'ready' });

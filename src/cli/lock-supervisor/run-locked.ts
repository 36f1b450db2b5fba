import { hostname } from 'node:os';
import { createLockNodeSpec } from '../../../recipes/locks/lock-nodes.ts';
import { acquireLock } from '../../../recipes/locks/acquire-lock.ts';
import type { Client } from '../../client/client.ts';
import type { Hold } from '../../client/hold.ts';
import { BadArgumentsError, toError } from '../../model/error-base.ts';
import { TimeoutError } from '../../model/errors.ts';
import { readSystemClockMs, type CommandOutcome } from './watchdog-protocol.ts';
import { Watchdog } from './watchdog.ts';

// The constants are fractions of the session timeout T. A hold is lost T/10 before its session can expire.

/** The time between SIGTERM and SIGKILL. */
const KILL_GRACE_FRACTION = 1 / 20;
/** The interval at which the watchdog's lease is renewed. */
const RENEWAL_INTERVAL_FRACTION = 1 / 40;
/** The lease, which bounds a pause of this process. While connected, the session has at least T/3 left. */
const CONNECTED_LEASE_FRACTION = 1 / 4;
/** The lease while disconnected, when the session may have only T/10 left. */
const SUSPENDED_LEASE_FRACTION = 1 / 12;

/** Options of {@link runLocked}. */
export interface LockedRunOptions {
  readonly env: NodeJS.ProcessEnv;
  /** The timeout for acquiring the lock. 0 means non-blocking, and undefined means no timeout. */
  readonly acquireTimeoutMs: number | undefined;
  /** Aborts the wait for the lock, but not a running command. */
  readonly signal: AbortSignal;
  /** Called before the command starts, with a function that forwards a signal to its process tree. */
  onStart(forwardSignal: (signal: NodeJS.Signals) => void): void;
}

/** The command's outcome, or `busy` if the lock was not acquired. */
export type LockedRunResult = CommandOutcome | { readonly kind: 'busy' };

async function tryAcquireLock(
  client: Client,
  path: string,
  { acquireTimeoutMs, signal }: LockedRunOptions,
): Promise<Hold | undefined> {
  const spec = createLockNodeSpec(path, 'mutex', { data: `${hostname()}:${process.pid}` });
  // The lock znode is kept after the hold is lost, so that contenders wait until the command has been terminated.
  const mode = { isNonBlocking: acquireTimeoutMs === 0, keepUntilReleased: true };
  try {
    return await acquireLock(client, spec, mode, { signal, timeoutMs: acquireTimeoutMs || undefined });
  } catch (error) {
    if (error instanceof TimeoutError) return undefined;
    throw error;
  }
}

/** Runs the command in the watchdog, and renews the watchdog's lease for as long as `hold` is valid. */
async function superviseCommand(
  client: Client,
  hold: Hold,
  watchdog: Watchdog,
  argv: readonly string[],
  options: LockedRunOptions,
): Promise<LockedRunResult> {
  const { timeoutMs } = client.session;
  options.signal.throwIfAborted();
  let lossReason: string | undefined;
  const onLockLost = (reason: string): void => {
    lossReason ??= reason;
    watchdog.terminateCommand();
  };
  let leaseFraction = CONNECTED_LEASE_FRACTION;
  const checkHold = (): void => {
    // The clock is read first, so that a pause after the check shortens the lease instead of postponing it.
    const checkedAtMs = readSystemClockMs();
    if (hold.isHeld) watchdog.renewLease(checkedAtMs + timeoutMs * leaseFraction);
    else onLockLost(toError(hold.signal.reason).message);
  };

  using cleanup = new DisposableStack();
  const stateSubscription = client.state$.subscribe((state) => {
    leaseFraction = state === 'connected' ? CONNECTED_LEASE_FRACTION : SUSPENDED_LEASE_FRACTION;
    checkHold();
  });
  cleanup.defer(() => stateSubscription.unsubscribe());
  cleanup.use(setInterval(checkHold, timeoutMs * RENEWAL_INTERVAL_FRACTION));
  hold.signal.addEventListener('abort', checkHold);
  cleanup.defer(() => hold.signal.removeEventListener('abort', checkHold));
  // Detects deletion of the lock znode sooner than the hold's periodic check, which is the fallback if this watch fails.
  const lockNodeSubscription = client.watchData(hold.path).subscribe({
    next: (znode) => znode ?? onLockLost('the lock znode was deleted.'),
    error: () => undefined,
  });
  cleanup.defer(() => lockNodeSubscription.unsubscribe());

  options.onStart((signal) => watchdog.forwardSignal(signal));
  const markers = { QUORATE_LOCK_TOKEN: String(hold.token), QUORATE_LOCK_NODE: hold.path };
  const outcome = await watchdog.runCommand(argv, options.env, markers, timeoutMs * KILL_GRACE_FRACTION);
  checkHold();
  return lossReason === undefined || outcome.kind === 'spawnFailed' ? outcome : { kind: 'lost', reason: lossReason };
}

/**
 * Runs a command under the lock at `path`, and releases the lock only after the command's process tree has exited.
 *
 * Three processes cover each other's failure. This one holds the lock. Its child, the watchdog, runs the command and kills
 * it if this process dies or pauses. The watchdog's child, the fallback killer, kills the command if the watchdog dies.
 */
export async function runLocked(
  client: Client,
  path: string,
  argv: readonly string[],
  options: LockedRunOptions,
): Promise<LockedRunResult> {
  if (process.platform === 'win32') throw new BadArgumentsError('lock requires process groups, which Windows lacks.');
  // Spawned before the lock is acquired, so that its start-up does not add to the time that the lock is held.
  using watchdog = new Watchdog();
  const hold = await tryAcquireLock(client, path, options);
  if (hold === undefined) return { kind: 'busy' };
  try {
    await watchdog.ready;
    return await superviseCommand(client, hold, watchdog, argv, options);
  } finally {
    // An error here would hide the command's outcome, and closing the session deletes the znode anyway.
    await hold.release().catch(() => undefined);
  }
}

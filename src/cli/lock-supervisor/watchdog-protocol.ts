// The IPC messages between `quorate lock` and its watchdog process.
import type { EnvironmentMarkers } from './process-tree.ts';

/** How a command ended, or why it did not start. */
export type CommandOutcome =
  | { readonly kind: 'spawnFailed'; readonly code: string | undefined; readonly reason: string }
  | { readonly kind: 'lost'; readonly reason: string }
  | { readonly kind: 'exited'; readonly status: number | NodeJS.Signals };

/** Tells the watchdog to spawn the command. */
export interface RunRequest {
  readonly kind: 'run';
  readonly argv: readonly string[];
  readonly env: NodeJS.ProcessEnv;
  readonly markers: EnvironmentMarkers;
  /** The time between SIGTERM and SIGKILL. */
  readonly graceMs: number;
}

/** A message to the watchdog. No command runs past the latest `deadlineMs`, and none starts after `terminate`. */
export type WatchdogRequest =
  | RunRequest
  | { readonly kind: 'renewLease'; readonly deadlineMs: number }
  | { readonly kind: 'forwardSignal'; readonly signal: NodeJS.Signals }
  | { readonly kind: 'terminate' };

/** A message from the watchdog. The outcome is sent after the command's whole process tree has exited. */
export type WatchdogEvent =
  { readonly kind: 'ready' } | { readonly kind: 'started'; readonly pid: number } | CommandOutcome;

/** Reads the system's monotonic clock. Unlike `performance.now`, it has the same origin in every process. */
export function readSystemClockMs(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

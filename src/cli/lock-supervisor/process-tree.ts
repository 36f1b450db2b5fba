// Signals and kills a command's process tree. This is also the fallback killer's entry module, which is evaluated from
// memory, so it may import only Node's modules.
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

/** Environment variables whose values identify the processes of one command. */
export type EnvironmentMarkers = Readonly<Record<string, string>>;

interface ProcessInfo {
  readonly parentPid: number;
  readonly groupId: number;
  readonly sessionId: number;
}

const MIN_POLL_INTERVAL_MS = 10;
const MAX_POLL_INTERVAL_MS = 1000;

/** Returns whether the process group exists. */
function signalProcessGroup(groupId: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-groupId, signal);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}

/** Linux only. */
function listPids(): number[] {
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map(Number);
}

/** Returns the live processes by pid. Linux only. */
function readProcessTable(): Map<number, ProcessInfo> {
  const processes = new Map<number, ProcessInfo>();
  for (const pid of listPids()) {
    try {
      const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
      const [state, parentPid, groupId, sessionId, ...otherFields] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
      const threadCount = Number(otherFields[13]);
      // A process whose main thread has exited is reported as a zombie, although its other threads still run.
      if (state === 'Z' && threadCount === 1) continue;
      processes.set(pid, { parentPid: Number(parentPid), groupId: Number(groupId), sessionId: Number(sessionId) });
    } catch {
      // The process exited after the listing.
    }
  }
  return processes;
}

/**
 * Signals the remaining processes of a command, and returns whether there were any.
 *
 * `sessionIds` holds POSIX session ids, initially the command's own, and is updated in place: sessions that descendants
 * created are added, and empty ones are removed because their ids may be reused. The process group alone is not enough,
 * since `timeout` and shells with job control move their children out of it. Sessions are listed from /proc, so on other
 * systems than Linux only the process group is signalled.
 */
export function signalProcessTree(sessionIds: Set<number>, signal: NodeJS.Signals | 0): boolean {
  if (process.platform !== 'linux') {
    for (const id of sessionIds) if (!signalProcessGroup(id, signal)) sessionIds.delete(id);
    return sessionIds.size > 0;
  }

  const processes = readProcessTable();
  for (let previousSize = 0; previousSize < sessionIds.size;) {
    previousSize = sessionIds.size;
    for (const { parentPid, sessionId } of processes.values()) {
      if (sessionIds.has(processes.get(parentPid)?.sessionId ?? -1)) sessionIds.add(sessionId);
    }
  }
  const members = [...processes.values()].filter(({ sessionId }) => sessionIds.has(sessionId));
  // Signalling by group also reaches children that were forked after the listing.
  for (const groupId of new Set(members.map((member) => member.groupId))) signalProcessGroup(groupId, signal);
  sessionIds.clear();
  for (const { sessionId } of members) sessionIds.add(sessionId);
  return sessionIds.size > 0;
}

/** Sends SIGTERM, then SIGKILL once the grace period is over. Resolves when every process has exited, with no timeout. */
export async function terminateProcessTree(sessionIds: Set<number>, getRemainingGraceMs: () => number): Promise<void> {
  const startMs = performance.now();
  let signal: NodeJS.Signals | 0 = getRemainingGraceMs() > 0 ? 'SIGTERM' : 'SIGKILL';
  while (signalProcessTree(sessionIds, signal)) {
    // Polling backs off, because a process in uninterruptible I/O, or one of another user, survives SIGKILL.
    const overdueMs = Math.min(-getRemainingGraceMs(), performance.now() - startMs);
    await sleep(Math.min(Math.max(MIN_POLL_INTERVAL_MS, overdueMs), MAX_POLL_INTERVAL_MS));
    signal = getRemainingGraceMs() > 0 ? 0 : 'SIGKILL';
  }
}

/** Returns the pids of the processes that were started with all of `markers`. Finds none on other systems than Linux. */
function findMarkedProcesses(markers: EnvironmentMarkers): number[] {
  if (process.platform !== 'linux') return [];
  const requiredEntries = Object.entries(markers).map(([name, value]) => `${name}=${value}`);
  return listPids().filter((pid) => {
    try {
      const entries = readFileSync(`/proc/${pid}/environ`, 'utf8').split('\0');
      return requiredEntries.every((entry) => entries.includes(entry));
    } catch {
      return false;
    }
  });
}

/** Kills a command whose watchdog has died. If that happened before it reported `pid`, finds the command by `markers`. */
export function killProcessTree(pid: number | undefined, markers: EnvironmentMarkers): Promise<void> {
  return terminateProcessTree(new Set(pid ? [pid] : findMarkedProcesses(markers)), () => 0);
}

if (import.meta.main) {
  const { COMMAND_PID, COMMAND_MARKERS = '' } = process.env;
  await killProcessTree(Number(COMMAND_PID), JSON.parse(COMMAND_MARKERS) as EnvironmentMarkers);
}

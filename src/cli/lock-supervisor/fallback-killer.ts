import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { extname, join } from 'node:path';
import type { EnvironmentMarkers } from './process-tree.ts';

/** A process that kills the command if the watchdog dies, even if `quorate` is dead or paused too. */
export interface FallbackKiller {
  setCommandPid(pid: number): void;
  /** Stops the fallback killer without affecting the command. */
  cancel(): void;
}

/** `.js` in the build, and `.ts` when running from source. */
const EXTENSION = extname(import.meta.filename);

/** Read at start-up, because the file may be gone when it is needed: the command may be a deployment or `npm ci`. */
const ENTRY_MODULE_SOURCE = readFileSync(join(import.meta.dirname, `process-tree${EXTENSION}`), 'utf8');

/** Reads the pid, blocks until stdin is closed by the watchdog's death, and then runs the entry module. */
const SHELL_SCRIPT = [
  "trap '' INT TERM HUP QUIT USR1 USR2",
  'read COMMAND_PID',
  'read UNUSED',
  'export COMMAND_PID',
  'exec "$RUNTIME" --disable-sigusr1 --input-type="$INPUT_TYPE" -e "$ENTRY_MODULE_SOURCE"',
].join('; ');

/** Starts the fallback killer. It waits as a `/bin/sh`, so it uses the memory of a Node process only if it must kill. */
export function startFallbackKiller(markers: EnvironmentMarkers): FallbackKiller {
  const shell = spawn('/bin/sh', ['-c', SHELL_SCRIPT, 'lock-fallback-killer'], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    env: {
      ...process.env,
      RUNTIME: process.execPath,
      INPUT_TYPE: EXTENSION === '.ts' ? 'module-typescript' : 'module',
      ENTRY_MODULE_SOURCE,
      COMMAND_MARKERS: JSON.stringify(markers),
    },
  });
  // On a system without /bin/sh, `quorate` and the watchdog still cover each other's failure.
  for (const emitter of [shell, shell.stdin]) emitter.on('error', () => undefined);
  return { setCommandPid: (pid) => shell.stdin.write(`${pid}\n`), cancel: () => shell.kill('SIGKILL') };
}

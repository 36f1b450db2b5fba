import { fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, closeSync, mkdtempSync, openSync, renameSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { getNowMs } from './history.ts';

/** Far longer than any recovery, so that a busy machine does not cause a false failure. */
export const WAIT_TIMEOUT_MS = 60_000;
const POLL_INTERVAL_MS = 20;

const getScriptPath = (name) => join(import.meta.dirname, name);

/** What all scenarios share: a temporary directory, child processes, waits with a timeout, and failure reporting. */
export class TortureRun {
  directory = mkdtempSync(join(tmpdir(), 'quorate-torture-'));
  /** Saved as evidence.json if the run fails. */
  evidence = {};
  #startMs = getNowMs();
  #children = new Set();
  #cleanupProcess = spawn(process.execPath, [getScriptPath('cleanup-process.ts'), this.directory], {
    detached: true,
    stdio: ['pipe', 'ignore', 'inherit'],
  });

  /** Appends `line` to timeline.log, with the monotonic time of the history and the wall time of the logs. */
  logEvent(line) {
    appendFileSync(join(this.directory, 'timeline.log'), `${getNowMs().toFixed(1)} ${Date.now()} ${line}\n`);
  }

  printProgress(line) {
    this.logEvent(line);
    console.log(`${((getNowMs() - this.#startMs) / 1000).toFixed(0).padStart(5)} s  ${line}`);
  }

  /** Forks `script` from this directory. The run fails if the child exits other than through its `stop` method. */
  startProcess(script, name, settings) {
    const logFd = openSync(join(this.directory, `${name}.log`), 'a');
    const child = fork(getScriptPath(script), [JSON.stringify(settings)], {
      serialization: 'advanced',
      // In its own process group, so that Ctrl-C in a terminal does not look like a crash.
      detached: true,
      stdio: ['ignore', logFd, logFd, 'ipc'],
    });
    closeSync(logFd);
    this.#children.add(child);
    this.#cleanupProcess.stdin.write(`started ${child.pid}\n`);
    const sentSignals = new Set();
    let hasExited = false;
    child.on('close', (code, signal) => {
      hasExited = true;
      if (!this.#children.delete(child)) return;
      this.#cleanupProcess.stdin.write(`exited ${child.pid}\n`);
      const isExpected = sentSignals.has(signal) || (code === 0 && sentSignals.has('SIGTERM'));
      if (!isExpected) this.fail(`${name} exited unexpectedly with ${signal ?? `code ${code}`}. See ${name}.log.`);
    });
    return Object.assign(child, {
      stop: (signal) => {
        sentSignals.add(signal);
        child.kill(signal);
        return this.waitUntil(`${name} to exit on ${signal}`, () => hasExited);
      },
    });
  }

  async waitUntil(description, condition, timeoutMs = WAIT_TIMEOUT_MS) {
    const deadlineMs = getNowMs() + timeoutMs;
    while (!(await condition())) {
      if (getNowMs() > deadlineMs) this.fail(`Timed out after ${timeoutMs / 1000} s waiting for ${description}.`);
      await delay(POLL_INTERVAL_MS);
    }
  }

  /** Kills the children and exits immediately, which preserves the data directories as they were at the failure. */
  fail(reason) {
    for (const child of this.#children) child.kill('SIGKILL');
    this.printProgress(`FAILED: ${reason}`);
    const json = JSON.stringify(this.evidence, (_, value) => (typeof value === 'bigint' ? `${value}` : value), 1);
    writeFileSync(join(this.directory, 'evidence.json'), json);
    renameSync(this.directory, `${this.directory}-failed`);
    console.log(`The history, timeline, logs and data directories are in ${this.directory}-failed`);
    process.exit(1);
  }

  async close() {
    this.#children.clear();
    this.#cleanupProcess.stdin.end();
    await once(this.#cleanupProcess, 'exit');
  }
}

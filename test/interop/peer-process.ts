import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { onTestFinished, vi } from 'vitest';

/** Returns `path`, or throws if it does not exist. */
export function requireFile(path) {
  if (!existsSync(path)) throw new Error(`${path} is missing. These tests need the Debian packages that .ci/run lists`);
  return path;
}

export const buildClassPath = (...jars) => jars.map((jar) => requireFile(`/usr/share/java/${jar}.jar`)).join(':');
export const getPeerSourcePath = (name) => fileURLToPath(new URL(`peers/${name}`, import.meta.url));

/** The command that runs one of the Java files in peers/. */
export function buildCuratorCommand(name, ...moreJars) {
  const jars = ['zookeeper', 'curator-client', 'curator-framework', 'curator-recipes', 'guava', 'slf4j-nop'];
  return ['java', '-XX:TieredStopAtLevel=1', '-cp', buildClassPath(...jars, ...moreJars), getPeerSourcePath(name)];
}

/** A process of another ZooKeeper client, driven through standard input until the test ends. */
export class PeerProcess {
  exited;
  /** Standard output and standard error, interleaved. */
  lines = [];
  #process;

  constructor(command, ...flags) {
    // In its own process group, so that a shell script's children are killed with it.
    const child = (this.#process = spawn(command, flags, { detached: true }));
    this.exited = once(child, 'close').then(([code]) => code);
    for (const stream of [child.stdout, child.stderr])
      createInterface(stream).on('line', (line) => this.lines.push(line));
    onTestFinished(async () => {
      if (this.#isRunning) process.kill(-child.pid, 'SIGKILL');
      await this.exited;
    });
  }

  get #isRunning() {
    return this.#process.exitCode === null && this.#process.signalCode === null;
  }

  /** Waits for the first match of `pattern` in the output from line index `from` onwards. */
  async waitForOutput(pattern, from = 0) {
    const getOutput = () => this.lines.slice(from).join('\n');
    const findMatch = () => new RegExp(pattern, 'm').exec(getOutput());
    const hasEnded = () => this.#process.stdout.closed && this.#process.stderr.closed;
    await vi.waitUntil(() => findMatch() ?? hasEnded(), { timeout: 50_000, interval: 5 }).catch(() => {});
    const match = findMatch();
    if (match === null) throw new Error(`Expected ${pattern}, but ${this.#process.spawnfile} printed:\n${getOutput()}`);
    return match;
  }

  /** Writes `line` to standard input, and waits for output that matches `pattern`. */
  sendCommand(line, pattern) {
    const response = this.waitForOutput(pattern, this.lines.length);
    this.#process.stdin.write(`${line}\n`);
    return response;
  }
}

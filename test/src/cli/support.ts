import { EventEmitter } from 'node:events';
import { PassThrough, Writable } from 'node:stream';
import { connect, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { serve } from 'quorate/server';
import { expect, onTestFinished } from 'vitest';
import { runQuorate } from '../../../src/cli/program.ts';

function createCaptureStream(isTTY) {
  const chunks = [];
  const stream = new Writable({
    write(chunk, _encoding, done) {
      chunks.push(chunk);
      done();
    },
  });
  return Object.assign(stream, { isTTY, columns: 200, getBytes: () => Buffer.concat(chunks) });
}

/** Starts a CLI command in this process. `args` is an array, or a string to split at spaces. */
export function startCli(args, { env = {}, isTTY = false } = {}) {
  const io = Object.assign(new EventEmitter(), {
    stdin: Object.assign(new PassThrough(), { isTTY }),
    stdout: createCaptureStream(isTTY),
    stderr: createCaptureStream(isTTY),
    env: { PATH: process.env.PATH, QUORATE_HISTORY: '', ...env },
  });
  const getStdout = () => io.stdout.getBytes().toString();
  const getStderr = () => io.stderr.getBytes().toString();
  const exited = runQuorate(typeof args === 'string' ? args.split(' ') : args, io).then((code) => ({
    code,
    stdout: getStdout(),
    stderr: getStderr(),
  }));
  const kill = (signal = 'SIGINT') => (io.emit(signal), exited);
  onTestFinished(() => kill('SIGTERM'));
  const waitForOutput = (text) => expect.poll(() => getStdout() + getStderr()).toContain(text);
  return { io, getStdout, getStderr, exited, kill, waitForOutput, writeInput: (text) => io.stdin.write(text) };
}

/** Runs a CLI command to completion, with `input` on stdin. */
export function runCli(args, { input = '', ...options } = {}) {
  const command = startCli(args, options);
  command.io.stdin.end(input);
  return command.exited;
}

/** Returns a client of the servers at `hosts`, and `runCli` and `startCli` with QUORATE_SERVER set to them. */
export async function createCommandRunner(hosts) {
  const client = await connect(hosts);
  onTestFinished(() => client.close());
  const withServerEnv = (options) => ({ ...options, env: { QUORATE_SERVER: hosts, ...options?.env } });
  return {
    hosts,
    client,
    runCli: (args, options) => runCli(args, withServerEnv(options)),
    startCli: (args, options) => startCli(args, withServerEnv(options)),
  };
}

/** Serves a replica, by default a new one in memory, until the test ends. */
export async function startServer(options = {}, replica = undefined) {
  const served = replica ?? (await startReplica(memory(), { containerCheckIntervalMs: 50 }));
  if (!replica) onTestFinished(() => served.close());
  const server = await serve(served, { port: 0, ...options });
  onTestFinished(() => server.close());
  return { replica: served, server, hosts: `127.0.0.1:${server.address.port}` };
}

export async function startServerWithRunner() {
  const listening = await startServer();
  return { ...listening, ...(await createCommandRunner(listening.hosts)) };
}

export const parseJsonLines = (text) =>
  text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));

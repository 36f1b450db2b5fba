import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { zab } from 'quorate/adapters/zab';
import { expect, onTestFinished } from 'vitest';
import { allocatePort } from '../../../docs/examples/tour/ports.ts';
import { resolveRuntime } from '../../../src/runtime/runtime.ts';

export function createTempDirectory() {
  const path = mkdtempSync(join(tmpdir(), 'quorate-zab-'));
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  return path;
}

/** A sink whose state is the list of committed entries, as strings. */
export class ListSink {
  membership;
  entries = [];
  zxid = 0n;
  status = 'unavailable';
  snapshotsLoaded = 0;
  failure;

  onBatch({ firstZxid, entries }) {
    for (const entry of entries) this.entries.push(Buffer.from(entry).toString());
    this.zxid = firstZxid + BigInt(entries.length - 1);
  }

  onSnapshot(zxid) {
    const entries = [];
    return {
      write: (chunk) => entries.push(Buffer.from(chunk).toString()),
      finish: () => Object.assign(this, { entries, zxid, snapshotsLoaded: this.snapshotsLoaded + 1 }),
    };
  }

  onMembership(membership) {
    this.membership = membership;
    if (membership.version > this.zxid) this.zxid = membership.version;
  }

  onStatus(status) {
    this.status = status;
    if (status === 'reset') Object.assign(this, { entries: [], zxid: 0n });
  }

  onFailure(error) {
    this.failure = error;
  }

  takeSnapshot() {
    return { zxid: this.zxid, chunks: this.entries.map((entry) => Buffer.from(entry)) };
  }
}

/** Opens a server on the real disk and network, and closes it when the test ends. */
export async function openServer(options, runtime = {}) {
  const sink = new ListSink();
  const warnings = [];
  const recordWarning = (fields, message) => warnings.push(`${message} ${JSON.stringify(fields)}`);
  const logger = { debug() {}, info() {}, warn: recordWarning, error: recordWarning };
  const log = await zab(options).open(sink, resolveRuntime({ logger, runtime }));
  onTestFinished(() => log.close());
  const waitUntilServing = () => expect.poll(() => sink.status).toMatch(/leading|following/);
  const write = async (...texts) => {
    await waitUntilServing();
    log.append(texts.map((text) => Buffer.from(text)));
    await expect.poll(() => sink.entries.includes(texts.at(-1))).toBe(true);
  };
  return { options, sink, log, warnings, waitUntilServing, write };
}

/** Returns the options for each server of a new ensemble of `size` voters. */
export async function createEnsembleOptions(size, sharedOptions = {}) {
  const ids = Array.from({ length: size }, (_, index) => index + 1);
  const members = {};
  for (const id of ids) members[id] = `127.0.0.1:${await allocatePort()}`;
  return ids.map((id) => ({ id, members, dataDir: createTempDirectory(), ...sharedOptions }));
}

export async function openEnsemble(allOptions) {
  const servers = await Promise.all(allOptions.map((options) => openServer(options)));
  for (const server of servers) await server.waitUntilServing();
  return servers;
}

export async function expectEntries(servers, entries) {
  for (const { sink } of servers) await expect.poll(() => sink.entries).toEqual(entries);
}

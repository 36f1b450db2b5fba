// An ensemble of server processes.
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'quorate';
import { allocatePorts } from '../../../docs/examples/tour/ports.ts';
import { readTree } from './history.ts';
import { WAIT_TIMEOUT_MS } from './torture-run.ts';

class ServerProcess {
  name;
  id;
  address;
  status = 'unavailable';
  statusChangeCount = 0;
  electionsWon = 0;
  #run;
  #settings;
  #child;
  /** Set by `stop`, and resolves when the child has exited. */
  #exited;
  #rssBytes;

  constructor(run, name, settings) {
    this.#run = run;
    this.#settings = settings;
    this.name = name;
    this.id = settings.options.id;
    this.address = `127.0.0.1:${settings.port}`;
  }

  /** Resumes the process if it is paused, and starts it if it is not running. */
  async ensureRunning() {
    this.#child?.kill('SIGCONT');
    if (this.#child && !this.#exited) return;
    await this.#exited;
    this.#exited = undefined;
    this.#child = this.#run.startProcess('server-process.ts', this.name, this.#settings);
    this.#child.on('message', ({ status, rssBytes }) => {
      if (status === undefined) this.#rssBytes = rssBytes;
      else if (!this.#exited) this.#onStatus(status);
    });
  }

  pause() {
    this.#child.kill('SIGSTOP');
  }

  stop(signal) {
    this.status = 'unavailable';
    return (this.#exited = this.#child.stop(signal));
  }

  connect(options) {
    return connect(this.address, { timeoutMs: WAIT_TIMEOUT_MS, ...options });
  }

  async readTree() {
    await using client = await this.connect();
    await client.sync();
    return await readTree(client, '/');
  }

  async getResourceUsage() {
    this.#rssBytes = undefined;
    this.#child.send('usage');
    await this.#run.waitUntil(`${this.name} to report its RSS`, () => this.#rssBytes);
    const sizes = this.#listDataFiles().map((path) => statSync(path, { throwIfNoEntry: false })?.size ?? 0);
    return { rssBytes: this.#rssBytes, diskBytes: sizes.reduce((sum, size) => sum + size, 0) };
  }

  /** The generation in the log file names, which each snapshot received from a leader increments. */
  get generation() {
    return Math.max(...this.#listDataFiles().map((path) => parseInt(/\/log-(\w+)-\w+$/.exec(path)?.[1] ?? '0', 16)));
  }

  #listDataFiles() {
    const directory = join(this.#settings.options.dataDir, 'quorate');
    return readdirSync(directory).map((name) => join(directory, name));
  }

  #onStatus(status) {
    this.#run.logEvent(`${this.name} is ${status}`);
    this.status = status;
    this.statusChangeCount++;
    if (status === 'leading') this.electionsWon++;
  }
}

/** Starts an ensemble and waits until every server is serving. Without a `proxy`, peers connect directly. */
export async function startServers(run, serverCount, zabOptions = {}, proxy = undefined) {
  const ports = await allocatePorts(2 * serverCount);
  const ids = Array.from({ length: serverCount }, (_, index) => index + 1);
  const getPeerPort = (id) => ports[serverCount + id - 1];
  const members = Object.fromEntries(ids.map((id) => [id, `127.0.0.1:${getPeerPort(id)}`]));
  const servers = [];
  for (const id of ids) {
    const routes = {};
    for (const peerId of proxy ? ids : []) {
      if (peerId !== id) routes[members[peerId]] = await proxy.addRoute(id, peerId, getPeerPort(peerId));
    }
    const name = `server-${id}-of-${serverCount}`;
    const options = { ...zabOptions, id, members, dataDir: join(run.directory, name) };
    servers.push(new ServerProcess(run, name, { port: ports[id - 1], routes, options }));
  }
  await Promise.all(servers.map((server) => server.ensureRunning()));
  await waitUntilServing(run, servers);
  return servers;
}

export function waitUntilServing(run, servers) {
  return run.waitUntil('every server to serve', () => servers.every(({ status }) => status !== 'unavailable'));
}

export function connectToAny(servers, options) {
  return connect(getConnectionString(servers), { timeoutMs: WAIT_TIMEOUT_MS, ...options });
}

export const getConnectionString = (servers) => servers.map(({ address }) => address).join(',');

export const stopServers = (servers) => Promise.all(servers.map((server) => server.stop('SIGTERM')));

export const sumField = (items, field) => items.reduce((sum, item) => sum + item[field], 0);

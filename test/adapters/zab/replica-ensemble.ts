import { connect, startReplica } from 'quorate';
import { zab } from 'quorate/adapters/zab';
import { expect, onTestFinished } from 'vitest';
import { allocatePort } from '../../../docs/examples/tour/ports.ts';
import { nodeClock } from '../../../src/runtime/node/clock.ts';
import { createTempDirectory } from './support.ts';

const [BOOTSTRAP_WAIT_MS, MAX_SKIPPED_DELAY_MS] = [2000, 100];

/** Creates a clock that skips the ticks during which a new sole voter waits for peers before it bootstraps. */
function createFastForwardClock() {
  let skippedMs = 0;
  return {
    ...nodeClock,
    monotonicMs: () => nodeClock.monotonicMs() + skippedMs,
    after(delayMs, task) {
      if (skippedMs >= BOOTSTRAP_WAIT_MS || delayMs > MAX_SKIPPED_DELAY_MS) return nodeClock.after(delayMs, task);
      skippedMs += delayMs;
      return nodeClock.after(0, task);
    },
  };
}

/** Replicas on the real disk and network, by id. Each keeps its address and data directory across restarts. */
export class ReplicaEnsemble {
  options;
  replicaOptions;
  addresses = {};
  dataDirs = {};
  running = {};
  warnings = {};
  /** The structured fields of each warning, as JSON. */
  warningFields = {};
  failures = {};

  constructor(options = {}, replicaOptions = {}) {
    Object.assign(this, { options, replicaOptions });
  }

  static async create(ids, ...options) {
    const replicas = new ReplicaEnsemble(...options);
    await (ids.length === 1 ? replicas.#bootstrapSoleVoter(ids[0]) : replicas.start(ids, ids));
    return replicas;
  }

  async #bootstrapSoleVoter(id) {
    await this.open(id, await this.allocateAddresses([id]), { clock: createFastForwardClock() });
    await this.waitUntilServing([id]);
  }

  /** Gives an address to each of `ids` that has none, and returns them as a `members` option. */
  async allocateAddresses(ids) {
    for (const id of ids) this.addresses[id] ??= `127.0.0.1:${await allocatePort()}`;
    return Object.fromEntries(ids.map((id) => [id, this.addresses[id]]));
  }

  async open(id, members, runtime) {
    const warnings = (this.warnings[id] = []);
    const warningFields = (this.warningFields[id] = []);
    const warn = (fields, message) => {
      warnings.push(message);
      warningFields.push(JSON.stringify(fields));
    };
    const logger = { debug() {}, info() {}, error() {}, warn };
    const adapter = zab({ id, members, dataDir: (this.dataDirs[id] ??= createTempDirectory()), ...this.options });
    const replica = (this.running[id] = await startReplica(adapter, { logger, runtime, ...this.replicaOptions }));
    replica.status$.subscribe({ error: (error) => (this.failures[id] = error) });
    onTestFinished(() => replica.close());
    return replica;
  }

  /** Starts `ids`, each configured with `configuredIds`, and waits until they serve. */
  async start(ids, configuredIds) {
    const members = await this.allocateAddresses(configuredIds);
    for (const id of ids) await this.open(id, members);
    await this.waitUntilServing(ids);
  }

  async waitUntilServing(ids) {
    await expect.poll(() => ids.filter((id) => this.running[id].status === 'unavailable')).toEqual([]);
  }

  async stop(...ids) {
    await Promise.all(ids.map((id) => this.running[id].close()));
  }

  /** Waits until one of `ids` leads and all of them serve, and returns the leader's id. */
  async waitForLeader(ids) {
    const findLeaderId = () => ids.find((id) => this.running[id].status === 'leading');
    await expect.poll(findLeaderId).toBeDefined();
    await this.waitUntilServing(ids);
    return findLeaderId();
  }

  async changeMembership(id, add, remove = []) {
    return this.running[id].changeMembership({ add: await this.allocateAddresses(add), remove });
  }

  async write(id, path) {
    await using client = await connect(this.running[id]);
    await client.create(path, '');
  }

  async read(id, path) {
    await using client = await connect(this.running[id]);
    return await client.get(path);
  }
}

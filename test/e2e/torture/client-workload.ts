import { setTimeout as delay } from 'node:timers/promises';
import { createObservation, isWrite, recordOperation } from './history.ts';

const REGISTERS = ['a', 'b', 'c'];
/** Written only by multis, always together. */
const MULTI_REGISTERS = ['left', 'right'];
const LISTS = ['list', 'left-list', 'right-list'];
export const WORKLOAD_ZNODES = [...REGISTERS, ...MULTI_REGISTERS, ...LISTS];

// The requests of a burst share batches, so they use far less CPU than the same requests spread over time.
const ACTIONS_PER_BURST = 5;
const MEAN_BURST_INTERVAL_MS = 200;

/** Clients that read and write at a moderate rate, and record every operation. */
export class ClientWorkload {
  operations = [];
  /** The start time of the most recent acknowledged write. */
  lastAcknowledgedStartMs = 0;
  #rootPath;
  #random;
  #isStopping = false;
  #writeCount = 0;
  #clientLoops;

  constructor(clients, rootPath, random) {
    this.#rootPath = rootPath;
    this.#random = random;
    this.#clientLoops = clients.map((client) => this.#runClientLoop(client));
  }

  async stop() {
    this.#isStopping = true;
    await Promise.all(this.#clientLoops);
  }

  async #runClientLoop(client) {
    const random = this.#random;
    const versions = new Map();
    const toPath = (name) => `${this.#rootPath}/${name}`;
    const pickRegister = () => toPath(random.pick(REGISTERS));
    const compareAndSet = (path) => this.#set(client, path, versions.get(path) ?? 0);
    const actions = [
      () => [this.#set(client, pickRegister())],
      () => [compareAndSet(pickRegister())],
      // Creates are infrequent, because the snapshot interval grows with the tree.
      () => [
        random.oneIn(2)
          ? this.#append(client, toPath('list'))
          : this.#multi(client, MULTI_REGISTERS.map(toPath), random.oneIn(4)),
      ],
      () => [this.#read(client, pickRegister(), true)],
      () => random.shuffle(MULTI_REGISTERS).map((name) => this.#read(client, toPath(name), random.oneIn(4))),
      (path = pickRegister()) => [this.#read(client, path), this.#set(client, path), this.#read(client, path)],
    ];
    while (!this.#isStopping) {
      const burst = Array.from({ length: ACTIONS_PER_BURST }, () => random.pick(actions)());
      for (const operation of await Promise.all(burst.flat())) {
        this.operations.push(operation);
        for (const { path, version } of operation.observations) versions.set(path, version);
        if (isWrite(operation) && operation.outcome === 'ok') {
          this.lastAcknowledgedStartMs = Math.max(this.lastAcknowledgedStartMs, operation.startMs);
        }
      }
      await delay(random.randomInt(2 * MEAN_BURST_INTERVAL_MS));
    }
  }

  #createWriteId() {
    return `load-${++this.#writeCount}`;
  }

  #read(client, path, isSynced = false) {
    return recordOperation(client, { isSynced }, async () => {
      const [, { data, stat }] = await Promise.all([isSynced && client.sync(), client.get(path)]);
      return [createObservation(path, data, stat)];
    });
  }

  #set(client, path, version) {
    const id = this.#createWriteId();
    return recordOperation(client, { id, setPaths: [path], version }, async () => [
      createObservation(path, id, await client.set(path, id, { version })),
    ]);
  }

  #append(client, parentPath) {
    const id = this.#createWriteId();
    return recordOperation(client, { id, appendPaths: [parentPath] }, async () => {
      const { path, stat } = await client.createWithStat(`${parentPath}/entry-`, id, { sequential: true });
      return [createObservation(path, id, stat)];
    });
  }

  #multi(client, setPaths, shouldFail) {
    const id = this.#createWriteId();
    const operations = setPaths.flatMap((path) => [
      { op: 'set', path, data: id },
      { op: 'create', path: `${path}-list/entry-`, data: id, sequential: true },
    ]);
    // The root stays at version 0, so this check fails and must roll back the other operations.
    if (shouldFail) operations.push({ op: 'check', path: this.#rootPath, version: 1 });
    return recordOperation(client, { id, setPaths, appendPaths: setPaths.map((path) => `${path}-list`) }, async () => {
      const results = await client.multi(operations);
      return results.filter(({ stat }) => stat).map(({ path, stat }) => createObservation(path, id, stat));
    });
  }
}

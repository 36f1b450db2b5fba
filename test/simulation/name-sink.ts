import { Check } from './check-names.ts';

const NAMES_PER_CHUNK = 40;

const decodeName = (bytes) => bytes.toString().trimEnd();

/** A minimal `LogSink` for tests of the log alone. Its state is the list of names that have committed. */
export class NameSink {
  server;
  simulation;
  membership;
  names = [];
  log;
  #zxid = 0n;
  #bytesSinceSnapshot = 0;

  constructor(server) {
    this.server = server;
    this.simulation = server.simulation;
  }

  /** Appends one entry for each name, and pads some of them to vary the entry size. */
  append(...names) {
    this.log?.append(names.map((name) => Buffer.from(name.padEnd(this.simulation.randomBoolean(0.05) ? 300 : 0))));
  }

  onBatch({ firstZxid, entries }) {
    this.names.push(...entries.map(decodeName));
    this.#zxid = firstZxid + BigInt(entries.length - 1);
    this.#bytesSinceSnapshot += entries.length * 64;
    if (!this.log || this.#bytesSinceSnapshot < this.log.snapshotAfterBytes) return;
    this.#bytesSinceSnapshot = 0;
    this.log.saveSnapshot(this.takeSnapshot());
  }

  onMembership(membership) {
    this.membership = membership;
    if (membership.version > this.#zxid) this.#zxid = membership.version;
  }

  onSnapshot(zxid) {
    const names = [];
    const finish = () => {
      [this.names, this.#zxid] = [names, zxid];
      const { id, cluster } = this.server;
      const expected = cluster.referenceLog.entries.filter((entry) => entry.submission && entry.zxid <= zxid);
      if (expected.map(({ submission }) => decodeName(submission.bytes)).join() === names.join()) return;
      this.simulation.fail(Check.equalState, `server ${id} loaded a snapshot that differs from the state at its zxid`);
    };
    return { write: (chunk) => names.push(...JSON.parse(chunk)), finish };
  }

  onStatus(status) {
    if (status === 'reset') [this.names, this.#zxid] = [[], 0n];
  }

  onFailure(error) {
    this.server.onFailure(error);
  }

  takeSnapshot() {
    const chunks = [];
    for (let index = 0; index < this.names.length; index += NAMES_PER_CHUNK) {
      chunks.push(Buffer.from(JSON.stringify(this.names.slice(index, index + NAMES_PER_CHUNK))));
    }
    return { zxid: this.#zxid, chunks };
  }
}

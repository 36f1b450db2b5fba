import { isDeepStrictEqual } from 'node:util';
import { Driver } from '../../adapters/zab/driver.ts';
import { splitZxid } from '../../src/model/zxid.ts';
import { Check } from './check-names.ts';

const SUBMISSION_ID_BYTES = 4;

/**
 * An adapter that wraps ZAB and checks every call between it and a sink. It prefixes each appended entry with an id,
 * by which it identifies the entry on delivery.
 */
export class CheckedAdapter {
  server;
  simulation;
  referenceLog;
  checks;
  /** How many entries of the reference log the sink has applied. */
  logIndex = 0;
  status = 'unavailable';
  /** Called after the sink's state has changed, with whether it was loaded from a snapshot. */
  onState = () => {};
  #settings;
  #sink;
  /** The current or most recent availability period: an interval during which the server was leading or following. */
  #period;
  #leadingSinceMs;
  #isClosed = false;
  #callDepth = 0;
  #isOpen = false;

  constructor(server, settings) {
    const { simulation, referenceLog, checks } = server.cluster;
    Object.assign(this, { server, simulation, referenceLog, checks });
    this.#settings = settings;
  }

  get isServing() {
    return this.status === 'leading' || this.status === 'following';
  }

  async open(sink, runtime) {
    this.#sink = sink;
    const log = await new Driver(this.#settings, this, runtime).open();
    this.#isOpen = true;
    return {
      snapshotAfterBytes: log.snapshotAfterBytes,
      membership: log.membership && {
        id: log.membership.id,
        change: (members, fromVersion) => {
          this.server.cluster.onChangeRequested(members, fromVersion);
          return log.membership.change(members, fromVersion);
        },
      },
      append: (entries) => this.#trackCall(() => log.append(entries.map((bytes) => this.#tagEntry(bytes)))),
      saveSnapshot: (snapshot) => log.saveSnapshot(snapshot),
      close: () => {
        this.status = 'unavailable';
        this.#isClosed = true;
        return log.close();
      },
    };
  }

  onBatch({ firstZxid, timeMs, entries }) {
    if (this.#isClosed) return this.#fail(Check.adapterContract, 'a batch after close');
    if (entries.length === 0) return this.#fail(Check.adapterContract, 'an empty batch');
    const { epoch, counter } = splitZxid(firstZxid);
    this.checks.onCommit({ epoch, counter: counter + entries.length - 1 });
    const untaggedEntries = entries.map((tagged, index) => {
      const submission = this.referenceLog.submissions[tagged.readUInt32BE(0)];
      const bytes = tagged.subarray(SUBMISSION_ID_BYTES);
      if (submission && bytes.equals(submission.bytes)) this.#recordEntry(epoch, counter + index, timeMs, submission);
      else this.#fail(Check.totalOrder, 'an entry that was never appended');
      return bytes;
    });
    if (this.simulation.violation) return;
    this.#callSink(() => this.#sink.onBatch({ firstZxid, timeMs, entries: untaggedEntries }));
    this.onState(false);
  }

  onMembership(membership, timeMs) {
    const { referenceLog } = this;
    const version = splitZxid(membership.version);
    if (version.counter > 0 && membership.version > referenceLog.getZxid(this.logIndex)) {
      this.checks.onCommit(version);
      this.#recordEntry(version.epoch, version.counter, timeMs, undefined, membership);
    } else if (this.logIndex === 0 && !referenceLog.initialMembership) {
      referenceLog.initialMembership = membership;
      referenceLog.onInitialMembership(membership);
    }
    this.#callSink(() => this.#sink.onMembership(membership, timeMs));
  }

  onSnapshot(zxid) {
    const loader = this.#sink.onSnapshot(zxid);
    const finish = () => {
      const logIndex = this.referenceLog.findIndex(splitZxid(zxid));
      if (logIndex === undefined) return this.#fail(Check.commitRetention, 'a snapshot at an uncommitted zxid');
      if (logIndex < this.logIndex) return this.#fail(Check.commitRetention, 'a snapshot older than its state');
      this.logIndex = logIndex;
      if (this.#isOpen) this.simulation.countEvent('SNAP');
      this.#callSink(() => loader.finish());
      this.onState(true);
    };
    return { write: (chunk) => loader.write(chunk), finish };
  }

  onStatus(status) {
    this.simulation.logEvent(`${this.server.id} is ${status}`);
    const wasServing = this.isServing;
    if (wasServing && status === this.status) this.#fail(Check.adapterContract, `the status ${status} twice in a row`);
    this.status = status;
    this.#leadingSinceMs = status === 'leading' ? this.simulation.nowMs : undefined;
    if (status === 'reset') {
      if (this.server.lostDiskViews.length === 0) this.#fail(Check.logMatching, 'reset without an injected data loss');
      this.logIndex = 0;
    }
    if (this.isServing && !wasServing) {
      if (this.#period) this.#period.isSuperseded = true;
      this.#period = { submittedCount: 0, committedCount: 0, isSuperseded: false };
    }
    if (this.isServing) this.#checkReadyToServe();
    this.#callSink(() => this.#sink.onStatus(status));
  }

  onFailure(error) {
    this.#callSink(() => this.#sink.onFailure(error));
  }

  takeSnapshot() {
    return this.#callSink(() => this.#sink.takeSnapshot());
  }

  #checkReadyToServe() {
    const epoch = this.server.diskView.state?.currentEpoch;
    if (this.status === 'leading') this.checks.onEstablished(this.server, epoch);
    const nextEntry = this.referenceLog.entries[this.logIndex];
    if (nextEntry && nextEntry.epoch < epoch) {
      this.#fail(Check.leaderCompleteness, `the status ${this.status} before all entries of earlier epochs`);
    }
  }

  #tagEntry(bytes) {
    const period = this.isServing ? this.#period : undefined;
    const tagged = Buffer.allocUnsafe(SUBMISSION_ID_BYTES + bytes.length);
    tagged.set(bytes, tagged.writeUInt32BE(this.referenceLog.submissions.length));
    this.referenceLog.submissions.push({
      bytes,
      period,
      indexInPeriod: period ? period.submittedCount++ : 0,
      submittedAtMs: this.simulation.nowMs,
      leadingSinceMs: this.#leadingSinceMs,
    });
    return tagged;
  }

  /** Compares a delivered entry with the reference log, or appends it there if this sink is the first to receive it. */
  #recordEntry(epoch, counter, timeMs, submission, membership) {
    const { referenceLog, simulation } = this;
    const expected = referenceLog.entries[this.logIndex++];
    if (expected) {
      const isSameStamp = expected.epoch === epoch && expected.counter === counter && expected.timeMs === timeMs;
      const isSameContent =
        expected.submission === submission && (submission || isDeepStrictEqual(expected.membership, membership));
      if (isSameStamp && isSameContent) return;
      const detail = `entry ${epoch}:${counter}, which differs from another sink's ${expected.epoch}:${expected.counter}`;
      return this.#fail(Check.totalOrder, detail);
    }
    const zxid = BigInt(epoch) * 2n ** 32n + BigInt(counter);
    if (zxid <= referenceLog.getZxid(this.logIndex - 1))
      this.#fail(Check.primaryOrder, 'a zxid that does not increase');
    if (submission) this.#checkCommitOrder(submission);
    if (simulation.violation) return;
    referenceLog.add({ zxid, epoch, counter, timeMs, committedAtMs: simulation.nowMs, submission, membership });
  }

  #checkCommitOrder({ period, indexInPeriod }) {
    if (!period) this.#fail(Check.adapterContract, 'an entry that was appended while its server was unavailable');
    else if (indexInPeriod !== period.committedCount++)
      this.#fail(Check.primaryOrder, 'a duplicate or out-of-order entry');
    else if (period.isSuperseded)
      this.#fail(Check.primaryOrder, "an entry from its server's previous availability period");
  }

  #callSink(call) {
    if (this.#callDepth > 0) this.#fail(Check.adapterContract, 'a re-entrant call');
    return this.#trackCall(call);
  }

  #trackCall(call) {
    this.#callDepth++;
    try {
      return call();
    } finally {
      this.#callDepth--;
    }
  }

  #fail(check, detail) {
    this.simulation.fail(check, `the sink of server ${this.server.id} received ${detail}`);
  }
}

import { resolveSettings } from '../../adapters/zab/options.ts';
import { ServerStorage } from '../../adapters/zab/storage/server-storage.ts';
import { Replica } from '../../src/replica/replica.ts';
import { Check } from './check-names.ts';
import { CheckedAdapter } from './checked-adapter.ts';
import { DIRECTORIES, EMPTY_DISK_VIEW, readDiskView } from './disk-view.ts';
import { NameSink } from './name-sink.ts';
import { SimulatedDisk } from './simulated-disk.ts';
import { SimulatedProcess } from './simulation.ts';

export const SILENCE_TIMEOUT_MS = 400;

/** A machine that runs the production ZAB driver, protocol and storage, under a `replica` or a `NameSink` (`sink`). */
export class SimulatedServer {
  disk;
  cluster;
  id;
  isVoter;
  simulation;
  process;
  adapter;
  sink;
  /** Undefined until the current process has finished recovery. */
  replica;
  /** The open connections of simulated clients. */
  connections = new Set();
  /** The durable contents of its disk. */
  diskView = EMPTY_DISK_VIEW;
  /** The `diskView` just before each injected data loss. */
  lostDiskViews = [];
  /** How many times its files have been replaced by an older copy. */
  rollbackCount = 0;
  /** Its `members` option, if that differs from the cluster's. */
  members;
  failure;
  /** Whether the current process has had a disk error, and so is allowed to fail. */
  mayFail = false;
  /** The offset of its wall clock. */
  skewMs = 0;

  /** `isVoter` becomes true, permanently, once any requested membership has this server as a voter. */
  constructor(cluster, id, isVoter) {
    Object.assign(this, { cluster, id, isVoter, simulation: cluster.simulation });
    this.disk = new SimulatedDisk(this.simulation);
    this.disk.onDurableChange = () => cluster.checks.onDiskChange(this);
    this.disk.onError = () => (this.mayFail = true);
  }

  get isUp() {
    return this.process?.isAlive === true;
  }

  get isServing() {
    return this.isUp && this.adapter.isServing;
  }

  get isLeading() {
    return this.isUp && this.adapter.status === 'leading';
  }

  /** Whether its files are a copy that no leader has synchronised yet, even if it has not detected that. */
  get isCopy() {
    return this.diskView.state?.isCopy || this.disk.durableFiles.get('/data/quorate/state')?.isRestored === true;
  }

  /** Whether it has joined the ensemble, and has no corrupt file and no pending repair. */
  get hasValidData() {
    const { corruption, state } = this.diskView;
    if (corruption || !state.bootstrapRecord || state.repairing) return false;
    return !this.disk.files.values().some(({ isCorrupt }) => isCorrupt);
  }

  start() {
    if (this.isUp) return;
    const { simulation, cluster, id } = this;
    const process = new SimulatedProcess(simulation);
    const adapter = new CheckedAdapter(this, this.#createSettings(process));
    Object.assign(this, { process, adapter, replica: undefined, failure: undefined, mayFail: false });
    const log = (fields, message) => {
      // `CheckedAdapter` already traces status changes.
      if (!fields.status) simulation.logEvent(`${id}: ${message} ${fields.peer ?? ''} ${fields.reason ?? ''}`);
    };
    const logger = { debug() {}, info: log, warn: log, error: log };
    const runtime = { clock: process.createClock(() => this.skewMs), random: simulation.random, logger };
    const onFailure = (error) => process.isAlive && this.onFailure(error);
    simulation.logEvent(`${id} starts`);
    (cluster.oracle ? this.#startReplica(runtime, onFailure) : this.#startSink(runtime)).catch(onFailure);
  }

  onFailure(error) {
    const { simulation, cluster } = this;
    const hasThisServer = ({ members }) => members.some(({ id }) => id === this.id);
    const isRemoval = (change) => change.isCommitted && hasThisServer(change.previous) && !hasThisServer(change);
    if (error.code === 'REMOVED' && cluster.checks.records.membershipChanges.some(isRemoval)) {
      simulation.countEvent('removed servers stopped');
    } else if (!this.mayFail) {
      simulation.fail(Check.noUnexpectedStop, `server ${this.id}: ${error.stack}\n${error.cause?.stack ?? ''}`);
    }
    this.failure = error;
    this.#exit('stops');
  }

  /** Simulates SIGKILL: the peers see their links close, and the page cache survives. */
  kill() {
    this.#exit('is killed');
  }

  cutPower() {
    this.#exit('loses power', { notifiesPeers: false });
    this.disk.cutPower();
  }

  /** Shuts down gracefully. The promise may never settle if the process is killed first. */
  async close() {
    const { process } = this;
    await (this.replica ?? this.sink.log).close();
    if (process.isAlive) this.#exit('closes');
  }

  pause(durationMs) {
    this.simulation.logEvent(`${this.id} pauses for ${durationMs.toFixed()} ms`);
    this.process.pausedUntilMs = Math.max(this.process.pausedUntilMs, this.simulation.nowMs + durationMs);
  }

  /** Calls `action` once, at the first disk step that satisfies `predicate`. A step is `{ kind, path, isDone }`. */
  interceptDiskStep(predicate, action) {
    this.disk.intercept = (step) => {
      if (!predicate(step)) return undefined;
      this.disk.intercept = undefined;
      return action(step);
    };
  }

  /** Fails the first disk operation that satisfies `predicate` with EIO. */
  failDiskStep(predicate) {
    this.interceptDiskStep(
      (step) => !step.isDone && predicate(step),
      () => {
        this.simulation.countFault('disk error');
        return new Error('EIO: i/o error');
      },
    );
  }

  /** Seeds the data directory as `quorate init` does. It completes only as virtual time advances. */
  async seed() {
    const process = new SimulatedProcess(this.simulation);
    const storage = new ServerStorage(this.#createSettings(process), { random: this.simulation.random }, {});
    await storage.seed().finally(() => storage.close());
  }

  /** Cuts the power, then calls `corrupt` with the disk. */
  corruptDisk(corrupt) {
    this.cutPower();
    this.simulation.logEvent(`${this.id} loses data`);
    this.lostDiskViews.push(this.diskView);
    corrupt(this.disk);
    this.diskView = readDiskView(this.disk);
  }

  /** Cuts the power, then replaces its files with an earlier result of `disk.copyFiles`. */
  rollBack(copy) {
    this.rollbackCount++;
    this.corruptDisk((disk) => disk.restoreFiles(copy));
  }

  /** Cuts the power, then replaces its files with copies that have the same content. */
  moveToNewDisk() {
    this.cutPower();
    this.disk.restoreFiles(this.disk.copyFiles());
  }

  #createSettings(process) {
    const { cluster, id, members = cluster.members } = this;
    const [disk, transport] = [this.disk.mount(process), cluster.network.createTransport(id, process)];
    const timeouts = { silenceTimeoutMs: SILENCE_TIMEOUT_MS, syncTimeoutMs: 2 * SILENCE_TIMEOUT_MS };
    const options = { id, members, ...DIRECTORIES, ...timeouts, ...cluster.options, disk, transport };
    return { ...resolveSettings(options), ...cluster.limits };
  }

  async #startSink(runtime) {
    const sink = (this.sink = new NameSink(this));
    sink.log = await this.adapter.open(sink, runtime);
  }

  async #startReplica(runtime, onFailure) {
    const { adapter, process, cluster } = this;
    const replica = await Replica.start(adapter, { ...cluster.replicaOptions, runtime });
    if (!process.isAlive) return;
    this.replica = replica;
    replica.status$.subscribe({ error: onFailure });
    adapter.onState = (isFromSnapshot) => cluster.oracle.checkState(this, isFromSnapshot);
    adapter.onState(true);
  }

  #exit(traceText, { notifiesPeers = true } = {}) {
    if (!this.isUp) return;
    this.simulation.logEvent(`${this.id} ${traceText}`);
    this.process.isAlive = false;
    this.cluster.network.onProcessExit(this.id, notifiesPeers);
    for (const connection of this.connections) connection.onClose('The server process exited', false);
  }
}

import { BadArgumentsError, toError } from '../../src/model/error-base.ts';
import { ClosedError } from '../../src/model/errors.ts';
import type { Member } from '../../src/model/membership.ts';
import { splitZxid } from '../../src/model/zxid.ts';
import {
  MAX_ENTRY_BYTES,
  type LogSink,
  type MembershipControl,
  type ReplicatedLog,
  type Snapshot,
} from '../../src/replication/adapter.ts';
import type { Cancel } from '../../src/runtime/clock.ts';
import type { Runtime } from '../../src/runtime/runtime.ts';
import type { QuorumMembership } from './format/quorum-membership.ts';
import type { ZabSettings } from './options.ts';
import type { Effects } from './protocol/effects.ts';
import { findMember, hasAddresses } from './protocol/membership.ts';
import { QuorumPeer } from './protocol/quorum-peer.ts';
import { ServerStorage } from './storage/server-storage.ts';
import { PeerConnectionManager } from './transport/peer-connection-manager.ts';

const MAX_TICK_MS = 50;
const MIN_TICKS_PER_TIMEOUT = 8;

// Twice a client's longest reconnection backoff. It also gives an ensemble that follows this one a higher clock epoch.
const FIRST_HOLD_DELAY_MS = 2000;

/**
 * Connects the protocol state machine to the clock, the network and the storage. After each event it sends messages,
 * then starts disk writes, then delivers to the sink, so that network and disk I/O overlap with applying entries.
 */
export class Driver implements ReplicatedLog {
  readonly snapshotAfterBytes: number;
  readonly firstHoldDelayMs: number;
  readonly #settings: ZabSettings;
  readonly #runtime: Runtime;
  readonly #sink: LogSink;
  readonly #storage: ServerStorage;
  readonly #connections: PeerConnectionManager;
  /** Defined from the end of recovery until the server stops. */
  #quorumPeer: QuorumPeer | undefined;
  #cancelTick: Cancel | undefined;
  /** Defined while a closing leader transfers its leadership. */
  #onTransferEnded: (() => void) | undefined;
  #closed: Promise<void> | undefined;
  #stopped: Promise<void> | undefined;

  constructor(settings: ZabSettings, sink: LogSink, runtime: Runtime) {
    this.snapshotAfterBytes = settings.snapshotAfterBytes;
    this.firstHoldDelayMs = settings.usesClockEpoch ? FIRST_HOLD_DELAY_MS : 0;
    this.#settings = settings;
    this.#runtime = runtime;
    this.#sink = sink;
    this.#storage = new ServerStorage(settings, runtime, {
      onDurable: (completions) => this.#runEvent(() => completions.forEach((done) => done())),
      onFailure: (error) => this.#fail(error),
      getOldestRequiredZxid: () => this.#quorumPeer?.role.oldestRequiredZxid,
      isServing: () => this.#quorumPeer?.role.isServing === true,
    });
    this.#connections = new PeerConnectionManager(settings, runtime, {
      run: (task) => this.#runEvent(task),
      onLinkUp: (peerId) => this.#quorumPeer?.onLinkUp(peerId),
      onLinkDown: (peerId) => this.#quorumPeer?.onLinkDown(peerId),
      onMessage: (peerId, message) => this.#quorumPeer?.onMessage(peerId, message),
    });
  }

  get membership(): MembershipControl | undefined {
    const memberships = [this.#settings.configuredMembership, ...(this.#quorumPeer?.history.memberships ?? [])];
    if (!memberships.some(hasAddresses)) return undefined;
    return {
      id: this.#settings.id,
      change: (members, fromVersion) => this.#changeMembership(members, fromVersion),
      followers: () => this.#quorumPeer?.role.getFollowers?.() ?? [],
    };
  }

  /** Recovers from disk and starts an election. On failure, releases every resource before rejecting. */
  async open(): Promise<this> {
    try {
      await this.#startListening(this.#settings.configuredMembership);
      const recovered = await this.#storage.open(this.#sink);
      if (!hasAddresses(this.#settings.configuredMembership)) await this.#startListening(recovered.history.membership);
      this.#quorumPeer = new QuorumPeer(this.#settings, this.#createEffects(), this.#sink, recovered);
    } catch (error) {
      await this.close();
      throw error;
    }
    this.#connections.start(this.#quorumPeer.membershipTracker.peerAddresses);
    this.#scheduleTick();
    this.#runEvent(() => this.#quorumPeer?.startElection('the server started'));
    return this;
  }

  append(entries: readonly Uint8Array[]): void {
    const oversizedEntry = entries.find((entry) => entry.length > MAX_ENTRY_BYTES);
    if (oversizedEntry) {
      throw new BadArgumentsError(
        `An entry of ${oversizedEntry.length} bytes exceeds the limit of ${MAX_ENTRY_BYTES} bytes. None was appended.`,
      );
    }
    try {
      if (!this.#closed) this.#quorumPeer?.appendRouter.append(entries);
      this.#flushEffects();
    } catch (error) {
      this.#fail(toError(error));
    }
  }

  get peerCa(): string | undefined {
    return this.#settings.transport.peerCa;
  }

  saveSnapshot({ zxid, chunks }: Snapshot): void {
    const header = this.#quorumPeer?.history.snapshotHeader;
    if (header?.stateZxid === zxid && zxid > 0n) this.#storage.saveSnapshot(header, chunks);
  }

  /** A leader transfers its leadership before it stops. */
  close(): Promise<void> {
    return (this.#closed ??= this.#quorumPeer?.beginClose() ? this.#stopAfterTransfer() : this.#stop());
  }

  #stopAfterTransfer(): Promise<void> {
    const { clock } = this.#runtime;
    const { promise, resolve }: PromiseWithResolvers<void> = Promise.withResolvers();
    const cancelTimeout = clock.after(2 * this.#settings.transferTimeoutMs, () => void this.#stop());
    this.#onTransferEnded = () => {
      cancelTimeout();
      resolve(this.#stopped);
    };
    // An empty event flushes the messages that start the transfer.
    clock.soon(() => this.#runEvent(() => undefined));
    return promise;
  }

  /** Listens on this server's address in `membership`, if it has one. */
  async #startListening(membership: QuorumMembership): Promise<void> {
    const ownMember = findMember(membership, this.#settings.id);
    if (!ownMember || !hasAddresses(membership)) return;
    await this.#validateAddresses(membership.members);
    await this.#connections.listen(ownMember.address);
  }

  /** Skips other observers: an observer can always dial this server, so its address need not be reachable. */
  async #validateAddresses(members: readonly Member[]): Promise<void> {
    const { id, transport } = this.#settings;
    const requiredMembers = members.filter((member) => member.role === 'voter' || member.id === id);
    await Promise.all(requiredMembers.map(async ({ address }) => transport.check?.(address)));
  }

  async #changeMembership(members: readonly Member[], fromVersion: bigint): Promise<void> {
    await this.#validateAddresses(members).catch((cause: unknown) => {
      throw new BadArgumentsError(`The transport rejected a member's address: ${toError(cause).message}`, { cause });
    });
    const quorumPeer = this.#quorumPeer;
    if (!quorumPeer || quorumPeer.isClosing) {
      throw new ClosedError(`Cannot change the membership: server ${this.#settings.id} has stopped.`);
    }
    const { promise, resolve, reject }: PromiseWithResolvers<void> = Promise.withResolvers();
    const settle = (error?: Error): void => (error ? reject(error) : resolve());
    this.#runEvent(() => quorumPeer.reconfigTracker.submitRequest(splitZxid(fromVersion), members, settle));
    return promise;
  }

  #stop(): Promise<void> {
    this.#quorumPeer?.reconfigTracker.close();
    this.#quorumPeer = undefined;
    this.#cancelTick?.();
    this.#stopped ??= new Promise((resolve) => {
      // If the disk hangs, the data directory stays locked, but `close` still resolves after this timeout.
      const cancelTimeout = this.#runtime.clock.after(this.#settings.silenceTimeoutMs, resolve);
      void Promise.allSettled([this.#connections.close(), this.#storage.close()]).then(() => {
        cancelTimeout();
        resolve();
      });
    });
    this.#onTransferEnded?.();
    return this.#stopped;
  }

  #createEffects(): Effects {
    const { clock, logger } = this.#runtime;
    return {
      send: (peerId, message) => this.#connections.send(peerId, message),
      disconnect: (peerId, reason) => this.#connections.disconnect(peerId, reason),
      write: (request, done) => this.#storage.submit(request, done),
      read: (after, done) => void this.#storage.read(after).then((records) => this.#runEvent(() => done(records))),
      defer: (done) => clock.soon(() => this.#runEvent(done)),
      log: (level, message, fields) => logger[level]({ server: this.#settings.id, ...fields }, message),
    };
  }

  /** Runs `event`, flushes its effects and delivers to the sink. Any exception stops the server. */
  #runEvent(event: () => void): void {
    const quorumPeer = this.#quorumPeer;
    if (!quorumPeer) return;
    try {
      event();
      this.#flushEffects();
      if (this.#deliverToSink()) this.#flushEffects();
      if (this.#onTransferEnded && !quorumPeer.hasFollowers) void this.#stop();
    } catch (error) {
      this.#fail(toError(error));
    }
  }

  #flushEffects(): void {
    if (!this.#quorumPeer) return;
    this.#quorumPeer.advance(this.#runtime.clock.wallMs());
    this.#connections.flush();
    this.#storage.flush();
  }

  /** Returns whether anything was delivered. */
  #deliverToSink(): boolean {
    let hasDelivered = false;
    while (this.#quorumPeer?.deliverNext()) hasDelivered = true;
    return hasDelivered;
  }

  #scheduleTick(): void {
    const { clock } = this.#runtime;
    const { silenceTimeoutMs, syncTimeoutMs } = this.#settings;
    const tickMs = Math.min(MAX_TICK_MS, Math.min(silenceTimeoutMs, syncTimeoutMs) / MIN_TICKS_PER_TIMEOUT);
    const startMs = clock.monotonicMs();
    this.#cancelTick = clock.after(tickMs, () => {
      // After an event loop stall, timers run before pending input is read. The cap keeps peers from timing out.
      const elapsedMs = Math.min(clock.monotonicMs() - startMs, 2 * tickMs);
      this.#scheduleTick();
      this.#runEvent(() => {
        if (this.#quorumPeer) this.#connections.setAddresses(this.#quorumPeer.membershipTracker.peerAddresses);
        this.#connections.onTick(elapsedMs);
        this.#quorumPeer?.onTick(elapsedMs);
      });
    });
  }

  #fail(error: Error): void {
    if (!this.#quorumPeer) return;
    void this.#stop();
    if (!this.#closed) this.#runtime.clock.soon(() => this.#sink.onFailure(error));
  }
}

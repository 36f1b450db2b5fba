import { BadArgumentsError, MalformedDataError, NetworkError, toError } from '../../src/model/error-base.ts';
import type { LogSink, ReplicatedLog } from '../../src/replication/adapter.ts';
import type { Runtime } from '../../src/runtime/runtime.ts';
import { applyEqualJitter, doubleBackoff } from '../../src/util/backoff.ts';
import { AofCheck } from './aof-check.ts';
import { ConnectionScope } from './connection-scope.ts';
import { canFailOver, countClusterReplicas, countSentinelReplicas } from './failover.ts';
import { LogCursor } from './log-cursor.ts';
import { LogStore, WriterIdentity } from './log-store.ts';
import { getMemoryLimits, NO_MEMORY_LIMITS } from './memory-limits.ts';
import type { RedisSettings } from './options.ts';
import { RecoveryDelay } from './recovery-delay.ts';
import { createPrimaryConnector, type Connector, type RedisClient } from './redis-client.ts';
import { ReplicationLoop, type ReplicationLoopOwner } from './replication-loop.ts';
import {
  checkServer,
  classifyError,
  supportsWaitAof,
  type PrimaryConnection,
  type ServerInfo,
} from './server-check.ts';

const MIN_BACKOFF_MS = 20;
const MAX_BACKOFF_MS = 1000;
const CLOSE_TIMEOUT_MS = 1000;
const SERVER_CHECK_INTERVAL_TICKS = 4;
const FULL_COMPACTION_INTERVAL_TICKS = 20;
const CLOSED_MESSAGE = 'The log is closed';

/** One replica's handle on a log in Redis. After any error it reports `unavailable`, and reconnects. */
export class RedisLog implements ReplicatedLog, ReplicationLoopOwner {
  readonly maxSessionTimeoutMs: number;
  isSnapshotDue = false;
  readonly #client: RedisClient;
  readonly #settings: RedisSettings;
  readonly #runtime: Runtime;
  readonly #writer: WriterIdentity;
  readonly #cursor: LogCursor;
  readonly #recoveryDelay: RecoveryDelay;
  readonly #aofCheck = new AofCheck();
  #memoryLimits = NO_MEMORY_LIMITS;
  #scope: ConnectionScope | undefined;
  /** Set while the log is available. */
  #role: 'leading' | 'following' | undefined;
  #replicationLoop: ReplicationLoop | undefined;
  #unavailableReason: string | undefined;
  #hasBeenAvailable = false;
  /** Settles `open`. Undefined once `open` has resolved. */
  #pendingOpen: PromiseWithResolvers<RedisLog> | undefined;
  #reconnectLoop: Promise<void> | undefined;
  #interruptBackoff: (() => void) | undefined;
  #closePromise: Promise<void> | undefined;

  private constructor(client: RedisClient, settings: RedisSettings, sink: LogSink, runtime: Runtime) {
    this.maxSessionTimeoutMs = settings.maxSessionTimeoutMs;
    this.#client = client;
    this.#settings = settings;
    this.#runtime = runtime;
    this.#writer = new WriterIdentity(runtime.random.bytes(12).toString('base64url'));
    this.#cursor = new LogCursor(sink);
    this.#recoveryDelay = new RecoveryDelay(settings, runtime, this.#cursor);
  }

  /** Resolves once the first status is reported. Rejects if Redis is reachable, but misconfigured or has invalid data. */
  static async open(client: RedisClient, settings: RedisSettings, sink: LogSink, runtime: Runtime): Promise<RedisLog> {
    const log = new RedisLog(client, settings, sink, runtime);
    const { promise } = (log.#pendingOpen = Promise.withResolvers<RedisLog>());
    log.#reconnectLoop = log.#runReconnectLoop();
    return promise;
  }

  get snapshotAfterBytes(): number {
    return Math.min(this.#settings.snapshotAfterBytes, this.#memoryLimits.maxSnapshotAfterBytes);
  }

  get treeCapacityBytes(): number {
    return this.#memoryLimits.treeCapacityBytes;
  }

  append(entries: readonly Uint8Array[]): void {
    if (this.#role !== undefined) this.#replicationLoop?.enqueueEntries(entries);
  }

  /** Only marks a snapshot as due. The leader takes a new one when it compacts, so a follower needn't retain this one. */
  saveSnapshot(): void {
    this.isSnapshotDue = true;
    if (this.#role !== undefined) this.#scope?.wakeUp();
  }

  reportRole(role: 'leading' | 'following'): void {
    if (role === this.#role) return;
    this.#role = role;
    this.#unavailableReason = undefined;
    this.#hasBeenAvailable = true;
    this.#cursor.sink?.onStatus(role);
    this.#resolveOpen();
  }

  close(): Promise<void> {
    return (this.#closePromise ??= this.#shutDown());
  }

  async #shutDown(): Promise<void> {
    const abortScope = (): void => this.#scope?.abort(new NetworkError(CLOSED_MESSAGE));
    this.#cursor.sink = undefined;
    this.#role = undefined;
    this.#interruptBackoff?.();
    if (this.#replicationLoop === undefined) abortScope();
    else this.#replicationLoop.stop();
    const cancelTimer = this.#runtime.clock.after(CLOSE_TIMEOUT_MS, abortScope);
    await this.#reconnectLoop;
    cancelTimer();
  }

  get #isClosed(): boolean {
    return this.#cursor.sink === undefined;
  }

  async #runReconnectLoop(): Promise<void> {
    const { clock, random } = this.#runtime;
    for (let attemptIndex = 0, backoffMs = 0; !this.#isClosed; attemptIndex++) {
      const startMs = clock.monotonicMs();
      const error = await this.#connectAndReplicate(attemptIndex);
      if (error instanceof MalformedDataError || (error instanceof BadArgumentsError && !this.#hasBeenAvailable)) {
        if (this.#pendingOpen === undefined) this.#cursor.sink?.onFailure(error);
        else this.#pendingOpen.reject(error);
        return;
      }
      const wasStable = this.#role !== undefined && clock.monotonicMs() - startMs > MAX_BACKOFF_MS;
      backoffMs = wasStable ? 0 : doubleBackoff(backoffMs, MIN_BACKOFF_MS, MAX_BACKOFF_MS);
      this.#reportUnavailable(error.message);
      await this.#sleepUnlessClosed(applyEqualJitter(backoffMs, random));
    }
  }

  /** Connects, and replicates until an error occurs or the log is closed. Returns the reason that it stopped. */
  async #connectAndReplicate(attemptIndex: number): Promise<Error> {
    const settings = this.#settings;
    const scope = (this.#scope = new ConnectionScope(this.#runtime.clock, settings));
    let stopReason: Error = new NetworkError(CLOSED_MESSAGE);
    try {
      const connector = await scope.sendCommand(() => createPrimaryConnector(this.#client, settings, attemptIndex));
      const store = await this.#openStore(await this.#connectToPrimary(scope, connector, attemptIndex));
      await this.#recoveryDelay.waitUntilWritable(scope, store, (reason) => this.#reportUnavailable(reason));
      const subscriber = await scope.openConnection(connector);
      if (this.#isClosed) return stopReason;
      this.#replicationLoop = new ReplicationLoop(scope, store, this.#cursor, this.#runtime.clock, this);
      await this.#replicationLoop.run(subscriber);
    } catch (error) {
      stopReason = classifyError(toError(error));
    } finally {
      this.#replicationLoop = undefined;
      scope.abort(stopReason);
    }
    return stopReason;
  }

  async #connectToPrimary(
    scope: ConnectionScope,
    createConnection: Connector,
    attemptIndex: number,
  ): Promise<PrimaryConnection> {
    const client = this.#client;
    const hasReplicas = this.#settings.replicas > 0;
    const sentinelReplicaCount = hasReplicas ? await countSentinelReplicas(scope, client, attemptIndex) : 0;
    const connection = await scope.openConnection(createConnection);
    const clusterReplicaCount = hasReplicas ? await countClusterReplicas(scope, client, connection) : 0;
    const usesWaitAof = !this.#settings.isVolatile && (await supportsWaitAof(scope, connection));
    const knownReplicaCount = sentinelReplicaCount + clusterReplicaCount;
    return { scope, connection, createConnection, canFailOver: canFailOver(client), usesWaitAof, knownReplicaCount };
  }

  /** Checks the primary now and then periodically, because neither CONFIG SET nor a new Redis replica closes a connection. */
  async #openStore(primary: PrimaryConnection): Promise<LogStore> {
    const { scope, connection, usesWaitAof } = primary;
    const settings = this.#settings;
    const checkPrimary = (): Promise<ServerInfo> => checkServer(primary, settings, this.#hasBeenAvailable);
    const store = new LogStore(scope, connection, await checkPrimary(), settings, this.#writer);
    const applyCheck = async (server: ServerInfo): Promise<void> => {
      if (server.requiredAcks >= store.server.requiredAcks) store.server = server;
      this.#memoryLimits = getMemoryLimits(server.info);
      if (!settings.isVolatile && !usesWaitAof) await this.#aofCheck.verify(primary, server);
    };
    await store.checkPermissions();
    await applyCheck(store.server);
    scope.addPeriodicTask(SERVER_CHECK_INTERVAL_TICKS, () => checkPrimary().then(applyCheck));
    // Deletions are small entries, which alone would not trigger the compaction that frees their memory.
    scope.addPeriodicTask(FULL_COMPACTION_INTERVAL_TICKS, () => {
      if (this.#memoryLimits.isFull) this.saveSnapshot();
      return Promise.resolve();
    });
    return store;
  }

  #reportUnavailable(reason: string): void {
    if (reason === this.#unavailableReason || this.#isClosed) return;
    this.#role = undefined;
    this.#unavailableReason = reason;
    this.#runtime.logger.warn({ reason }, 'The log in Redis is unavailable');
    this.#cursor.sink?.onStatus('unavailable', reason);
    this.#resolveOpen();
  }

  #resolveOpen(): void {
    this.#pendingOpen?.resolve(this);
    this.#pendingOpen = undefined;
  }

  async #sleepUnlessClosed(delayMs: number): Promise<void> {
    if (this.#isClosed) return;
    await new Promise<void>((resolve) => {
      const cancelTimer = this.#runtime.clock.after(delayMs, resolve);
      this.#interruptBackoff = () => {
        cancelTimer();
        resolve();
      };
    });
  }
}

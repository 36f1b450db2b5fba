import { filter, firstValueFrom, NEVER } from 'rxjs';
import { memory } from '../../adapters/memory/index.ts';
import type { Client } from '../client/client.ts';
import { connectWithInterceptor, type ConnectOptions } from '../client/connect.ts';
import { InProcessConnection } from '../client/connection/in-process-connection.ts';
import { BadArgumentsError } from '../model/error-base.ts';
import type { Replica } from '../replica/replica.ts';
import { startReplica } from '../replica/start-replica.ts';
import type { Random } from '../runtime/random.ts';
import { createInitialTree } from '../tree/initial-tree.ts';
import { BOOLEAN_RULE, createIntegerRule } from '../util/option-rules.ts';
import { createOptionsValidator } from '../util/validate-options.ts';
import { FaultProxy } from './fault-proxy.ts';
import { ProcessClock } from './process-clock.ts';
import { seededRandom } from './seeded-random.ts';
import { isApplicationRequest, type SentRequest } from './sent-request.ts';
import { VirtualClock } from './virtual-clock.ts';

const CONTAINER_CHECK_INTERVAL_MS = 1000;
const EXPIRY_POLL_INTERVAL_MS = 100;

/** Options of {@link testCluster}. */
export interface TestClusterOptions {
  /** The same seed and the same test give the same run. The default is 1. */
  readonly seed?: number | undefined;
  /** The session timeout of clients that do not set their own. The default is that of `connect`. */
  readonly sessionTimeoutMs?: number | undefined;
  /** The maximum random latency of each message. Latency varies the interleaving of clients. The default is 0. */
  readonly maxLatencyMs?: number | undefined;
}

/** Options of `partition`. */
export interface PartitionOptions {
  /** Requests are still delivered and take effect, but the client receives nothing. */
  readonly oneWay?: boolean | undefined;
}

/** Options of `start`. */
export interface StartOptions {
  /** Restarts with no znodes and no sessions, as after the loss of all disks. */
  readonly empty?: boolean | undefined;
}

/** The resources that exist in a cluster and its clients, for leak detection. */
export interface Leftovers {
  /** The sorted paths of all znodes except the built-in ones. Empty containers are deleted at one level per second. */
  readonly znodes: readonly string[];
  /** The sorted paths of the watches that are registered on the server. */
  readonly watches: readonly string[];
  /** The number of pending timers on the clients' clocks. An open, idle client has up to two of its own. */
  readonly timers: number;
  /** The number of sessions that are neither closed nor expired. */
  readonly sessions: number;
}

const validateClusterOptions = createOptionsValidator<TestClusterOptions>('testCluster', {
  seed: createIntegerRule(0, 2 ** 32 - 1),
  sessionTimeoutMs: createIntegerRule(1),
  maxLatencyMs: createIntegerRule(0),
});
const validatePartitionOptions = createOptionsValidator<PartitionOptions>('partition', { oneWay: BOOLEAN_RULE });
const validateStartOptions = createOptionsValidator<StartOptions>('start', { empty: BOOLEAN_RULE });

/** The network and clock of the process that a client simulates. */
interface ClientProcess {
  readonly proxy: FaultProxy;
  readonly clock: ProcessClock;
}

/**
 * An in-memory cluster that runs the production replica and client. Virtual time advances only while `run` or `advance`
 * is awaited, so wrap calls in `run`. Create one with {@link testCluster}.
 */
export class TestCluster implements AsyncDisposable {
  /** The cluster's clock. Code that should stop when a client is paused uses `client.runtime.clock`. */
  readonly clock: VirtualClock = new VirtualClock();
  /** The seeded random source, which the clients share. */
  readonly random: Random;
  #adapter = memory();
  readonly #processes = new Map<Client, ClientProcess>();
  readonly #sessionTimeoutMs: number | undefined;
  readonly #getLatencyMs: () => number;
  #replica!: Replica;

  /** @internal */
  constructor({ seed = 1, sessionTimeoutMs, maxLatencyMs = 0 }: TestClusterOptions) {
    this.random = seededRandom(seed);
    this.#sessionTimeoutMs = sessionTimeoutMs;
    this.#getLatencyMs = () => maxLatencyMs && this.random.fraction() * maxLatencyMs;
  }

  /** The clients that have not been closed, oldest first. */
  get clients(): Client[] {
    return [...this.#processes.keys()].filter(({ state }) => state !== 'closed');
  }

  /** Connects a client that simulates a separate process. Advances time until it has a session. */
  async connect(options: Omit<ConnectOptions, 'runtime'> = {}): Promise<Client> {
    const process = { proxy: new FaultProxy(this.clock, this.#getLatencyMs), clock: new ProcessClock(this.clock) };
    const endpoint = process.proxy.wrapEndpoint({
      name: 'the test cluster',
      open: (handshake, listener) => new InProcessConnection(this.#replica, handshake, listener),
    });
    const connecting = connectWithInterceptor(
      // The client must survive a replica restart, as it would a server restart.
      (target) => ({ ...target, endpoints: [endpoint], lifetime$: NEVER }),
      this.#replica,
      { sessionTimeoutMs: this.#sessionTimeoutMs, ...options, runtime: { clock: process.clock } },
    );
    const client = await this.run(connecting);
    this.#processes.set(client, process);
    return client;
  }

  /** Advances time until `promise` settles, and settles the same way. Rejects after `timeoutMs`, by default ten minutes. */
  run<T>(promise: PromiseLike<T>, timeoutMs?: number): Promise<T> {
    return this.clock.until(promise, timeoutMs);
  }

  /** Advances time by `durationMs`. With no argument, it runs the timers that are already due. */
  advance(durationMs = 0): Promise<void> {
    return this.clock.advance(durationMs);
  }

  /** Resolves after `durationMs`, without itself advancing time. With `client`, it also waits while that client is paused. */
  sleep(durationMs: number, client?: Client): Promise<void> {
    return new Promise((resolve) => (client ? this.#getProcess(client).clock : this.clock).after(durationMs, resolve));
  }

  /** Buffers the client's traffic until `heal`. Its connection stays open, so it detects the partition only by timeout. */
  partition(client: Client, options: PartitionOptions = {}): void {
    validatePartitionOptions(options);
    this.#getProcess(client).proxy.setFault(options.oneWay ? 'repliesBlocked' : 'blocked');
  }

  /** Closes the client's connection, and refuses new ones until `heal`. The client detects this immediately. */
  disconnect(client: Client): void {
    this.#getProcess(client).proxy.setFault('disconnected');
  }

  /** Ends a partition or disconnection, and cancels any pending `dropNextReply`: for `client`, or for all clients. */
  heal(client?: Client): void {
    for (const { proxy } of client ? [this.#getProcess(client)] : this.#processes.values()) {
      proxy.clearDropRules();
      proxy.setFault('none');
    }
  }

  /** Suspends the client's timers, input and output until `resume`, like SIGSTOP. Its clocks keep advancing. */
  pause(client: Client): void {
    const { proxy, clock } = this.#getProcess(client);
    clock.pause();
    proxy.setPaused(true);
  }

  /** Resumes `client`, or all clients. Your next statement runs first, then overdue timers, then buffered input. */
  resume(client?: Client): void {
    for (const { proxy, clock } of client ? [this.#getProcess(client)] : this.#processes.values()) {
      clock.resume();
      proxy.setPaused(false);
    }
  }

  /** Disconnects the client, advances time until its session expires, heals it, and waits for its new session. */
  async expire(client: Client): Promise<void> {
    const { id, timeoutMs } = client.session;
    if (this.#isStopped)
      throw new BadArgumentsError('Cannot expire a session while the cluster is stopped. Call start() first.');
    this.disconnect(client);
    while (this.#replica.tree.sessions.has(Number(id)))
      await this.advance(Math.min(EXPIRY_POLL_INTERVAL_MS, timeoutMs));
    this.heal(client);
    this.resume(client);
    await this.run(firstValueFrom(client.state$.pipe(filter((state) => state === 'connected'))));
  }

  /**
   * Lets the client's next call, or the next request that `matches`, take effect, and closes the connection instead of
   * delivering the reply. The client then reconnects. The promise resolves when the reply is dropped, if it ever is.
   */
  dropNextReply(client: Client, matches: (request: SentRequest) => boolean = isApplicationRequest): Promise<void> {
    return this.#getProcess(client).proxy.dropReply(matches);
  }

  /** Moves only the client's wall clock by `offsetMs`, as an NTP step does. */
  stepWallClock(client: Client, offsetMs: number): void {
    this.#getProcess(client).clock.wallOffsetMs += offsetMs;
  }

  /** Returns an array to which every request that the client sends from now on is appended. */
  recordRequests(client: Client): SentRequest[] {
    const requests: SentRequest[] = [];
    this.#getProcess(client).proxy.requestListeners.add((request) => requests.push(request));
    return requests;
  }

  /** Stops the whole cluster. Its data is kept, and no session expires while it is stopped. */
  stop(): Promise<void> {
    return this.#replica.close();
  }

  /** Restarts a stopped cluster, which gives every session a full timeout. Clients reconnect as time advances. */
  async start(options: StartOptions = {}): Promise<void> {
    validateStartOptions(options);
    if (!this.#isStopped) return;
    if (options.empty) this.#adapter = memory();
    this.#replica = await startReplica(this.#adapter, {
      runtime: { clock: this.clock, random: this.random },
      containerCheckIntervalMs: CONTAINER_CHECK_INTERVAL_MS,
    });
  }

  /** Returns the resources that currently exist, so that a test can assert that none has leaked. */
  leftovers(): Leftovers {
    const { nodes, sessions } = this.#replica.tree;
    const builtInNodes = createInitialTree().nodes;
    return {
      znodes: [...nodes.keys()].filter((path) => !builtInNodes.has(path)).sort(),
      watches: this.#replica.watches.listPaths().sort(),
      timers: [...this.#processes.values()].reduce((sum, { clock }) => sum + clock.pendingTimers, 0),
      sessions: sessions.size,
    };
  }

  /** Heals all faults, closes the clients and stops the cluster. An unclosed cluster does not keep the process alive. */
  async close(): Promise<void> {
    this.heal();
    this.resume();
    await this.run(Promise.all(this.clients.map((client) => client.close())));
    await this.stop();
  }

  /** The same as `close`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  get #isStopped(): boolean {
    return (this.#replica as Replica | undefined)?.status !== 'leading';
  }

  #getProcess(client: Client): ClientProcess {
    const process = this.#processes.get(client);
    if (process === undefined) throw new BadArgumentsError("The client was not created by this cluster's connect().");
    return process;
  }
}

/**
 * Starts a cluster for one test.
 *
 * @example
 * await using cluster = await testCluster({ seed: 7 });
 * const client = await cluster.connect();
 * const held = await cluster.run(lock(client, '/locks/ledger').acquire());
 * cluster.partition(client);
 * await cluster.advance(client.session.timeoutMs);
 * assert.equal(held.isHeld, false);
 */
export async function testCluster(options: TestClusterOptions = {}): Promise<TestCluster> {
  validateClusterOptions(options);
  const cluster = new TestCluster(options);
  await cluster.start();
  return cluster;
}

import { BadArgumentsError, NetworkError } from '../../src/model/error-base.ts';
import { getRedisKey } from './keys.ts';
import type { RedisSettings } from './options.ts';

/** The members of an ioredis `Redis` or `Cluster` that the adapter uses. */
export interface RedisClient {
  /** Whether it is a `Cluster`. */
  readonly isCluster?: boolean | undefined;
  /** The options that it was constructed with. */
  readonly options: {
    /** Prepended to each of the adapter's keys. */
    readonly keyPrefix?: string | undefined;
    /** Present if it discovers its primary through Sentinel. */
    readonly sentinels?: unknown;
    /** The primary's name in Sentinel. */
    readonly name?: string | undefined;
  };
  /** Creates another client with the same options. */
  duplicate(): unknown;
}

export type CommandArgument = string | number | Buffer;

export interface RedisAddress {
  readonly host: string;
  readonly port: number;
}

/** Creates an unopened connection to the log's primary, or with the same options to a Redis replica at `address`. */
export type Connector = (address?: RedisAddress) => Connection;

/** A connection that the adapter owns: a duplicate of the user's client. */
export interface Connection {
  /** The socket. ioredis-mock has none. */
  readonly stream?: { cork(): void; uncork(): void } | undefined;
  connect(): Promise<unknown> | undefined;
  disconnect(): void;
  on(event: 'error', listener: (error: Error) => void): unknown;
  on(event: 'end', listener: () => void): unknown;
  on(event: 'message', listener: (channel: string, message: string) => void): unknown;
  evalBuffer(script: string, keyCount: number, ...args: CommandArgument[]): Promise<unknown>;
  evalshaBuffer(sha: string, keyCount: number, ...args: CommandArgument[]): Promise<unknown>;
  call(command: string, ...args: CommandArgument[]): Promise<unknown>;
  info(section?: string): Promise<string>;
  config(subcommand: 'GET', name: string): Promise<string[]>;
  time(): Promise<unknown[]>;
  wait(replicas: number, timeoutMs: number): Promise<number>;
  subscribe(channel: string): Promise<unknown>;
  ping(): Promise<unknown>;
}

/** An ioredis `Redis`: a client of one server, or of the primary that Sentinel reports. */
interface StandaloneClient {
  readonly options: { readonly host?: string; readonly port?: number };
  duplicate(overrides: object): Connection;
}

interface SentinelOptions {
  readonly sentinels?: readonly { readonly host?: string; readonly port?: number }[] | null;
  readonly sentinelUsername?: string;
  readonly sentinelPassword?: string;
  readonly sentinelTLS?: object;
}

/** ioredis's `natMap` option, which maps the `host:port` that a server announces to a reachable address. */
type NatMap = Readonly<Record<string, RedisAddress>> | ((announced: string) => RedisAddress | null);

interface ClusterClient {
  readonly status: string;
  readonly slots: readonly (readonly string[] | undefined)[];
  nodes(): StandaloneClient[];
  refreshSlotsCache(callback: () => void): void;
  eval(script: string, keyCount: number, key: string): Promise<unknown>;
}

const DEFAULT_SENTINEL_PORT = 26379;

// A connection never reconnects or resends. So all of its replies come from one run of one server, whose configuration
// was checked, and WAIT covers all earlier writes.
const CONNECTION_OVERRIDES = {
  lazyConnect: true,
  retryStrategy: null,
  sentinelRetryStrategy: null,
  reconnectOnError: null,
  autoResendUnfulfilledCommands: false,
  maintNotifications: 'disabled',
  enableOfflineQueue: false,
  // The ready check reports no error while Redis loads its data, and its timer outlives the connection.
  enableReadyCheck: false,
  enableAutoPipelining: false,
  commandTimeout: undefined,
  socketTimeout: undefined,
  disconnectTimeout: 0,
  readOnly: false,
  stringNumbers: false,
  replyMapping: 'legacy',
};

export function validateRedisClient(client: RedisClient): void {
  const candidate = client as { duplicate?: unknown; evalshaBuffer?: unknown } | undefined;
  if (typeof candidate?.duplicate !== 'function' || typeof candidate.evalshaBuffer !== 'function') {
    throw new BadArgumentsError(
      'redis: client must be an ioredis client, such as new Redis(url) or new Cluster(nodes).',
    );
  }
}

/** Locates the log's primary. `attemptIndex` selects the first sentinel to query. */
export async function createPrimaryConnector(
  client: RedisClient,
  settings: RedisSettings,
  attemptIndex: number,
): Promise<Connector> {
  const { keyPrefix = '', sentinels } = client.options;
  const primary =
    client.isCluster === true
      ? await findKeyOwner(client as unknown as ClusterClient, getRedisKey(settings, 'meta'))
      : client;
  // ioredis always queries the first sentinel first, with no timeout, though it may have failed with the primary.
  const sentinelOptions = Array.isArray(sentinels)
    ? { sentinels: rotateLeft(sentinels, attemptIndex), sentinelCommandTimeout: settings.commandTimeoutMs }
    : {};
  return (address) => {
    const target = address ? { ...mapAddress(client, address), path: null, sentinels: null } : sentinelOptions;
    return (primary as StandaloneClient).duplicate({ ...CONNECTION_OVERRIDES, ...target, keyPrefix });
  };
}

function mapAddress(client: RedisClient, address: RedisAddress): RedisAddress {
  const { natMap } = client.options as { natMap?: NatMap | null };
  const announced = `${address.host}:${address.port}`;
  return (typeof natMap === 'function' ? natMap(announced) : natMap?.[announced]) ?? address;
}

/** Returns a factory of connections to the sentinel that `attemptIndex` selects, or undefined without Sentinel. */
export function createSentinelConnector(client: RedisClient, attemptIndex: number): (() => Connection) | undefined {
  const { sentinels, sentinelUsername, sentinelPassword, sentinelTLS } = client.options as SentinelOptions;
  const [sentinel] = rotateLeft(sentinels ?? [], attemptIndex);
  if (sentinel === undefined) return undefined;
  const address = { ...sentinel, port: sentinel.port ?? DEFAULT_SENTINEL_PORT, sentinels: undefined, db: 0 };
  const credentials = { username: sentinelUsername, password: sentinelPassword, tls: sentinelTLS };
  return () => (client as StandaloneClient).duplicate({ ...CONNECTION_OVERRIDES, ...address, ...credentials });
}

function rotateLeft<T>(items: readonly T[], count: number): T[] {
  const offset = count % items.length;
  return [...items.slice(offset), ...items.slice(0, offset)];
}

/** Returns the client of the cluster node that serves the hash slot of `key`. */
async function findKeyOwner(cluster: ClusterClient, key: string): Promise<StandaloneClient> {
  // An unresponsive primary sends no MOVED redirect, so the slot map is refreshed from the other nodes.
  if (cluster.status === 'ready') await new Promise<void>((resolve) => cluster.refreshSlotsCache(() => resolve()));
  // A command on the key makes the client follow any resharding or failover, and update its slot map.
  const slot = Number(await cluster.eval("return redis.call('CLUSTER', 'KEYSLOT', KEYS[1])", 1, key));
  const address = cluster.slots[slot]?.[0];
  const owner = cluster.nodes().find(({ options }) => `${String(options.host)}:${String(options.port)}` === address);
  if (owner === undefined) throw new NetworkError(`No known Redis Cluster node serves hash slot ${slot}`);
  return owner;
}

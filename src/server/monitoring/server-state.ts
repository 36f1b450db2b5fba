import type { Address } from '../../model/address.ts';
import type { ConnectResponse } from '../../model/connection.ts';
import type { Replica } from '../../replica/replica.ts';
import { getPackageVersion } from '../../runtime/node/version.ts';
import type { ServerSettings } from '../options.ts';
import type { DurationHistogram } from './duration-stats.ts';
import type { ConnectionStats, ServerStats } from './server-stats.ts';

/** The monitored state of one open connection. */
export interface ConnectionState {
  readonly socket: { readonly remote: Address };
  readonly stats: ConnectionStats;
  readonly openedAtWallMs: number;
  /** Undefined until a session is open. */
  readonly session: Omit<ConnectResponse, 'password'> | undefined;
  /** Requests received that have no reply yet. */
  readonly inFlightCount: number;
}

/** The settings and disk statistics that only a server started from a zoo.cfg has. */
export interface Installation {
  readonly dataDir: string;
  readonly logDir: string;
  readonly tickMs: number;
  readonly initLimit: number;
  readonly syncLimit: number;
  readonly minSessionTimeoutMs: number | undefined;
  readonly maxSessionTimeoutMs: number | undefined;
  readonly fsyncs: DurationHistogram;
  getDirectorySizes(): Promise<{ readonly data: number; readonly log: number }>;
}

/** The monitored state of a server. */
export interface ServerState {
  readonly replica: Replica;
  readonly settings: ServerSettings;
  readonly stats: ServerStats;
  readonly clients: ReadonlySet<ConnectionState>;
  /** The listening ports. */
  readonly ports: { readonly plain?: number; readonly secure?: number };
  /** When the replica took its current role, on the monotonic clock. */
  readonly roleSinceMs: number;
  readonly installation: Installation | undefined;
}

/** The state that the admin server reports. */
export interface MetricsSource {
  /** Undefined while the server is starting. */
  readonly state: ServerState | undefined;
  readonly eventLoopDelays: DurationHistogram;
}

export type ServerMode = 'standalone' | 'leader' | 'follower' | 'observer';

/** Clients detect features by version, so the line starts with the ZooKeeper release that quorate is compatible with. */
export function getVersionLine(): string {
  return `3.9.0-quorate-${getPackageVersion()}, built on Node.js ${process.versions.node}`;
}

/** Returns ZooKeeper's name for the role of a replica that is serving. */
export function getServerMode({ membership, member, status }: Replica): ServerMode {
  if (membership === undefined || (membership.members.length === 1 && member)) return 'standalone';
  if (status === 'leading') return 'leader';
  return member?.role === 'voter' ? 'follower' : 'observer';
}

import { hostname } from 'node:os';
import { join } from 'node:path';
import { formatAddress, parseAddress } from '../../model/address.ts';
import { BadArgumentsError } from '../../model/error-base.ts';
import { parseMemberId, type MembersById } from '../../model/membership.ts';
import type { ReplicaOptions } from '../../replica/options.ts';
import { isWildcardHost } from '../../runtime/node/dns.ts';
import type { ServeOptions } from '../options.ts';
import { getMembersById, parseServerLines, SERVER_KEY_PREFIX, type ServerLine } from '../../protocol/server-lines.ts';
import { readAdminPorts, type AdminPortConfig } from './admin-keys.ts';
import { readServeOptions } from './client-port-keys.ts';
import { readPeerSecurity, rejectSharedRootCertificate, type PeerSecurity } from './peer-security.ts';
import { Properties, readTextFile } from './properties.ts';
import { rejectUnsupportedKeys, warnAboutSaslProvider } from './unsupported-keys.ts';

/** One server's configuration, from zoo.cfg and the files that it references. */
export interface ServerConfig extends PeerSecurity {
  /** Undefined if there are no server lines. */
  readonly id: number | undefined;
  readonly members: MembersById | undefined;
  readonly dataDir: string;
  readonly logDir: string | undefined;
  /** Used only by monitoring: the timeouts below are already in milliseconds. */
  readonly tickMs: number;
  readonly silenceTimeoutMs: number;
  readonly syncTimeoutMs: number;
  readonly retainSnapshots: number | undefined;
  readonly replica: ReplicaOptions;
  readonly serve: ServeOptions;
  /** The HTTP ports for monitoring. */
  readonly admin: readonly AdminPortConfig[];
  readonly unusedKeys: readonly string[];
  /** Messages about settings that were adjusted or partly ignored. */
  readonly warnings: readonly string[];
}

/** ZooKeeper's default `tickTime`. */
const DEFAULT_TICK_MS = 3000;
const MAX_TICK_MS = 3_600_000;

/** Reads and validates a zoo.cfg. Throws a `BadArgumentsError` that names the file and the invalid setting. */
export async function loadZooCfg(file: string): Promise<ServerConfig> {
  const properties = new Properties();
  const text = await readTextFile(file, 'the configuration file');
  try {
    properties.load(text);
    const dynamicFile = properties.getString('dynamicConfigFile');
    if (dynamicFile !== undefined) properties.load(await readTextFile(dynamicFile, 'dynamicConfigFile'));
    return await readServerConfig(properties);
  } catch (cause) {
    throw cause instanceof BadArgumentsError ? new BadArgumentsError(`${file}: ${cause.message}`, { cause }) : cause;
  }
}

async function readServerConfig(properties: Properties): Promise<ServerConfig> {
  rejectUnsupportedKeys(properties);
  warnAboutSaslProvider(properties);
  const dataDir = properties.getString('dataDir');
  if (dataDir === undefined) {
    throw new BadArgumentsError("dataDir is missing. Set it to the directory for this server's data.");
  }
  const serverKeys = properties.keys.filter((key) => key.toLowerCase().startsWith(SERVER_KEY_PREFIX));
  const lines = parseServerLines(serverKeys.map((key) => [key, properties.getString(key) ?? '']));
  const ownLine = await findOwnServerLine(lines, dataDir, properties.getBoolean('standaloneEnabled') ?? true);
  const security = await readPeerSecurity(properties);
  const serve = await readServeOptions(properties, ownLine);
  rejectSharedRootCertificate(security, serve);
  const tickMs = properties.getInteger('tickTime', 1, MAX_TICK_MS) ?? DEFAULT_TICK_MS;
  // Read only to mark it as used: as in ZooKeeper, the role on the server line takes precedence.
  properties.getString('peerType');
  const snapRetainCount = properties.getInteger('autopurge.snapRetainCount', 0);
  return {
    id: ownLine?.id,
    members: ownLine && getMembersById(lines.map((line) => resolveWildcardHost(line, ownLine))),
    dataDir,
    logDir: properties.getString('dataLogDir'),
    tickMs,
    silenceTimeoutMs: tickMs * (properties.getInteger('syncLimit', 1) ?? 5),
    syncTimeoutMs: tickMs * (properties.getInteger('initLimit', 1) ?? 10),
    retainSnapshots: snapRetainCount === undefined ? undefined : Math.max(3, snapRetainCount),
    ...security,
    listensOnAllAddresses: ownLine && hasWildcardHost(ownLine) ? true : security.listensOnAllAddresses,
    replica: readReplicaOptions(properties, tickMs),
    serve,
    admin: readAdminPorts(properties),
    warnings: properties.warnings,
    unusedKeys: properties.unusedKeys,
  };
}

const hasWildcardHost = ({ member }: ServerLine): boolean => isWildcardHost(parseAddress(member.address).host);

/**
 * Replaces a wildcard host on this server's own line, which is common in Compose files, with the host name. The
 * membership is replicated, so every address in it must be reachable from the other servers.
 */
function resolveWildcardHost(line: ServerLine, ownLine: ServerLine | undefined): ServerLine {
  if (!hasWildcardHost(line)) return line;
  if (line !== ownLine) {
    throw new BadArgumentsError(
      `server.${line.id} must have a host that other servers can reach. Only a server's own line may have 0.0.0.0.`,
    );
  }
  const address = formatAddress({ ...parseAddress(line.member.address), host: hostname() });
  return { ...line, member: { ...line.member, address } };
}

async function findOwnServerLine(
  lines: readonly ServerLine[],
  dataDir: string,
  isStandaloneEnabled: boolean,
): Promise<ServerLine | undefined> {
  if (lines.length <= 1 && isStandaloneEnabled) return lines[0];
  // Otherwise each server whose lines were omitted by mistake would serve a separate tree.
  if (lines.length === 0) throw new BadArgumentsError('standaloneEnabled is false, but there are no server.N lines.');
  const file = join(dataDir, 'myid');
  const [firstLine = ''] = (await readTextFile(file, 'the server id from')).trim().split(/[\r\n]/);
  const id = parseMemberId(`The content of ${file}`, firstLine.trim());
  const ownLine = lines.find((line) => line.id === id);
  if (ownLine === undefined)
    throw new BadArgumentsError(`${file} contains id ${id}, but there is no line server.${id}`);
  return ownLine;
}

function readReplicaOptions(properties: Properties, tickMs: number): ReplicaOptions {
  const readTimeoutMs = (key: string, defaultTicks: number): number =>
    properties.getString(key) === '-1'
      ? defaultTicks * tickMs
      : (properties.getInteger(key, 1, 2 ** 31 - 1) ?? defaultTicks * tickMs);
  const minSessionTimeoutMs = readTimeoutMs('minSessionTimeout', 2);
  const maxSessionTimeoutMs = readTimeoutMs('maxSessionTimeout', 20);
  if (minSessionTimeoutMs > maxSessionTimeoutMs) {
    throw new BadArgumentsError(
      `minSessionTimeout (${minSessionTimeoutMs}) exceeds maxSessionTimeout (${maxSessionTimeoutMs})`,
    );
  }
  return {
    minSessionTimeoutMs,
    maxSessionTimeoutMs,
    containerCheckIntervalMs: properties.getInteger('znode.container.checkIntervalMs', 1),
    maxTreeBytes: properties.getInteger('quorate.maxTreeBytes', 1),
    maxWatchBytes: properties.getInteger('quorate.maxWatchBytes', 1),
    superDigest: properties.getString('DigestAuthenticationProvider.superDigest'),
    extendedTypesEnabled: properties.getBoolean('extendedTypesEnabled') ?? false,
  };
}

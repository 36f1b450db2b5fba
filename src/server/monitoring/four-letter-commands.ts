import { formatHex, joinZxid } from '../../model/zxid.ts';
import { getEnvironmentInfo } from '../../runtime/node/host.ts';
import { getPackageVersion } from '../../runtime/node/version.ts';
import { formatMembership } from '../../protocol/server-lines.ts';
import { createMntrReport } from './mntr-metrics.ts';
import { listConnections, listSessions, listWatchesByPath, listWatchesBySession } from './listing-commands.ts';
import { getServerMode, getVersionLine, type ServerState } from './server-state.ts';

/** Chunks of text, which may be generated lazily. */
export type CommandOutput = Iterable<string> | Promise<Iterable<string>>;

type CommandHandler = (state: ServerState) => CommandOutput;

function formatPairs(values: object, separator: string, prefix = ''): string[] {
  return Object.entries(values)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `${prefix}${key}${separator}${String(value)}\n`);
}

function* formatSummary(state: ServerState, withClients: boolean): Iterable<string> {
  const { replica, stats, clients } = state;
  const { stamp, nodes } = replica.tree;
  const { minMs, averageMs, maxMs } = stats.latency;
  const fields = {
    'Latency min/avg/max': `${Math.round(minMs)}/${averageMs.toFixed(4)}/${Math.round(maxMs)}`,
    Received: stats.received,
    Sent: stats.sent,
    Connections: clients.size,
    Outstanding: stats.outstanding,
    Zxid: formatHex(joinZxid(stamp.epoch, stamp.counter)),
    Mode: getServerMode(replica),
    'Node count': nodes.size,
  };
  yield `Zookeeper version: ${getVersionLine()}\n`;
  if (withClients) {
    yield 'Clients:\n';
    yield* listConnections(state, false);
  }
  yield* formatPairs(fields, ': ');
}

/** Lists each setting explicitly, so that no secret can be included by accident. */
async function runConf({ replica, settings, ports, installation }: ServerState): Promise<string[]> {
  const { membership, member } = replica;
  const isStandalone = getServerMode(replica) === 'standalone';
  const sizes = await installation?.getDirectorySizes();
  const serverSettings = {
    clientPort: ports.plain ?? -1,
    secureClientPort: ports.secure ?? -1,
    dataDir: installation?.dataDir,
    dataDirSize: sizes?.data,
    dataLogDir: installation?.logDir,
    dataLogSize: sizes?.log,
    tickTime: installation?.tickMs,
    maxClientCnxns: settings.maxConnectionsPerAddress < settings.maxConnections ? settings.maxConnectionsPerAddress : 0,
    minSessionTimeout: installation?.minSessionTimeoutMs,
    maxSessionTimeout: installation?.maxSessionTimeoutMs,
    clientPortListenBacklog: -1,
    serverId: member?.id ?? 0,
  };
  if (membership === undefined || isStandalone) return formatPairs(serverSettings, '=');
  const quorumPort = /:(\d+)$/.exec(member?.address ?? '')?.[1];
  const ensembleSettings = {
    initLimit: installation?.initLimit,
    syncLimit: installation?.syncLimit,
    electionAlg: 3,
    electionPort: member?.electionPort ?? quorumPort,
    quorumPort,
    peerType: member?.role === 'voter' ? 0 : 1,
  };
  return [
    ...formatPairs({ ...serverSettings, ...ensembleSettings }, '='),
    'membership: \n',
    formatMembership(membership),
  ];
}

async function runDirs({ installation }: ServerState): Promise<string[]> {
  const sizes = await installation?.getDirectorySizes();
  return sizes
    ? formatPairs({ datadir_size: sizes.data, logdir_size: sizes.log }, ': ')
    : ['Directory sizes are available only on a server started from a zoo.cfg.\n'];
}

function runEnvi(): string[] {
  const versions = { 'zookeeper.version': getVersionLine(), 'quorate.version': getPackageVersion() };
  return ['Environment:\n', ...formatPairs({ ...versions, ...getEnvironmentInfo() }, '=')];
}

function runWchs({ replica: { watches } }: ServerState): string[] {
  const { sessions, paths } = watches.getSummary();
  return [`${sessions} connections watching ${paths} paths\nTotal watches:${watches.size}\n`];
}

function runSrst({ stats }: ServerState): string[] {
  stats.reset();
  return ['Server stats reset.\n'];
}

function runCrst({ clients }: ServerState): string[] {
  for (const { stats } of clients) stats.reset();
  return ['Connection stats reset.\n'];
}

function requireServing(
  handler: CommandHandler,
  notServingOutput = 'This ZooKeeper instance is not currently serving requests\n',
): CommandHandler {
  return (state) => (state.replica.status === 'unavailable' ? [notServingOutput] : handler(state));
}

const COMMANDS = new Map<string, CommandHandler>([
  ['conf', requireServing(runConf)],
  ['cons', requireServing((state) => listConnections(state, true))],
  ['crst', requireServing(runCrst)],
  ['dirs', requireServing(runDirs)],
  ['dump', requireServing(listSessions)],
  ['envi', runEnvi],
  ['isro', requireServing(() => ['rw'], 'null')],
  ['mntr', requireServing(async (state) => formatPairs(await createMntrReport(state), '\t', 'zk_'))],
  ['ruok', () => ['imok']],
  ['srst', requireServing(runSrst)],
  ['srvr', requireServing((state) => formatSummary(state, false))],
  ['stat', requireServing((state) => formatSummary(state, true))],
  ['wchc', requireServing(listWatchesBySession)],
  ['wchp', requireServing(listWatchesByPath)],
  ['wchs', requireServing(runWchs)],
]);

/** Whether `name` is a supported four-letter command. */
export function isFourLetterCommand(name: string): boolean {
  return COMMANDS.has(name);
}

/** Runs the command in a connection's first four bytes. Returns undefined unless they are four lowercase letters. */
export function runFourLetterCommand(firstBytes: number, state: ServerState): CommandOutput | undefined {
  const name = String.fromCharCode(...[24, 16, 8, 0].map((shift) => (firstBytes >>> shift) & 0xff));
  if (!/^[a-z]{4}$/.test(name)) return undefined;
  const handler = COMMANDS.get(name);
  if (handler === undefined) {
    return [`${name} is not a command. Supported commands: ${[...COMMANDS.keys()].join(', ')}.\n`];
  }
  const isAllowed =
    name === 'srvr' || state.settings.fourLetterWords.some((listed) => listed === name || listed === '*');
  return isAllowed ? handler(state) : [`${name} is not executed because it is not in the whitelist.\n`];
}

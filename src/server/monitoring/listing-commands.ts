// The four-letter commands whose output grows with the server's state. They are generators, so output is made on demand.
import { formatAddress } from '../../model/address.ts';
import { formatHex, joinZxid } from '../../model/zxid.ts';
import type { ConnectionState, ServerState } from './server-state.ts';

const OPERATION_NAMES = new Map([
  ['', 'SESS'],
  ['create', 'CREA'],
  ['delete', 'DELE'],
  ['exists', 'EXIS'],
  ['get', 'GETD'],
  ['set', 'SETD'],
  ['getAcl', 'GETA'],
  ['setAcl', 'SETA'],
  ['children', 'GETC'],
  ['setWatches', 'SETW'],
]);

const formatSessionId = (id: number | bigint): string => formatHex(BigInt(id));

function formatSessionDetails({ session, stats, openedAtWallMs }: ConnectionState): string {
  if (session === undefined) return '';
  const { latency, lastOp, lastZxid } = stats;
  const details = {
    sid: formatSessionId(session.sessionId),
    lop: OPERATION_NAMES.get(lastOp) ?? lastOp.slice(0, 4).toUpperCase(),
    est: openedAtWallMs,
    to: session.timeoutMs,
    lcxid: formatHex(BigInt(stats.lastXid)),
    lzxid: formatHex(lastZxid ? joinZxid(lastZxid.epoch, lastZxid.counter) : -1n),
    lresp: Math.round(stats.lastReplyAtMs),
    llat: Math.round(stats.lastLatencyMs),
    minlat: Math.round(latency.minMs),
    avglat: Math.round(latency.averageMs),
    maxlat: Math.round(latency.maxMs),
  };
  return Object.entries(details).reduce((text, [name, value]) => `${text},${name}=${value}`, '');
}

/** Yields a line per connection and then a blank line, for `stat` or, with details, for `cons`. */
export function* listConnections({ clients }: ServerState, withDetails: boolean): Iterable<string> {
  for (const client of clients) {
    const { socket, session, inFlightCount, stats } = client;
    const counts = `queued=${inFlightCount},recved=${stats.received},sent=${stats.sent}`;
    yield ` /${formatAddress(socket.remote)}[${session ? 1 : 0}](${counts}${withDetails ? formatSessionDetails(client) : ''})\n`;
  }
  yield '\n';
}

/** `dump`: a snapshot of the ensemble's sessions and their ephemeral znodes, then this server's connections. */
export function* listSessions({ replica, clients }: ServerState): Iterable<string> {
  const { sessions, ephemerals } = replica.tree;
  yield `SessionTracker dump:\nGlobal Sessions(${sessions.size}):\n`;
  for (const { id, timeoutMs } of sessions.values()) yield `${formatSessionId(id)}\t${timeoutMs}ms\n`;
  yield `ephemeral nodes dump:\nSessions with Ephemerals (${ephemerals.size}):\n`;
  for (const [id, paths] of ephemerals) {
    yield `${formatSessionId(id)}:\n`;
    for (const path of paths) yield `\t${path}\n`;
  }
  yield `Connections dump:\nConnections Sets (1)/(${clients.size}):\n`;
  for (const { socket, session } of clients) {
    yield `\tip: /${formatAddress(socket.remote)} sessionId: ${formatSessionId(session?.sessionId ?? 0)}\n`;
  }
}

/** `wchc`: each session, then the paths that it watches. */
export function* listWatchesBySession({ replica }: ServerState): Iterable<string> {
  for (const [id, paths] of replica.watches.iterateBySession()) {
    yield `${formatSessionId(id)}\n`;
    for (const path of paths) yield `\t${path}\n`;
  }
  yield '\n';
}

/** `wchp`: each watched path, then the sessions that watch it. */
export function* listWatchesByPath({ replica }: ServerState): Iterable<string> {
  for (const [path, ids] of replica.watches.iterateByPath()) {
    yield `${path}\n`;
    for (const id of ids) yield `\t${formatSessionId(id)}\n`;
  }
  yield '\n';
}

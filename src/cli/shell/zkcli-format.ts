import { isUtf8 } from 'node:buffer';
import type { ZnodeEvent } from '../../client/watches/event-watcher.ts';
import type { Stat } from '../../model/stat.ts';
import { formatHex } from '../../model/zxid.ts';

const EVENT_NAMES = {
  created: 'NodeCreated',
  deleted: 'NodeDeleted',
  dataChanged: 'NodeDataChanged',
  childrenChanged: 'NodeChildrenChanged',
} as const;

/** Converts a Stat to zkCli's field names and order. 64-bit values are hex strings, which JSON parsers do not round. */
export function toStatJson(stat: Stat): Record<string, string | number> {
  return {
    cZxid: formatHex(stat.czxid),
    ctime: stat.ctime,
    mZxid: formatHex(stat.mzxid),
    mtime: stat.mtime,
    pZxid: formatHex(stat.pzxid),
    cversion: stat.cversion,
    dataVersion: stat.version,
    aclVersion: stat.aversion,
    ephemeralOwner: formatHex(stat.ephemeralOwner),
    dataLength: stat.dataLength,
    numChildren: stat.numChildren,
  };
}

/** Formats a time like Java's `Date.toString`, but with the zone as an offset. */
function formatJavaDate(ms: number): string {
  const [weekday, month, day, year, time, zone] = new Date(ms).toString().split(' ');
  return [weekday, month, day, time, zone === 'GMT+0000' ? 'UTC' : zone, year].join(' ');
}

/** Formats a Stat as zkCli does. */
export function formatStat(stat: Stat): string {
  const fields = { ...toStatJson(stat), ctime: formatJavaDate(stat.ctime), mtime: formatJavaDate(stat.mtime) };
  return Object.entries(fields)
    .map(([name, value]) => `${name} = ${value}`)
    .join('\n');
}

/** Returns the JSON field for znode data: `data` if it is valid UTF-8, otherwise `dataBase64`. */
export function toDataJson(data: Buffer): { data: string } | { dataBase64: string } {
  return isUtf8(data) ? { data: data.toString() } : { dataBase64: data.toString('base64') };
}

/** Formats a watch event as zkCli does. */
export function formatEvent({ type, path }: ZnodeEvent): string {
  if (type === 'gap') return `Changes at ${path} may have been missed while disconnected.`;
  return `\nWATCHER::\n\nWatchedEvent state:SyncConnected type:${EVENT_NAMES[type]} path:${path}`;
}

import type { ConnectionScope } from './connection-scope.ts';
import type { Connection, RedisAddress } from './redis-client.ts';

/** The fields of an INFO reply. */
export type InfoFields = ReadonlyMap<string, string>;

/** Reads one section of INFO, or the default sections. */
export async function readInfo(scope: ConnectionScope, connection: Connection, section?: string): Promise<InfoFields> {
  const text = await scope.sendCommand(() => (section === undefined ? connection.info() : connection.info(section)));
  return new Map(text.matchAll(/^([^#:\s]+):(.*)$/gm).map(([, name = '', value = '']) => [name, value]));
}

/** Returns a numeric field, or 0 if it is absent. */
export function getInfoNumber(info: InfoFields, name: string): number {
  return Number(info.get(name) ?? 0);
}

/** Lists the Redis replicas that are connected to the primary and have completed their initial sync. */
export function listOnlineReplicas(info: InfoFields): RedisAddress[] {
  return [...info]
    .filter(([name, value]) => /^slave\d+$/.test(name) && value.includes('state=online'))
    .map(([, value]) => ({ host: /ip=([^,]*)/.exec(value)?.[1] ?? '', port: Number(/port=(\d+)/.exec(value)?.[1]) }));
}

/** Returns undefined if the command is unknown, renamed or denied by an ACL. Rethrows any other error. */
export function ignoreDisabledCommand(error: unknown): undefined {
  if (error instanceof Error && /^(ERR |NOPERM |Unsupported command)/.test(error.message)) return undefined;
  throw error;
}

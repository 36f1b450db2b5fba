import { NoNodeError, type Client, type Stat, type Znode } from 'quorate';
import { retryOnConnectionLoss } from '../../src/util/retry.ts';
import { ignoreErrors } from './errors.ts';

/** Lists the children of `path`, retrying on connection loss. A missing znode, such as a deleted container, has none. */
export async function getChildrenOrEmpty(client: Client, path: string, signal: AbortSignal): Promise<string[]> {
  const names = await retryOnConnectionLoss(signal, () =>
    client.children(path, { signal }).catch(ignoreErrors(NoNodeError)),
  );
  return names ?? [];
}

export function getZnodeIfExists(client: Client, path: string, signal: AbortSignal): Promise<Znode | undefined> {
  return client.get(path, { signal }).catch(ignoreErrors(NoNodeError));
}

/** Like `exists`, preceded by a `sync` in the same round trip. */
export async function getSyncedStat(client: Client, path: string, signal: AbortSignal): Promise<Stat | undefined> {
  const [, stat] = await Promise.all([client.sync(path, { signal }), client.exists(path, { signal })]);
  return stat;
}

import type { Client, Stat } from 'quorate';
import { filter, type Observable } from 'rxjs';

/**
 * Emits once the notification znode at `path` has changed since `lastStat`. To avoid a lost wake-up, read `lastStat`
 * before reading the state that the znode announces.
 */
export function watchNotification(client: Client, path: string, lastStat: Stat | undefined): Observable<unknown> {
  return client.watchData(path).pipe(filter((znode) => znode?.stat.mzxid !== lastStat?.mzxid));
}

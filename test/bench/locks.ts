// Lock-and-release cycles per second, as peers/CuratorLoad.java measures them.
import { lock } from 'quorate/recipes';
import { measureCallRate } from './measurements.ts';

/** `clients` contend for `count` locks under `root`. */
export function measureLockRate(clients, root, count, seconds) {
  const locks = clients.map((client, index) => lock(client, `${root}/lock${index % count}`));
  return measureCallRate(clients.length, seconds, async (index) => (await locks[index].acquire()).release());
}

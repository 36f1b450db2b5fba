import { mkdtempDisposable } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { firstValueFrom, first, lastValueFrom } from 'rxjs';
import { inProcess } from '../../adapters/zab/index.ts';
import { createTemporaryZab } from '../../adapters/zab/temporary.ts';
import { raceWithSignal } from '../util/abort.ts';
import { formatAddress } from '../model/address.ts';
import type { Replica } from '../replica/replica.ts';
import { startReplica } from '../replica/start-replica.ts';
import { serve, type Server } from '../server/index.ts';

/** Options of {@link runDevEnsemble}. */
export interface DevEnsembleOptions {
  readonly size: number;
  /** The first server's client port; the others take consecutive ports. With 0, each takes a free port. */
  readonly firstPort: number;
  readonly signal: AbortSignal;
  /** Called with the connection string once every server is serving. */
  readonly onReady: (hosts: string) => void;
}

/** Runs an ensemble in this process, on loopback, until `signal` aborts. Then deletes its data. */
export async function runDevEnsemble({ size, firstPort, signal, onReady }: DevEnsembleOptions): Promise<void> {
  await using directory = await mkdtempDisposable(join(tmpdir(), 'quorate-dev-'));
  const ids = Array.from({ length: size }, (_, index) => index + 1);
  // The in-process transport accepts any name, but Curator expects host:port in /zookeeper/config.
  const members = Object.fromEntries(ids.map((id) => [id, `127.0.0.1:${2887 + id}`]));
  const transport = inProcess();
  const replicas: Replica[] = [];
  const servers: Server[] = [];
  try {
    for (const id of ids) {
      const dataDir = join(directory.path, String(id));
      const replica = await startReplica(createTemporaryZab({ id, members, transport, dataDir }));
      replicas.push(replica);
      servers.push(await serve(replica, { port: firstPort && firstPort + id - 1, fourLetterWords: ['*'] }));
    }
    const serving = replicas.map(({ status$ }) =>
      firstValueFrom(status$.pipe(first((status) => status !== 'unavailable'))),
    );
    await raceWithSignal(Promise.all(serving), signal);
    onReady(servers.map(({ address }) => formatAddress(address)).join(','));
    await raceWithSignal(Promise.race(replicas.map(({ status$ }) => lastValueFrom(status$))), signal);
  } catch (error) {
    if (error !== signal.reason) throw error;
  } finally {
    await Promise.allSettled(servers.map((server) => server.close()));
    await Promise.allSettled(replicas.map((replica) => replica.close()));
  }
}

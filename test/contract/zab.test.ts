import { mkdtempDisposable } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startReplica } from 'quorate';
import { zab } from 'quorate/adapters/zab';
import { allocatePort } from '../../docs/examples/tour/ports.ts';
import { REPLICA_OPTIONS } from './fixture.ts';
import { describeBackend } from './index.ts';

describeBackend('an embedded ZAB ensemble of three', async () => {
  const directory = await mkdtempDisposable(join(tmpdir(), 'quorate-contract-'));
  const ids = [1, 2, 3];
  const members = {};
  for (const id of ids) members[id] = `127.0.0.1:${await allocatePort()}`;
  const startMember = (id) =>
    startReplica(zab({ id, members, dataDir: join(directory.path, String(id)) }), REPLICA_OPTIONS);
  const targets = await Promise.all(ids.map(startMember));
  const stop = async () => {
    await Promise.all(targets.map((replica) => replica.close()));
    await directory.remove();
  };
  return { targets, stop };
});

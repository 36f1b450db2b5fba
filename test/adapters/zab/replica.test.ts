import { readdirSync, rmSync } from 'node:fs';
import { connect, startReplica } from 'quorate';
import { zab } from 'quorate/adapters/zab';
import { expect, onTestFinished, test } from 'vitest';
import { createEnsembleOptions } from './support.ts';

async function startTestReplica(options) {
  const replica = await startReplica(zab(options));
  onTestFinished(() => replica.close());
  return replica;
}

async function withClient(replica, task) {
  const client = await connect(replica);
  await task(client).finally(() => client.close());
}

test("a replica's snapshots purge the log, repair a wiped server and survive a restart", async () => {
  const options = await createEnsembleOptions(3, { snapshotAfterBytes: 2048, retainSnapshots: 1 });
  const replicas = await Promise.all(options.map(startTestReplica));
  await withClient(replicas[0], async (client) => {
    for (let index = 0; index < 100; index++) await client.create(`/all/${index}`, 'x', { parents: true });
  });
  for (const { dataDir } of options) {
    await expect.poll(() => readdirSync(`${dataDir}/quorate`)).not.toContain('log-00000000-00000001');
  }
  await Promise.all(replicas.map((replica) => replica.close()));
  rmSync(options[0].dataDir, { recursive: true });

  for (const replica of await Promise.all(options.map(startTestReplica))) {
    await withClient(replica, async (client) => expect(await client.children('/all')).toHaveLength(100));
  }
});

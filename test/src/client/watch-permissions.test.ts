import { Permission } from 'quorate';
import { retry } from 'rxjs';
import { expect, test } from 'vitest';
import { createTestCluster } from '../../support/cluster.ts';
import { recordEmissions, getText } from '../../support/observe.ts';

const OPEN = [{ scheme: 'world', id: 'anyone', perms: Permission.ALL }];
const UNREADABLE = [{ ...OPEN[0], perms: Permission.ALL & ~Permission.READ }];

test.each(['watchData', 'watchChildren', 'watchTree'])(
  'subscribers of %s that resubscribe synchronously on an error get a new watch',
  async (method) => {
    const { cluster, clients, run } = await createTestCluster(1);
    const [client] = clients;
    await run(client.create('/a', '', { acl: UNREADABLE }));
    const watches = [1, 2].map(() => recordEmissions(client[method]('/a').pipe(retry(1))));
    await cluster.advance(100);
    expect(watches.map(({ error }) => error?.code)).toEqual(['NO_AUTH', 'NO_AUTH']);
    expect(cluster.leftovers().watches).toEqual([]);
  },
);

test('a watch survives a change that its client has no permission to read', async () => {
  const { cluster, clients, run } = await createTestCluster(2);
  const [client, writer] = clients;
  const emissions = recordEmissions(client.watchData('/a'), getText);
  await cluster.advance(100);
  await run(writer.create('/a', 'draft', { acl: UNREADABLE }));
  await run(writer.setAcl('/a', OPEN));
  await run(writer.set('/a', 'public'));
  await cluster.advance(100);
  expect(emissions.values).toEqual([undefined, 'public']);
});
